"""The paired t-test and the repeated-measures or mixed ANOVA, on subjects' cell means."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from stanwrap.arrays import Floats
from stanwrap.dependent.design import Design, crossings, label, orthonormal
from stanwrap.errors import DataError


@dataclass(frozen=True)
class PairedT:
    """The later condition minus the earlier, with a 95% confidence interval."""

    difference: float
    lower: float
    upper: float
    t: float
    n: int
    p: float


def paired_t(design: Design) -> PairedT:
    differences = np.diff(design.cell_means()).ravel()
    differences = differences[~np.isnan(differences)]
    n, mean, sd = len(differences), float(differences.mean()), float(differences.std(ddof=1))
    if sd <= _rounding(design):
        raise DataError(
            f"The differences in '{design.outcome}' have zero variance: every subject's is "
            f"{mean:g}. There is no noise to measure the effect against; check the outcome column."
        )
    se = sd / n**0.5
    margin = float(special.stdtrit(n - 1, 0.975)) * se
    p = float(2 * special.stdtr(n - 1, -abs(mean / se)))
    return PairedT(mean, mean - margin, mean + margin, mean / se, n, p)


def anova(design: Design) -> pd.DataFrame:
    """Type III tests. `df1`, `df2` and `p` are uncorrected; `_gg` marks Greenhouse-Geisser's.

    With two conditions the paired t and its interval are added. `attrs["note"]` says what was used.
    """
    means = design.cell_means() - design.y.mean()
    complete = ~np.isnan(means).any(axis=1)
    _, first_rows = np.unique(design.subject.codes, return_index=True)
    group_terms = crossings([factor.name for factor in design.between])
    blocks = [design.columns(term)[first_rows[complete]] for term in group_terms]
    x = np.hstack(blocks)
    residual_df = len(x) - x.shape[1]
    if residual_df < 1 or np.linalg.matrix_rank(x) < x.shape[1]:
        raise DataError(
            "The classical ANOVA needs subjects with data in every condition"
            f"{', in every group' if design.between else ''}, and {len(x)} of "
            f"{len(means)} are too few. The Bayesian analysis uses all rows."
        )
    unscaled = np.linalg.inv(x.T @ x)
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    rows = {}
    for inside in crossings([factor.name for factor in design.within]):
        parts = [
            orthonormal(f.size) if f.name in inside else np.full((f.size, 1), f.size**-0.5)
            for f in design.within
        ]
        scores = means[complete] @ reduce(np.kron, parts)
        coefficients = unscaled @ x.T @ scores
        residuals = scores - x @ coefficients
        for index, across in enumerate(group_terms):
            own = owner == index
            tested = coefficients[own]
            explained = np.sum(tested * np.linalg.solve(unscaled[np.ix_(own, own)], tested))
            noise = residuals if np.abs(residuals).max() > _rounding(design) else residuals * np.nan
            rows[inside + across] = _f_test(explained, noise.T @ noise, len(tested), residual_df)
    table = pd.DataFrame(
        [rows[effect] for effect in design.effects],
        pd.Index([label(effect) for effect in design.effects], name="effect"),
    )
    if design.has_two_conditions and table["F"].notna().all():
        test = paired_t(design)
        table = table.assign(
            t=test.t, difference=test.difference, lower=test.lower, upper=test.upper
        )
    table.attrs["note"] = _note(design, len(x))
    return table


def _f_test(explained: float, noise: Floats, columns: int, residual_df: int) -> dict[str, float]:
    df1, df2 = columns * len(noise), residual_df * len(noise)
    error = np.trace(noise)
    f = explained / df1 / (error / df2)
    epsilon = error**2 / (len(noise) * np.sum(noise**2))
    return {
        "F": f,
        "df1": df1,
        "df2": df2,
        "p": special.fdtrc(df1, df2, f),
        "epsilon": epsilon,
        "df1_gg": df1 * epsilon,
        "df2_gg": df2 * epsilon,
        "p_gg": special.fdtrc(df1 * epsilon, df2 * epsilon, f),
        "partial_eta2": explained / (explained + error),
    }


def _rounding(design: Design) -> float:
    """Variation no larger than this is the arithmetic's, not the data's."""
    return float(1e-9 * design.y.std() + 4 * np.spacing(np.abs(design.y).max()))


def _note(design: Design, complete: int) -> str:
    total = design.subject.size
    who = f"the {complete:,} complete subjects of {total:,}"
    what = "the cell means" if design.counts().max() > 1 else "the rows"
    ignored = [*design.covariates, *(units.name for units in design.groupings[1:])]
    return (
        f"Classical tests use {what} of {who if complete < total else f'all {total:,} subjects'}"
        + (f", and ignore {', '.join(ignored)}." if ignored else ".")
    )
