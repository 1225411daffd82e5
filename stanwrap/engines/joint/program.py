"""The Stan program and its data."""

from math import lgamma, log
from typing import Any

import numpy as np
from scipy import sparse

from stanwrap.engines.joint.cells import Cells
from stanwrap.engines.joint.geometry import Geometry, sparse_data
from stanwrap.engines.joint.unknowns import Unknowns
from stanwrap.model.correlations import unconstrained_log_density
from stanwrap.model.links import LINKS
from stanwrap.model.priors import DISTRIBUTIONS
from stanwrap.stan.render import render
from stanwrap.stan.run import Program

_LINK_CODES = {name: code for code, name in enumerate(LINKS, start=1)}


def program_of(cells: Cells, geometry: Geometry) -> Program:
    unknowns = cells.unknowns
    shapes = {design.argument.name: design.shape for design in cells.estimated}
    source = render(f"families/{cells.family.template}.stan", shapes=shapes, links=_LINK_CODES)

    likelihood, of_outcome = _likelihood_data(cells, geometry)
    priors, of_priors = _prior_data(unknowns, geometry)
    # The skeleton counts the spread of theta itself.
    of_map = geometry.log_constant - np.log(geometry.spread[: len(unknowns.theta)]).sum()
    data = unknowns.bounded.stan_data() | geometry.stan_data() | priors | likelihood
    totals = {"n_position": unknowns.size, "constant": of_outcome + of_priors + of_map}
    return Program(source, data | totals)


def _prior_data(unknowns: Unknowns, geometry: Geometry) -> tuple[dict[str, Any], float]:
    model = unknowns.model
    kinds = {name: code for code, name in enumerate(DISTRIBUTIONS, start=1)}
    kind, arguments = np.zeros(unknowns.size, dtype=int), np.zeros((unknowns.size, 3))
    log_mass = np.zeros(unknowns.size)
    for name, prior in model.priors.items():
        own = model.slices[name]
        kind[own], log_mass[own] = kinds.get(prior.distribution, 0), log(prior.mass)
        arguments[own, : len(prior.arguments)] = prior.arguments
    sizes = [len(group.effects) for group, _ in unknowns.correlated]
    data = {
        "n_correlations": len(unknowns.pairs),
        "lkj_power": [2 * (lkj.eta - 1) for _, lkj in unknowns.correlated for _ in lkj.names],
        "jacobian_power": [K - column for K in sizes for column in np.tril_indices(K, -1)[1]],
        "fixed_sd": unknowns.fixed_sds,
        "sd_source": np.searchsorted(unknowns.theta, unknowns.sd_columns, side="right"),
        "n_thresholds": len(unknowns.thresholds),
        "coefficient_prior_kind": kind[geometry.coefficients],
        "coefficient_prior": arguments[geometry.coefficients],
    }
    if model.thresholds:
        data["threshold_link"] = _LINK_CODES[model.thresholds.link]
    constant = lgamma(len(unknowns.thresholds) + 1) - log_mass[geometry.coefficients].sum()
    for group, lkj in unknowns.correlated:
        uncorrelated = np.zeros((1, len(lkj.names)))
        constant += unconstrained_log_density(uncorrelated, len(group.effects), lkj.eta)[0]
    return data, constant


def _likelihood_data(cells: Cells, geometry: Geometry) -> tuple[dict[str, Any], float]:
    y, log_slopes = cells.family.for_stan(cells.y, cells.model.outcome)
    guess = geometry.plain_point.copy()
    guess[geometry.deviations] = 0.0
    data: dict[str, Any] = {"trials": np.ones(cells.size)}
    guesses: list[np.ndarray] = []
    for name, design in cells.designs.items():
        if design.argument.is_data:
            data["trials"] = data["trials"] * design.eta(guess[None], np.arange(cells.size))[0]
            continue
        own = design.parts(guess[None]).ravel()
        if design.argument.is_location and design.link == "identity" and design.shape.is_linear:
            # Near 1e9, residuals formed in Stan would keep too few digits to find a mode by.
            own, y = own - y.mean(), y - y.mean()
        data |= {
            f"link_{name}": _LINK_CODES[design.link],
            f"n_{name}": design.rows,
            f"first_{name}": sum(map(len, guesses)) + 1,
            f"row_{name}": design.row + 1,
        }
        guesses.append(own)
    order = np.concatenate([cells.unknowns.theta, geometry.coefficients, geometry.deviations])
    matrix = sparse.vstack([design.matrix for design in cells.estimated], format="csr")[:, order]
    data |= sparse_data("design", matrix.sorted_indices()) | {
        "n_linear": matrix.shape[0],
        "linear_guess": np.concatenate(guesses),
        "n_cells": cells.size,
        "n_y": len(y),
        "y": y,
        "weight": cells.weight,
        "cell": cells.cell + 1,
    }
    return data, float(cells.weight @ log_slopes)
