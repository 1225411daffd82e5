"""The evidence for a model with some coefficients at zero, against the model that was fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from stanwrap.inference.infer import infer
from stanwrap.inference.posterior import Posterior
from stanwrap.model.expression import Call, Expression, Number, Reference
from stanwrap.model.model import Model
from stanwrap.posterior.bridge_sampling import marginal_likelihood


@dataclass(frozen=True)
class Estimate:
    """log[ marginal likelihood of a null model / that of the fitted model ]."""

    value: float
    error: float  # its standard error, which is the ratio's relative error
    problems: tuple[str, ...] = ()


def log_null_ratios(posterior: Posterior, nulls: Sequence[Sequence[str]]) -> list[Estimate]:
    """The log Bayes factor of each null model over the fitted one.

    Parameters
    ----------
    posterior : Posterior
        Of a model with proper priors.
    nulls : sequence of sequences of str
        Each names unindexed coefficients that are zero in one null model. Everything else,
        subjects' and items' slopes included, keeps its prior.

    Returns
    -------
    list of Estimate
    """
    fitted, estimates = marginal_likelihood(posterior), []
    for index, names in enumerate(nulls):
        seed = int(np.random.default_rng([posterior.seed, index]).integers(2**31))
        refit = infer(null_model(posterior.model, names), draws=len(posterior.values), seed=seed)
        null = marginal_likelihood(refit)
        value, error = null.log_likelihood - fitted.log_likelihood, hypot(null.error, fitted.error)
        estimates.append(Estimate(value, error, refit.problems))
    return estimates


def null_model(model: Model, names: Collection[str]) -> Model:
    """The model with these coefficients at zero. Subjects' slopes and all other priors stay."""

    def zeroed(expression: Expression) -> Expression:
        if isinstance(expression, Call):
            return replace(expression, arguments=tuple(map(zeroed, expression.arguments)))
        is_dropped = isinstance(expression, Reference) and expression.name in names
        return Number(0.0) if is_dropped else expression

    return replace(
        model,
        parameters=tuple(p for p in model.parameters if p.name not in names),
        predictors={
            name: replace(predictor, expression=zeroed(predictor.expression))
            for name, predictor in model.predictors.items()
        },
        groups=tuple(
            replace(group, effects=tuple(replace(e, mean=zeroed(e.mean)) for e in group.effects))
            for group in model.groups
        ),
        derived=tuple(replace(d, expression=zeroed(d.expression)) for d in model.derived),
    )
