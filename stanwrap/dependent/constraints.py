"""The evidence for a stated constraint on the means, such as an ordering.

The constrained model is the unconstrained one, cut to where the statement holds. Its Bayes factor
against that model is the statement's posterior probability over its prior one (Klugkist, Kato &
Hoijtink, 2005). The unconstrained model has the default prior on the differences between the levels
that the statement names, and its Bayes factor against no difference links the two.
"""

import math

import numpy as np
import pandas as pd
from scipy import linalg, special

from stanwrap.base.errors import ModelError
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import orthonormal
from stanwrap.dependent.error_term import StudentLikelihood, student_draws, student_log_density
from stanwrap.dependent.estimates import as_weights, by_label, labelled_means
from stanwrap.dependent.request import Names
from stanwrap.dependent.variation import effect_scale
from stanwrap.evidence.jzs import EffectSizePrior
from stanwrap.numerics.arrays import Floats
from stanwrap.posterior.probability import holds, labels_in

_PROPOSALS = 20_000  # at each distance from the estimate
_PRIOR_DRAWS = 400_000
_MIN_PRIOR_HITS = 50


def constraint_evidence(
    analysis: Analysis, statement: str, by: Names, parameter: str | None, scale: float | None
) -> pd.Series:
    study, evidence = analysis.study, analysis.evidence
    argument = study.argument(parameter)
    tables = labelled_means(analysis.fits, by, parameter)
    draws = by_label(tables)
    names = labels_in(statement, draws)
    weights = [weights for table in tables if (weights := as_weights(study.design, table))]
    if len(weights) < len(tables):
        raise ModelError("A Bayes factor is for the design's own factors. Name those as by.")
    named = np.column_stack([by_label(weights)[name] for name in names])
    distinct, place = np.unique(named, axis=1, return_inverse=True)
    if distinct.shape[1] < 2:
        raise ModelError(
            "The statement must compare two or more means. To test one against a value, run the "
            "test with against."
        )
    # Contrasts among the named means, less any that follow from the others.
    directions = orthonormal(distinct.shape[1])
    directions = directions @ linalg.orth((distinct @ directions).T)
    prior = EffectSizePrior(scale or analysis.hypothesis.prior(()).scale)
    likelihood = evidence.of_contrast(distinct @ directions, argument)
    unconstrained = likelihood.bayes_factor(prior)
    if effect_scale(study, parameter) or not isinstance(likelihood, StudentLikelihood):
        likelihood = evidence.of_means(distinct @ directions, argument)  # the statement's units
    level = np.mean([draws[name] for name in names], axis=0)
    rng = np.random.default_rng(analysis.fits.seed)

    def is_true(contrasts: Floats) -> np.ndarray:
        means = rng.choice(level, (len(contrasts), 1)) + (contrasts @ directions.T)[:, place]
        return holds(statement, dict(zip(names, means.T, strict=True)))

    variance = prior.scale**2 * likelihood.n * likelihood.covariance.diagonal().mean()
    hits = is_true(student_draws(variance * np.eye(likelihood.size), 1, _PRIOR_DRAWS, rng))
    if hits.sum() < _MIN_PRIOR_HITS:
        raise ModelError(
            f"The prior gives '{statement}' next to no chance, so it cannot be tested. Check that "
            "its parts can all hold, or order fewer means at a time."
        )
    points, log_weights = _posterior_sample(likelihood, prior.scale, rng)
    kept = log_weights[is_true(points)]
    log_share = special.logsumexp(kept) if len(kept) else -math.inf
    log_ratio = log_share - math.log(hits.mean())
    errors = [unconstrained.error, hits.sum() ** -0.5]
    errors.append(np.linalg.norm(special.softmax(kept)) if len(kept) else math.inf)
    with np.errstate(over="ignore"):
        figures = {
            "bf10": np.exp(unconstrained.value + log_ratio),
            "log_bf10": unconstrained.value + log_ratio,
            "bf_unconstrained": np.exp(log_ratio),
            "probability": np.exp(log_share),
            "prior_probability": hits.mean(),
            "error": np.linalg.norm(errors),
        }
    return pd.Series(figures, name=statement)


def _posterior_sample(
    likelihood: StudentLikelihood, scale: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Points and their log weights. Ever wider proposals reach statements that the data refute."""
    widths = 4.0 ** np.arange(math.log(1 + likelihood.f * likelihood.size, 4) + 1)
    covariances = [width * likelihood.covariance for width in widths]
    errors = np.vstack([student_draws(c, likelihood.df, _PROPOSALS, rng) for c in covariances])
    proposals = [student_log_density(errors, c, likelihood.df) for c in covariances]
    points = likelihood.estimate + errors
    log_ratios = likelihood.posterior_log_density(points, scale) - special.logsumexp(proposals, 0)
    return points, special.log_softmax(log_ratios)
