"""The likelihood of each unit's rows, with the unknowns that only it informs integrated out.

Given a draw of everything else, a unit's own unknowns are roughly normal, with a mean and
covariance that follow from the sketch and from that draw's group sds. Nodes are laid out on that
normal and weighted by the true density: adaptive Gauss-Hermite quadrature in few dimensions,
and quasi-random importance sampling in many. Each unit gets the fewest nodes that, on a few of
the draws, agree with the next larger number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import log, pi

import numpy as np
from scipy import sparse, special

from stanwrap import limits
from stanwrap.arrays import Floats, Ints, chunks
from stanwrap.engines.joint import triangles
from stanwrap.engines.joint.cells import Cells
from stanwrap.engines.joint.sketch import Sketch
from stanwrap.engines.joint.unknowns import Unknowns
from stanwrap.errors import ModelError, listing, warn
from stanwrap.model.factor import Factor

_TRIAL_DRAWS = 12
_TOLERANCE = 0.02  # in a unit's log density
_WORST_ERROR = 0.2
_MOST_GRID_NODES = 1300
_MOST_GRID_DIMENSIONS = 4


@dataclass(frozen=True, eq=False)
class _Rule:
    """Nodes for a standard normal, as (dimensions, nodes), and their weights."""

    nodes: Floats
    log_weights: Floats
    is_random: bool  # then the nodes are uniform, and are shifted afresh for each draw

    def standard(self, part: slice, shift: Floats) -> Floats:
        """Shaped (dimensions, draws, nodes, 1), for a shift of (dimensions, draws)."""
        nodes = self.nodes[:, None, part, None]
        return special.ndtri((nodes + shift[:, :, None, None]) % 1) if self.is_random else nodes


def _rules(dimensions: int) -> Iterator[_Rule]:
    """Larger and larger ones."""
    for count in (3, 5, 9, 17, 33, 65) if dimensions < 3 else (2, 3, 5, 9):
        if dimensions <= _MOST_GRID_DIMENSIONS and count**dimensions <= _MOST_GRID_NODES:
            nodes, weights = special.roots_hermitenorm(count)
            grid = np.array(list(product(range(count), repeat=dimensions)), dtype=int).T
            yield _Rule(nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=0), False)
    if dimensions > 2:
        from scipy.stats import qmc

        for power in (6, 8, 10, 12) if dimensions > _MOST_GRID_DIMENSIONS else (12,):
            nodes = qmc.Sobol(dimensions, scramble=False).random_base2(power).T
            yield _Rule(nodes, np.full(2**power, -power * log(2)), True)


@np.errstate(all="ignore")
def unit_scores(cells: Cells, sketch: Sketch, values: Floats, unit: Factor) -> Floats:
    unknowns = cells.unknowns
    codes = unit.codes(cells.model.data)
    owners = _owners(unknowns, codes)
    counts = np.bincount(owners[owners >= 0], minlength=unit.size)
    what = f"unknowns that belong to one {unit.name}"
    limits.check(int(counts.max()), limits.EFFECTS_PER_LEVEL, what, "Leave out a smaller unit.")
    for name, prior in cells.model.priors.items():
        if not prior.is_proper and (owners[cells.model.slices[name]] >= 0).any():
            raise ModelError(
                f"Without its own rows, nothing is known of one {unit.name}'s {name}, whose prior "
                "is flat. Give it a proper prior, such as dnorm(0, 10)."
            )

    plain = unknowns.without_means(values)
    trial = plain[np.unique(np.linspace(0, len(plain) - 1, _TRIAL_DRAWS).astype(int))]
    by_owner = np.argsort(owners, kind="stable")[np.sum(owners < 0) :]
    firsts = np.cumsum(counts) - counts
    scores, errors = np.empty((len(values), unit.size)), np.zeros(unit.size)

    def integral(units: Ints) -> _Integral:
        own = by_owner[firsts[units] + np.arange(counts[units[0]])[:, None]]
        return _Integral(unknowns, sketch, codes, units, own)

    for dimensions in np.unique(counts):
        units, rules = np.flatnonzero(counts == dimensions), _rules(int(dimensions))
        rule = next(rules)
        coarse = integral(units).scores(trial, rule)
        for finer in rules:
            fine = integral(units).scores(trial, finer)
            gaps = np.where(fine == coarse, 0.0, fine - coarse)  # both may be impossible
            errors[units] = np.sqrt(np.mean(gaps**2, axis=0))
            done = errors[units] < _TOLERANCE
            if done.any():
                # What error is left is mostly the same in every draw, and would add up over units.
                bias = gaps[:, done].mean(axis=0)
                scores[:, units[done]] = integral(units[done]).scores(plain, rule) + bias
            units, coarse, rule = units[~done], fine[:, ~done], finer
            if not len(units):
                break
        else:
            scores[:, units] = integral(units).scores(plain, rule)
    if poor := [unit.levels[u] for u in np.flatnonzero(errors > _WORST_ERROR)]:
        warn(
            f"The effects of {unit.name} {listing(poor)} could not be integrated out well: their "
            f"scores may be off by {errors.max():.1f}."
        )
    return scores


def _owners(unknowns: Unknowns, codes: Ints) -> Ints:
    """For each column, the one unit whose rows inform it, or -1."""
    model = unknowns.model
    cells = Cells(unknowns, apart=codes)
    unit_of_cell = np.empty(cells.size, dtype=np.intp)
    unit_of_cell[cells.cell] = codes[cells.first_rows]
    lowest, highest = np.full(unknowns.size, len(codes) + codes.max()), np.full(unknowns.size, -1)
    for design in cells.estimated:
        for part in range(design.shape.parts):
            cell, column = design.matrix[part * design.rows + design.row].nonzero()
            np.minimum.at(lowest, column, unit_of_cell[cell])
            np.maximum.at(highest, column, unit_of_cell[cell])
    for group in model.groups:  # a level's effects may be correlated, so they go together
        own = unknowns.columns(e.name for e in group.effects).reshape(len(group.effects), -1)
        lowest[own], highest[own] = lowest[own].min(axis=0), highest[own].max(axis=0)
    # What describes a whole group stays as drawn.
    highest[unknowns.sd_columns[unknowns.sd_columns >= 0]] = highest[unknowns.means.indices] = -1
    return np.where(lowest == highest, highest, -1)


class _Integral:
    """For units with the same number of unknowns of their own. `own` is (dimensions, units)."""

    def __init__(
        self, unknowns: Unknowns, sketch: Sketch, codes: Ints, units: Ints, own: Ints
    ) -> None:
        self.unknowns, self.sketch, self.own = unknowns, sketch, own
        self.cells = cells = Cells(unknowns, np.flatnonzero(np.isin(codes, units)), apart=codes)
        places = np.searchsorted(units, codes[cells.first_rows]), np.arange(len(cells.y))
        self.summing = sparse.csr_array((cells.weight, places), shape=(len(units), len(cells.y)))

        effect, level = np.full((2, unknowns.size), -1)
        for index, name in enumerate(e.name for e in unknowns.effects):
            columns = unknowns.columns([name])
            effect[columns], level[columns] = index, np.arange(len(columns))
        self.effect, self.is_effect = effect[own], effect[own] >= 0
        self.same_level = self.is_effect & (level[own] == level[own][:, None])

        self.of_own = sketch.information[own.ravel()]
        rows, columns = np.broadcast_arrays(own[:, None], own[None])
        self.precision = np.eye(len(own))[:, :, None] * sketch.curvature[own]
        if own.size:
            self.precision += sketch.information[rows.ravel(), columns.ravel()].reshape(rows.shape)

    def scores(self, plain: Floats, rule: _Rule) -> Floats:
        """Shaped (draws, units)."""
        unknowns, (dimensions, units) = self.unknowns, self.own.shape
        nodes, rng = len(rule.log_weights), np.random.default_rng(0)
        width = len(self.cells.y) + unknowns.size + dimensions**2 * units
        scores = np.full((len(plain), units), -np.inf)
        for draws in chunks(len(plain), nodes * width + len(unknowns.effects) ** 2):
            mean, root, whiten = self._proposal(plain[draws])
            shift = rng.random(mean.shape[:2])
            for part in chunks(nodes, width):
                standard = rule.standard(part, shift)
                own = mean + triangles.solve_transposed(root, standard)
                ratio = self._log_joint(plain[draws], own, whiten)
                ratio += (standard**2).sum(axis=0) / 2 + dimensions * log(2 * pi) / 2
                ratio += rule.log_weights[part, None] - triangles.log_determinant(root)
                total = special.logsumexp(np.where(np.isnan(ratio), -np.inf, ratio), axis=1)
                scores[draws] = np.logaddexp(scores[draws], total)
        return scores

    def _proposal(self, plain: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, the root of the precision, and what makes the effects' prior standard normal.

        After their own axes, all three have (draws, 1, units).
        """
        sketch, own = self.sketch, self.own
        free = self.unknowns.free(plain)
        # Other than effects take the last row and column, which are zero.
        whiten = np.pad(
            triangles.inverse(self.unknowns.effect_factor(free)), [(0, 1)] * 2 + [(0, 0)]
        )
        whiten = whiten[self.effect[:, None], self.effect[None]] * self.same_level[..., None]
        whiten = whiten.swapaxes(2, 3)
        prior = triangles.gram(whiten)

        change = np.nan_to_num(free - sketch.point, posinf=0.0, neginf=0.0)
        change[:, own] = 0.0
        from_others = (self.of_own @ change.T).reshape(*own.shape, len(plain)).swapaxes(1, 2)
        centre = sketch.point[own][:, None]
        pull = sketch.gradient[own][:, None] - from_others - triangles.times(prior, centre)
        root = triangles.cholesky(prior + self.precision[:, :, None])
        mean = centre + triangles.solve_transposed(root, triangles.solve(root, pull))
        return mean[:, :, None], root[:, :, :, None], whiten[:, :, :, None]

    def _log_joint(self, plain: Floats, own: Floats, whiten: Floats) -> Floats:
        """Of the rows and `own`, which is (dimensions, draws, nodes, units), on the free scale."""
        unknowns, (dimensions, draws, nodes, units) = self.unknowns, own.shape
        by_column = np.moveaxis(own, 0, 2).reshape(draws * nodes, dimensions, units)
        plain = np.repeat(plain, nodes, axis=0)
        plain[:, self.own] = by_column
        total = np.zeros((draws * nodes, units))
        if not self.is_effect.all():
            as_free = plain.copy()
            theta = np.intersect1d(self.own, unknowns.theta)
            plain[:, theta] = unknowns.plain(as_free)[:, theta]
            priors = unknowns.log_priors(plain) + unknowns.log_slopes(as_free)
            total += priors[:, self.own].sum(axis=1)
        total += (self.summing @ self.cells.log_densities(plain).T).T

        scales = np.moveaxis(np.diagonal(whiten), -1, 0) / np.sqrt(2 * pi)
        of_effects = np.log(np.where(self.is_effect[:, None, None], scales, 1.0))
        of_effects = of_effects - triangles.times(whiten, own) ** 2 / 2
        return total.reshape(draws, nodes, units) + of_effects.sum(axis=0)
