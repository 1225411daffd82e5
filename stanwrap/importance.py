"""Importance sampling, always with its check.

Draws from a density q stand in for draws from p when weighted by the ratios r = p / q, and the mean
of r estimates p's normalising constant. Both fail in silence where q's tails are too thin. So a
generalised Pareto distribution is fitted to the largest ratios: its quantiles replace them, and its
shape k says how many moments r has, about 1 / k (Vehtari, Simpson, Gelman, Yao & Gabry 2024).
"""

from dataclasses import dataclass

import numpy as np

from stanwrap import arviz_calls
from stanwrap.arrays import Floats

# k does not depend on the tail's scale, so it can be large for ratios that hardly differ.
_HARMLESS_WEIGHT = 3.0  # times the mean


@dataclass(frozen=True, eq=False)
class ImportanceWeights:
    """The figures are scalars for one set of draws, and arrays for several."""

    log_weights: Floats  # Pareto-smoothed, and normalised over the last axis
    pareto_k: Floats
    ess: Floats
    log_mean: Floats  # of the ratios, unsmoothed
    error: Floats  # the standard error of log_mean

    @property
    def weights(self) -> Floats:
        return np.exp(self.log_weights)

    @property
    def is_reliable(self) -> np.ndarray:
        largest = self.weights.max(axis=-1) * self.log_weights.shape[-1]
        has_mean = (self.pareto_k <= arviz_calls.FAILING_PARETO_K) | (largest < _HARMLESS_WEIGHT)
        return has_mean & np.isfinite(self.log_mean)


def importance_weights(log_ratios: Floats, efficiency: float = 1.0) -> ImportanceWeights:
    """Smooth and check importance ratios.

    Parameters
    ----------
    log_ratios : array of (..., draws)
        log p - log q at 100 or more draws from q. NaN counts as a ratio of zero.
    efficiency : float
        The draws' ESS over their number: below 1 for a Markov chain's.

    Returns
    -------
    ImportanceWeights
    """
    sets, draws = log_ratios.shape[:-1], log_ratios.shape[-1]
    log_ratios = np.where(np.isnan(log_ratios), -np.inf, log_ratios)
    with np.errstate(invalid="ignore"):  # a set whose ratios are all zero
        log_weights, k = arviz_calls.smooth_weights(log_ratios.reshape(-1, draws), efficiency)
        largest = log_ratios.max(axis=-1)
        ratios = np.nan_to_num(np.exp(log_ratios - largest[..., None]), nan=1.0)
    log_weights, mean = log_weights.reshape(log_ratios.shape), ratios.mean(axis=-1)
    return ImportanceWeights(
        log_weights=log_weights,
        pareto_k=k.reshape(sets)[()],
        ess=efficiency / np.exp(2 * log_weights).sum(axis=-1),
        log_mean=largest + np.log(mean),
        error=ratios.std(axis=-1) / mean / np.sqrt(draws * efficiency),
    )
