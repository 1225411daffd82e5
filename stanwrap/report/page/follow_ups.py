"""The sections that only some designs have: individual differences, and the next study."""

from collections.abc import Iterator

import pandas as pd

from stanwrap.dependent.individuals.contrast import find_contrast
from stanwrap.dependent.individuals.effects import individuals
from stanwrap.dependent.planning.pilot import plan_from_pilot
from stanwrap.report.page import blocks, sentences
from stanwrap.report.page.blocks import Block, Items, Sections, Text, part, picture
from stanwrap.report.page.findings import Findings
from stanwrap.report.plots.individuals import plot_individuals
from stanwrap.report.plots.plan import plot_plan

_CHANCES = {
    "compelling": "Effect: found",
    "misleading": "Effect: misled",
    "compelling_null": "None: found",
    "misleading_null": "None: misled",
    "narrow": "Narrow interval",
}


def sections(found: Findings, plan: pd.DataFrame | None) -> Sections:
    design, added = found.analysis.study.design, {}
    if tuple(factor.name for factor in design.within) in design.subject.terms:
        added["Individual differences"] = part("Each subject's effect", _individuals(found))
    if plan is not None:
        added["Planning the next study"] = list(_plan(plan))
    elif _is_open_question(found):
        added["Planning the next study"] = part("A plan", _default_plan(found))
    return added


def _individuals(found: Findings) -> Iterator[Block]:
    """With no table and no IDs: a report that is passed around should not point at people."""
    contrast = find_contrast(found.analysis.study.design, None, None)
    table = individuals(found.analysis, contrast, found.prob)
    caption, *notes = table.attrs["notes"]
    yield Items(notes)
    alt = f"The observed and the estimated effect of each of {len(table):,} subjects."
    ranked = table.sort_values("mean", ascending=False)
    ranked.index = pd.RangeIndex(1, len(table) + 1, name="Subjects")
    yield picture(plot_individuals(ranked), alt, f"{caption} Subjects are in order of effect.")


def _is_open_question(found: Findings) -> bool:
    """And one that is quick to plan for."""
    study, table = found.analysis.study, found.bayes_factors
    if isinstance(table, Text) or not (study.design.is_paired and study.uses_g_priors):
        return False
    is_plain = found.analysis.hypothesis.null is None
    return is_plain and sentences.side_of(table.iloc[0]) == sentences.INCONCLUSIVE


def _default_plan(found: Findings) -> Iterator[Block]:
    yield Text("These data leave the question open. This is how a new study would be likely to go.")
    yield from _plan(plan_from_pilot(found.analysis, workers=1, progress=False))


def _plan(table: pd.DataFrame) -> Iterator[Block]:
    figure = plot_plan(table)
    table_of = table.set_index(["subjects", "trials"]).rename(index="{:,.0f}".format)
    chances = {title: name for name, title in _CHANCES.items() if name in table}
    error = max(table[f"{name}_mcse"].max() for name in chances.values())
    yield Items(table.attrs.get("notes", []))
    yield picture(
        figure,
        "The chance of compelling evidence against the number of subjects. The values follow.",
        "The chance of compelling evidence, by the size of the study.",
    )
    yield blocks.table(
        "How often simulated studies found the truth with compelling evidence, or were misled by "
        f"it, where there is an effect and where there is none. "
        f"Standard errors are up to {error:.1%}.",
        "Subjects: trials",
        {title: table_of[name].map("{:.1%}".format) for title, name in chances.items()},
    )
