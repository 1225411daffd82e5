"""A result on one screen: for a terminal, for a notebook, and unrounded as JSON."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from stanwrap.base.errors import listing
from stanwrap.dependent.classical import ClassicalTests
from stanwrap.dependent.classical_line import confidence
from stanwrap.dependent.design import Factor, Grouping, Term, label
from stanwrap.dependent.effects import models
from stanwrap.dependent.estimand import Scale
from stanwrap.document.blocks import Block, Paragraph, Table, Text
from stanwrap.evidence.priors import AnovaPrior, StatedPrior
from stanwrap.evidence.verdict import Verdict, in_words
from stanwrap.language.describe import priors_in_words
from stanwrap.model.priors import Prior
from stanwrap.posterior.means import cell_label
from stanwrap.report import apa, exhibits, prose
from stanwrap.report.exhibits import Columns
from stanwrap.report.findings import Effects, Findings
from stanwrap.report.manuscript import classical_statistic
from stanwrap.tables.wide import ROW_SUBJECT

_MAX_ROWS = 10
_DISTRIBUTIONS = {"dnorm": "Normal", "dcauchy": "Cauchy", "dstudent": "Student t"}


def overview(findings: Findings) -> list[list[Block]]:
    """Groups of blocks, for `terminal.as_text` or `html.as_html`."""
    analysis = findings.analysis
    opening = [
        f"Design: {' '.join(design_in_words(findings))}",
        f"Model: {_model(findings)}",
        f"Priors: {' '.join(_priors(findings))}",
    ]
    closing = [
        *("Note: " + note for note in _notes(findings)),
        *("Problem: " + problem for problem in findings.problems),
        f"Intervals hold the {apa.percent(analysis.prob)} most probable values. BF10 is the "
        "evidence for an effect over none, and depends on the prior's width: see sensitivity(). "
        f"Seed {analysis.posterior.seed}.",
    ]
    tables = [
        list(blocks)
        for m in findings.estimands
        for blocks in (_means(findings, m), _differences(findings, m), _evidence(findings, m))
    ]
    return [list(map(Paragraph, opening)), *tables, list(map(Paragraph, closing))]


def as_json(findings: Findings) -> str:
    """Strict JSON: a Bayes factor too large for a float is null, beside its finite log."""
    analysis, design, model = findings.analysis, findings.design, findings.study.model
    tests = findings.classical
    record = {
        "outcome": design.outcome,
        "family": model.family,
        "model": model.text,
        "design": {
            "subject": design.subject.name,
            "subjects": design.subject.size,
            "rows": len(design.y),
            "within": {factor.name: factor.levels for factor in design.within},
            "between": {factor.name: factor.levels for factor in design.between},
            "covariates": list(design.covariates),
            "continuous": list(design.continuous),
            "cluster": design.cluster.name if design.cluster else None,
            "item": design.item.name if design.item else None,
            "against": design.stated_against,
            "slopes": {g.name: list(map(label, g.terms[1:])) for g in design.groupings},
            "empty_cells": int((design.counts() == 0).sum()),
        },
        "exclusions": [
            {"reason": e.reason, "rows": e.count, "people": e.people}
            for e in model.table.exclusions
        ],
        "dropout": findings.dropout and asdict(findings.dropout),
        "priors": [*_priors(findings), *priors_in_words(model)],
        "estimand": findings.headline.estimand.scale,
        "prob": analysis.prob,
        **_estimand_record(findings.headline),
        "parameters": {m.parameter: _estimand_record(m) for m in findings.estimands if m.parameter},
        "models": _records(models(analysis).reset_index()),
        "classical": [] if isinstance(tests, str) else _records(tests.table.reset_index()),
        "notes": [
            *_notes(findings),
            *filter(None, [_tested_subjects(findings)]),
            tests if isinstance(tests, str) else tests.note,
        ],
        "problems": findings.problems,
        "method": analysis.posterior.method,
        "seed": analysis.posterior.seed,
        "versions": analysis.posterior.versions,
    }
    return json.dumps(record, indent=2, allow_nan=False)


def _estimand_record(estimand: Effects) -> dict[str, Any]:
    means = estimand.means()
    cells = zip(means.cells, _records(estimand.means_table()), strict=True)
    return {
        "means": [{"condition": dict(zip(means.by, c, strict=True)), **row} for c, row in cells],
        "contrasts": _records(estimand.differences.reset_index()) if estimand.is_compared else [],
        "bayes_factors": _records(estimand.evidence_table().reset_index()),
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in table.to_dict("records")
    ]


def design_in_words(findings: Findings) -> list[str]:
    design, table = findings.design, findings.study.model.table

    def named(factors: tuple[Factor, ...], role: str) -> list[str]:
        names = " x ".join(f"{f.name} ({listing(f.levels, most=4)})" for f in factors)
        return [f"{names} {role}"] * bool(factors)

    counts = design.counts()
    least, most = counts[counts > 0].min(), counts.max()
    rows = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    others = findings.units("subject")[1:]
    items = "".join(f", {units.size:,} {noun}s ({units.name})" for units, noun in others)
    column = f" ({design.subject.name})" * (design.subject.name != ROW_SUBJECT)
    clauses = [
        f"{design.subject.size:,} subjects{column}{items}",
        *named(design.within, "within"),
        *named(design.between, "between"),
        *[f"{listing(design.continuous)} continuous"] * bool(design.continuous),
    ]
    if design.stated_against is not None:
        clauses.append(f"{findings.headline.average} tested against {design.stated_against:g}")
    sentences = [
        f"{'; '.join(clauses)}.",
        f"{len(design.y):,} rows: {rows} per subject{' and condition' * bool(design.within)}.",
    ]
    if empty := (counts == 0).sum():
        sentences.append(
            f"{empty:,} of {counts.size:,} cells are empty, in {(counts == 0).any(axis=1).sum():,} "
            "of the subjects; the model uses all the rest."
        )
    return sentences + [f"{exclusion}." for exclusion in table.exclusions]


def _model(findings: Findings) -> str:
    study, design, headline = findings.study, findings.design, findings.headline

    def varying(units: Grouping, noun: str) -> str:
        if not units.terms:
            return ""
        slopes = listing(map(label, units.terms[1:]), most=3)
        return f" Each {noun} has its own mean{f' and its own effect of {slopes}' * bool(slopes)}."

    chosen = f" (chosen because {findings.family_reason})" if findings.family_reason else ""
    covariates = (n + " (as a measurement)" * (not c.factor) for n, c in design.covariates.items())
    adjusted = f", adjusted for {listing(covariates)}" * bool(design.covariates)
    scale = (
        f"on the {headline.link} scale" if headline.link else f"in the units of {design.outcome}"
    )
    if parameters := [m.parameter for m in findings.estimands if m.parameter]:
        scale = f"on {apa.listed(parameters)}"
    if not study.model.covariance:
        structure = "".join(varying(*named) for named in findings.units("subject"))
    elif design.within:
        groups = " in each group" * bool(design.between)
        structure = f" The conditions' variances and correlations are estimated{groups}."
    else:
        structure = " Each group has its own variance." * bool(design.between)
    shown = f" Estimates and tests are of {headline.average}s." * bool(headline.link)
    shown *= headline.estimand.scale is not Scale.LINK
    return f"{study.model.family}{chosen}, with effects {scale}{adjusted}.{structure}{shown}"


def _priors(findings: Findings) -> list[str]:
    """One sentence on the estimates' priors, and one on the Bayes factors'."""
    study, hypothesis = findings.study, findings.analysis.hypothesis
    on_factors = {name: short_prior(prior) for name, prior in findings.difference_priors.items()}
    origin = (
        f"yours on {listing(findings.stated_priors, most=3)}" if study.stated_priors else "wide"
    )
    of = f" in {study.structure.first}" * (len(findings.estimands) > 1)
    if len(set(on_factors.values())) == 1:
        estimates = f"{next(iter(on_factors.values()))} on each difference{of} ({origin})"
    else:
        estimates = ", ".join(f"{text} on {name}" for name, text in on_factors.items())
        estimates = f"{estimates} ({origin})" if estimates else origin
    priors = [findings.headline.tests[term].prior for term in findings.design.effects]
    texts = [
        f"JASP's g-priors with scale {prior.scale:.3g}"
        if isinstance(prior, AnovaPrior)
        else "yours"
        if isinstance(prior, StatedPrior)
        else f"Cauchy({prior.scale:.3g}) on the effect size (JZS)"
        for prior in priors
    ]
    claim = hypothesis.claim(findings.design)
    side = f", one-sided ({claim})" * bool(claim)
    null = f", against effect sizes in {hypothesis.null}" * bool(hypothesis.null)
    tests = ", or else ".join(sorted(set(texts), key=len))
    return [f"For estimates, {estimates}.", f"For Bayes factors, {tests}{side}{null}."]


def short_prior(prior: Prior) -> str:
    name = _DISTRIBUTIONS.get(prior.distribution, prior.distribution)
    return f"{name}({', '.join(map(apa.figures, prior.arguments))})"


def _notes(findings: Findings) -> list[str]:
    model = findings.study.model
    lost = [*filter(None, [findings.dropout]), *findings.imbalances]
    recomputed = [prose.RECOMPUTED] * findings.analysis.is_recomputed
    return [*prose.synthetic_notice(model), *recomputed, *map(str, lost), *model.table.notes]


def _means(findings: Findings, estimand: Effects) -> Iterator[Block]:
    groups, tables = findings.cells(_MAX_ROWS), []
    for by in groups:
        means, prefix = estimand.means(by), f"{''.join(by)}: " * (len(groups) > 1)
        names = [prefix + (cell_label(cell) or "all") for cell in means.cells]
        tables.append(estimand.means_table(by).set_axis(names))
    table = pd.concat(tables)
    yield from _table(
        estimand.parameter or estimand.name,
        table.index,
        _rounded(findings, table, estimand.average),
        "means",
    )
    if not means.scope.is_population:
        whom = findings.whom(means.scope)
        yield Paragraph(f"Means and differences are {whom}, not averages over the population.")


def _differences(findings: Findings, estimand: Effects) -> Iterator[Block]:
    if not estimand.is_compared:
        return
    design, table = findings.design, estimand.differences
    names = pd.Index(
        [
            f"{effect}: " * (len(design.effects) > 1 and effect != name) + name
            for effect, name in table.index
        ]
    )
    if findings.study.request.baseline is not None and design.within:  # what a trial reports
        table = estimand.contrasts(
            [f.name for f in design.between], design.within[0].name, tested=False
        )
        names = pd.Index(
            [f"{design.within[0].name} {visit}: {name}" for visit, name in table.index]
        )
    shares = [
        ">0.999" if p > 0.999 else "<0.001" if p < 0.001 else f"{p:.3f}" for p in table["p_above_0"]
    ]
    corner = (
        "Difference" + " or slope" * bool(design.continuous)
        if design.factors or not design.continuous
        else "Slope"
    ) + f" in {estimand.parameter}" * bool(estimand.parameter)
    yield from _table(corner, names, {**_rounded(findings, table), "P(> 0)": shares}, "contrasts")


def _evidence(findings: Findings, estimand: Effects) -> Iterator[Block]:
    tests = estimand.tests
    if not tests:
        return
    # With several effects, the words leave room for the names of interactions.
    words = [estimand.reading(t).removesuffix(" an effect" * (len(tests) > 1)) for t in tests]
    columns: dict[Text, list[Text]] = {
        "BF10": [apa.bayes_factor(test.log_bf10, test.error) for test in tests.values()],
        "error": [apa.relative_error(test.error) for test in tests.values()],
        "": list(words),
    }
    if any(test.verdict is Verdict.WITHHELD for test in tests.values()):
        without = (test.log_bf10_without for test in tests.values())
        columns["without wild rows"] = ["" if v is None else apa.bayes_factor(v) for v in without]
    note = ""
    if estimand is findings.headline:
        classical = findings.classical
        note = classical if isinstance(classical, str) else _classical_note(findings, classical)
        if not isinstance(classical, str):
            columns["classical"] = [_classical_cell(classical, term) for term in tests]
    corner = "Effect" + f" on {estimand.parameter}" * bool(estimand.parameter)
    yield from _table(corner, pd.Index(map(label, tests)), columns, "bayes_factors")
    yield Paragraph(f"{_tested_subjects(findings)} {note}".strip())
    for term, (scale, other) in estimand.on_other_scale.items():
        where = f"On the {estimand.link} scale" if scale is Scale.LINK else f"In {scale}s"
        reading = in_words(other.verdict, other.log_bf10, other.error)
        reading += " a reversed interaction" * (other.verdict is tests[term].verdict)
        yield Paragraph(
            f"{label(term)} depends on the scale. {where}, BF10 is "
            + apa.bayes_factor(other.log_bf10, other.error)
            + f' ({reading}): see estimand="{scale}".'
        )


def _classical_cell(classical: ClassicalTests, term: Term) -> Text:
    if (row := classical.of(term)) is not None:
        return classical_statistic(row)
    return "no variance to test against" * (label(term) in classical.table.index)


def _classical_note(findings: Findings, classical: ClassicalTests) -> str:
    note, first = classical.note, classical.table.iloc[0]
    if classical.is_corrected:
        note += " Degrees of freedom and p have the Greenhouse-Geisser correction."
    for name, row in classical.table.iterrows():
        if row["mauchly_p"] < 0.05 and "wald_F" in row:
            test = f"F({apa.degrees(row['df1'], row['wald_df2'])}) = {apa.fixed(row['wald_F'])}"
            p = apa.p_value(row["wald_p"])
            note += f" Sphericity fails for {name}; without assuming it, {test}, {p}."
    if len(findings.design.effects) == 1 and not math.isnan(first.get("t", math.nan)):
        write = apa.rounder((first["upper"] - first["lower"]) / 4)
        ends = f"{write(first['lower'])} to {write(first['upper'])}"
        note += f" {apa.percent(confidence(findings.analysis))} confidence interval: {ends}."
    return note


def _tested_subjects(findings: Findings) -> str:
    """Empty where the Bayes factors rest on everyone."""
    design, used = findings.design, findings.bayes_factor_subjects
    noun = "pairs" if design.is_paired else "subjects"
    return f"The Bayes factor uses the {used:,} complete {noun}." * (used < design.subject.size)


def _rounded(findings: Findings, table: pd.DataFrame, name: str = "mean") -> Columns:
    write = apa.rounder(table["sd"].min())
    ends = table["lower"].map(write) + " to " + table["upper"].map(write)
    return {
        name: table["mean"].map(write),
        f"{apa.percent(findings.analysis.prob)} interval": ends,
    }


def _table(corner: str, index: pd.Index, columns: Columns, method: str) -> Iterator[Table]:
    worded = [name for name in ("", "classical") if name in columns]
    table = exhibits.table("", index, columns, stubs=[corner], worded=worded)
    if len(index) > _MAX_ROWS:
        note = f"... and {len(index) - _MAX_ROWS + 1:,} more in {method}()."
        table = replace(table, rows=table.rows[: _MAX_ROWS - 1], note=note)
    yield table
