{% extends "joint.stan" %}
{% set uses = ["int threshold_link", "array[] int category", "vector in_category"] %}
{% block family %}An ordinal likelihood: phi plus logistic or normal noise, cut at thresholds.{% endblock %}

{% block family_data %}
  int threshold_link;
{% endblock %}

{% block family_transformed_data %}
  array[n_y] int category = to_int(to_array_1d(y));
  vector[n_thresholds + 1] in_category = zeros_vector(n_thresholds + 1);
  for (i in 1:n_y) in_category[category[i]] += weight[i];
{% endblock %}

{% block likelihood %}
    int top = size(in_category);
    int is_logit = threshold_link == {{ links.logit }};
    real total = 0;
    // With logistic noise, an interval's chance is P(below its top) P(above its bottom), times a
    // factor that depends on its width alone.
    for (k in 2:(is_logit ? top - 1 : 0)) {
      total += in_category[k] * log1m_exp(thresholds[k - 1] - thresholds[k]);
    }
    for (i in 1:n_y) {
      int k = category[i];
      real phi = eta_phi[row_phi[cell[i]]];
      if (is_logit) {
        if (k < top) total -= weight[i] * log1p_exp(phi - thresholds[k]);
        if (k > 1) total -= weight[i] * log1p_exp(thresholds[k - 1] - phi);
      } else {
        real chance;  // from the lower tail of Phi, which is the precise one
        if (k == 1) chance = Phi(thresholds[1] - phi);
        else if (k == top) chance = Phi(phi - thresholds[k - 1]);
        else if (phi > thresholds[k]) chance = Phi(thresholds[k] - phi) - Phi(thresholds[k - 1] - phi);
        else chance = Phi(phi - thresholds[k - 1]) - Phi(phi - thresholds[k]);
        total += weight[i] * log(chance);
      }
    }
    return total;
{% endblock %}
