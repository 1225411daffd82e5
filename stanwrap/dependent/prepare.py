"""The arguments of `dependent_test` as an Analysis that has been checked, and not yet fitted."""

from dataclasses import replace
from typing import Any

from stanwrap.dependent.analysis import DEFAULT_PROB, Analysis
from stanwrap.dependent.hypothesis import Hypothesis, Method
from stanwrap.dependent.request import Names, Request, listed
from stanwrap.dependent.rows import Cells, Derive, long_table
from stanwrap.dependent.study import read_study
from stanwrap.tables.missing import Missing
from stanwrap.tables.table import Data


def prepare(
    data: Data,
    *,
    cells: Cells = None,
    derive: Derive = None,
    missing: Missing = None,
    where: Names = None,
    evidence: str = "default",
    scale: float | None = None,
    alternative: str = "two-sided",
    null: tuple[float, float] | None = None,
    prob: float = DEFAULT_PROB,
    seed: int | None = None,
    draws: int = 4000,
    **design: Any,
) -> Analysis:
    """`design` holds the fields of a Request. One name may stand for a list of one."""
    for name in ("within", "between", "covariates"):
        design[name] = listed(design.get(name))
    design["vary"] = listed(design.get("vary")) or None
    study = read_study(*long_table(data, Request(**design), cells, derive, missing), where)
    study = replace(study, derive=derive)
    hypothesis = Hypothesis(scale, null=null, method=Method.named(evidence))
    hypothesis = hypothesis.towards(study.design, alternative)
    return Analysis.of(study, hypothesis, prob=prob, draws=draws, seed=seed)
