{% extends "joint.stan" %}
{% set uses = ["int threshold_link", "array[] int category", "matrix in_category"] %}
{% block family %}An ordinal likelihood: phi plus logistic or normal noise over disc, cut at thresholds.{% endblock %}

{% block family_data %}
  int threshold_link;
{% endblock %}

{% block family_transformed_data %}
  array[n_y] int category = to_int(to_array_1d(y));
  matrix[n_disc, n_thresholds + 1] in_category = rep_matrix(0, n_disc, n_thresholds + 1);
  for (i in 1:n_y) in_category[row_disc[cell[i]], category[i]] += weight[i];
{% endblock %}

{% block likelihood %}
    int top = cols(in_category);
    int is_logit = threshold_link == {{ links.logit }};
    real total = 0;
    // The thresholds and phi, in units of the noise.
    vector[n_disc] disc = inverse_link(eta_disc, link_disc);
    array[n_disc, top - 1] real cut;
    array[n_cells] real latent;
    for (d in 1:n_disc) {
      if (disc[d] <= 0) reject("disc must be above zero");
      for (k in 1:(top - 1)) cut[d, k] = disc[d] * thresholds[k];
      // With logistic noise, an interval's chance is P(below its top) P(above its bottom), times a
      // factor that depends on its width alone.
      for (k in 2:(is_logit ? top - 1 : 0)) {
        if (in_category[d, k] > 0) total += in_category[d, k] * log1m_exp(cut[d, k - 1] - cut[d, k]);
      }
    }
    for (c in 1:n_cells) latent[c] = disc[row_disc[c]] * eta_phi[row_phi[c]];
    for (i in 1:n_y) {
      int k = category[i];
      int d = row_disc[cell[i]];
      real phi = latent[cell[i]];
      if (is_logit) {
        if (k < top) total -= weight[i] * log1p_exp(phi - cut[d, k]);
        if (k > 1) total -= weight[i] * log1p_exp(cut[d, k - 1] - phi);
      } else {
        real chance;  // from the lower tail of Phi, which is the precise one
        if (k == 1) chance = Phi(cut[d, 1] - phi);
        else if (k == top) chance = Phi(phi - cut[d, k - 1]);
        else if (phi > cut[d, k]) chance = Phi(cut[d, k] - phi) - Phi(cut[d, k - 1] - phi);
        else chance = Phi(phi - cut[d, k - 1]) - Phi(phi - cut[d, k]);
        total += weight[i] * log(chance);
      }
    }
    return total;
{% endblock %}
