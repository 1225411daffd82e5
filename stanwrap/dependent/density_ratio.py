"""The evidence for an effect in a model without normal errors, from the one fit with wide priors.

    BF10 = m(test's prior) / m(fit)  /  ( m(null) / m(fit) )

The first ratio is the mean over the draws of the ratio of the two priors. The second is the
Savage-Dickey density ratio (posterior/savage_dickey.py). The default prior is the one that normal
errors get, on the link's scale: a Cauchy whose scale matrix is n times the effect's posterior
covariance, which is the error of one subject (Kass & Wasserman, 1995).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stanwrap.dependent.error_term import (
    StudentLikelihood,
    WeightedDraws,
    one_sided,
    student_log_density,
)
from stanwrap.dependent.fits import Fits
from stanwrap.dependent.hypothesis import EffectPrior, StatedPrior
from stanwrap.evidence.jzs import EffectSizePrior
from stanwrap.inference.posterior import Posterior
from stanwrap.numerics.arrays import Floats
from stanwrap.numerics.importance import ImportanceWeights, importance_weights
from stanwrap.posterior.loo import efficiency
from stanwrap.posterior.savage_dickey import Estimate, log_null_ratios

_MIN_ESS_SHARE = 0.1  # that reweighting to a stated prior must keep, or the model is fitted again
_MIN_TAIL_DRAWS = 40


@dataclass(frozen=True, eq=False)
class DensityRatio:
    """The effect is `loadings @ coefficients`: either those themselves, or contrasts of them."""

    fits: Fits
    fit: Posterior
    names: tuple[str, ...]
    loadings: Floats
    df: float
    n: float

    @cached_property
    def draws(self) -> Floats:
        return self.fit.values[:, self.fit.model.columns(self.names)] @ self.loadings.T

    @cached_property
    def _null(self) -> Estimate:
        """log m(null) / m(fit)"""
        constraints = [dict(zip(self.names, row, strict=True)) for row in self.loadings.tolist()]
        nulls: list = [self.names if self._is_whole else constraints]
        return log_null_ratios(self.fit, nulls)[0]

    @property
    def _is_whole(self) -> bool:
        return len(self.loadings) == len(self.names)

    def bayes_factor(self, prior: EffectPrior) -> Estimate:
        if isinstance(prior, EffectSizePrior) and not prior.is_cauchy_against_zero:
            return StudentLikelihood.of_posterior(self.draws, self.df, self.n).bayes_factor(prior)
        source = self._near(prior)
        weights = source._weights(prior)
        value = float(weights.log_mean) - source._null.value
        error = math.hypot(float(weights.error), source._null.error)
        if prior.side:
            log_share, share_error = source._log_share(prior, weights, value)
            value, error = value + log_share, math.hypot(error, share_error)
        return Estimate(value, error, source._null.problems)

    def posterior(self, prior: EffectPrior) -> WeightedDraws:
        source = self._near(prior)
        return WeightedDraws(source.draws, source._weights(prior).weights)

    def _near(self, prior: EffectPrior) -> "DensityRatio":
        """This, or the same from a fit under a stated prior that reweighting cannot reach."""
        if not isinstance(prior, StatedPrior):
            return self
        weights = self._weights(prior)
        if weights.is_reliable and weights.ess > _MIN_ESS_SHARE * len(self.draws):
            return self
        priors = dict(zip(self.names, prior.priors, strict=True))
        return replace(self, fit=self.fits.with_priors(priors))

    def _log_prior(self, prior: EffectPrior, values: Floats) -> Floats:
        """Of the two-sided test."""
        if isinstance(prior, StatedPrior):
            return np.sum(
                [p.log_density(x) for p, x in zip(prior.priors, values.T, strict=True)], 0
            )
        error = self.n * np.atleast_2d(np.cov(self.draws.T))
        return student_log_density(values, prior.scale**2 * error, df=1)

    def _log_fitted_prior(self) -> Floats:
        priors = [self.fit.model.priors[name] for name in self.names]
        if self._is_whole:
            coefficients = self.fit.values[:, self.fit.model.columns(self.names)]
            log_jacobian = np.linalg.slogdet(self.loadings)[1]
            return self._log_prior(StatedPrior(tuple(priors)), coefficients) - log_jacobian
        means, sds = np.array([prior.arguments for prior in priors]).T  # they are the default ones
        factor = np.linalg.cholesky(self.loadings * sds**2 @ self.loadings.T)
        standard = np.linalg.solve(factor, (self.draws - self.loadings @ means).T)
        return -np.sum(standard**2, axis=0) / 2 - np.log(factor.diagonal() * math.tau**0.5).sum()

    def _weights(self, prior: EffectPrior) -> ImportanceWeights:
        log_ratios = self._log_prior(prior, self.draws) - self._log_fitted_prior()
        return importance_weights(log_ratios, efficiency(self.fit))

    def _log_share(
        self, prior: EffectPrior, weights: ImportanceWeights, log_bf10: float
    ) -> tuple[float, float]:
        """What a one-sided prior adds: its side's share of the posterior over that of the prior."""
        before = 0.5
        if isinstance(prior, StatedPrior):
            before = one_sided(prior.priors[0], prior.side).mass / prior.priors[0].mass
        draws = self.draws[:, 0]
        is_on_side = prior.side * draws > 0
        if (count := is_on_side.sum()) >= _MIN_TAIL_DRAWS:
            share = float(weights.weights @ is_on_side)
            return math.log(share / before), math.sqrt((1 - count / len(draws)) / count)
        # Beyond the draws, the tail is the density at zero over the rate at which it falls there.
        log_density = self._log_prior(prior, np.zeros((1, 1)))[0] - log_bf10
        length = draws.var() / math.hypot(draws.mean(), 1.4 * draws.std())
        return log_density + math.log(length / before), 0.15
