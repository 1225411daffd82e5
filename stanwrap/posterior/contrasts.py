"""Differences between condition means: all pairs, simple effects, or weights of the user's own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanwrap import limits
from stanwrap.arrays import Floats
from stanwrap.errors import StanwrapError, listing, suggest
from stanwrap.inference.posterior import Posterior
from stanwrap.posterior.means import Means, cell_label
from stanwrap.posterior.summary import summarise
from stanwrap.tables.levels import Level, as_level

# One contrast as {level: weight} or a weight for each level in order; several as {name: either}.
type Weights = Mapping[Any, Any] | Sequence[float] | None
type Rope = float | tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class Contrasts:
    index: pd.Index  # the contrast's label, after the levels of any `within` columns
    values: Floats  # (draws, contrasts)
    describes: str


def contrasts_of(means: Means, within: Sequence[str] = (), weights: Weights = None) -> Contrasts:
    """Compare the levels of the means' other columns, within each level of those named."""
    compared = [name for name in means.by if name not in within]
    strata: defaultdict[tuple[Level, ...], dict[str, int]] = defaultdict(dict)
    for place, cell in enumerate(means.cells):
        level = dict(zip(means.by, cell, strict=True))
        strata[tuple(level[n] for n in within)][cell_label([level[n] for n in compared])] = place
    if weights is None:
        limits.check(
            sum(comb(len(cells), 2) for cells in strata.values()) * max(len(means.values), 1000),
            limits.STORED_VALUES,
            "draws of pairwise contrasts",
            "Compare fewer levels, with `weights`, or with `at` for a numeric column.",
        )
    keys: list[tuple[Level, ...]] = []
    entries = []
    for stratum, cells in strata.items():
        chosen = _pairs(list(cells)) if weights is None else _custom(weights, list(cells))
        for name, own in chosen:
            entries += [(weight, len(keys), cells[label]) for label, weight in own.items()]
            keys.append((*stratum, name))
    if not keys:
        where = f" within any level of {listing(within)}" if within else ""
        raise StanwrapError(
            f"There is nothing to compare: `by` ({listing(compared) or 'no column'}) does not "
            f"have two levels{where}."
        )
    weight, row, column = zip(*entries, strict=True)
    matrix = sparse.csr_array((weight, (row, column)), shape=(len(keys), len(means.cells)))
    index = pd.MultiIndex.from_tuples(keys, names=[*within, "contrast"])
    values = (matrix @ means.values.T).T
    return Contrasts(index if within else index.get_level_values(0), values, means.describes)


def contrasts_table(
    posterior: Posterior, contrasts: Contrasts, prob: float = 0.89, rope: Rope = None
) -> pd.DataFrame:
    values = contrasts.values
    table = summarise(posterior, values, contrasts.index, prob)
    table["p_above_0"] = (values > 0).mean(axis=0)
    if rope is not None:
        low, high = _rope_ends(rope)
        table["p_in_rope"] = ((low <= values) & (values <= high)).mean(axis=0)
    return table.assign(describes=contrasts.describes)


def _pairs(levels: list[str]) -> list[tuple[str, dict[str, float]]]:
    return [(f"{b} - {a}", {b: 1.0, a: -1.0}) for a, b in combinations(levels, 2)]


def _custom(weights: Any, levels: list[str]) -> list[tuple[str, dict[str, float]]]:
    several = isinstance(weights, Mapping) and any(map(pd.api.types.is_list_like, weights.values()))
    if several:
        return [(str(name), _by_level(own, levels)) for name, own in weights.items()]
    own = _by_level(weights, levels)
    terms = (
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.3g}*'}{label}"
        for label, weight in sorted(own.items(), key=lambda pair: pair[1] < 0)
    )
    return [(" ".join(terms).removeprefix("+ "), own)]


def _by_level(weights: Any, levels: list[str]) -> dict[str, float]:
    if isinstance(weights, Mapping | pd.Series):
        keys = (key if isinstance(key, tuple) else (key,) for key in dict(weights))
        labels = [cell_label([as_level(part) for part in key]) for key in keys]
        given = list(dict(weights).values())
    else:
        labels, given = levels, list(weights) if pd.api.types.is_list_like(weights) else []
    for label in labels:
        if label not in levels:
            raise StanwrapError(f"There is no level '{label}' to weigh. {suggest(label, levels)}")
    numbers = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(dtype=float)
    if len(numbers) != len(labels) or not np.isfinite(numbers).all() or not numbers.any():
        raise StanwrapError(
            f"A contrast needs a number for each level in order ({listing(levels, most=12)}), or "
            f"{{level: number}}, and not all zero. It got {weights!r:.80}."
        )
    return {label: float(weight) for label, weight in zip(labels, numbers, strict=True) if weight}


def _rope_ends(rope: Any) -> tuple[float, float]:
    ends = pd.to_numeric(np.ravel(rope), errors="coerce").astype(float)
    if len(ends) == 1:
        ends = np.array([-ends[0], ends[0]])
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise StanwrapError(
            "rope is the range of differences too small to matter, in the outcome's units: "
            f"(low, high), or one positive number for plus or minus that. It got {rope!r}."
        )
    return ends[0], ends[1]
