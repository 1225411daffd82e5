"""The evidence for a linear constraint on coefficients, against the model that was fitted.

The null model has C beta = 0, and the fitted model's prior given that. Then (Dickey 1971)

    m(null) / m(fit) = p(C beta = 0 | y) / p(C beta = 0)

The posterior density comes from the fit's own draws (engines/joint/density_at_zero.py). Where its
error is too large for the size of the answer, the null model is fitted and bridge sampled instead.

C is reduced to [I B], so that the null says: the pivot coefficients are -B times the others. The
prior density is then the mean, over the others' priors, of the pivots' density at that value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import hypot, log
from weakref import WeakKeyDictionary
from zlib import crc32

import numpy as np
from scipy import linalg

from stanwrap.engines.coordinates import typical
from stanwrap.engines.joint import JointEngine, density_at_zero
from stanwrap.engines.joint.cells import Cells
from stanwrap.engines.joint.compression import CHECK_DRAWS, compressed
from stanwrap.engines.joint.density_at_zero import DensityAtZero
from stanwrap.engines.joint.unknowns import Unknowns
from stanwrap.inference.infer import infer
from stanwrap.inference.posterior import Posterior
from stanwrap.model.expression import Call, Expression, Number, Reference, add, multiply
from stanwrap.model.model import Model
from stanwrap.model.prior_density import require_proper
from stanwrap.numerics.arrays import Floats
from stanwrap.numerics.importance import importance_weights
from stanwrap.posterior.bridge_sampling import marginal_likelihood
from stanwrap.posterior.loo import efficiency, exact

type Constraint = str | Mapping[str, float]

MAX_ERROR = 0.08
_REFIT_ERROR_PER_UNKNOWN = 1 / 3000  # so in a large model, bridge sampling does no better
# Past 1,000, and past 100 by four errors, no verdict can change: the exponent is enough.
_DECISIVE, _EXTREME = log(1000), log(100)
_PRIOR_DRAWS = 20_000
_ROUNDING = 1e-9

# A fit is asked about one effect after another, and most of the work is shared.
_densities: WeakKeyDictionary[Posterior, DensityAtZero] = WeakKeyDictionary()


@dataclass(frozen=True)
class Estimate:
    """log[ marginal likelihood of a null model / that of the fitted model ]."""

    value: float
    error: float  # its standard error, which is the ratio's relative error
    problems: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Null:
    """pivots = slopes @ others"""

    pivots: tuple[str, ...]
    others: tuple[str, ...]
    slopes: Floats


def log_null_ratios(posterior: Posterior, nulls: Sequence[Sequence[Constraint]]) -> list[Estimate]:
    """The log Bayes factor of each null model over the fitted one.

    Parameters
    ----------
    posterior : Posterior
        Of a model with proper priors.
    nulls : sequence of sequences of constraints
        Each holds what is zero in one null model: an unindexed coefficient, by its name, or a
        weighted sum of them, as {name: weight}. Everything else, subjects' and items' slopes
        included, keeps its prior.

    Returns
    -------
    list of Estimate
        With an error under 8%. It may be larger where the ratio is below 1 in 1,000, or the model
        so large that a refit would be no more precise.
    """
    require_proper(posterior.model, "A Bayes factor")
    posterior = exact(posterior)
    return [_log_ratio(posterior, _reduced(posterior.model, null)) for null in nulls]


def null_model(model: Model, constraints: Sequence[Constraint]) -> Model:
    """The model in which these are zero. Subjects' slopes and all other priors stay."""
    return _constrained(model, _reduced(model, constraints))


def _log_ratio(posterior: Posterior, null: _Null) -> Estimate:
    rng = np.random.default_rng([posterior.seed, crc32(" ".join(null.pivots).encode())])
    before = _prior_density(posterior.model, null, rng)
    after = _density_from_draws(posterior, null)
    against_null = before.value - after.value
    is_decisive = against_null > max(_DECISIVE, _EXTREME + 4 * after.error)
    allowed = max(MAX_ERROR, _REFIT_ERROR_PER_UNKNOWN * len(posterior.model.labels))
    if not (after.error < allowed or is_decisive):
        refitted = _density_from_refit(posterior, null, int(rng.integers(2**31)))
        after = min(refitted, after, key=lambda estimate: estimate.error)
    return Estimate(after.value - before.value, hypot(after.error, before.error), after.problems)


