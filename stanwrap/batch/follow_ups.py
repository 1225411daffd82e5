"""What a design may ask for beyond its test: each person's effect, and a plan."""

import textwrap
from typing import Any

from stanwrap.batch.task import Job
from stanwrap.batch.schema import DesignSection
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.individuals.accounts import why_not_covered
from stanwrap.dependent.individuals.contrast import find_contrast
from stanwrap.dependent.planning.options import options_from
from stanwrap.dependent.planning.pilot import checked_plan
from stanwrap.dependent.study import Study
from stanwrap.errors import ModelError
from stanwrap.result import Result

_OF_THE_RUN: dict[str, Any] = {"seed": None, "workers": 1, "executor": None, "progress": False}


def check_individuals(section: DesignSection, study: Study) -> None:
    if section.individuals:
        find_contrast(study.design, _effect(section), None)


def check_plan(plan: dict[str, Any], analysis: Analysis) -> None:
    options = dict(plan)
    subjects, trials = options.pop("subjects", None), options.pop("trials", None)
    if subjects is None:
        raise ModelError("A plan needs the sizes to try, such as subjects = [40, 80, 160].")
    if taken := [key for key in options if key in _OF_THE_RUN]:
        raise ModelError(f"A plan takes its {taken[0]} from the run. Remove that key.")
    effect = options.pop("effect", None)
    checked_plan(analysis, options_from(options), subjects, trials, effect)


def write_follow_ups(job: Job, section: DesignSection, result: Result) -> list[str]:
    """Gives their findings, as paragraphs for the answer."""
    from stanwrap.report.plots.individuals import plot_individuals
    from stanwrap.report.plots.plan import plot_plan

    notes = []
    if section.individuals:
        people = result.individuals(_effect(section))
        job.write_table("individuals", people)
        job.write_figure("individuals", plot_individuals(people))
        notes.append(textwrap.fill(" ".join(people.attrs["notes"]), 100))
        if not why_not_covered(result.analysis.study):
            job.write_table("accounts", result.accounts(_effect(section)))
    if section.plan is not None:
        plan = result.plan(**section.plan, **_OF_THE_RUN)
        job.write_table("plan", plan.set_index(["subjects", "trials"]))
        job.write_figure("plan", plot_plan(plan))
        notes.append(repr(plan))
    return notes


def _effect(section: DesignSection) -> str | None:
    return section.individuals if isinstance(section.individuals, str) else None
