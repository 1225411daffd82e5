"""The posterior density of some combinations of coefficients at zero, however far out that is.

No draw need lie near zero. Each draw x is carried there by a smooth map T, and weighted:

    p(C beta = 0 | y) = E[ w(t) p(T(x), y) |Jacobian of T| / p(x, y) ]

Here t is the part of x that the constraint takes away, and w is any density of it. This is Chen's
(1994) importance-weighted estimator of a marginal density. It is unbiased for every T and w, and
precise when T carries the posterior to that of the null model.

T works on Stan's positions, in which the group effects are standardised given all else. Holding
those fixed lets the effects take up what the coefficients lose, nearly as if they were integrated
out. What must move is a short summary of the position: the sds, which grow under a false null, the
correlations, the other parameters, and the mean and length of each effect's positions. T is affine
in that summary. It is found by efficient importance sampling (Richard & Zhang 2007): where the log
weights are b'e - e'Ge / 2 in the standardised summary e, the null's posterior has the precision
I + G and the mean (I + G)^-1 b, so T moves there, and the regression is repeated.

The first quarter of each chain finds T and w, and the other draws give the estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import hypot

import numpy as np
from scipy import linalg

from stanwrap.engines.joint.compression import CHECK_DRAWS
from stanwrap.engines.joint.engine import JointEngine
from stanwrap.model.priors import normal_log_density
from stanwrap.numerics import convergence
from stanwrap.numerics.arrays import Floats, chunks
from stanwrap.numerics.importance import importance_weights, shrunken_cholesky

MIN_DRAWS = 400  # so that a batch has the 100 that a Pareto check needs
_PRECISE = 0.03  # an error at which more draws are not worth their time
_MAX_PILOT_DRAWS = 500
_MAX_STEPS = 30
_MAX_SHIFT = 6.0  # sds in one step
_MAX_COSTLY_STEPS = 12  # in a model so large that a small gain is not pursued
_WALL = 4  # times as long a lower tail of the log weights as the upper one
_MARGIN = 0.2  # by which w is too narrow and T too wide, which thins the weights' tail
_SMALL_GAIN, _GAIN_PER_UNKNOWN = 0.05, 1e-4  # in the mean log weight, for which a step pays
_MAX_CROSSED = 60  # summaries whose correlations may change
_MIN_LEVELS = 3  # for an effect's mean and length to be summaries
# How far T moves, in sds, and the share of the null's mass that it was seen to miss by then.
_DISTANCES, _UNSEEN_SHARES = (0, 3, 6), (0, 0.04, 0.4)
_MIN_ESS = 50  # below which the weights' own standard error is too hopeful
_HOPELESS_SD, _ABSURD_SD = 3.0, 1e3  # of the log weights


@dataclass(frozen=True, eq=False)
class _Batch:
    positions: Floats
    summaries: Floats
    log_density: Floats  # with the summaries among its coordinates


@dataclass(frozen=True, eq=False)
class _Affine:
    shift: Floats
    matrix: Floats

    def after(self, shift: Floats, precision: Floats, share: float) -> "_Affine":
        """This map, applied after a share of the step to that mean and precision."""
        values, vectors = np.linalg.eigh(precision)
        scale = (vectors * np.minimum(values, 4.0) ** (-share / 2)) @ vectors.T
        return _Affine(self.shift + share * self.matrix @ shift, self.matrix @ scale)


class DensityAtZero:
    def __init__(self, engine: JointEngine, values: Floats, chains: int, distinct: float) -> None:
        """`values` are draws, chain after chain. After resampling only a share are distinct."""
        self.engine, self._values, self._chains, self._distinct = engine, values, chains, distinct
        self._map = engine.reparameterization
        self._top = len(self._map.shared) + len(self._map.coefficients)
        self._effects = [p for p in self._map.effect_places if len(p) >= _MIN_LEVELS]

        by_chain = np.arange(len(values)).reshape(chains, -1)
        quarter = by_chain.shape[1] // 4
        shaping, held_out = by_chain[:, :quarter].ravel(), by_chain[:, -3 * quarter :]
        self._shaping = self._summaries(engine.positions(values[shaping]))
        pilot = shaping[:: -(-len(shaping) // _MAX_PILOT_DRAWS)]
        self._draws = [pilot, *(held_out[:, start::3].ravel() for start in range(3))]
        self._batches: dict[int, _Batch] = {}
        self._compression_errors = engine.compression_errors(values)

    @np.errstate(all="ignore")
    def log_density(self, weights: Floats) -> tuple[float, float]:
        """Of `weights @ values` at zero, and its standard error, which is infinite on failure."""
        carry, size = self._transport(weights[:, self._map.coefficients])
        small_gain = min(_SMALL_GAIN, _GAIN_PER_UNKNOWN * self.engine.size)
        affine = _adapted(lambda affine: carry(self._batch(0), affine)[:2], size, small_gain)
        affine = _Affine(affine.shift, affine.matrix * (1 + _MARGIN / np.sqrt(max(size, 1))))
        batches = []
        for index in (1, 2, 3):
            of_batch, _, carried = carry(self._batch(index), affine)
            batches.append(of_batch)
            log_ratios = np.column_stack(batches).ravel()  # in the order of the chains
            value, error = _log_mean(log_ratios, self._efficiency(log_ratios))
            if error < _PRECISE or not _upper_sd(log_ratios) < _HOPELESS_SD:
                break
        # The nodes that stand in for rows were chosen for the posterior, not for the null's.
        values = self.engine.values(
            carried[:: len(carried) // CHECK_DRAWS], np.random.default_rng(0)
        )
        errors = self.engine.compression_errors(values)
        value += errors.mean() - self._compression_errors.mean()
        unseen = np.interp(np.linalg.norm(affine.shift), _DISTANCES, _UNSEEN_SHARES)
        error = hypot(error, unseen, errors.std() / np.sqrt(len(errors)), errors.var())
        return (value, error) if np.isfinite(value + error) else (0.0, np.inf)

    def _efficiency(self, log_ratios: Floats) -> float:
        [ess] = convergence.bulk_ess(log_ratios.reshape(self._chains, -1, 1))
        return self._distinct * float(np.fmin(1.0, ess / len(log_ratios)))

    def _transport(
        self, weights: Floats
    ) -> tuple[Callable[[_Batch, _Affine], tuple[Floats, Floats, Floats]], int]:
        """A function that gives log weights, e and T's positions; and how many summaries e has."""
        shared, count = len(self._map.shared), len(weights)
        coefficients = slice(shared, self._top)

        # Rotate the summaries so that t, the directions that move the combinations, comes last.
        [slopes] = self._map.combinations(weights, np.zeros((1, shared)))[1]
        rotation = np.eye(self._shaping.shape[1])
        rotation[coefficients, coefficients] = np.linalg.qr(slopes.T, mode="complete").Q
        is_t = np.isin(np.arange(len(rotation)), shared + np.arange(count))
        of_rest, of_t = rotation[:, ~is_t], rotation[coefficients, is_t]
        rotation, size = rotation[:, np.argsort(is_t, kind="stable")], len(rotation) - count
        centre = self._shaping.mean(axis=0) @ rotation
        cholesky = shrunken_cholesky(self._shaping @ rotation, self._distinct / 2)

        def carry(batch: _Batch, affine: _Affine) -> tuple[Floats, Floats, Floats]:
            standard = linalg.solve_triangular(
                cholesky, (batch.summaries @ rotation - centre).T, lower=True
            ).T
            e, t = standard[:, :size], standard[:, size:]
            log_ratios = (
                normal_log_density(t, 0, 1 - _MARGIN / np.sqrt(count)).sum(axis=1)
                - batch.log_density
            )
            log_ratios += (
                np.linalg.slogdet(affine.matrix)[1] - np.log(cholesky.diagonal()[size:]).sum()
            )

            moved = centre[:size] + (affine.shift + e @ affine.matrix.T) @ cholesky[:size, :size].T
            summaries = moved @ of_rest.T
            for draws in chunks(len(summaries), weights.size + self.engine.size):
                z = summaries[draws, coefficients]
                intercept, slopes = self._map.combinations(weights, summaries[draws, :shared])
                off, by_t = intercept[:, :, None] + slopes @ z[:, :, None], slopes @ of_t
                z -= np.linalg.solve(by_t, off)[:, :, 0] @ of_t.T
                log_ratios[draws] -= np.linalg.slogdet(by_t)[1]
            positions = self._with_summaries(batch.positions, summaries)
            log_ratios += self._log_density(positions, summaries)
            return np.nan_to_num(log_ratios, nan=-np.inf, neginf=-np.inf), e, positions

        return carry, size

    def _batch(self, index: int) -> _Batch:
        if index not in self._batches:
            positions = self.engine.positions(self._values[self._draws[index]])
            summaries = self._summaries(positions)
            log_density = self._log_density(positions, summaries)
            self._batches[index] = _Batch(positions, summaries, log_density)
        return self._batches[index]

    def _summaries(self, positions: Floats) -> Floats:
        """All but the effects' positions; then, for each effect, their mean and log sd."""
        of_effects = [
            summary
            for places in self._effects
            for summary in (positions[:, places].mean(1), np.log(positions[:, places].std(1)))
        ]
        return np.column_stack([positions[:, : self._top], *of_effects])

    def _with_summaries(self, positions: Floats, summaries: Floats) -> Floats:
        moved = positions.copy()
        moved[:, : self._top] = summaries[:, : self._top]
        for index, places in enumerate(self._effects):
            mean, log_sd = summaries[:, self._top + 2 * index :][:, :2].T[:, :, None]
            centred = positions[:, places] - positions[:, places].mean(axis=1, keepdims=True)
            moved[:, places] = mean + np.exp(log_sd) * centred / centred.std(axis=1, keepdims=True)
        return moved

    def _log_density(self, positions: Floats, summaries: Floats) -> Floats:
        """J positions are a mean, a log sd and a direction, with the Jacobian sd^(J-1)."""
        powers = np.array([len(places) - 1.0 for places in self._effects])
        return self.engine.log_density(positions) + summaries[:, self._top + 1 :: 2] @ powers


