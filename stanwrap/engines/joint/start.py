"""A first, rough point: the one at which every argument of the likelihood has a typical value."""

import numpy as np
from scipy import sparse, special

from stanwrap.arrays import Floats
from stanwrap.engines.coordinates import typical
from stanwrap.engines.joint.cells import Cells, Design
from stanwrap.engines.joint.elimination import Elimination
from stanwrap.errors import ModelError
from stanwrap.families.family import Scale
from stanwrap.model.links import LINKS

_TRIES = 100


def typical_priors(cells: Cells) -> tuple[Floats, Floats]:
    """A centre and a width for each column; the width is infinite where there is no fixed prior."""
    centre, width = np.zeros(cells.unknowns.size), np.full(cells.unknowns.size, np.inf)
    for name, prior in cells.model.priors.items():
        own = cells.model.slices[name]
        centre[own], width[own] = typical(prior)
    return centre, width


def typical_eta(cells: Cells, design: Design) -> tuple[float, float]:
    """A centre and a width for an argument on its link's scale, from the outcome alone."""
    family, model = cells.family, cells.model
    given = cells.arguments(np.zeros((1, cells.unknowns.size)), cells.cell)
    scale = family.scale(model.y, given, model.outcome)
    scale = Scale(scale.centre, scale.spread or 1.0)
    if default_prior := design.argument.default_prior:
        values = default_prior(model.y, scale).quantile(special.ndtr(np.array([0.0, 1.0])))
    else:
        ends = np.array([scale.centre, scale.centre + scale.spread])
        values = LINKS[design.argument.links[0]].invert(ends)
    centre, above = LINKS[design.link].apply(values)
    return (centre, above - centre) if np.isfinite(above - centre) else (0.0, 1.0)


def first_point(cells: Cells) -> Floats:
    """On the free scale."""
    unknowns, model = cells.unknowns, cells.model
    centre, width = typical_priors(cells)
    sds = np.where(unknowns.sd_columns < 0, unknowns.fixed_sds, centre[unknowns.sd_columns])
    for effect, sd in zip(unknowns.effects, sds, strict=True):
        width[model.slices[effect.name]] = sd

    # One weighted least squares, from the priors' centres towards the typical arguments.
    precision, pull = sparse.diags_array(width**-2.0).tocsr(), np.zeros(unknowns.size)
    for design in cells.estimated:
        if design.shape.is_linear:
            target, spread = typical_eta(cells, design)
            weight = np.bincount(design.row, cells.count, design.rows) / spread**2
            precision = precision + design.matrix.T @ (design.matrix * weight[:, None])
            pull += design.matrix.T @ (weight * (target - design.offset - design.matrix @ centre))
    plain = centre + Elimination(unknowns, precision.tocsr()).solve(pull)

    if cuts := model.thresholds:
        assert cells.family.cutpoints
        shares = cells.family.cutpoints.shares(model.y, model.outcome) + 0.5
        below = np.cumsum(shares)[:-1] / shares.sum()
        fitting = LINKS[cuts.link].apply(below)
        is_possible = np.isfinite(cuts.prior.log_density(fitting)).all()
        plain[unknowns.thresholds] = fitting if is_possible else cuts.prior.quantile(below)
    uncertainty = np.nan_to_num(precision.diagonal() ** -0.5, posinf=1.0)
    return unknowns.free(_best_try(cells, plain, uncertainty)[None])[0]


def _best_try(cells: Cells, plain: Floats, uncertainty: Floats) -> Floats:
    """Least squares says nothing of a nonlinear predictor's parameters, and may leave an argument
    outside its range. For those, take the likeliest of some values spread over their priors."""
    unknowns, model = cells.unknowns, cells.model
    low, high = unknowns.bounded.lower, unknowns.bounded.upper
    margin = np.minimum(uncertainty[unknowns.theta], high - low) / 10

    def within_bounds(tries: Floats) -> Floats:
        tries[:, unknowns.theta] = np.clip(tries[:, unknowns.theta], low + margin, high - margin)
        return tries

    def tries_of(designs: list[Design]) -> Floats:
        rng = np.random.default_rng(0)
        tries = np.tile(plain, (_TRIES, 1))
        for parameter in model.parameters:
            own, prior = model.slices[parameter.name], parameter.prior
            if any(design.matrix[:, own].nnz for design in designs):
                share = rng.uniform(0.1, 0.9, (_TRIES, 1))
                unit = typical(prior)[0] + special.ndtri(share)
                tries[:, own] = prior.quantile(share) if prior.is_proper else unit
        return within_bounds(tries)

    nonlinear = [design for design in cells.estimated if not design.shape.is_linear]
    tries = tries_of(nonlinear) if nonlinear else within_bounds(plain[None].copy())
    likelihood = cells.log_likelihood(tries)
    if not np.isfinite(likelihood.max()):
        failed = np.isinf(cells.log_densities(tries[:1])[0])
        tries = tries_of(cells.estimated)
        likelihood = cells.log_likelihood(tries)
        if not np.isfinite(likelihood.max()):
            rows = model.table.name_rows(model.data.index[cells.first_rows[failed]])
            raise ModelError(
                f"No values of the parameters were found under which the data are possible: see "
                f"{rows}. Look for a log or root of a negative number, a division by zero, or an "
                "argument outside its range, such as a negative sigma; a log or logit link keeps "
                "an argument within it."
            )
    return tries[np.argmax(likelihood + unknowns.log_priors(tries).sum(axis=1))]
