{% extends "joint.stan" %}
{% set uses = [] %}
{% block family %}A negative binomial likelihood, with mean mu and variance mu + mu^2 / phi.{% endblock %}

{% block likelihood %}
    vector[n_mu] log_mu = log_inverse_link(eta_mu, link_mu);
    vector[n_phi] log_phi = log_inverse_link(eta_phi, link_phi);
    vector[n_phi] phi = inverse_link(eta_phi, link_phi);
    real total = 0;
    for (i in 1:n_y) {
      // The log of choose(y + phi - 1, y).
      if (y[i] > 0) total -= weight[i] * (lbeta(y[i], phi[row_phi[cell[i]]]) + log(y[i]));
    }
    for (c in 1:n_cells) {
      real log_ratio = log_mu[row_mu[c]] - log_phi[row_phi[c]];
      total += sum_y[c] * log_ratio - (sum_y[c] + count[c] * phi[row_phi[c]]) * log1p_exp(log_ratio);
    }
    return total;
{% endblock %}
