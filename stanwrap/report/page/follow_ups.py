"""The sections that only some designs have: individual differences, and the next study."""

from collections.abc import Iterator

import pandas as pd

from stanwrap.dependent.design import label
from stanwrap.dependent.individuals.contrast import find_contrast
from stanwrap.dependent.individuals.effects import individuals
from stanwrap.dependent.planning.options import Options
from stanwrap.dependent.planning.pilot import plan_from_pilot
from stanwrap.report.page import blocks, sentences
from stanwrap.report.page.blocks import Block, Items, Sections, Text, part, picture
from stanwrap.report.page.findings import Findings
from stanwrap.report.plots.individuals import plot_individuals
from stanwrap.report.plots.plan import plot_plan


def sections(found: Findings, plan: pd.DataFrame | None) -> Sections:
    design, added = found.analysis.study.design, {}
    if design.within and design.has_trials:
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
    evidence, effect = found.bayes_factors, label(contrast.term)
    if isinstance(evidence, Text) or sentences.side_of(evidence.loc[effect]) != sentences.FOR:
        yield Text(
            f"These estimates assume that {effect} has some effect, which the Bayes factor above "
            "does not establish.",
            "note",
        )
    yield Items(notes)
    alt = f"The observed and the estimated effect of each of {len(table):,} subjects."
    ranked = table.sort_values("mean", ascending=False)
    ranked.index = pd.RangeIndex(1, len(table) + 1, name="Subjects")
    yield picture(plot_individuals(ranked), alt, f"{caption} Numbers are ranks, not IDs.")


def _is_open_question(found: Findings) -> bool:
    """And one that is quick to plan for."""
    study, table = found.analysis.study, found.bayes_factors
    if isinstance(table, Text) or not (
        study.design.is_paired and study.structure.has_linear_normal_errors and not study.own_priors
    ):
        return False
    is_plain = found.analysis.hypothesis.null is None
    return is_plain and sentences.side_of(table.iloc[0]) == sentences.INCONCLUSIVE


def _default_plan(found: Findings) -> Iterator[Block]:
    yield Text("These data leave the question open. This is how a new study would be likely to go.")
    yield from _plan(plan_from_pilot(found.analysis, Options(workers=1, progress=False)))


def _plan(table: pd.DataFrame) -> Iterator[Block]:
    figure = plot_plan(table)
    designs = table.set_index(["subjects", "trials"]).rename(index="{:,.0f}".format)
    yield Items(table.attrs.get("notes", []))
    yield picture(
        figure,
        "Simulated chances against the number of subjects. The values follow.",
        "The chances, by the size of the study.",
    )
    columns = {
        name: designs[name].map("{:.3f}".format) + designs[error].map(" ±{:.3f}".format)
        for name in designs
        if (error := f"{name}_mcse") in designs
    }
    columns["median_width"] = designs["median_width"].map("{:.3g}".format)
    yield blocks.table("How the simulated studies came out.", "Subjects: trials", columns)
