{% extends "joint.stan" %}
{% set uses = [] %}
{% block family %}A shifted lognormal likelihood: log(y - shift) is normal.{% endblock %}

{% block likelihood %}
    vector[n_sigma] log_sigma = log_inverse_link(eta_sigma, link_sigma);
    vector[n_shift] shift = inverse_link(eta_shift, link_shift);
    vector[n_y] log_time;
    array[n_cells] real squares = rep_array(0.0, n_cells);
    for (i in 1:n_y) {
      int c = cell[i];
      log_time[i] = log(y[i] - shift[row_shift[c]]);
      squares[c] += weight[i] * square(log_time[i] - eta_mu[row_mu[c]]);
    }
    real total = -0.5 * sum(count) * log(2 * pi()) - dot_product(weight, log_time);
    for (c in 1:n_cells) {
      real log_sd = log_sigma[row_sigma[c]];
      total -= count[c] * log_sd + 0.5 * squares[c] * exp(-2 * log_sd);
    }
    return total;
{% endblock %}

{% block log_survival %}
      real sigma = inverse_link(eta_sigma[row_sigma[c]], link_sigma);
      if (sigma <= 0) reject("sigma must be above zero");
      real after = time - inverse_link(eta_shift[row_shift[c]], link_shift);
      log_survival = after > 0 ? log_normal_tail((log(after) - eta_mu[row_mu[c]]) / sigma) : 0;
{% endblock %}
