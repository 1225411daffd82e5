"""Data that the model would produce, beside the data that it was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanwrap.arrays import Floats, Ints
from stanwrap.families import FAMILIES
from stanwrap.inference.posterior import Posterior
from stanwrap.model.factor import NO_INDEX, Factor
from stanwrap.model.model import Model
from stanwrap.posterior.intervals import shortest_intervals
from stanwrap.posterior.predictions import on_own_scale, simulate
from stanwrap.report.roles import condition_names

DRAWS = 400
MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Replicas:
    model: Model  # with the rows that were simulated
    observed: Floats
    simulated: Floats  # (draws, rows)
    conditions: dict[str, Ints]  # the rows of each
    from_prior: bool


def replicate(posterior: Posterior, by: Sequence[str], *, prior: bool = False) -> Replicas:
    """Of a large table only a random part is simulated, and set against the same rows."""
    model = posterior.model
    if len(model.data) > MOST_ROWS:
        part = model.data.sample(MOST_ROWS, random_state=np.random.default_rng(posterior.seed))
        model = replace(model, table=replace(model.table, frame=part.sort_index()))
    simulated = simulate(replace(posterior, model=model), prior=prior, draws=DRAWS).to_numpy()
    factor = Factor.of(model.data, *by) if by else NO_INDEX
    codes = factor.codes(model.data)
    names = condition_names(by, factor.combinations)
    conditions = {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}
    return Replicas(model, on_own_scale(model.outcome, model.y), simulated, conditions, prior)


def statistics(replicas: Replicas, prob: float) -> pd.DataFrame:
    """By condition and statistic: `observed`, the simulations' `lower` and `upper`, and `missed`.

    A statistic is missed when it lies beyond every simulation, which chance alone seldom does.
    """
    rows = {}
    for condition, own in replicas.conditions.items():
        both = np.vstack([replicas.observed[own], replicas.simulated[:, own]])
        for name, statistic in _statistics_for(replicas.model).items():
            with np.errstate(all="ignore"):  # one row has no spread, and no skew
                values = np.nan_to_num(statistic(both))
            seen, simulated = values[0], values[1:]
            [lower], [upper] = shortest_intervals(simulated[:, None], prob)
            missed = not simulated.min() <= seen <= simulated.max()
            rows[condition, name] = (seen, lower, upper, missed)
    table = pd.DataFrame(rows.values(), columns=["observed", "lower", "upper", "missed"])
    return table.set_axis(pd.MultiIndex.from_tuples(rows, names=["condition", "statistic"]))


def _statistics_for(model: Model) -> dict[str, Callable[[Floats], Floats]]:
    def skew(y: Floats) -> Floats:
        centred = y - y.mean(axis=1, keepdims=True)
        return (centred * centred * centred).mean(axis=1) / y.std(axis=1) ** 3

    found: dict[str, Callable[[Floats], Floats]] = {"mean": lambda y: y.mean(axis=1)}
    if model.family == "bernoulli":
        return found
    found["SD"] = lambda y: y.std(axis=1)
    if bounds := model.outcome.bounds:
        return found | {"share at the ends": lambda y: np.isin(y, bounds).mean(axis=1)}
    if FAMILIES[model.family].is_discrete and not model.thresholds:
        return found | {"share of zeros": lambda y: (y == 0).mean(axis=1)}
    return found | {"skew": skew}
