{% extends "joint.stan" %}
{% set uses = ["vector sum_trials", "vector failures", "real normaliser", "array[] int single"] %}
{% block family %}A binomial likelihood. Bernoulli rows are counted up cell by cell.{% endblock %}

{% block family_data %}
  vector[n_cells] trials;  // in each row
{% endblock %}

{% block family_transformed_data %}
  vector[n_cells] sum_trials = count .* trials;
  vector[n_cells] failures = sum_trials - sum_y;
  real normaliser = 0;
  for (i in 1:n_y) normaliser += weight[i] * lchoose(trials[cell[i]], y[i]);
  // With items, each cell is one trial, and Stan's own density is twice as quick.
  array[max(sum_trials) == 1 && min(sum_trials) == 1 ? n_cells : 0] int single;
  for (c in 1:size(single)) single[c] = sum_y[c] > 0;
{% endblock %}

{% block likelihood %}
    if (link_p == {{ links.logit }} && size(single) > 0) return bernoulli_logit_lpmf(single | eta_p[row_p]);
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
