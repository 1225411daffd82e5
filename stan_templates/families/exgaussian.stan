{% extends "joint.stan" %}
{% set uses = [] %}
{% block family %}An ex-Gaussian likelihood: normal(mu, sigma) plus an exponential with mean tau.{% endblock %}

{% block family_functions %}

  // erfc underflows where tau is small beside sigma, so a series takes over there.
  real log_erfc(real x) {
    if (x < -6) return log(2);  // to the last digit
    if (x < 25) return log(erfc(x));
    real r = inv(2 * square(x));
    return -square(x) - log(x * sqrt(pi())) + log1p(-r * (1 - 3 * r * (1 - 5 * r)));
  }
{% endblock %}

{% block likelihood %}
    vector[n_mu] mu = inverse_link(eta_mu, link_mu);
    vector[n_sigma] sigma = inverse_link(eta_sigma, link_sigma);
    vector[n_tau] tau = inverse_link(eta_tau, link_tau);
    array[n_cells] real edge;
    array[n_cells] real steepness;
    real total = 0;
    for (c in 1:n_cells) {
      real s = sigma[row_sigma[c]];
      real t = tau[row_tau[c]];
      if (s <= 0) reject("sigma must be above zero");
      real lag = square(s) / t;
      edge[c] = mu[row_mu[c]] + lag;
      steepness[c] = inv(sqrt2() * s);
      total += (count[c] * (edge[c] - 0.5 * lag) - sum_y[c]) / t - count[c] * log(2 * t);
    }
    vector[n_y] log_tail;
    for (i in 1:n_y) log_tail[i] = log_erfc((edge[cell[i]] - y[i]) * steepness[cell[i]]);
    return total + dot_product(weight, log_tail);
{% endblock %}
