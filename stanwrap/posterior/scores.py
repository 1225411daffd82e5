"""How well a model predicts each row or subject that it has not seen: LOO and WAIC.

With l_s a unit's log predictive density under draw s (Vehtari, Gelman & Gabry 2017),

    elpd_loo = log sum_s w_s exp(l_s),    w_s in proportion to exp(-l_s), Pareto-smoothed
    elpd_waic = log mean_s exp(l_s) - var_s l_s

A subject whose weights fail their Pareto check is scored by a fit without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp
from tqdm.auto import tqdm

from stanwrap import arviz_calls
from stanwrap.arrays import Floats, Ints, chunks
from stanwrap.engines.choose import engine_for
from stanwrap.engines.engine import Engine
from stanwrap.families.likelihood import row_log_likelihood
from stanwrap.importance import importance_weights
from stanwrap.inference.infer import infer, sample_posterior
from stanwrap.inference.posterior import Posterior
from stanwrap.model.factor import Factor
from stanwrap.posterior.comparable import log_jacobians

UNRELIABLE_P_WAIC = 0.4  # for one unit (Vehtari, Gelman & Gabry 2017)
_MANY_ROWS = 3_000  # past this the posterior is narrow, and _FEWER_DRAWS are plenty
_FEWER_DRAWS = 1_000


@dataclass(frozen=True)
class Scores:
    elpd: Floats  # for each unit, on the scale of the untransformed outcome
    p: float  # the effective number of parameters
    error: float  # Monte Carlo, of the sum
    unreliable: int  # units
    refitted: int = 0


def exact(posterior: Posterior) -> Posterior:
    """Importance weights need draws of the true posterior, which quap's are not."""
    if posterior.method != "quap":
        return posterior
    return infer(posterior.model, seed=posterior.seed, name=posterior.name)


def efficiency(posterior: Posterior) -> float:
    """The ESS over the number of draws."""
    return min(1.0, posterior.checks.get("ess", np.inf) / len(posterior.values))


def waic(posterior: Posterior, unit: Factor | None) -> Scores:
    """By row this is rethinking's WAIC, which integrates nothing out."""
    parts: Iterator[Floats]
    if unit is None:
        model, values = posterior.model, posterior.values
        parts = (row_log_likelihood(model, values, r) for r in chunks(len(model.y), len(values)))
    else:
        posterior = exact(posterior)
        engine = engine_for(posterior.model, posterior.values)
        parts = iter([engine.unit_scores(_draws(posterior), unit)])
    lppds, penalties, influence = [], [], np.zeros(1)
    for scores in parts:
        with np.errstate(invalid="ignore"):  # a draw under which a row is impossible
            best = scores.max(axis=0)
            likelihoods = np.exp(scores - best)
            mean_likelihood = likelihoods.mean(axis=0)
            squares = (scores - scores.mean(axis=0)) ** 2
        lppds.append(best + np.log(mean_likelihood))
        penalties.append(squares.sum(axis=0) / (len(scores) - 1))
        influence = influence + likelihoods @ (1 / mean_likelihood) - squares.sum(axis=1)
    penalty = np.concatenate(penalties)
    return Scores(
        elpd=np.concatenate(lppds) - penalty + _jacobians(posterior, unit),
        p=float(penalty.sum()),
        error=float(influence.std() / np.sqrt(len(influence) * efficiency(posterior))),
        unreliable=int(np.sum(~(penalty <= UNRELIABLE_P_WAIC))),
    )


def loo(posterior: Posterior, unit: Factor | None) -> Scores:
    posterior = exact(posterior)
    engine, values = engine_for(posterior.model, posterior.values), _draws(posterior)
    elpds, lppds, failures, influence = [], [], [], np.zeros(len(values))
    for scores, lppd in _left_out_scores(engine, values, unit):
        weighted = importance_weights(-scores.T, efficiency(posterior))
        log_weights = weighted.log_weights
        elpd = logsumexp(log_weights + scores.T, axis=1)
        failed = weighted.pareto_k > arviz_calls.FAILING_PARETO_K
        shares = np.exp(log_weights + scores.T - elpd[:, None]) - np.exp(log_weights)
        influence += shares[~failed if unit else slice(None)].sum(axis=0)
        elpds.append(elpd)
        lppds.append(lppd)
        failures.append(failed)
    elpd, failing = np.concatenate(elpds), np.flatnonzero(np.concatenate(failures))
    variance = np.sum(influence**2) / efficiency(posterior)
    unreliable, refitted = len(failing), 0
    if unit is not None and len(failing):
        elpd[failing], variances, unreliable = _refit(engine, unit, failing, posterior.seed)
        variance, refitted = variance + variances.sum(), len(failing)
    p = float(np.concatenate(lppds).sum() - elpd.sum())
    return Scores(
        elpd + _jacobians(posterior, unit), p, float(np.sqrt(variance)), unreliable, refitted
    )


def _draws(posterior: Posterior) -> Floats:
    values = posterior.values
    max_draws = _FEWER_DRAWS if len(posterior.model.y) > _MANY_ROWS else 4 * _FEWER_DRAWS
    return values[:: max(1, len(values) // max_draws)]


def _left_out_scores(
    engine: Engine, values: Floats, unit: Factor | None
) -> Iterator[tuple[Floats, Floats]]:
    """Pieces of the (draws, units) scores, each with the same units' log density in sample."""
    if unit is not None:
        scores = engine.unit_scores(values, unit)
        yield scores, _log_mean(scores)
        return
    for rows in chunks(len(engine.model.y), len(values) // 4):
        in_sample = _log_mean(row_log_likelihood(engine.model, values, rows))
        yield engine.row_scores(values, rows), in_sample


def _refit(engine: Engine, unit: Factor, levels: Ints, seed: int) -> tuple[Floats, Floats, int]:
    """Each level's elpd and its variance from a fit without it, and how many such fits failed."""
    model, failed = engine.model, 0
    draws = _FEWER_DRAWS * (2 if len(model.y) > _MANY_ROWS else 4)
    elpds, variances = np.empty((2, len(levels)))
    progress = tqdm(levels, desc=f"Refitting without each {unit.name}", delay=5, leave=False)
    for k, level in enumerate(progress):
        table = model.table.without(unit.codes(model.data) == level, "left out")
        sample = sample_posterior(engine_for(replace(model, table=table)), "auto", draws, seed)
        scores = engine.unit_scores(sample.values, unit)[:, level]
        elpds[k] = _log_mean(scores)
        variances[k] = np.var(np.exp(scores - elpds[k])) / min(len(scores), sample.checks["ess"])
        failed += bool(sample.problems)
    return elpds, variances, failed


def _log_mean(scores: Floats) -> Floats:
    return logsumexp(scores, axis=0) - np.log(len(scores))


def _jacobians(posterior: Posterior, unit: Factor | None) -> Floats:
    rows = log_jacobians(posterior.model)
    return rows if unit is None else np.bincount(unit.codes(posterior.model.data), rows)
