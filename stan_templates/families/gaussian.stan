{% extends "joint.stan" %}
{% set uses = ["vector mean_y", "vector squares"] %}
{% block family %}A normal likelihood, for the outcome or for its log.{% endblock %}

{% block family_transformed_data %}
  vector[n_cells] mean_y = sum_y ./ count;
  vector[n_cells] squares = zeros_vector(n_cells);  // about the cell's mean
  for (i in 1:n_y) squares[cell[i]] += weight[i] * square(y[i] - mean_y[cell[i]]);
{% endblock %}

{% block likelihood %}
    vector[n_mu] mu = inverse_link(eta_mu, link_mu);
    vector[n_sigma] log_sigma = log_inverse_link(eta_sigma, link_sigma);
    array[n_sigma] real precision;
    for (s in 1:n_sigma) precision[s] = exp(-2 * log_sigma[s]);
    real total = -0.5 * sum(count) * log(2 * pi());
    for (c in 1:n_cells) {
      real residual_squares = squares[c] + count[c] * square(mean_y[c] - mu[row_mu[c]]);
      total -= count[c] * log_sigma[row_sigma[c]] + 0.5 * residual_squares * precision[row_sigma[c]];
    }
    return total;
{% endblock %}

{% block log_survival %}
      real mu = inverse_link(eta_mu[row_mu[c]], link_mu);
      real sigma = inverse_link(eta_sigma[row_sigma[c]], link_sigma);
      if (sigma <= 0) reject("sigma must be above zero");
      log_survival = log_normal_tail((time - mu) / sigma);
{% endblock %}
