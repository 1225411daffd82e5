{% extends "joint.stan" %}
{% set uses = [] %}
{% block family %}A Student t likelihood.{% endblock %}

{% block likelihood %}
    vector[n_mu] mu = inverse_link(eta_mu, link_mu);
    vector[n_sigma] log_sigma = log_inverse_link(eta_sigma, link_sigma);
    vector[n_nu] nu = inverse_link(eta_nu, link_nu);
    array[n_nu] real normaliser;
    for (k in 1:n_nu) normaliser[k] = lbeta(0.5 * nu[k], 0.5) + 0.5 * log(nu[k]);
    array[n_cells] real narrowness;
    array[n_cells] real tails = rep_array(0.0, n_cells);
    for (c in 1:n_cells) narrowness[c] = exp(-2 * log_sigma[row_sigma[c]]) / nu[row_nu[c]];
    for (i in 1:n_y) {
      int c = cell[i];
      tails[c] += weight[i] * log1p(square(y[i] - mu[row_mu[c]]) * narrowness[c]);
    }
    real total = 0;
    for (c in 1:n_cells) {
      total -= count[c] * (log_sigma[row_sigma[c]] + normaliser[row_nu[c]])
               + 0.5 * (nu[row_nu[c]] + 1) * tails[c];
    }
    return total;
{% endblock %}

{% block log_survival %}
      real mu = inverse_link(eta_mu[row_mu[c]], link_mu);
      real sigma = inverse_link(eta_sigma[row_sigma[c]], link_sigma);
      real nu = inverse_link(eta_nu[row_nu[c]], link_nu);
      log_survival = student_t_lccdf(time | nu, mu, sigma);
{% endblock %}
