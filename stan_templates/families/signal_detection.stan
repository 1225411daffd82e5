{% extends "joint.stan" %}
{% set uses = ["vector signal", "vector sum_no", "real normaliser"] %}
{% block family %}Signal detection: yes has the chance Phi(d_prime * (signal - 1/2) - criterion).{% endblock %}

{% block family_data %}
  vector[n_cells] trials;  // in each row
  vector[n_cells] signal;
{% endblock %}

{% block family_transformed_data %}
  vector[n_cells] sum_no = count .* trials - sum_y;
  real normaliser = 0;
  for (i in 1:n_y) normaliser += weight[i] * lchoose(trials[cell[i]], y[i]);
{% endblock %}

{% block likelihood %}
    real total = normaliser;
    for (c in 1:n_cells) {
      real z = fma(signal[c] - 0.5, eta_d_prime[row_d_prime[c]], -eta_criterion[row_criterion[c]]);
      if (sum_y[c] > 0) total = fma(sum_y[c], log(Phi(z)), total);
      if (sum_no[c] > 0) total = fma(sum_no[c], log(Phi(-z)), total);
    }
    return total;
{% endblock %}
