"""The report of a design: a write-up in APA style, and then the technical parts.

Its paragraphs are to be true as pasted, so each caveat stands in the sentence that it qualifies.
They are made from counts and typed facts alone, and so name no person.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from stanwrap.document.blocks import (
    Block,
    Document,
    Paragraph,
    Role,
    Section,
    Table,
    Text,
    joined,
    references,
)
from stanwrap.posterior.means import Names
from stanwrap.report import (
    apa,
    checks,
    classical,
    contrasts,
    defaults,
    design,
    effects,
    follow_ups,
    means,
    model,
    prose,
    slopes,
)
from stanwrap.report.exhibits import attempt, part
from stanwrap.report.findings import Findings
from stanwrap.report.predictive_check import PredictiveCheck

_MAX_MAIN_ROWS = 16  # a longer table of contrasts goes to the appendix
_CONTRAST_CODING = (
    "A factor with k levels enters it through k - 1 orthogonal contrasts, numbered from contrast "
    "1, which treat all levels alike and have no meaning of their own."
)


def result_report(
    findings: Findings,
    plan: pd.DataFrame | None = None,
    comparison: pd.DataFrame | None = None,
    multiverse: pd.DataFrame | None = None,
    trends: Names = None,
) -> Document:
    analysis, labels = findings.analysis, findings.labels
    posterior, shown = analysis.posterior, defaults.factors_shown(findings.design)
    trends = contrasts.checked_trends(findings, trends)
    compared, paths = follow_ups.comparison(comparison), list(follow_ups.multiverse(multiverse))
    planned = None if plan is None else list(follow_ups.plan(plan))
    check = attempt(
        "The predictive check", lambda: PredictiveCheck.of(posterior, shown, analysis.prob, labels)
    )
    misfits = check.missed if isinstance(check, PredictiveCheck) else []
    titles = model.glossary_of(findings).titles(posterior)
    sizes = part("The contrasts", contrasts.tables(findings, trends))
    long = [b for b in sizes if isinstance(b, Table) and len(b.rows) > _MAX_MAIN_ROWS]
    notices = checks.notices(posterior.model, findings.problems, check)
    main = [
        Section("Answer", [*_answer(findings), *notices]),
        Section("Method", method(findings)),
        Section(
            "Results",
            [
                *results(findings, misfits, trends),
                *means.tables(findings),
                effects.table(findings),
                *(block for block in sizes if block not in long),
                *part("The slopes", slopes.exhibits_of(findings)),
                *part("The figures", means.figures(findings)),
                *paths,
            ],
        ),
    ]
    estimates = [
        *part("The corrections", contrasts.corrections(findings)),
        *part("The differences", contrasts.figure(findings)),
        *part("Some estimates", model.parameters(findings)),
    ]
    priors = checks.prior_checks(posterior, titles)
    widths = part("The effect of the prior's width", effects.sensitivity(findings))
    people = part("Each participant's effect", follow_ups.each_participant(findings))
    planned = planned or part("A plan", follow_ups.default_plan(findings))
    is_coded = any(factor.size > 2 for factor in findings.design.factors)
    appendix = [
        Section("Design and exclusions", list(design.appendix(findings))),
        Section("Model and priors", [*model.appendix(findings), *priors]),
        Section("Checks", checks.checks(posterior, check, titles)),
        Section("Estimates", [*long, *estimates]),
        Section(
            "Evidence", [*effects.appendix(findings), *classical.appendix(findings), *compared]
        ),
        Section("Sensitivity", widths),
        Section("Individual differences", people),
        Section("Planning the next study", planned),
        checks.reproducibility(posterior, _CONTRAST_CODING * is_coded),
    ]
    names = apa.listed(map(labels, findings.design.variables))
    subject = f"by {names}" if names else f"against {findings.design.stated_against:g}"
    title = f"{labels(findings.design.outcome)} {subject}"
    return Document(title, [*main, Section("References", references([*main, *appendix]))], appendix)


def method(findings: Findings) -> list[Block]:
    estimation = [*model.method(findings), *means.method(findings), contrasts.method(findings)]
    return prose.to_paste(list(design.method(findings)), estimation, list(effects.method(findings)))


def results(findings: Findings, misfits: Sequence[str], trends: Sequence[str] = ()) -> list[Block]:
    analysis, paragraphs = findings.analysis, list[list[Text]]()
    for estimand in findings.estimands:
        each = [list(effects.sentences(findings, estimand, term)) for term in estimand.tests]
        paragraphs += each if estimand is findings.headline else [list(map(joined, each))]
    paragraphs += [list(contrasts.trend_sentences(findings, factor)) for factor in trends]
    closing = [
        *classical.sentences(findings),
        *prose.cautions(findings.study.model, bool(analysis.posterior.problems), misfits),
        prose.RECOMPUTED * analysis.is_recomputed,
    ]
    return prose.to_paste(*paragraphs, list(slopes.sentences(findings)), closing)


def _answer(findings: Findings) -> Iterator[Block]:
    for estimand in findings.estimands:
        answers = [effects.answer(findings, estimand, term) for term in estimand.tests]
        for text in answers if estimand is findings.headline else [joined(answers)]:
            yield Paragraph(text, Role.ANSWER)
