"""The table that ranks models by how well they predict."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanwrap import arviz_calls
from stanwrap.errors import DataError, ModelError, StanwrapError, suggest, warn
from stanwrap.importance import FAILING_PARETO_K
from stanwrap.inference.posterior import Posterior
from stanwrap.model.factor import Factor
from stanwrap.posterior import loo
from stanwrap.posterior.comparable import require_comparable
from stanwrap.posterior.loo import Elpd
from stanwrap.tables.columns import find_column

CRITERIA = ("loo", "waic")
_SMALL_ELPD_DIFFERENCE = 4  # below it, the standard error itself is too small (Sivula et al. 2025)


def compare(
    posteriors: Sequence[Posterior], criterion: str = "loo", unit: str | None = None
) -> pd.DataFrame:
    kind = str(criterion).lower()
    if kind not in CRITERIA:
        raise StanwrapError(f"There is no criterion '{criterion}'. {suggest(kind, CRITERIA)}")
    if not posteriors:
        raise StanwrapError("Give the fits to compare, as in compare(fit0, fit1).")
    names = _distinct_names(posteriors)
    require_comparable(names, [posterior.model for posterior in posteriors])
    factors = [None] * len(posteriors) if unit is None else _units(posteriors, unit)
    score = loo.loo if kind == "loo" else loo.waic
    named = zip(names, posteriors, factors, strict=True)
    results = {name: score(posterior, factor) for name, posterior, factor in named}
    for name, result in results.items():
        if not np.isfinite(result.elpd).all():
            raise ModelError(
                f"Some draws of '{name}' make some of the data impossible, so it has no "
                f'{kind.upper()}. Fit it with the default method="auto".'
            )

    table = _loo_table(results) if kind == "loo" else _waic_table(results)
    table["unit"] = factors[0].name if factors[0] else "row"
    table["unreliable"] = [results[name].unreliable for name in table.index]
    table.attrs = {"criterion": kind, "notes": _notes(table, kind)}
    if table["unreliable"].any():
        warn(table.attrs["notes"][-1])
    return table


def _loo_table(results: dict[str, Elpd]) -> pd.DataFrame:
    elpds = {name: result.elpd for name, result in results.items()}
    table = arviz_calls.comparison_table(elpds, {name: r.p for name, r in results.items()})
    table["mcse"] = [results[name].error for name in table.index]
    table["refitted"] = [results[name].refitted for name in table.index]
    table["verdict"] = _verdicts(table["elpd_diff"].abs(), table["dse"])
    return table.rename_axis(index="model", columns="higher elpd is better")


def _waic_table(results: dict[str, Elpd]) -> pd.DataFrame:
    """rethinking's table, with its divisors."""
    pointwise = pd.DataFrame({name: -2 * result.elpd for name, result in results.items()})
    pointwise = pointwise[pointwise.sum().sort_values(kind="stable").index]
    differences = pointwise.sub(pointwise.iloc[:, 0], axis=0)
    table = pd.DataFrame(
        {
            "WAIC": pointwise.sum(),
            "SE": np.sqrt(len(pointwise) * pointwise.var(ddof=0)),
            "dWAIC": differences.sum(),
            "dSE": np.sqrt(len(pointwise) * differences.var(ddof=1)),
            "pWAIC": [results[name].p for name in pointwise],
        }
    )
    weights = np.exp(-table["dWAIC"] / 2)
    table["weight"] = weights / weights.sum()
    table["mcse"] = [2 * results[name].error for name in table.index]
    table["verdict"] = _verdicts(table["dWAIC"] / 2, table["dSE"] / 2)
    return table.rename_axis(index="model", columns="lower WAIC is better")


def _verdicts(behind: pd.Series, error: pd.Series) -> list[str]:
    is_close = (behind < np.maximum(2 * error, _SMALL_ELPD_DIFFERENCE)).tolist()[1:]
    best = "best, but not clearly" if any(is_close) else "best"
    return [best, *("cannot be told apart" if close else "worse" for close in is_close)]


def _notes(table: pd.DataFrame, kind: str) -> list[str]:
    """The table in sentences; one on unreliable units comes last."""
    unit, best = table["unit"].iloc[0], table.index[0]
    notes = [f"{kind.upper()} by {unit}: {table.columns.name}."]
    if close := table.index[table["verdict"] == "cannot be told apart"].tolist():
        notes.append(f"These data cannot tell {best} apart from {', '.join(close)}.")
    counts = ", ".join(f"{n:,} in {name}" for name, n in table["unreliable"].items() if n)
    if counts and kind == "waic":
        notes.append(
            f"WAIC is unreliable here: some units have a pWAIC above {loo.UNRELIABLE_P_WAIC} "
            f'({counts}). Use the default criterion="loo".'
        )
    elif counts:
        notes.append(
            f"LOO is unreliable here: some units are too influential to leave out ({counts}; "
            f"Pareto k above {FAILING_PARETO_K}). Look for outliers, or leave out "
            'whole subjects with unit="...".'
        )
    return notes


def _units(posteriors: Sequence[Posterior], unit: str) -> list[Factor]:
    factors, partitions = [], []
    for posterior in posteriors:
        data = posterior.model.data
        factors.append(Factor.of(data, find_column(data, unit)))
        partitions.append(factors[-1].codes(data))
        if (missing := partitions[-1] < 0).any():
            rows = posterior.model.table.name_rows(data.index[missing])
            raise DataError(f"'{unit}' is missing in {rows}. Fill it in, or drop those rows.")
    if any(not np.array_equal(codes, partitions[0]) for codes in partitions):
        raise ModelError(f"'{unit}' differs between the fits. Fit all models to the same table.")
    if factors[0].size < 2:
        raise DataError(f"'{unit}' has a single level, so none can be left out.")
    return factors


def _distinct_names(posteriors: Sequence[Posterior]) -> list[str]:
    """Fits that share a name are told apart by their families, or else by their places."""
    counts = Counter(posterior.name for posterior in posteriors)
    families = Counter((posterior.name, posterior.model.family) for posterior in posteriors)

    def mark(place: int, posterior: Posterior) -> object:
        family = posterior.model.family
        return family if families[posterior.name, family] == 1 else place

    numbered = enumerate(posteriors, start=1)
    return [p.name if counts[p.name] == 1 else f"{p.name} ({mark(k, p)})" for k, p in numbered]
