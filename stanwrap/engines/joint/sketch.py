"""A normal picture of the posterior around a point, from the slope and information there.

It is never reported. It only sets the origin and the scale of what Stan works on, so a poor
sketch costs time, not accuracy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from stanwrap.arrays import Floats
from stanwrap.engines.joint import triangles
from stanwrap.engines.joint.blocks import Block, levels_given
from stanwrap.engines.joint.cells import Cells
from stanwrap.engines.joint.elimination import Elimination
from stanwrap.engines.joint.information import Information
from stanwrap.engines.joint.start import typical_priors
from stanwrap.engines.joint.unknowns import Unknowns

_LOG_SCALE_CURVATURE = 0.5  # about what the Jacobian of a log or logit adds near a bound


@dataclass(frozen=True, eq=False)
class Sketch:
    """Everything is on the free scale."""

    point: Floats
    gradient: Floats  # of the likelihood and the fixed priors
    information: sparse.csr_array  # of the likelihood
    curvature: Floats  # of the fixed priors, and what the effects say about their sds
    elimination: Elimination  # of the whole precision


@np.errstate(all="ignore")
def sketch_at(point: Floats, cells: Cells, blocks: list[Block]) -> Sketch:
    unknowns, of_rows, width = cells.unknowns, Information(cells), typical_priors(cells)[1]
    plain, derivative = unknowns.plain(point[None])[0], unknowns.derivative(point)
    information = (derivative.T @ of_rows.matrix(plain) @ derivative).tocsr()
    gradient = of_rows.gradient(plain) @ derivative + _prior_gradient(unknowns, point, width)

    factor = unknowns.effect_factor(point[None])
    roots = [triangles.cholesky(own) for own in levels_given(blocks, information, factor).precision]
    curvature = _free_curvature(unknowns) + _evidence_on_groups(unknowns, blocks, factor, roots)
    unbounded = np.setdiff1d(np.arange(unknowns.size), unknowns.theta)
    scaled = derivative[unbounded] / width[unbounded, None]
    precision = information + scaled.T @ scaled + sparse.diags_array(curvature)
    for block in blocks:
        precision += block.as_sparse(triangles.gram(block.whitener(factor))[:, :, 0], unknowns.size)
    curvature[unbounded] += width[unbounded] ** -2.0
    return Sketch(point, gradient, information, curvature, Elimination(unknowns, precision.tocsr()))


def _free_curvature(unknowns: Unknowns) -> Floats:
    """Of the priors and Jacobians of what is on a log or logit scale."""
    ends = np.full((2, unknowns.size), np.nan)
    for parameter in unknowns.bounded.parameters:
        if parameter.prior.is_proper:
            quantiles = parameter.prior.quantile(special.ndtr(np.array([[-1.0], [1.0]])))
            ends[:, unknowns.model.slices[parameter.name]] = quantiles
    low, high = unknowns.bounded.unconstrain(ends[:, unknowns.theta])
    curvature = np.zeros(unknowns.size)
    curvature[unknowns.theta] = np.nan_to_num(4 / (high - low) ** 2) + _LOG_SCALE_CURVATURE
    curvature[unknowns.gaps] = _LOG_SCALE_CURVATURE
    curvature[unknowns.pairs] = 2.0
    return curvature


def _prior_gradient(unknowns: Unknowns, point: Floats, width: Floats) -> Floats:
    plain, derivative, step = unknowns.plain(point[None])[0], unknowns.derivative(point), 1e-4
    reach = np.where(np.isfinite(width), width, 1.0)
    reach[unknowns.theta] = np.minimum(width, abs(derivative.diagonal()))[unknowns.theta]
    sides = np.array([[step], [-step]])
    of_priors = np.subtract(*unknowns.log_priors(plain + sides * reach)) / reach
    of_slopes = np.subtract(*unknowns.log_slopes(point + sides))
    return (np.nan_to_num(of_priors, posinf=0, neginf=0) @ derivative + of_slopes) / (2 * step)


def _evidence_on_groups(
    unknowns: Unknowns, blocks: list[Block], factor: Floats, roots: list[Floats]
) -> Floats:
    """What the levels say of their sds and correlations: the more, the better each is known."""
    variance = (factor[:, :, 0] ** 2).sum(axis=1)
    reliability = {}
    for block, root in zip(blocks, roots, strict=True):
        unexplained = (triangles.inverse(root) ** 2).sum(axis=0)
        for member, own in zip(block.members, unexplained, strict=True):
            reliability[unknowns.effects[member].name] = 1 - own / variance[member]
    evidence = np.zeros(unknowns.size)
    for effect, column in zip(unknowns.effects, unknowns.sd_columns, strict=True):
        if column >= 0:
            evidence[column] += 2 * (reliability[effect.name] ** 2).sum()
    for group, lkj in unknowns.correlated:
        own = np.array([reliability[effect.name] for effect in group.effects])
        evidence[unknowns.model.columns(lkj.names)] = (own @ own.T)[np.tril_indices(len(own), -1)]
    return evidence
