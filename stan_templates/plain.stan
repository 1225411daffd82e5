{# One model, written out for people to read and run. Its context comes from
   stanwrap/plain_stan/program.py. The user's text enters only by `names.take` and `comment`. #}
{% set name, take, i = variables.unknowns, variables.names.take, variables.row %}
{% set y, cuts = variables.outcome, model.thresholds %}
{% macro shaped(factor, limits="") %}
{% if factor.columns %}vector{{ limits }}[{{ variables.indexes[factor].size }}]{% else %}real{{ limits }}{% endif %}
{% endmacro %}
{% macro label(text) %}{% if name[text] != text %}  // {{ comment(text) }}{% endif %}{% endmacro %}
{% macro plus(mean) %}{% if arithmetic(mean) != "0" %}{{ arithmetic(mean) | indent(6) }} + {% endif %}{% endmacro %}
{% macro in_row(suffix) %}{{ likelihood.name }}_{{ suffix }}({{ y }}[{{ i }}] | {{ likelihood.in_row }}){% endmacro %}
{% macro prior_statement(variable, prior) %}
{% if not prior.is_proper %}// {{ variable }} has a flat prior
{%- else %}{{ variable }} ~ {{ distribution(prior) }};{{ "  // cut to its bounds" if is_cut(prior) }}{% endif %}
{% endmacro %}
{# The helpers of each group, and of thresholds with bounds, which an `ordered` cannot have. #}
{% set correlated, independent = [], [] %}
{% for group in model.groups %}
  {% if group.correlation %}
    {% set by = group.factor.name %}
    {% set _ = correlated.append((group, take("L_" ~ by), take("z_" ~ by), take("effects_" ~ by))) %}
  {% else %}
    {% for effect in group.effects %}
      {% set _ = independent.append((group, effect, take("z_" ~ name[effect.name]))) %}
    {% endfor %}
  {% endif %}
{% endfor %}
{% set unsorted = take("unsorted") if cuts and bounds(cuts.prior) %}
{% for line in model.text.splitlines() %}
{{ ("// " ~ comment(line)).rstrip() }}
{% endfor %}
//
// Written by stanwrap. This is the same model, with the same priors, but not the program that ran:
// stanwrap uses a faster, general one. Should Stan find no starting point, set its inits to 0.
{% if likelihood and likelihood.functions %}
functions {
  {{ likelihood.functions | indent(2) }}
}
{% endif %}
data {
{% for datum in variables.data %}
  {{ datum.type }} {{ datum.name }};{{ "  // " ~ comment(datum.remark) if datum.remark }}
{% endfor %}
}
parameters {
{% for parameter in model.parameters %}
  {{ shaped(parameter.factor, bounds(parameter.prior, variables.ceilings.get(parameter.name))) }} {{ name[parameter.name] }};{{ label(parameter.name) }}
{% endfor %}
{% if unsorted %}
  vector{{ bounds(cuts.prior) }}[{{ cuts.levels | length }}] {{ unsorted }};
{% elif cuts %}
  ordered[{{ cuts.levels | length }}] {{ name[cuts.name] }};{{ label(cuts.name) }}
{% endif %}
{% for group, L, z, _ in correlated %}
  cholesky_factor_corr[{{ group.effects | length }}] {{ L }};  // of the effects' correlations
  matrix[{{ group.effects | length }}, {{ variables.indexes[group.factor].size }}] {{ z }};  // standardised effects
{% endfor %}
{% for group, _, z in independent %}
  {{ shaped(group.factor) }} {{ z }};  // standardised
{% endfor %}
{% block parameters %}{% endblock %}
}
{% if unsorted or model.groups or predictors %}
transformed parameters {
{% if unsorted %}
  vector[{{ cuts.levels | length }}] {{ name[cuts.name] }} = sort_asc({{ unsorted }});{{ label(cuts.name) }}
{% endif %}
{% if model.groups %}
  // The effects are normal, and written in the non-centred way.
{% endif %}
{% for group, L, z, effects in correlated %}
  matrix[{{ group.effects | length }}, {{ variables.indexes[group.factor].size }}] {{ effects }} = diag_pre_multiply(
      [{% for effect in group.effects %}{{ arithmetic(effect.sd) }}{{ "" if loop.last else ", " if loop.index % 3 else ",\n       " }}{% endfor %}], {{ L }}) * {{ z }};
  {% for effect in group.effects %}
  {{ shaped(group.factor) }} {{ name[effect.name] }} = {{ plus(effect.mean) }}{{ effects }}[{{ loop.index }}]';{{ label(effect.name) }}
  {% endfor %}
{% endfor %}
{% for group, effect, z in independent %}
  {{ shaped(group.factor) }} {{ name[effect.name] }} = {{ plus(effect.mean) }}{{ arithmetic(effect.sd) }} * {{ z }};{{ label(effect.name) }}
{% endfor %}
{% for predictor in predictors %}
  {% if predictor.by_row %}
  vector[N] {{ predictor.name }};
  for ({{ i }} in 1:N) {
    {{ predictor.name }}[{{ i }}] = {{ arithmetic(predictor.definition) | indent(8) }};
  }
  {% else %}
  real {{ predictor.name }} = {{ arithmetic(predictor.definition) | indent(6) }};
  {% endif %}
{% endfor %}
{% block transformed_parameters %}{% endblock %}
}
{% endif %}
model {
{% for parameter in model.parameters %}
  {{ prior_statement(name[parameter.name], parameter.prior) }}
{% endfor %}
{% if cuts %}
  {{ prior_statement(unsorted or name[cuts.name], cuts.prior) }}
{% endif %}
{% for group, L, z, _ in correlated %}
  {{ L }} ~ lkj_corr_cholesky({{ number(group.correlation.eta) }});
  to_vector({{ z }}) ~ std_normal();
{% endfor %}
{% for _, _, z in independent %}
  {{ z }} ~ std_normal();
{% endfor %}
{% block likelihood %}

{% if likelihood.vectorised %}
  {{ y }} ~ {{ likelihood.name }}({{ likelihood.vectorised }});
{% elif likelihood.censored %}
  for ({{ i }} in 1:N) {
    if ({{ likelihood.censored }}[{{ i }}]) {  // known only to be larger
      target += {{ in_row("lccdf") }};
    } else {
      {{ y }}[{{ i }}] ~ {{ likelihood.name }}({{ likelihood.in_row }});
    }
  }
{% else %}
  for ({{ i }} in 1:N) {
    {{ y }}[{{ i }}] ~ {{ likelihood.name }}({{ likelihood.in_row }});
  }
{% endif %}
{% endblock %}
}
generated quantities {
{% for derived in model.derived %}
  real {{ name[derived.name] }} = {{ arithmetic(derived.expression) | indent(6) }};{{ label(derived.name) }}
{% endfor %}
{% for group, L, _, _ in correlated %}
  {% for later in range(2, group.effects | length + 1) %}
    {% for earlier in range(1, later) %}
      {% set pair = group.correlation.names[(later - 1) * (later - 2) // 2 + earlier - 1] %}
  real {{ name[pair] }} = dot_product({{ L }}[{{ earlier }}], {{ L }}[{{ later }}]);
    {% endfor %}
  {% endfor %}
{% endfor %}
{% block log_lik %}
  vector[N] log_lik;
  for ({{ i }} in 1:N) {
{% if likelihood.censored %}
    log_lik[{{ i }}] = {{ likelihood.censored }}[{{ i }}]
        ? {{ in_row("lccdf") }}
        : {{ in_row(likelihood.suffix) }};
{% else %}
    log_lik[{{ i }}] = {{ in_row(likelihood.suffix) }};
{% endif %}
  }
{% endblock %}
}
