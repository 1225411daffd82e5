{% extends "plain.stan" %}
{# The plain program of a model with AR(1) noise. See stanwrap/plain_stan/serial.py. #}
{% set v, take = variables, variables.names.take %}
{% set rho, j, error = take("rho"), take("j"), take("earlier_error") %}
{% macro each_row() %}
  {% set i = v.row %}
  {% set mu, sigma = arguments.values() %}
  {% set earlier = ("log(%s[%s])" if likelihood.name == "lognormal" else "%s[%s]") % (v.outcome, j) %}
  for ({{ i }} in 1:N) {
    int {{ j }} = {{ v.previous }}[{{ i }}];
    real {{ rho }} = {{ v.gap }}[{{ i }}] > 0 ? pow({{ v.phi }}, {{ v.gap }}[{{ i }}]) : 0;
    real {{ error }} = ({{ earlier }} - {{ mu.at(j) }}) / {{ sigma.at(j) }};
    {{ caller("%s[%s]" % (v.outcome, i), "%s + %s * %s * %s,\n        %s * sqrt(1 - square(%s))" % (mu.at(i), rho, sigma.at(i), error, sigma.at(i), rho)) }}
  }
{%- endmacro %}

{% block likelihood %}

  // The noise is AR(1): each row's is normal around a share of the previous row's.
{% call(y, given) each_row() %}{{ y }} ~ {{ likelihood.name }}({{ given }});{% endcall %}

{% endblock %}

{% block log_lik %}
  vector[N] log_lik;  // of each row, given those before it
{% call(y, given) each_row() %}log_lik[{{ v.row }}] = {{ likelihood.name }}_lpdf({{ y }} | {{ given }});{% endcall %}

{% endblock %}
