"""An analysis on one screen: as text, as HTML for a notebook, and unrounded as JSON."""

import json
import math
import textwrap
from html import escape
from typing import Any

import pandas as pd

from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.contrasts import contrasts
from stanwrap.dependent.design import cell_count, label
from stanwrap.dependent.estimates import means_by
from stanwrap.errors import DataError
from stanwrap.language.describe import priors_in_words
from stanwrap.posterior.means import POPULATION, cell_label, means_table, whom_in_words
from stanwrap.report import wording
from stanwrap.report.rounding import rounder

type Block = str | pd.DataFrame

_WIDTH = 100
_MOST_ROWS = 8


def as_text(analysis: Analysis) -> str:
    def lines(block: Block) -> str:
        if isinstance(block, str):
            return textwrap.fill(block, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        rows = [
            [block.index.name, *block.columns],
            *block.reset_index(allow_duplicates=True).to_numpy(),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        sides = ["<", *("<" if name in ("", "classical") else ">" for name in block.columns)]
        cells = (map("{:{}{}}".format, row, sides, widths) for row in rows)
        return "\n".join("  ".join(row).rstrip() for row in cells)

    return "\n\n".join("\n".join(map(lines, section)) for section in _sections(analysis))


def as_html(analysis: Analysis) -> str:
    parts = (
        f"<p>{escape(block)}</p>"
        if isinstance(block, str)
        else block.rename_axis(index=None, columns=block.index.name).to_html(border=0)
        for section in _sections(analysis)
        for block in section
    )
    # The classes stop a notebook from reading the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def as_json(analysis: Analysis) -> str:
    """Strict JSON: a Bayes factor too large for a float is null, beside its finite log."""
    study, posterior = analysis.study, analysis.posterior
    design = study.design
    classical, note = _classical(analysis)
    means = means_by(study, posterior, None)
    record = {
        "outcome": design.outcome,
        "family": study.model.family,
        "model": study.model.text,
        "design": {
            "subject": design.subject.name,
            "subjects": design.subject.size,
            "rows": len(design.y),
            "within": {factor.name: factor.levels for factor in design.within},
            "between": {factor.name: factor.levels for factor in design.between},
            "covariates": list(design.covariates),
            "item": design.item.name if design.item else None,
            "slopes": {g.name: list(map(label, g.terms[1:])) for g in design.groupings},
            "empty_cells": int((design.counts() == 0).sum()),
        },
        "exclusions": [{"reason": e.reason, "rows": e.count} for e in study.model.table.exclusions],
        "priors": [*wording.priors_in_words(analysis), *priors_in_words(study.model)],
        "means": [
            {"condition": dict(zip(means.by, cell, strict=True)), **row}
            for cell, row in zip(means.cells, _rows(means_table(posterior, means)), strict=True)
        ],
        "contrasts": _rows(_main_contrasts(analysis).reset_index()),
        "bayes_factors": _rows(evidence_table(analysis).reset_index()),
        "models": _rows(analysis.models().reset_index()),
        "classical": [] if classical is None else _rows(classical.reset_index()),
        "notes": [
            *wording.notes_of(study),
            *filter(None, [wording.comparison_in_words(analysis), note]),
        ],
        "problems": list(analysis.problems),
        "method": posterior.method,
        "seed": posterior.seed,
        "versions": posterior.versions,
    }
    return json.dumps(record, indent=2, allow_nan=False)


def evidence_table(analysis: Analysis) -> pd.DataFrame:
    """The Bayes factors, with a column that says each in words."""
    table, claim = analysis.bayes_factors(), wording.claim_of(analysis)
    claims = (
        "an effect" if name in analysis.study.design.covariates else claim for name in table.index
    )
    words = map(wording.evidence_in_words, table["log_bf10"], table["error"], claims)
    table = table.assign(evidence=list(words))
    table.loc[table.get("withheld", []), "evidence"] = "no verdict"
    return table


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in table.to_dict("records")
    ]


def _sections(analysis: Analysis) -> list[list[Block]]:
    study = analysis.study
    design: list[Block] = [
        f"Design: {' '.join(wording.design_in_words(study))}",
        f"Model: {wording.model_in_words(analysis)}",
        f"Priors: {' '.join(wording.priors_in_words(analysis))}",
    ]
    estimates = [_means(analysis), _differences(analysis)]
    evidence = _evidence(analysis)  # first, since it may add problems
    last: list[Block] = [f"Note: {note}" for note in wording.notes_of(study)]
    last += [f"Problem: {problem}" for problem in analysis.problems]
    last.append(
        "Intervals hold the 89% most probable values. BF10 is the evidence for an effect over "
        "none, and depends on the prior's width: see sensitivity(). "
        f"Seed {analysis.posterior.seed}."
    )
    return [design, *estimates, evidence, last]


def _means(analysis: Analysis) -> list[Block]:
    study, posterior = analysis.study, analysis.posterior
    factors = study.design.factors
    groups = [None] if cell_count(factors) <= _MOST_ROWS else [factor.name for factor in factors]
    tables = []
    for by in groups:
        means = means_by(study, posterior, by)
        prefix = f"{by}: " * (len(groups) > 1)
        names = [prefix + cell_label(cell) for cell in means.cells]
        tables.append(means_table(posterior, means).set_axis(names))
    title = f"{study.design.outcome}{' per trial' if study.structure.measure.trials else ''}"
    blocks = _shortened(_rounded(pd.concat(tables)).rename_axis(title), "means()")
    if means.describes != POPULATION:
        whom = whom_in_words(means.describes)
        blocks.append(f"Means and differences are {whom}, not averages over the population.")
    return blocks


def _main_contrasts(analysis: Analysis) -> pd.DataFrame:
    study = analysis.study
    tables = {f.name: contrasts(analysis, f.name, tested=False) for f in study.design.factors}
    tables = tables or {study.design.outcome: contrasts(analysis, tested=False)}
    return pd.concat(tables, names=["factor"])


def _differences(analysis: Analysis) -> list[Block]:
    table = _main_contrasts(analysis)
    several = len(analysis.study.design.factors) > 1
    shown = _rounded(table).assign(**{"P(> 0)": table["p_above_0"].map(_share)})
    names = [f"{factor}: " * several + name for factor, name in table.index]
    return _shortened(shown.set_axis(pd.Index(names, name="Difference")), "contrasts()")


def _evidence(analysis: Analysis) -> list[Block]:
    classical, note = _classical(analysis)
    found, method = evidence_table(analysis), wording.comparison_in_words(analysis)
    columns = {
        "BF10": found["log_bf10"].map(wording.bayes_factor_text),
        "error": found["error"].map(lambda error: f"{error:.1%}" if error > 5e-4 else "<0.1%"),
        "": found["evidence"],
    }
    table = pd.DataFrame(columns).rename_axis("Effect")
    if len(table) > 1:  # to leave room for the names of interactions
        table[""] = table[""].str.removesuffix(" an effect")
    if classical is not None:
        table["classical"] = classical.apply(_test, axis=1).reindex(table.index, fill_value="")
        if (classical["epsilon"] < 1 - 1e-9).any():
            note += " Degrees of freedom and p have the Greenhouse-Geisser correction."
        if "t" in classical:
            [(lower, upper)] = classical[["lower", "upper"]].to_numpy()
            number = rounder((upper - lower) / 4)
            note += f" 95% confidence interval: {number(lower)} to {number(upper)}."
    blocks = _shortened(table, "bayes_factors()") if len(table.columns) else []
    return [*blocks, f"{method} {note}".strip()]


def _classical(analysis: Analysis) -> tuple[pd.DataFrame | None, str]:
    try:
        table = analysis.classical()
    except DataError as error:
        return None, str(error)
    return table, table.attrs["note"]


def _test(row: pd.Series) -> str:
    if math.isnan(row["F"]):
        return "no variance to test against"
    if "t" in row:
        return f"t({row['df2']:.0f}) = {row['t']:.2f}, {wording.p_text(row['p'])}"
    df1, df2 = (f"{round(row[name], 2):g}" for name in ("df1_gg", "df2_gg"))
    return f"F({df1}, {df2}) = {row['F']:.2f}, {wording.p_text(row['p_gg'])}"


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    number = rounder(table["sd"].min())
    interval = table["lower"].map(number) + " to " + table["upper"].map(number)
    return pd.DataFrame({"mean": table["mean"].map(number), "89% interval": interval})


def _share(share: float) -> str:
    return ">0.999" if share > 0.999 else "<0.001" if share < 0.001 else f"{share:.3f}"


def _shortened(table: pd.DataFrame, method: str) -> list[Block]:
    if len(table) <= _MOST_ROWS:
        return [table]
    return [table[: _MOST_ROWS - 1], f"... and {len(table) - _MOST_ROWS + 1:,} more in {method}."]
