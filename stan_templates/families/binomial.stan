{% extends "joint.stan" %}
{% set uses = ["vector sum_trials", "vector failures", "real normaliser"] %}
{% block family %}A binomial likelihood. Bernoulli rows are counted up cell by cell.{% endblock %}

{% block family_data %}
  vector[n_cells] trials;  // in each row
{% endblock %}

{% block family_transformed_data %}
  vector[n_cells] sum_trials = count .* trials;
  vector[n_cells] failures = sum_trials - sum_y;
  real normaliser = 0;
  for (i in 1:n_y) normaliser += weight[i] * lchoose(trials[cell[i]], y[i]);
{% endblock %}

{% block likelihood %}
    real total = normaliser;
    for (c in 1:n_cells) {
      real eta = eta_p[row_p[c]];
      if (link_p == {{ links.logit }}) {  // logit
        total += sum_y[c] * eta - sum_trials[c] * log1p_exp(eta);
      } else {
        int is_probit = link_p == {{ links.probit }};
        if (!is_probit && (eta < 0 || eta > 1)) reject("p must be between 0 and 1");
        // A cell without failures takes no harm from a chance of failure that rounds to zero.
        if (sum_y[c] > 0) total += sum_y[c] * log(is_probit ? Phi(eta) : eta);
        if (failures[c] > 0) total += failures[c] * log(is_probit ? Phi(-eta) : 1 - eta);
      }
    }
    return total;
{% endblock %}
