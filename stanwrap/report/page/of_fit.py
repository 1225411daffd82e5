"""The report of one fitted model."""

from collections.abc import Iterator, Sequence

import pandas as pd

from stanwrap.errors import listing
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior.contrasts import contrasts_of, contrasts_table
from stanwrap.posterior.means import Names, condition_means, means_table
from stanwrap.posterior.summary import summary_of
from stanwrap.report import roles
from stanwrap.report.page import blocks, common, sentences
from stanwrap.report.page.blocks import Block, Sections, Text, part, picture
from stanwrap.report.plots.fits import plot_posterior
from stanwrap.report.plots.style import percent

_MOST_QUOTED = 10
_NOTABLE = 0.05  # ArviZ's threshold for power-scaling


def fit_page(
    posterior: Posterior, by: Names, prob: float, comparison: pd.DataFrame | None
) -> tuple[str, Sections]:
    model = posterior.model
    conditions = roles.conditions_of(model, by)
    compared = common.comparison(comparison)
    table = summary_of(posterior, roles.population(posterior), prob)
    quoted = [f"{name} = {sentences.estimate(row, prob)}" for name, row in table.iterrows()]
    rest = f"{len(quoted) - _MOST_QUOTED:,} more are in the table of estimates"
    quoted[_MOST_QUOTED:] = [rest] * (len(quoted) > _MOST_QUOTED)
    checks = common.checks(posterior, conditions, prob)
    units = [f"{model.data[name].nunique():,} levels of {name}" for name in model.sampled]
    rows = f"{len(model.data):,} observations of {model.outcome.name}"
    rows += f" from {sentences.listed(units)}" if units else ""
    likelihood = f"{sentences.family_name(model.family)} likelihood"
    paragraph = [
        f"We analyzed {rows} using a Bayesian model ({likelihood}) in "
        f"{sentences.software(posterior)}.",
        *sentences.exclusions(posterior),
        common.method_in_words(posterior),
        f"The posterior {'modes' if posterior.quadratic else 'means'}, with {percent(prob)} "
        f"highest posterior density intervals (HPDIs), were {'; '.join(quoted)}.",
        *sentences.cautions(posterior, list(posterior.problems)),
    ]
    no_test = (
        "One fit estimates sizes. It does not weigh an effect against its absence: that takes a "
        "second model, with sw.compare or sw.bayes_factor, or a design, with sw.dependent_test."
    )
    return posterior.name, {
        "Answer": [
            *common.notices(model, posterior.problems),
            Text(f"The model's estimates, given {rows}:"),
            blocks.Items(quoted),
            *common.misfits(checks),
            picture(
                plot_posterior(posterior, None, prob),
                f"The posterior of each parameter. {blocks.estimates_in_words(table)}",
                "The posteriors, with their highest posterior density intervals (HPDIs).",
            ),
        ],
        "Design and exclusions": common.data(
            model,
            [f"{rows}.", *(f"{own}." for own in model.table.exclusions)],
            conditions or roles.predictors_of(model)[:1],
            roles.subject_of(model),
        ),
        "Model and priors": common.model_and_priors(posterior, [f"The model has a {likelihood}."]),
        "Checks": checks,
        "Estimates": [
            common.parameters(posterior, prob),
            *part("The means", _means(posterior, conditions, prob) if conditions else ()),
        ],
        "Evidence": compared or [Text(no_test)],
        "Sensitivity": part("Sensitivity to the priors", _power_scaling(posterior)),
        "Results paragraph": [Text(" ".join(paragraph), "paste")],
        "Reproducibility": common.record(posterior),
    }


def _means(posterior: Posterior, by: Sequence[str], prob: float) -> Iterator[Block]:
    outcome = roles.outcome_label(posterior.model)
    if posterior.model.family == "binomial":
        yield Text("Means are numbers of successes, at the average number of trials.")
    means = condition_means(posterior, by)
    yield from common.means(means_table(posterior, means, prob), outcome, prob)
    each = {name: means if len(by) == 1 else condition_means(posterior, name) for name in by}
    table = pd.concat(
        {n: contrasts_table(posterior, contrasts_of(m), prob) for n, m in each.items()}
    )
    caption = f"Differences in {outcome}{', averaged over the other factors' * (len(by) > 1)}."
    yield blocks.table(caption, "Difference", blocks.estimate_columns(table, prob))
    yield common.contrasts_picture(table, outcome, prob)


def _power_scaling(posterior: Posterior) -> Iterator[Block]:
    from stanwrap.posterior.arviz_export import power_scaling

    table = power_scaling(posterior)
    leaning = table.index[table["prior"] >= _NOTABLE]
    yield Text(
        f"The estimates of {listing(leaning, most=8)} move with the priors. Try others that you "
        "could defend, and report what changes."
        if len(leaning)
        else "No estimate moves notably when the priors are given more or less weight."
    )
    yield blocks.table(
        "How far each posterior moves as the priors, or the likelihood, gain weight "
        f"(power-scaling). Values from {_NOTABLE} are notable.",
        "Parameter",
        {name.title(): table[name].map("{:.3f}".format) for name in ("prior", "likelihood")},
    )
