"""A posterior as ArviZ's DataTree, and ArviZ's power-scaling check."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import xarray as xr

from stanwrap import arviz_calls
from stanwrap.arrays import Floats, chunks
from stanwrap.errors import warn
from stanwrap.families.likelihood import log_likelihood, row_log_likelihood
from stanwrap.inference.posterior import Posterior
from stanwrap.model.factor import Factor
from stanwrap.model.prior_density import log_top_prior
from stanwrap.posterior.predictions import on_own_scale
from stanwrap.posterior.quantities import quantities

POINTWISE_VALUES = 125_000_000  # draws times rows: 1 GB

_SAMPLE = ("chain", "draw")
_ARVIZ_NAMES = {  # of CmdStan's sampler columns
    "accept_stat": "acceptance_rate",
    "stepsize": "step_size",
    "treedepth": "tree_depth",
    "n_leapfrog": "n_steps",
    "divergent": "diverging",
}


def to_arviz(posterior: Posterior) -> xr.DataTree:
    size = len(posterior.values) * len(posterior.model.data)
    if size > POINTWISE_VALUES:
        warn(
            f"The log_likelihood group was left out, as it would take {size * 8 / 1e9:.1f} GB. "
            "sw.compare and power_scaling() work without it."
        )
    return data_tree(posterior, pointwise=size <= POINTWISE_VALUES)


def data_tree(posterior: Posterior, *, pointwise: bool) -> xr.DataTree:
    model = posterior.model
    outcome, rows = _free_name(model.outcome.name, [*_SAMPLE, "row"]), model.data.index.to_numpy()
    observed = on_own_scale(model.outcome, model.y.copy())
    groups = {
        "posterior": _posterior_group(posterior),
        "sample_stats": _dataset(posterior, _sampler_columns(posterior)),
        "observed_data": xr.Dataset({outcome: ("row", observed)}, {"row": rows}),
        "log_prior": _dataset(posterior, {"priors": log_top_prior(model, posterior.values)}),
    }
    if pointwise:
        density = np.empty((len(posterior.values), len(rows)))
        for part in chunks(len(rows), len(density)):
            density[:, part] = row_log_likelihood(model, posterior.values, part)
        by_chain = (*_SAMPLE, "row"), _by_chain(posterior, density)
        groups["log_likelihood"] = _dataset(posterior, {}).assign({outcome: by_chain, "row": rows})
    return xr.DataTree.from_dict(groups)


def power_scaling(posterior: Posterior) -> pd.DataFrame:
    """How far each population-level quantity moves as the priors or likelihood gain weight."""
    model, values = posterior.model, posterior.values
    every = quantities(model, values)
    shown = [quantity for quantity in every if not quantity.per_unit] or every
    labels = [label for quantity in shown for label in quantity.labels]
    prior, likelihood = log_top_prior(model, values), log_likelihood(model, values)
    # The quadratic approximation can stray outside a prior's bounds.
    possible = np.isfinite(prior + likelihood)
    draws = np.hstack([quantity.values for quantity in shown])[possible]
    groups: dict[str, dict] = {
        "posterior": {"draws": ((*_SAMPLE, "quantity"), draws[np.newaxis])},
        "log_prior": {"total": (_SAMPLE, prior[np.newaxis, possible])},
        "log_likelihood": {"total": (_SAMPLE, likelihood[np.newaxis, possible])},
    }
    tree = xr.DataTree.from_dict({name: xr.Dataset(own) for name, own in groups.items()})
    return arviz_calls.power_scaling(tree).set_axis(labels)


def _posterior_group(posterior: Posterior) -> xr.Dataset:
    group = _dataset(posterior, {})
    taken, dimensions = {*_SAMPLE, "sample"}, dict[Factor, str]()
    variables, coords = {}, {}
    shown = quantities(posterior.model, posterior.values)
    for quantity in shown:
        taken.add(name := _free_name(quantity.name, taken))
        variables[name] = quantity
    for factor in dict.fromkeys(quantity.factor for quantity in shown if quantity.factor.columns):
        taken.add(name := _free_name(factor.name, taken))
        dimensions[factor], coords[name] = name, _coordinate(factor)
    return group.assign_coords(coords).assign(
        {
            name: ((*_SAMPLE, dimensions[q.factor]), _by_chain(posterior, q.values.copy()))
            if q.factor.columns
            else (_SAMPLE, _by_chain(posterior, q.values[:, 0].copy()))
            for name, q in variables.items()
        }
    )


def _coordinate(factor: Factor) -> np.ndarray:
    """NetCDF wants one type for all the levels."""
    levels = pd.Index(factor.levels)
    return levels.to_numpy() if levels.dtype.kind in "iuf" else np.array(levels.map(str), dtype=str)


def _free_name(name: str, taken: Collection[str]) -> str:
    """The user's name, but for what NetCDF forbids: a slash, control codes, and using it twice."""
    name = re.sub(r"[/\x00-\x1f]|^\.+$|^\s|\s$", "_", name)
    while name in taken:
        name += "_"
    return name


def _sampler_columns(posterior: Posterior) -> dict[str, np.ndarray]:
    columns = {name.removesuffix("__"): own.flatten() for name, own in posterior.sampler.items()}
    columns = {_ARVIZ_NAMES.get(name, name): own for name, own in columns.items()}
    return columns | {"diverging": columns.get("diverging", np.zeros(len(posterior.values))) != 0}


def _dataset(posterior: Posterior, columns: dict[str, Floats]) -> xr.Dataset:
    lengths = posterior.chains, len(posterior.values) // posterior.chains
    return xr.Dataset(
        {name: (_SAMPLE, _by_chain(posterior, own)) for name, own in columns.items()},
        {name: np.arange(length) for name, length in zip(_SAMPLE, lengths, strict=True)},
    )


def _by_chain(posterior: Posterior, values: Floats) -> Floats:
    return values.reshape(posterior.chains, -1, *values.shape[1:])
