"""Stan's NUTS, run again with more care for as long as its checks fail."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from stanwrap import convergence
from stanwrap.arrays import Floats
from stanwrap.engines.engine import Engine
from stanwrap.inference.mode import Mode, is_possible, possible_start
from stanwrap.inference.posterior import Sample
from stanwrap.model.model import Model
from stanwrap.stan import run

CHAINS = 4
_MAX_R_HAT = 1.01
_MIN_ESS = 400
_MAX_DENSE_SIZE = 60  # past this many parameters a dense metric costs more than it saves
_REPAIRS = 3


@dataclass(frozen=True)
class _Settings:
    warmup: int
    adapt_delta: float
    adapt_metric: bool
    max_depth: int = 10
    thin: int = 1


def sample_nuts(engine: Engine, mode: Mode | None, draws: int, seed: int) -> Sample:
    """With a mode, its covariance is the metric and a short warm-up only finds a step size."""
    rng = np.random.default_rng(seed)
    settings = _Settings(150, 0.9, False) if mode else _Settings(300, 0.9, True)
    for repair in range(_REPAIRS + 1):
        sample = _run(engine, mode, settings, ceil(draws / CHAINS), rng)
        if not sample.problems or (repair > 1 and not sample.checks["divergences"]):
            break
        if sample.checks["divergences"]:
            delta = 1 - (1 - settings.adapt_delta) / 5
            settings = _Settings(500, delta, True, 12, settings.thin)
        else:
            settings = _Settings(500, settings.adapt_delta, True, 11, settings.thin * 2)
    return sample


def _run(
    engine: Engine, mode: Mode | None, settings: _Settings, each: int, rng: np.random.Generator
) -> Sample:
    seed = int(rng.integers(2**31))
    noise = rng.standard_normal((CHAINS, engine.size))
    centre = mode.position if mode else possible_start(engine, seed)
    starts = centre + (np.clip(noise @ mode.covariance_factor.T, -2, 2) if mode else noise / 2)
    starts[~is_possible(engine, starts)] = centre
    metric = None
    if mode:
        covariance = mode.covariance_factor @ mode.covariance_factor.T
        metric = covariance if engine.size <= _MAX_DENSE_SIZE else np.diag(covariance)
    # Few draws cannot show that the chains agree, so more are checked than kept.
    thin = max(settings.thin, ceil(500 / each))
    chains = run.sample(
        engine.program,
        starts,
        warmup=settings.warmup,
        draws=each * thin,
        seed=seed,
        adapt_delta=settings.adapt_delta,
        max_depth=settings.max_depth,
        inverse_metric=metric,
        adapt_metric=settings.adapt_metric,
    )
    values = engine.values(chains.positions.reshape(-1, engine.size), rng)
    checks, problems = _check(engine.model, values, chains.stats)
    kept = {name: stat[:, ::thin] for name, stat in chains.stats.items()}
    return Sample("nuts", np.ascontiguousarray(values[::thin]), problems, checks, CHAINS, kept)


def _check(
    model: Model, values: Floats, stats: dict[str, Floats]
) -> tuple[dict[str, float], tuple[str, ...]]:
    columns = _columns_to_check(model, values)
    chains = values[:, columns].reshape(CHAINS, -1, len(columns))
    with np.errstate(all="ignore"):  # a chain that never moved
        r_hats = np.nan_to_num(convergence.r_hat(chains), nan=np.inf, posinf=np.inf)
        sizes = np.nan_to_num(
            np.minimum(convergence.bulk_ess(chains), convergence.tail_ess(chains))
        )
    divergences = int(stats["diverging"].sum())
    problems = []
    if divergences:
        problems.append(
            f"{divergences:,} of NUTS's transitions diverged even with small steps, so part of the "
            "posterior was not explored. Tighten the priors, above all on the sds, or simplify "
            "the model."
        )
    if r_hats.max() > _MAX_R_HAT:
        problems.append(
            f"The chains disagree about {model.labels[columns[int(r_hats.argmax())]]} (R-hat = "
            f"{r_hats.max():.3f}). The model may have several modes, or parameters that the data "
            "cannot tell apart. Tighten the priors or simplify it."
        )
    if sizes.min() < _MIN_ESS:
        problems.append(
            f"The draws of {model.labels[columns[int(sizes.argmin())]]} are worth only "
            f"{sizes.min():.0f} independent ones, too few for an interval. Ask for more draws, "
            "or tighten the priors."
        )
    checks = {"r_hat": float(r_hats.max()), "ess": float(sizes.min()), "divergences": divergences}
    return checks, tuple(problems)


def _columns_to_check(model: Model, values: Floats) -> list[int]:
    """Every unindexed parameter, and of the rest, which may be thousands, the slowest few."""
    unindexed = model.columns(name for name, f in model.factors.items() if not f.columns)
    stretches = np.array([part.mean(axis=0) for part in np.array_split(values, 5 * CHAINS)])
    between_share = stretches.var(axis=0) / np.maximum(values.var(axis=0), np.finfo(float).tiny)
    return sorted({*unindexed, *map(int, np.argsort(between_share)[-3:])})
