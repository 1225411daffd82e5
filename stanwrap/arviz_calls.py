"""The only module that uses ArviZ's statistics. It is imported on first use, as that is slow."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanwrap.arrays import Floats

if TYPE_CHECKING:
    import xarray as xr

FAILING_PARETO_K = 0.7


def bulk_ess(chains: Floats) -> Floats:
    """For each column of (chains, draws, columns)."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):  # a constant column
        return array_stats.ess(chains, chain_axis=0, draw_axis=1, method="bulk")


def tail_ess(chains: Floats) -> Floats:
    from arviz_stats.base import array_stats

    return array_stats.ess(chains, chain_axis=0, draw_axis=1, method="tail", prob=(0.05, 0.95))


def r_hat(chains: Floats) -> Floats:
    from arviz_stats.base import array_stats

    return array_stats.rhat(chains, chain_axis=0, draw_axis=1)


def smooth_weights(log_ratios: Floats, efficiency: float = 1.0) -> tuple[Floats, Floats]:
    """Pareto-smoothed, normalised log weights and Pareto k, for each row of (sets, draws)."""
    from arviz_stats.base import array_stats

    # A tail that is flat, or that is all but one draw's zero, has no Pareto fit.
    best = np.max(log_ratios, axis=1, keepdims=True)
    ratios = np.maximum(np.nan_to_num(log_ratios - best, nan=-np.inf), -700.0)
    is_flat = np.quantile(ratios, 0.97, axis=1) > ratios.max(axis=1) - 1e-9
    log_weights = ratios - np.log(np.exp(ratios).sum(axis=1, keepdims=True))
    k = np.zeros(len(ratios))
    if not is_flat.all():
        with np.errstate(all="ignore"):  # psislw takes the negative of the log ratios
            log_weights[~is_flat], k[~is_flat] = array_stats.psislw(-ratios[~is_flat], efficiency)
    return log_weights, np.nan_to_num(k, nan=np.inf, posinf=np.inf)


def power_scaling(tree: "xr.DataTree") -> pd.DataFrame:
    from arviz_stats import psense_summary

    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # xarray's, to ArviZ
        return psense_summary(tree, round_to=15)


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