def _reduced(model: Model, constraints: Sequence[Constraint]) -> _Null:
    """Constraints that follow from the others are dropped."""
    rows = [{c: 1.0} if isinstance(c, str) else c for c in constraints]
    names = np.array(list(dict.fromkeys(name for row in rows for name in row)))
    matrix = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    # The pivots are those that add most to the prior's variance, which makes its density precise.
    widths = np.array([typical(model.priors[name])[1] for name in names])
    triangle, order = linalg.qr(matrix * widths, mode="r", pivoting=True)
    rank = int(np.sum(abs(triangle.diagonal()) > _ROUNDING * abs(triangle[0, 0])))
    slopes = -linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    is_used = (abs(slopes) > _ROUNDING).any(axis=0)
    pivots, others = order[:rank], order[rank:][is_used]
    slopes = slopes[:, is_used] * widths[pivots, None] / widths[others]
    return _Null(tuple(names[pivots].tolist()), tuple(names[others].tolist()), slopes)


def _prior_density(model: Model, null: _Null, rng: np.random.Generator) -> Estimate:
    others = np.empty((_PRIOR_DRAWS, len(null.others)))
    for index, name in enumerate(null.others):
        others[:, index] = model.priors[name].quantile(rng.random(_PRIOR_DRAWS))
    return _mean_pivot_density(model, null, others, efficiency=1.0)


def _mean_pivot_density(model: Model, null: _Null, others: Floats, efficiency: float) -> Estimate:
    """The log of the pivots' prior density, averaged over these draws of the others."""
    pivots = zip(null.pivots, null.slopes @ others.T, strict=True)
    log_densities = np.sum([model.priors[name].log_density(x) for name, x in pivots], axis=0)
    if not null.others:
        return Estimate(float(log_densities[0]), 0.0)
    weights = importance_weights(log_densities, efficiency)
    return Estimate(float(weights.log_mean), float(weights.error) if weights.is_reliable else 1.0)


def _density_from_draws(posterior: Posterior, null: _Null) -> Estimate:
    model, unknown = posterior.model, Estimate(0.0, np.inf)
    names = (*null.pivots, *null.others)
    is_bounded = np.isfinite([model.priors[name].bounds for name in names]).any()
    is_correlated = model.covariance or model.serial
    if is_bounded or is_correlated or len(posterior.values) < density_at_zero.MIN_DRAWS:
        return unknown
    if posterior not in _densities:
        values = posterior.values
        cells = compressed(Cells(Unknowns(model)), values)
        engine = JointEngine(
            model, values.mean(axis=0), cells, values[:: len(values) // CHECK_DRAWS]
        )
        distinct = efficiency(posterior) if posterior.importance_ess else 1.0
        _densities[posterior] = DensityAtZero(engine, posterior.values, posterior.chains, distinct)
    weights = np.zeros((len(null.pivots), len(model.labels)))
    weights[:, model.columns(names)] = np.hstack([np.eye(len(null.pivots)), -null.slopes])
    try:
        return Estimate(*_densities[posterior].log_density(weights))
    except np.linalg.LinAlgError:  # the map has reached absurd values
        return unknown


def _density_from_refit(posterior: Posterior, null: _Null, seed: int) -> Estimate:
    """The refit leaves out the pivots' priors, so its draws are weighted by them."""
    model = posterior.model
    refit = infer(_constrained(model, null), draws=len(posterior.values), seed=seed)
    others = refit.values[:, refit.model.columns(null.others)]
    pivots = _mean_pivot_density(model, null, others, efficiency(refit))
    fitted, constrained = marginal_likelihood(posterior), marginal_likelihood(refit)
    return Estimate(
        constrained.log_likelihood + pivots.value - fitted.log_likelihood,
        hypot(constrained.error, pivots.error, fitted.error),
        refit.problems,
    )


def _constrained(model: Model, null: _Null) -> Model:
    """The model with each pivot written in terms of the others."""
    sums = {
        pivot: add(
            *(multiply(Number(s), Reference(n)) for s, n in zip(slopes, null.others, strict=True))
        )
        for pivot, slopes in zip(null.pivots, null.slopes.tolist(), strict=True)
    }

    def rewritten(expression: Expression) -> Expression:
        if isinstance(expression, Call):
            return replace(expression, arguments=tuple(map(rewritten, expression.arguments)))
        return (
            sums.get(expression.name, expression)
            if isinstance(expression, Reference)
            else expression
        )

    return replace(
        model,
        parameters=tuple(p for p in model.parameters if p.name not in sums),
        predictors={
            name: replace(predictor, expression=rewritten(predictor.expression))
            for name, predictor in model.predictors.items()
        },
        groups=tuple(
            replace(group, effects=tuple(replace(e, mean=rewritten(e.mean)) for e in group.effects))
            for group in model.groups
        ),
        derived=tuple(replace(d, expression=rewritten(d.expression)) for d in model.derived),
    )
