{% extends "joint.stan" %}
{% set uses = ["vector inside", "vector at_top", "vector sum_log", "vector sum_log1m"] %}
{% block family %}An ordered beta likelihood: a beta between 0 and 1, and a chance of each end.{% endblock %}

{% block family_transformed_data %}
  vector[n_cells] inside = zeros_vector(n_cells);
  vector[n_cells] at_top = zeros_vector(n_cells);
  vector[n_cells] sum_log = zeros_vector(n_cells);
  vector[n_cells] sum_log1m = zeros_vector(n_cells);
  for (i in 1:n_y) {
    if (y[i] == 1) {
      at_top[cell[i]] += weight[i];
    } else if (y[i] > 0) {
      inside[cell[i]] += weight[i];
      sum_log[cell[i]] += weight[i] * log(y[i]);
      sum_log1m[cell[i]] += weight[i] * log1m(y[i]);
    }
  }
{% endblock %}

{% block likelihood %}
    vector[n_phi] phi = inverse_link(eta_phi, link_phi);
    vector[n_disc] disc = inverse_link(eta_disc, link_disc);
    array[n_disc] real of_width;  // the factor of the chance of "inside" that mu has no part in
    for (d in 1:n_disc) {
      if (disc[d] <= 0) reject("disc must be above zero");
      of_width[d] = log1m_exp(disc[d] * (thresholds[1] - thresholds[2]));
    }
    real total = 0;
    for (c in 1:n_cells) {
      real log_odds = link_mu == {{ links.logit }} ? eta_mu[row_mu[c]] : logit(eta_mu[row_mu[c]]);
      if (phi[row_phi[c]] <= 0) reject("phi must be above zero");

      // Bottom, inside or top: an ordered logit.
      real over_lower = disc[row_disc[c]] * (log_odds - thresholds[1]);
      real over_upper = disc[row_disc[c]] * (log_odds - thresholds[2]);
      total += inside[c] * (over_lower + of_width[row_disc[c]])
               - (count[c] - at_top[c]) * log1p_exp(over_lower)
               + at_top[c] * over_upper - (inside[c] + at_top[c]) * log1p_exp(over_upper);

      if (inside[c] > 0) {
        real shape1 = inv_logit(log_odds) * phi[row_phi[c]];
        real shape2 = inv_logit(-log_odds) * phi[row_phi[c]];
        total += sum_log[c] * (shape1 - 1) + sum_log1m[c] * (shape2 - 1)
                 - inside[c] * lbeta(shape1, shape2);
      }
    }
    return total;
{% endblock %}