def _adapted(
    weigh: Callable[[_Affine], tuple[Floats, Floats]], size: int, small_gain: float
) -> _Affine:
    """Steps of efficient importance sampling, each halved until it raises the mean log weight."""
    affine = _Affine(np.zeros(size), np.eye(size))
    log_ratios, e = weigh(affine)
    log_ratios, share = _winsorised(log_ratios), 1.0
    for _ in range(_MAX_STEPS if small_gain < _SMALL_GAIN else _MAX_COSTLY_STEPS):
        if not (size and np.isfinite(log_ratios).all()):
            break
        shift, precision = _implied_normal(log_ratios, e, affine.shift)
        values = np.linalg.eigvalsh(precision)
        divergence = (shift @ precision @ shift + np.sum(values - 1 - np.log(values))) / 2
        if share * divergence < small_gain * max(1.0, log_ratios.std()):
            break
        share = min(share, _MAX_SHIFT / max(float(np.linalg.norm(shift)), _MAX_SHIFT))
        tried = affine.after(shift, precision, share)
        after = _winsorised(weigh(tried)[0])
        # At absurd values a density is all rounding error, which may be large and positive.
        is_sane = np.ptp(after) < 3 * np.ptp(log_ratios) + 10
        if is_sane and after.mean() > log_ratios.mean():
            affine, log_ratios, share = tried, after, min(1.0, 2 * share)
        else:
            share /= 3
    return affine


