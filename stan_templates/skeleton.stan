{# What every program shares: priors as data, bounded parameters and correlations.
   Its data come from stanwrap/engines/coordinates.py. #}
{% block description %}{% endblock %}
//
// Written by stanwrap. The design, the sizes and the priors are data, so one compiled program
// serves every model of its kind. Constants are kept: the target integrates to the marginal
// likelihood.
functions {
  // One parameter's prior. Any other kind is flat.
  real prior_lpdf(real x, int kind, data vector a) {
  {% for distribution in distributions.values() %}
    if (kind == {{ loop.index }}) return {{ distribution.stan }}_lpdf(x | {% for _ in distribution.arguments %}a[{{ loop.index }}]{{ "" if loop.last else ", " }}{% endfor %});
  {% endfor %}
    return 0;
  }
{% block functions %}{% endblock %}
}
data {
  int<lower=0> n_position;

  // theta: the parameters that have a prior of their own, and that Stan samples.
  int<lower=0> n_theta;
  vector[n_theta] theta_lower;
  vector[n_theta] theta_upper;
  vector[n_theta] theta_centre;  // a first guess, on the unconstrained scale
  vector[n_theta] theta_spread;  // and its rough uncertainty
  array[n_theta] int prior_kind;
  vector[3 * n_theta] prior_arguments;
  real prior_log_mass;  // how much of the priors lies within the bounds

  // Groups: effects that vary by subject, item or the like.
  int<lower=0> n_groups;
  array[n_groups] int<lower=1> group_effects;
  array[n_groups] int<lower=1> group_levels;
  vector<lower=0>[n_groups] lkj_eta;  // 0 for independent effects
{% block data %}{% endblock %}
}
transformed data {
  array[n_theta] vector[3] prior;
  for (k in 1:n_theta) prior[k] = segment(prior_arguments, 3 * k - 2, 3);

  // Where each group's correlations are in `position`. The rest starts after n_shared.
  array[n_groups] int n_pairs;
  array[n_groups] int first_pair;
  int n_shared = n_theta;
  for (g in 1:n_groups) {
    n_pairs[g] = lkj_eta[g] > 0 ? choose(group_effects[g], 2) : 0;
    first_pair[g] = n_shared + 1;
    n_shared += n_pairs[g];
  }
  real shared_constant = sum(log(theta_spread)) - prior_log_mass;
{% block transformed_data %}{% endblock %}
}
parameters {
  vector[n_position] position;
}
transformed parameters {
  vector[n_theta] theta = lower_upper_bound_jacobian(
      theta_centre + theta_spread .* {% block theta_position %}head(position, n_theta){% endblock %}, theta_lower, theta_upper);
{% block transformed_parameters %}{% endblock %}
}
model {
  target += shared_constant;
  for (k in 1:n_theta) target += prior_lpdf(theta[k] | prior_kind[k], prior[k]);
{% block model %}{% endblock %}
}
