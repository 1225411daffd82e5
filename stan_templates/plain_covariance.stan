{% extends "plain.stan" %}
{# The plain program of a model with a learnt covariance. See stanwrap/plain_stan/cell_means.py. #}
{% set v, covariance, take = variables, model.covariance, variables.names.take %}
{% set Sigma, s, g = take("Sigma"), take("s"), take("g") %}
{% set nu, Psi = v.prior %}
{% set noise, rows, seen = take("trial_variance"), take("r"), take("S") %}
{% set K = v.conditions.size if v.conditions else "1" %}
{% set each_group = "array[" ~ v.groups.size ~ "] " if v.groups else "" %}
{% macro of_group(variable, row) %}{{ variable }}{{ "[" ~ v.groups.name ~ "[" ~ row ~ "]]" if v.groups }}{% endmacro %}
{% macro priors(index) %}
{{ Sigma }}{{ index }} ~ inv_wishart({{ nu }}{{ index }}, {{ Psi }}{{ index }});
{%- if v.noise %}

{{ noise }}{{ index }} ~ scaled_inv_chi_square({{ noise_prior_df }}, {{ number(covariance.noise_scale) }});
{%- endif %}
{% endmacro %}
{% macro each_subject() %}
  {% set first, last = v.first ~ "[" ~ s ~ "]", v.last ~ "[" ~ s ~ "]" %}
  {% set picked = "[%s[%s], %s[%s]]" % (v.conditions.name, rows, v.conditions.name, rows) if v.conditions else "" %}
  {% set count = "%s - %s + 1" % (last, first) %}
  for ({{ s }} in 1:{{ v.subjects }}) {
    int {{ size }} = {{ count }};
    array[{{ size }}] int {{ rows }} = linspaced_int_array({{ size }}, {{ first }}, {{ last }});
    matrix[{{ size }}, {{ size }}] {{ seen }} = {{ of_group(Sigma, first) }}{{ picked }};
  {% if v.thin %}
    {{ seen }} = add_diag({{ seen }}, {{ v.thin }}[{{ rows }}]);
  {% endif %}
    {{ caller(v.outcome ~ "[" ~ rows ~ "]", mean.name ~ "[" ~ rows ~ "], " ~ seen) }}
  }
{%- endmacro %}
{% set size = take("n") %}

{% block parameters %}
  {{ each_group }}cov_matrix[{{ K }}] {{ Sigma }};  // of a subject's means{{ ", in each group" if v.groups }}
{% if v.noise %}
  {{ each_group }}vector<lower=0>[{{ K }}] {{ noise }};  // around a subject's mean, in each condition
{% endif %}
{% endblock %}

{% block likelihood %}
{% if v.groups %}
  for ({{ g }} in 1:{{ v.groups.size }}) {
    {{ priors("[" ~ g ~ "]") | trim | indent(4) }}
  }
{% else %}
  {{ priors("") | trim | indent(2) }}
{% endif %}

{% call(y, arguments) each_subject() %}{{ y }} ~ multi_normal({{ arguments }});{% endcall %}

{% if v.noise %}
  {% set trials, squares = v.noise %}
  {% set i, variance = v.row, take("v") %}
  for ({{ i }} in 1:N) {  // the trials are normal around their mean
    real {{ variance }} = {{ of_group(noise, i) }}[{{ v.conditions.name ~ "[" ~ i ~ "]" if v.conditions else 1 }}];
    target += -0.5 * (({{ trials }}[{{ i }}] - 1) * log({{ variance }}) + {{ squares }}[{{ i }}] / {{ variance }});
  }
{% endif %}
{% endblock %}

{% block log_lik %}
  vector[{{ v.subjects }}] log_lik;  // of each subject's means
{% call(y, arguments) each_subject() %}log_lik[{{ s }}] = multi_normal_lpdf({{ y }} | {{ arguments }});{% endcall %}

{% endblock %}
