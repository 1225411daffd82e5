"""The only module that uses ArviZ's statistics. It is imported on first use, as that is slow."""

import logging
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanwrap.numerics.arrays import Floats
from stanwrap.numerics.importance import FAILING_PARETO_K

if TYPE_CHECKING:
    import xarray as xr


def power_scaling(tree: "xr.DataTree") -> pd.DataFrame:
    from arviz_stats import psense_summary

    def is_other(record: logging.LogRecord) -> bool:
        return record.funcName != "psense_summary"  # it logs links that add nothing to its table

    (log := logging.getLogger("arviz_stats.psense")).addFilter(is_other)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # xarray's, to ArviZ
            return psense_summary(tree, round_to=15)
    finally:
        log.removeFilter(is_other)


def comparison_table(elpds: Mapping[str, Floats], p: Mapping[str, float]) -> pd.DataFrame:
    """ArviZ's table for pointwise elpds, best first, with stacking weights."""
    import xarray as xr
    from arviz_stats import compare
    from arviz_stats.utils import ELPDDataLOO

    # Stacking exponentiates the scores, and a subject's sum underflows. Moving all models' scores
    # for a unit together changes no difference and no weight.
    shift = np.max(list(elpds.values()), axis=0)
    records = {
        name: ELPDDataLOO(
            elpd=float(scores.sum()),
            se=float(np.sqrt(len(scores) * scores.var())),
            p=p[name],
            n_samples=0,
            n_data_points=len(scores),
            scale="log",
            warning=False,
            good_k=FAILING_PARETO_K,
            elpd_i=xr.DataArray(scores - shift),
        )
        for name, scores in elpds.items()
    }
    with warnings.catch_warnings(action="ignore"):  # compare.py says these things in its own words
        table = compare(records, round_to="none")
    return table[["elpd", "se", "elpd_diff", "dse", "p", "weight"]].astype(float)
