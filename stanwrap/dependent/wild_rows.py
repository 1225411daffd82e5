"""Single rows so far from the others that they could decide a test, such as a typing error.

A row is wild if it lies 7 robust sds from what its condition and its subject lead one to expect.
Times and counts have long tails of their own. So it must also be 4 times as far out as all but a
few rows and, unless it is 30 sds out or some value is negative, as wild on the log scale. Trials
are averaged, so such rows count only if they move the cell means.
"""

import numpy as np
import pandas as pd

from stanwrap.dependent.design import Design, cells_of
from stanwrap.dependent.study import Study
from stanwrap.families.family import Support
from stanwrap.numerics.arrays import Floats
from stanwrap.tables.frames import Mask

_WILD, _ABSURD = 7.0, 30.0  # robust sds
_GAP = 4.0
_FEW, _FEW_SHARE = 3, 0.01  # rows; more are the outcome's own tail
_MIN_INFLUENCE = 0.1  # their squares over those of the error term
_UPPER_QUARTILE = 1.15  # of a standard normal's absolute value
_MIN_ROWS_FOR_SCALE = 8


def find_wild_rows(study: Study) -> Mask:
    design, y = study.design, study.design.y
    if study.family.support not in (Support.REAL, Support.POSITIVE, Support.COUNT):
        return np.zeros(len(y), bool)
    residuals, scales = _robust_residuals(design, y)
    distances, few = np.abs(residuals) / scales, max(_FEW, int(_FEW_SHARE * len(y)))
    is_wild = distances > max(_WILD, _GAP * np.sort(distances)[:-few].max(initial=0))
    is_logged = study.family.has_normal_noise and study.family.is_log_scale
    if is_wild.any() and y.min() >= 0 and not is_logged:
        logs = np.log(y + (y[y > 0].min() if y.min() == 0 else 0))
        log_residuals, log_scales = _robust_residuals(design, logs)
        is_wild &= (np.abs(log_residuals) > _WILD * log_scales) | (distances > _ABSURD)
    return is_wild & (is_wild.any() and _is_influential(design, residuals * is_wild))


def _robust_residuals(design: Design, y: Floats) -> tuple[Floats, Floats]:
    """From the median of the condition and of the subject, and the sd of each row's like."""
    condition = cells_of(design.factors, len(y))
    deviations = y - pd.Series(y).groupby(condition).transform("median").to_numpy()
    # A zero joins each subject's rows, so that of two rows the wild one is blamed.
    subjects = np.append(design.subject.codes, np.arange(design.subject.size))
    padded = pd.Series(np.append(deviations, np.zeros(design.subject.size)))
    residuals = deviations - padded.groupby(subjects).median().to_numpy()[design.subject.codes]
    sizes = pd.Series(np.abs(residuals)).mask(lambda size: size <= design.rounding())
    by_condition = sizes.groupby(condition)
    quartiles = by_condition.quantile(0.75).where(by_condition.count() >= _MIN_ROWS_FOR_SCALE)
    pooled = sizes.quantile(0.75, interpolation="lower")
    return residuals, np.fmax(quartiles.to_numpy()[condition], pooled) / _UPPER_QUARTILE


def _is_influential(design: Design, excess: Floats) -> bool:
    means = design.cell_means(design.y - excess)
    means -= np.nanmean(means, axis=0)
    if design.within:
        means -= np.nanmean(means, axis=1, keepdims=True)
    error = design.subject.size * np.nanmean(means**2)
    return bool(np.nansum(design.cell_means(excess) ** 2) > _MIN_INFLUENCE * error)
