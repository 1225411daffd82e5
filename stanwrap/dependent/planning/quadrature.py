"""The integral over the variances of many balanced studies at once.

Given the noise variance the strata are independent, so the integral is two deep whatever the
design. Arrays are (study, node of the noise variance, node of a stratum's own variance).
A stratum's variance is noise * cosh(a)^2: `a` is like the subjects' sd near zero, and like its log
far from zero, which keeps every density smooth and short-tailed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stanwrap.arrays import Floats
from stanwrap.dependent.planning.strata import Stratum, Studies

# From a stratum's position, the noise variance and what subjects add to it: the log of a factor in
# the density of log(noise), or of the root of what is added.
type LogFactor = Callable[[int, Floats, Floats], Floats]

_NODES = 16
_DROP = 12.0  # in log density: nothing further below the peak counts


@dataclass(frozen=True, eq=False)
class Nodes:
    noise: Floats
    added: list[Floats]  # to the noise, in each stratum
    log_weights: list[Floats]

    def times(self, log_factor: LogFactor) -> "Nodes":
        """With a further factor, which must be too mild to move the peak off the nodes."""
        parts = enumerate(zip(self.added, self.log_weights, strict=True))
        weights = [own + log_factor(at, self.noise, added) for at, (added, own) in parts]
        return Nodes(self.noise, self.added, weights)

    def log_integral(self) -> Floats:
        return _log_sum(self._by_noise(), 1).ravel()

    def posterior(self, at: int) -> tuple[Floats, Floats]:
        """One stratum's variance and its probability, each as (study, node)."""
        own = self.log_weights[at]
        joint = own - _log_sum(own, 2) + self._by_noise() - self.log_integral()[:, None, None]
        variance = self.noise + self.added[at]
        return variance.reshape(len(own), -1), np.exp(joint).reshape(len(own), -1)

    def _by_noise(self) -> Floats:
        return np.sum([_log_sum(own, 2) for own in self.log_weights], axis=0)


def variance_nodes(studies: Studies, strata: Sequence[Stratum], log_factor: LogFactor) -> Nodes:
    """Nodes for the likelihood of the strata's residuals, times `log_factor`."""

    def log_density(at: int, noise: Floats, added: Floats) -> Floats:
        variance, own = noise + added, strata[at]
        log_likelihood = each(own.df) * np.log(variance) + each(own.residual) / variance
        return log_factor(at, noise, added) - log_likelihood / 2

    def own_nodes(at: int, noise: Floats) -> tuple[Floats, Floats]:
        def of_a(a: Floats) -> Floats:
            added = noise * np.sinh(a) ** 2
            return log_density(at, noise, added) + np.log(noise + added) / 2

        own = strata[at]
        ratio = each(own.residual / own.df) / noise + own.weight
        high = np.arcsinh(np.sqrt(ratio)) + 1 + _DROP / each(own.df)
        a, log_weights = _zoom(of_a, np.zeros_like(high), high, 2)
        return noise * np.sinh(a) ** 2, log_weights

    latest: list[Nodes] = []

    def of_log_noise(log_noise: Floats) -> Floats:
        noise = np.exp(log_noise)
        parts = [(noise * 0, log_density(0, noise, noise * 0))]
        parts += [own_nodes(at, noise) for at in range(1, len(strata))]
        latest[:] = [Nodes(noise, [added for added, _ in parts], [own for _, own in parts])]
        return latest[0]._by_noise()

    first = strata[0]
    margin = np.sqrt(4 * _DROP / first.df) + 2 * _DROP / first.df
    low = np.log(first.residual / studies.rows) - margin
    high = np.log(studies.total_squares / first.df) + margin
    log_noise, _ = _zoom(of_log_noise, each(low), each(high), 1)
    log_step = np.log(log_noise[:, 1:2] - log_noise[:, :1])
    return latest[0].times(lambda at, noise, added: log_step * (at == 0))


def each(values: Floats) -> Floats:
    """One number for each study, against the nodes."""
    return values[:, None, None]


def _zoom(
    log_density: Callable[[Floats], Floats], low: Floats, high: Floats, axis: int
) -> tuple[Floats, Floats]:
    """The midpoint rule along `axis`, on ranges that shrink until the density fills them."""
    middles = np.moveaxis(np.arange(_NODES).reshape(-1, 1, 1) + 0.5, 0, axis)
    while True:
        step = (high - low) / _NODES
        nodes = low + step * middles
        values = log_density(nodes)
        matters = values > values.max(axis, keepdims=True) - _DROP
        below = np.maximum(matters.argmax(axis, keepdims=True) - 0.5, 0)
        above = np.maximum(np.flip(matters, axis).argmax(axis, keepdims=True) - 0.5, 0)
        if np.max(below + above) < 0.45 * _NODES:
            return nodes, values + np.log(step)
        low, high = low + step * below, high - step * above


def _log_sum(values: Floats, axis: int) -> Floats:
    top = values.max(axis, keepdims=True)  # scipy's logsumexp would be most of the time
    return top + np.log(np.exp(values - top).sum(axis, keepdims=True))
