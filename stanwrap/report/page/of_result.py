"""The report of a design."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import special

from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.contrasts import contrasts
from stanwrap.dependent.design import Term, label
from stanwrap.dependent.variation import effect_scale
from stanwrap.report import wording
from stanwrap.report.page import blocks, common, follow_ups, sentences
from stanwrap.report.page.blocks import Block, Heading, Sections, Text, part, picture
from stanwrap.report.page.findings import Findings
from stanwrap.report.page.sentences import BF10, bayes_factor
from stanwrap.report.plots.fits import plot_differences
from stanwrap.report.plots.priors import plot_robustness
from stanwrap.report.plots.style import MOST_PANELS
from stanwrap.report.roles import factors_shown
from stanwrap.report.rounding import rounder, share_text

_PRIOR_BELIEFS = (0.1, 0.5, 0.9)


def result_page(
    analysis: Analysis, prob: float, plan: pd.DataFrame | None, comparison: pd.DataFrame | None
) -> tuple[str, Sections]:
    study, posterior = analysis.study, analysis.posterior
    design = study.design
    names = [factor.name for factor in design.factors]
    compared = common.comparison(comparison)
    found = Findings.of(analysis, prob)

    checks = common.checks(posterior, factors_shown(design), prob)
    model = [f"The likelihood is {wording.model_in_words(analysis)}"]
    model.append(f"Priors. {' '.join(wording.priors_in_words(analysis))}")
    sections: Sections = {
        "Answer": [
            *common.notices(study.model, list(analysis.problems)),
            *_answer(found),
            *common.misfits(checks),
            _headline_picture(found),
        ],
        "Design and exclusions": common.data(
            study.model,
            wording.design_in_words(study),
            factors_shown(design, 1),
            design.subject.name,
        ),
        "Model and priors": common.model_and_priors(posterior, model),
        "Checks": checks,
        "Estimates": [
            *part("Some estimates", _estimates(found)),
            common.parameters(posterior, prob),
        ],
        "Evidence": [*_evidence(found), *_classical(found), *compared],
        "Sensitivity": list(_sensitivity(found)),
        **follow_ups.sections(found, plan),
        "Results paragraph": [Text(sentences.results_paragraph(found), "paste")],
        "Reproducibility": common.record(posterior),
    }
    return f"{design.outcome} by {sentences.listed(names)}", sections


def _answer(found: Findings) -> Iterator[Block]:
    design = found.analysis.study.design
    for term in (*design.effects, *((name,) for name in design.covariates)):
        parts = [sentences.verdict(found, term), *sentences.differences(found, term)]
        if (robustness := sentences.robustness(found, term)) and not robustness[1]:
            parts.append(robustness[0])
        if _seems_to_disagree(found, term):
            parts.append(
                "An interval that leaves out zero does not contradict the Bayes factor: it takes "
                "some difference for granted, and the Bayes factor tests that."
            )
        yield Text(Markup(" ").join(parts), "answer")
    if isinstance(found.bayes_factors, Text):
        yield found.bayes_factors


def _headline_picture(found: Findings) -> Block:
    if found.analysis.study.design.has_two_conditions:
        return picture(
            plot_differences(found.analysis, None, found.prob),
            f"Posterior density of the difference. {blocks.estimates_in_words(found.contrasts)}",
            "The posterior of the difference, with its highest posterior density interval (HPDI).",
        )
    return common.contrasts_picture(found.contrasts, found.outcome, found.prob)


def _seems_to_disagree(found: Findings, term: Term) -> bool:
    is_main_effect = len(term) == 1 and term in found.analysis.study.design.effects
    if isinstance(found.bayes_factors, Text) or not is_main_effect:
        return False
    rows, hypothesis = found.contrasts.loc[term[0]], found.analysis.hypothesis
    side = sentences.side_of(found.bayes_factors.loc[label(term)])
    is_plain = hypothesis.alternative == "two-sided" and not hypothesis.null
    is_weak = side in (sentences.INCONCLUSIVE, sentences.AGAINST)
    return is_plain and is_weak and bool((rows["lower"] * rows["upper"] > 0).any())


def _estimates(found: Findings) -> Iterator[Block]:
    study, prob = found.analysis.study, found.prob
    names = [factor.name for factor in study.design.factors]
    yield from common.means(found.means, found.outcome, prob)
    yield blocks.table(
        f"Differences in {found.outcome}{', averaged over the other factors' * (len(names) > 1)}.",
        "Difference",
        blocks.estimate_columns(found.contrasts, prob),
    )
    if isinstance(sizes := found.standardised, Text):
        yield sizes
    else:
        caption = f"The same differences, divided by {sizes['denominator'].iloc[0]}."
        yield blocks.table(caption, "Difference", blocks.estimate_columns(sizes, prob))
    for first, second in itertools.combinations(names[:3], 2):
        table = contrasts(found.analysis, first, prob, within=second, tested=False)
        caption = f"Simple effects: differences by {first} at each level of {second}."
        yield blocks.table(caption, f"{second}: {first}", blocks.estimate_columns(table, prob))


def _evidence(found: Findings) -> Iterator[Block]:
    if isinstance(table := found.bayes_factors, Text):
        yield table
        return
    analysis = found.analysis
    yield Text(
        Markup(
            "{} says how many times more likely the data are with the effect than without it. "
            "From 1/3 to 3 it is inconclusive. {}"
        ).format(BF10, wording.comparison_in_words(analysis))
    )
    words = table.apply(
        lambda row: wording.evidence_in_words(row["log_bf10"], row["error"], "").strip(), axis=1
    )
    caption = f"Bayes factors for {wording.claim_of(analysis)}, with their numerical error."
    yield blocks.table(caption, "Effect", _bayes_columns(table) | {"Reading": words})
    known = table.apply(sentences.side_of, axis=1) != sentences.UNKNOWN
    if known.any():
        log_bf10 = table.loc[known, "log_bf10"]
        yield blocks.table(
            "The probability that the hypothesis of an effect is the true one of the two, for "
            "readers who gave it these probabilities before the data.",
            "Effect",
            {
                f"From {before:.0%}": special.expit(log_bf10 + special.logit(before)).map(
                    share_text
                )
                for before in _PRIOR_BELIEFS
            },
        )
    if len(models := analysis.models()) > 2:
        yield blocks.table(
            f"Every model against '{models.attrs['against']}', all equally probable beforehand.",
            "Model",
            _bayes_columns(models) | {"Probability": models["probability"].map(share_text)},
        )


def _bayes_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    errors = [f"{e:.1%}" if e > 5e-4 else "< 0.1%" if e >= 0 else "unknown" for e in table["error"]]
    return {BF10: _marked(table["log_bf10"]), "Error": pd.Series(errors, table.index)}


def _marked(log_bf10: pd.Series) -> pd.Series:
    return pd.Series([bayes_factor(value) for value in log_bf10], log_bf10.index, dtype=object)


def _classical(found: Findings) -> Iterator[Block]:
    yield Heading("Classical tests")
    if isinstance(table := found.classical, Text):
        yield table
        return
    tests = [
        "no variance to test against" if np.isnan(row["F"]) else sentences.classical_test(row)
        for _, row in table.iterrows()
    ]
    columns = {"Test": pd.Series(tests, table.index, dtype=object)}
    if "t" in table:
        [(lower, upper)] = table[["lower", "upper"]].to_numpy()
        interval = " to ".join(map(rounder((upper - lower) / 4), (lower, upper)))
        columns["95% CI"] = pd.Series([interval], table.index)
    else:
        columns["Partial η²"] = table["partial_eta2"].map(share_text, na_action="ignore").fillna("")
    corrected = (table["epsilon"] < 1 - 1e-9).any()
    note = " Degrees of freedom and p have the Greenhouse-Geisser correction." * bool(corrected)
    yield blocks.table(table.attrs["note"] + note, "Effect", columns)


def _sensitivity(found: Findings) -> Iterator[Block]:
    if isinstance(table := found.sensitivity, Text):
        yield table
        return
    effects = found.analysis.study.design.effects
    ranges = [
        Markup("{}: {}").format(label(term), own[0])
        for term in effects
        if (own := sentences.robustness(found, term))
    ]
    yield blocks.Items(ranges)
    yield picture(
        plot_robustness(table),
        "Each effect's Bayes factor against the width of the prior. The values follow.",
        "A wider prior expects larger effects, and in the end favours the null."
        + f" The first {MOST_PANELS} effects are shown." * (len(effects) > MOST_PANELS),
    )
    link = effect_scale(found.analysis.study)
    for term in effects[:MOST_PANELS]:
        rows = table.loc[[label(term)]]
        roles = rows["width"].fillna(0).map({1: " (used)", 0: " (default)"}).fillna("")
        rows = rows.set_axis(rows["prior"] + roles)
        number = rounder((rows["upper"] - rows["lower"]).min() / 3)
        yield blocks.table(
            f"{label(term)}: the Bayes factor, and the estimate of {rows['contrast'].iloc[0]}"
            f"{f' on the {link} scale' if link else ''}, under each prior.",
            "Prior",
            {
                BF10: _marked(rows["log_bf10"]),
                "Mean": rows["mean"].map(number),
                "Middle 89%": rows["lower"].map(number) + " to " + rows["upper"].map(number),
            },
        )
