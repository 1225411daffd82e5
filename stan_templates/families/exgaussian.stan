{% extends "joint.stan" %}
{% set uses = [] %}
{% block family %}An ex-Gaussian likelihood: normal(mu, sigma) plus an exponential with mean tau.{% endblock %}

{% block likelihood %}
    vector[n_mu] mu = inverse_link(eta_mu, link_mu);
    vector[n_sigma] sigma = inverse_link(eta_sigma, link_sigma);
    vector[n_tau] tau = inverse_link(eta_tau, link_tau);
    array[n_cells] real edge;
    array[n_cells] real steepness;
    vector[n_cells] per_row;
    for (c in 1:n_cells) {
      real s = sigma[row_sigma[c]];
      real t = tau[row_tau[c]];
      if (s <= 0) reject("sigma must be above zero");
      real lag = square(s) / t;
      edge[c] = mu[row_mu[c]] + lag;
      steepness[c] = sqrt(0.5) / s;
      per_row[c] = (edge[c] - 0.5 * lag - sum_y[c] / count[c]) / t - log(t);
    }
    vector[n_y] log_tail;
    for (i in 1:n_y) log_tail[i] = log_erfc((edge[cell[i]] - y[i]) * steepness[cell[i]]);
    return dot_product(count, per_row) + dot_product(weight, log_tail) - sum(count) * log(2);
{% endblock %}

{% block log_survival %}
      real mu = inverse_link(eta_mu[row_mu[c]], link_mu);
      real sigma = inverse_link(eta_sigma[row_sigma[c]], link_sigma);
      if (sigma <= 0) reject("sigma must be above zero");
      real ratio = sigma / inverse_link(eta_tau[row_tau[c]], link_tau);
      if (ratio <= 0) reject("tau must be above zero");
      real z = (time - mu) / sigma;
      // The normal part's survival, plus tau times the density.
      log_survival = log_sum_exp(
          log_normal_tail(z), log_normal_tail(ratio - z) + ratio * (ratio / 2 - z));
{% endblock %}
