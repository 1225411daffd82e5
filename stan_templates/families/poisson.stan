{% extends "joint.stan" %}
{% set uses = ["real normaliser"] %}
{% block family %}A Poisson likelihood.{% endblock %}

{% block family_transformed_data %}
  real normaliser = -dot_product(weight, lgamma(y + 1));
{% endblock %}

{% block likelihood %}
    vector[n_lambda] log_rate = log_inverse_link(eta_lambda, link_lambda);
    real total = normaliser;
    for (c in 1:n_cells) {
      total += sum_y[c] * log_rate[row_lambda[c]] - count[c] * exp(log_rate[row_lambda[c]]);
    }
    return total;
{% endblock %}
