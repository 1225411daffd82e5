"""The evidence for an effect with normal errors, whose prior is scaled by its own error term.

Given the covariance parameters, an effect's d coefficients have a normal likelihood around their
GLS estimate b, with covariance V. The test's prior is normal(0, g n V), where n is the effective
number of subjects and g is inverse gamma: a Cauchy on the effect in sds of its own error, as in the
JZS t-test (Rouder et al., 2009). With Q = b' V^-1 b, and means taken over the fit's draws,

    BF10 = E_g[ (1 + n g)^(-d/2) m(1 + n g) ] / m(1),    m(c) = E[ |V|^(-1/2) exp(-Q / 2c) ]

For a clear effect m(1) rests on variances far larger than any draw's. But Q is gamma
distributed, exactly so in a balanced design with a spherical or a free covariance, and |V| moves
only its shape. So, as in Satterthwaite's (1946) approximation, a gamma is fitted to the draws of Q.
That gives an F and its df, of which the Bayes factor is a closed form given g.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from stanwrap.dependent.hypothesis import EffectPrior, StatedPrior
from stanwrap.evidence import jzs
from stanwrap.model.priors import Prior
from stanwrap.numerics.arrays import Floats
from stanwrap.numerics.importance import importance_weights
from stanwrap.posterior.savage_dickey import Estimate

_BATCHES = 8  # of draws, whose spread gives the Monte Carlo error
_PROPOSALS = 20_000


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    values: Floats  # (draws, coefficients)
    weights: Floats  # add up to one


@dataclass(frozen=True, eq=False)
class StudentLikelihood:
    """An effect's likelihood with the variances integrated out: a multivariate t."""

    estimate: Floats
    covariance: Floats  # the t's scale matrix; a squared standard error, with one coefficient
    df: float
    n: float
    batches: tuple["StudentLikelihood", ...] = ()  # the same from parts of the draws
    is_exact: bool = False  # it comes from `n` subjects' own scores, and from no fit

    @classmethod
    def of_scores(cls, scores: Floats) -> Self:
        """Exactly, from one number for each subject."""
        n = len(scores)
        variance = np.array([[scores.var(ddof=1) / n]])
        return cls(scores.mean(keepdims=True), variance, n - 1, n, is_exact=True)

    @classmethod
    def of_draws(cls, estimates: Floats, covariances: Floats, n: float, with_error: bool) -> Self:
        """From b and V under each draw of the covariance parameters."""
        parts = zip(*(np.array_split(x, _BATCHES) for x in (estimates, covariances)), strict=True)
        batches = tuple(cls._matched(b, v, n) for b, v in parts) if with_error else ()
        return replace(cls._matched(estimates, covariances, n), batches=batches)

    @classmethod
    def of_posterior(cls, draws: Floats, df: float, n: float) -> Self:
        """From the mean and covariance of an effect's draws under wide priors."""
        df = max(df, 3.0)
        return cls(draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)) * (df - 2) / df, df, n)

    @classmethod
    def _matched(cls, estimates: Floats, covariances: Floats, n: float) -> Self:
        estimate, size = estimates.mean(axis=0), estimates.shape[1]
        moves = estimates - estimate  # with dropout, b itself depends on the covariance
        covariances = covariances + moves.T @ moves / len(moves)
        direction = estimate if estimate.any() else np.ones(size)
        q = np.linalg.solve(covariances, direction) @ direction
        log_q, log_weights = np.log(q), -np.linalg.slogdet(covariances)[1] / 2
        gap = max(math.log(q.mean()) - log_q.mean(), 1e-9)
        shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka's (2002)
        tilt = np.cov(log_q, log_weights)[0, 1] / max(log_q.var(ddof=1), 1e-18)
        df = max(2 * (shape + float(np.clip(tilt, 0.5, size / 2))) - size, 1.0)
        mean = covariances.mean(axis=0)
        rescale = np.linalg.solve(mean, direction) @ direction / (q.mean() / shape * df / 2)
        return cls(estimate, mean * rescale, df, n)

    @property
    def size(self) -> int:
        return len(self.estimate)

    @property
    def f(self) -> float:
        return float(np.linalg.solve(self.covariance, self.estimate) @ self.estimate / self.size)

    def bayes_factor(self, prior: EffectPrior) -> Estimate:
        value, error = self._log_bayes_factor(prior)
        if self.batches:
            values = [batch._log_bayes_factor(prior)[0] for batch in self.batches]
            error = math.hypot(error, np.std(values, ddof=1) / math.sqrt(len(values)))
        return Estimate(value, error)

    def posterior(self, prior: EffectPrior) -> WeightedDraws:
        """Under the two-sided Cauchy of this scale, or under the stated priors."""
        if isinstance(prior, StatedPrior):
            values, log_ratios = self._importance_sample(replace(prior, side=0))
            return WeightedDraws(values, importance_weights(log_ratios).weights)
        rng = np.random.default_rng(0)
        shrinkage, spread, log_weights = self._mixture(prior.scale)
        chosen = rng.choice(len(spread), _PROPOSALS, p=np.exp(log_weights))
        errors = student_draws(self.covariance, self.df + self.size, _PROPOSALS, rng)
        values = shrinkage[chosen, None] * self.estimate + np.sqrt(spread[chosen, None]) * errors
        return WeightedDraws(values, np.full(_PROPOSALS, 1 / _PROPOSALS))

    def posterior_log_density(self, values: Floats, scale: float) -> Floats:
        """Under the two-sided Cauchy: a mixture of t's, one for each g."""
        total = np.full(len(values), -np.inf)
        for shrinkage, spread, log_weight in zip(*self._mixture(scale), strict=True):
            errors, df = values - shrinkage * self.estimate, self.df + self.size
            density = student_log_density(errors, spread * self.covariance, df)
            total = np.logaddexp(total, log_weight + density)
        return total

    def _mixture(self, scale: float) -> tuple[Floats, Floats, Floats]:
        """For each g: the estimate's shrinkage, the covariance's factor and the log weight."""
        g, log_weights = jzs.g_grid(self.f / self.n, scale)
        log_weights += jzs.log_bayes_factor_given_g(self.f, self.size, self.df, self.n * g)
        shrinkage = self.n * g / (1 + self.n * g)
        squares = self.df + self.size * self.f * (1 - shrinkage)
        spread = shrinkage * squares / (self.df + self.size)
        return shrinkage, spread, special.log_softmax(log_weights)

    def _log_bayes_factor(self, prior: EffectPrior) -> tuple[float, float]:
        if isinstance(prior, StatedPrior):
            weights = importance_weights(self._importance_sample(prior)[1])
            at_zero = student_log_density(self.estimate[None], self.covariance, self.df)[0]
            error = float(weights.error) if weights.is_reliable else math.inf
            return float(weights.log_mean - at_zero), error
        sign = -1 if self.estimate[0] < 0 else 1
        if not prior.is_cauchy_against_zero:
            return jzs.log_bayes_factor_of_t(sign * math.sqrt(self.f), self.df, self.n, prior)
        value = jzs.log_bayes_factors_of_f(
            self.f, self.size, self.df, self.n, scale=prior.scale, side=sign * prior.side
        )
        return float(value), 0.0

    def _importance_sample(self, prior: StatedPrior) -> tuple[Floats, Floats]:
        """Half from the prior and half from the likelihood, which serves whichever is narrower."""
        rng, half = np.random.default_rng(0), _PROPOSALS // 2
        priors = [one_sided(p, prior.side) for p in prior.priors]
        shares = rng.permuted(np.tile((np.arange(half) + 0.5) / half, (self.size, 1)), axis=1)
        from_prior = np.column_stack([p.quantile(u) for p, u in zip(priors, shares, strict=True)])
        near = self.estimate + student_draws(self.covariance, self.df, half, rng)
        values = np.vstack([from_prior, near])
        log_prior = sum(p.log_density(column) for p, column in zip(priors, values.T, strict=True))
        log_likelihood = student_log_density(values - self.estimate, self.covariance, self.df)
        log_proposal = np.logaddexp(log_prior, log_likelihood) - math.log(2)
        return values, log_prior + log_likelihood - log_proposal


def one_sided(prior: Prior, side: int) -> Prior:
    if not side:
        return prior
    return replace(prior, lower=0.0) if side > 0 else replace(prior, upper=0.0)


def student_draws(covariance: Floats, df: float, count: int, rng: np.random.Generator) -> Floats:
    normal = rng.standard_normal((count, len(covariance))) @ np.linalg.cholesky(covariance).T
    return normal * np.sqrt(df / rng.chisquare(df, (count, 1)))


def student_log_density(errors: Floats, covariance: Floats, df: float) -> Floats:
    """Of a multivariate t around zero, for each row of `errors`."""
    size = len(covariance)
    distances = np.sum(errors @ np.linalg.inv(covariance) * errors, axis=1)
    constant = (
        math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size * math.log(df * math.pi) / 2
    )
    return (
        constant - (np.linalg.slogdet(covariance)[1] + (df + size) * np.log1p(distances / df)) / 2
    )
