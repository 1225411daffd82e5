"""The parts that the report of a fit and the report of a design share."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from stanwrap.arrays import Floats
from stanwrap.errors import listing
from stanwrap.inference.posterior import Posterior
from stanwrap.language.describe import priors_in_words
from stanwrap.model.expression import Coding, Column, leaves
from stanwrap.model.model import Model
from stanwrap.plain_stan.program import stan_code
from stanwrap.posterior.inputs import all_inputs
from stanwrap.posterior.means import whom_in_words
from stanwrap.posterior.summary import summary_of
from stanwrap.report import replicas, roles
from stanwrap.report.page import blocks
from stanwrap.report.page.blocks import Block, Code, Heading, Items, Text, part, picture
from stanwrap.report.plots.chains import plot_chains
from stanwrap.report.plots.estimates import plot_comparison, plot_contrasts, plot_means
from stanwrap.report.plots.fits import plot_model_data
from stanwrap.report.plots.predictive import plot_predictive
from stanwrap.report.plots.priors import plot_prior_posterior
from stanwrap.report.plots.style import MOST_PANELS, percent
from stanwrap.report.rounding import rounder

_CHECKS = {
    "r_hat": "largest R-hat {:.3f}",
    "ess": "effective sample size {:,.0f}",
    "divergences": "{:,.0f} divergent transitions",
    "pareto_k": "Pareto k {:.2f}",
    "importance_ess": "worth {:,.0f} draws of the exact posterior",
}


def notices(model: Model, problems: Sequence[str]) -> list[Block]:
    """What must be read along with the answer."""
    synthetic = ["The data are synthetic: draw no scientific conclusion from them."]
    texts = synthetic * bool(model.data.attrs.get("synthetic"))
    return [Text(text, "problem") for text in (*texts, *(f"Problem: {p}" for p in problems))]


def data(model: Model, facts: Sequence[str], by: Sequence[str], subject: str | None) -> list[Block]:
    def plot() -> Iterator[Block]:
        each = f"each {subject} shown apart" if subject else "a point for each row"
        said = f"{model.outcome.name} by {listing(by)}, with {each}."
        figure = plot_model_data(model, by, subject)
        yield picture(figure, f"Plot of {said}", f"The data: {said}")

    kept = [] if model.table.exclusions else ["No rows were left out."]
    return [Items([*facts, *kept, *model.table.notes]), *part("The plot", plot() if by else ())]


def model_and_priors(posterior: Posterior, sentences: Sequence[str]) -> list[Block]:
    def plot() -> Iterator[Block]:
        yield picture(
            plot_prior_posterior(posterior),
            f"The prior and the posterior density of up to {MOST_PANELS} parameters.",
            "Prior against posterior. Where the prior is nearly flat across the posterior, it has "
            "little say in the estimate.",
        )

    model = posterior.model
    return [
        Code(model.text.strip()),
        *map(Text, sentences),
        Heading("Every prior, defaults included"),
        Code("\n".join(priors_in_words(model))),
        *part("What the priors predict", _prior_range(posterior)),
        *part("The plot of the priors", plot() if model.parameters else ()),
    ]


def _prior_range(posterior: Posterior) -> Iterator[Block]:
    def middle(y: Floats) -> str:
        ends = np.nanquantile(y, [0.05, 0.95], method="nearest")
        return " to ".join(map(rounder(np.ptp(ends) / 10), ends))

    model = posterior.model
    if model.family != "bernoulli" and not model.thresholds:  # whose ranges say nothing
        found = replicas.replicate(posterior, (), prior=True)
        yield Text(
            "Prior predictive check: the middle 90% of outcomes simulated from these priors run "
            f"from {middle(found.simulated)}, and of the observed from {middle(found.observed)}."
        )


def method_in_words(posterior: Posterior) -> str:
    method = {
        "nuts": f"the No-U-Turn sampler, in {posterior.chains} chains",
        "laplace": "a Laplace approximation, corrected by importance sampling",
        "quap": "a quadratic approximation at the posterior mode",
    }[posterior.method]
    found = [
        text.format(posterior.checks[k]) for k, text in _CHECKS.items() if k in posterior.checks
    ]
    details = "; ".join([f"{len(posterior.values):,} draws", *found])
    return f"The posterior was computed by {method} ({details})."


def checks(posterior: Posterior, by: Sequence[str], prob: float) -> list[Block]:
    verdict = "It has the problems given with the answer." if posterior.problems else ""
    found: list[Block] = [
        Heading("Can the computation be trusted?"),
        Text(f"{method_in_words(posterior)} {verdict or 'No check found a problem.'}"),
    ]
    if posterior.method == "nuts":
        alt = "Each chain's trace and the histogram of its ranks."
        caption = (
            "The quantities with the smallest effective sample size. Chains that agree overlap on "
            "the left, and stay near the dashed line on the right."
        )
        found.append(picture(plot_chains(posterior), alt, caption))
    found.append(Heading("Does the model produce data like these?"))
    return found + part("The predictive check", _predictive(posterior, by, prob))


def misfits(checks: list[Block]) -> list[Block]:
    """What the predictive check found wrong, to repeat beside the answer."""
    return [own for own in checks if isinstance(own, Text) and own.role == "problem"]


def _predictive(posterior: Posterior, by: Sequence[str], prob: float) -> Iterator[Block]:
    found = replicas.replicate(posterior, by)
    table = replicas.statistics(found, prob)
    names = table.index.get_level_values("statistic")
    if missed := list(names[table["missed"]].unique()):
        yield Text(
            f"The model does not reproduce the data's {' or '.join(missed)}"
            f"{', in at least one condition' if by else ''}: the observed value lies beyond all "
            f"{replicas.DRAWS} simulations. Consider another family, or a term that it lacks.",
            "problem",
        )
    else:
        yield Text(
            f"Each observed statistic ({', '.join(names.unique())}) lies within the range of "
            f"{replicas.DRAWS} simulations. That shows no gross misfit, and does not prove the "
            "model right."
        )
    is_part = len(found.observed) < len(posterior.model.data)
    rows = f", for a random {len(found.observed):,} of the rows" * is_part
    outcome = posterior.model.outcome.name
    yield picture(
        plot_predictive(found),
        f"The observed distribution of {outcome} against distributions simulated from the model.",
        f"Posterior predictive check{rows}.",
    )
    cells = [
        f"{number(seen)}{'*' * beyond} ({number(lower)} to {number(upper)})"
        for seen, lower, upper, beyond in table.itertuples(index=False)
        for number in [rounder((upper - lower) / 3)]
    ]
    text = pd.Series(cells, table.index).rename({"": "All rows"}, level="condition")
    yield blocks.table(
        f"Observed values, with the {percent(prob)} interval of the simulated ones."
        + " A star marks a value beyond every simulation." * bool(missed),
        "Condition",
        {name: text.xs(name, level="statistic") for name in names.unique()},
    )


def means(table: pd.DataFrame, outcome: str, prob: float) -> Iterator[Block]:
    caption = f"Mean {outcome} {whom_in_words(table['describes'].iloc[0])}."
    yield blocks.table(caption, ": ".join(table.index.names), blocks.estimate_columns(table, prob))
    yield picture(
        plot_means(table, prob, outcome=outcome),
        f"Plot of the means. {blocks.estimates_in_words(table)}",
        f"{caption} Whether two intervals overlap does not test their difference.",
    )


def contrasts_picture(table: pd.DataFrame, outcome: str, prob: float) -> Block:
    return picture(
        plot_contrasts(table, prob, outcome=outcome),
        f"Plot of the differences. {blocks.estimates_in_words(table)}",
        f"Differences in {outcome}, each the later level minus the earlier.",
    )


def parameters(posterior: Posterior, prob: float) -> Block:
    table = summary_of(posterior, roles.population(posterior), prob)
    columns = blocks.estimate_columns(table, prob) | {"ESS": table["ess"].map("{:,.0f}".format)}
    caption = "The model's parameters, with their effective sample sizes (ESS)."
    return blocks.table(caption, "Parameter", columns)


def comparison(table: pd.DataFrame | None) -> list[Block]:
    if table is None:
        return []
    figure = plot_comparison(table)
    numbers = [name for name in table if table[name].dtype.kind == "f" and name != "mcse"]
    columns = {name: table[name].map("{:z.2f}".format) for name in numbers}
    return [
        Heading("Which model predicts best?"),
        blocks.table(
            " ".join(table.attrs.get("notes", ())),
            "Model",
            columns | {name: table[name] for name in table if name == "verdict"},
        ),
        picture(
            figure,
            f"The models from best to worst: {listing(table.index, most=12)}.",
            "A model whose thin line reaches the dashed one is not clearly worse than the best.",
        ),
    ]


def record(posterior: Posterior) -> list[Block]:
    model = posterior.model
    outcome = [
        leaf.name for leaf in leaves(model.outcome.expression) if isinstance(leaf, Column | Coding)
    ]
    columns = sorted({*outcome, *all_inputs(model).columns})
    text = model.data[columns].to_csv(index=False, lineterminator="\n")
    versions = ", ".join(f"{name} {version}" for name, version in posterior.versions.items())
    return [
        Items(
            [
                f"Seed: {posterior.seed}",
                f"Versions: {versions}",
                f"SHA-256 of the {len(model.data):,} rows analysed ({', '.join(columns)}): "
                + hashlib.sha256(text.encode(errors="replace")).hexdigest(),
            ]
        ),
        Code(stan_code(posterior.model), "Stan code"),
    ]