def _winsorised(log_ratios: Floats) -> Floats:
    """The smallest weights count for nothing, but their logs would rule a regression.

    Where scores are perfect the likelihood is a wall, and up to half of the draws are beyond it.
    """
    low, median, high = np.quantile(log_ratios, [0.03, 0.5, 0.97], method="nearest")
    return np.maximum(log_ratios, low if median - low < _WALL * (high - median) else median)


def _implied_normal(log_ratios: Floats, e: Floats, moved: Floats) -> tuple[Floats, Floats]:
    """The mean and precision in e that a quadratic regression of the log weights implies."""
    size, y = e.shape[1], log_ratios - log_ratios.mean()
    leading = np.argsort(-abs(moved) - abs(y @ e) / len(y))[:_MAX_CROSSED]
    pairs = [(k, k) for k in range(size)] + list(combinations(leading, 2))
    first, second = np.array(pairs).T
    features = np.hstack([e, e[:, first] * e[:, second]])
    features -= features.mean(axis=0)

    # Most summaries should stay as they are. So take the likeliest features, first of the plain
    # ones and then of the many products, and shrink each by its share of noise.
    def z_scores(residuals: Floats, columns: slice) -> Floats:
        products = features[:, columns] * residuals[:, None]
        return abs(products.sum(axis=0)) / np.linalg.norm(products, axis=0)

    kept = np.argsort(-z_scores(y, slice(2 * size)))[: len(y) // 5]
    residuals = y - features[:, kept] @ np.linalg.lstsq(features[:, kept], y)[0]
    of_products = z_scores(residuals, slice(2 * size, None))
    likeliest = np.argsort(-of_products)[: min(len(y) // 20, np.sum(of_products > 2.7))]
    kept = np.append(kept, 2 * size + likeliest)
    inverse = np.linalg.pinv(features[:, kept].T @ features[:, kept], hermitian=True)
    fitted = inverse @ (y @ features[:, kept])
    variance = np.sum((y - features[:, kept] @ fitted) ** 2) / (len(y) - len(kept) - 1)
    slopes = np.zeros(features.shape[1])
    slopes[kept] = fitted * np.nan_to_num(1 - 3 * variance * inverse.diagonal() / fitted**2).clip(0)

    half = np.zeros((size, size))
    half[first, second] = slopes[size:]
    values, vectors = np.linalg.eigh(np.eye(size) - half - half.T)
    precision = (vectors * np.maximum(values, 0.3)) @ vectors.T
    return np.linalg.solve(precision, slopes[:size]), precision


def _upper_sd(log_ratios: Floats) -> float:
    """The sd of the normal that has their upper half."""
    median, high = np.quantile(log_ratios, [0.5, 0.975], method="nearest")
    return float(high - median) / 1.96


def _log_mean(log_ratios: Floats, efficiency: float) -> tuple[float, float]:
    """The log of the mean weight, and its error.

    Where the weights fail their check, their mean is too low. Their logs are then a sum over many
    levels, and near normal, so the mean of a lognormal gives the order of magnitude.
    """
    sd = _upper_sd(log_ratios)
    if not sd < _ABSURD_SD:
        return 0.0, np.inf
    weights = importance_weights(log_ratios, efficiency)
    if weights.is_reliable and weights.ess > _MIN_ESS:
        return float(weights.log_mean), float(weights.error)
    lognormal = max(float(np.median(log_ratios)) + sd**2 / 2, float(weights.log_mean))
    gap = (lognormal - float(weights.log_mean)) / 2
    return lognormal - gap, hypot(gap, 2 * float(weights.error), 0.18 * sd**3 / (1 + sd))
