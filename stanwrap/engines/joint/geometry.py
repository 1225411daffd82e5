"""The map from Stan's `position` to the free unknowns: the NumPy side of joint.stan.

It undoes what makes multilevel posteriors slow to sample. In the order of `position`:

    theta, correlations   are shifted and scaled;
    coefficients          are whitened, given theta;
    group effects         are shifted and scaled by their mean and sd given all of the above.

So when the intercept rises, the subjects' deviations fall to make up for it, and when their sd
shrinks, they shrink with it as far as their own data let them. There is no ridge and no funnel.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from stanwrap.arrays import Floats
from stanwrap.engines.joint import triangles
from stanwrap.engines.joint.blocks import Block, levels_given
from stanwrap.engines.joint.sketch import Sketch
from stanwrap.engines.joint.unknowns import Unknowns
from stanwrap.families import FAMILIES
from stanwrap.model.expression import Reference

_NEGLIGIBLE = 0.03  # in sds: the most that all dropped entries of a column of the map add up to


class Geometry:
    def __init__(self, unknowns: Unknowns, blocks: list[Block], sketch: Sketch) -> None:
        self.unknowns, self.blocks, self.point = unknowns, blocks, sketch.point
        elimination, theta = sketch.elimination, unknowns.theta
        self.plain_point = unknowns.plain(self.point[None])[0]
        self.deviations = np.concatenate([theta[:0], *(b.columns.T.ravel() for b in blocks)])
        self.shared = np.concatenate([theta, unknowns.pairs])
        self.coefficients = np.setdiff1d(unknowns.columns(unknowns.model.priors), theta)

        sd = elimination.diagonal**-0.5
        sd[elimination.core] = np.linalg.norm(elimination.core_root, axis=1)
        self.spread = np.minimum(sd[self.shared], 1.0)

        response = self._response(sketch)
        levels = levels_given(blocks, sketch.information, unknowns.effect_factor(self.point[None]))
        self.information, self.nesting = levels.information, levels.nesting[self.deviations]
        self.noise_power, self.bend = _curves(unknowns, self.plain_point)
        precision = levels.nesting
        for block, own in zip(blocks, levels.precision, strict=True):
            precision = precision + block.as_sparse(own, unknowns.size)
        self.pull = (precision @ self.point)[self.deviations]
        self.map = self._map(sketch, response, precision)
        self._own_map = self.map[: len(self.coefficients), len(theta) :]
        self.widened, self.variance_share, self.variance_base = self._widening(sketch, response)
        self.log_constant = np.log(self.spread).sum() + np.log(self._own_map.diagonal()).sum()

    def free(self, positions: Floats) -> tuple[Floats, Floats]:
        """The free unknowns, and the log Jacobian."""
        shared, z, of_effects = self._split(positions)
        free = np.tile(self.point, (len(positions), 1))
        free[:, self.shared] += self.spread * shared
        width = self._width(free)
        moved = self._moved(free, z * width)
        free[:, self.coefficients] += moved[:, : len(self.coefficients)]
        log_jacobian = self.log_constant + np.log(width).sum(axis=1)
        for block, own, root, mean in self._conditionals(free, moved):
            standard = _by_effect(of_effects[:, own], block)
            free[:, block.columns] = triangles.solve_transposed(root, mean + standard).swapaxes(
                0, 1
            )
            log_jacobian -= triangles.log_determinant(root).sum(axis=1)
        return free, log_jacobian

    def positions(self, free: Floats) -> Floats:
        from scipy.sparse.linalg import spsolve

        positions = np.empty(free.shape)
        shared, z, of_effects = self._split(positions)
        change = free - self.point
        shared[:] = change[:, self.shared] / self.spread
        z[:] = 0.0
        if z.size:
            left = change[:, self.coefficients] - self._moved(free, z)[:, : z.shape[1]]
            z[:] = spsolve(self._own_map.tocsc(), left.T).T.reshape(z.shape)
        moved = self._moved(free, z)
        z /= self._width(free)
        for block, own, root, mean in self._conditionals(free, moved):
            standard = triangles.times(root.swapaxes(0, 1), block.deviations(free)) - mean
            of_effects[:, own] = np.moveaxis(standard, 0, -1).reshape(len(free), -1)
        return positions

    def stan_data(self) -> dict[str, Any]:
        theta, blocks = self.unknowns.theta, self.blocks
        lower = [own[np.tril_indices(len(own))].T.ravel() for own in self.information]
        return (
            {
                "theta_centre": self.point[theta],
                "theta_spread": self.spread[: len(theta)],
                "theta_guess": self.plain_point[theta],
                "correlation_centre": self.point[self.unknowns.pairs],
                "correlation_spread": self.spread[len(theta) :],
                "n_coefficients": len(self.coefficients),
                "coefficient_guess": self.point[self.coefficients],
                "n_blocks": len(blocks),
                "block_effects": [len(block.members) for block in blocks],
                "block_levels": [block.levels for block in blocks],
                "block_members": [member + 1 for block in blocks for member in block.members],
                "n_deviations": len(self.deviations),
                "n_information": sum(map(len, lower)),
                "information": np.concatenate([[], *lower]),
                "noise_power": self.noise_power,
                "bend": self.bend,
                "pull_guess": self.pull,
                "n_widened": len(self.widened),
                "widened": self.widened + 1,
                "variance_base": self.variance_base,
                "variance_share": self.variance_share,
            }
            | sparse_data("map", self.map)
            | sparse_data("nesting", self.nesting[:, self.deviations])
        )

    def _response(self, sketch: Sketch) -> Floats:
        """How each free unknown's mean moves with each driver of the core.

        A bounded parameter drives on its natural scale, where it is the more often in a straight
        line with the coefficients: an ex-Gaussian's mu + tau is its mean.
        """
        elimination = sketch.elimination
        core, root = elimination.core, elimination.core_root.copy()
        count = np.isin(core, self.unknowns.theta).sum()
        slopes = self.unknowns.derivative(self.point).diagonal()[core[:count]]
        root[:, :count] = np.linalg.solve(root[:count, :count].T, root[:, :count].T).T / slopes
        response = np.empty((self.unknowns.size, len(core)))
        response[core], response[elimination.rest] = root, elimination.regression @ root
        return response

    def _map(
        self, sketch: Sketch, response: Floats, precision: sparse.csr_array
    ) -> sparse.csr_array:
        elimination, theta = sketch.elimination, self.unknowns.theta
        rows = np.concatenate([self.coefficients, self.deviations])
        entries = np.vstack([response[self.coefficients], (precision @ response)[self.deviations]])

        # An entry's size in conditional sds, for one sd of its driver.
        root_diagonal = np.sqrt(elimination.diagonal)
        unit = np.append(root_diagonal[self.coefficients], 1 / root_diagonal[self.deviations])
        drivers = np.zeros(self.unknowns.size)
        drivers[self.coefficients] = 1.0
        slopes = abs(self.unknowns.derivative(self.point).diagonal())
        drivers[theta] = self.spread[: len(theta)] * slopes[theta]
        size = abs(entries) * unit[:, None] * drivers[elimination.core]
        entries[size < _NEGLIGIBLE / np.sqrt(max(len(rows), 1))] = 0.0

        place = np.zeros(self.unknowns.size, dtype=np.intp)
        place[np.append(theta, self.coefficients)] = np.arange(len(theta) + len(self.coefficients))
        row, column = np.nonzero(entries)
        alone = np.flatnonzero(~np.isin(self.coefficients, elimination.core))
        triplets = (
            np.append(entries[row, column], 1 / unit[alone]),
            (np.append(row, alone), np.append(place[elimination.core[column]], len(theta) + alone)),
        )
        return sparse.csr_array(triplets, shape=(len(rows), len(theta) + len(self.coefficients)))

    def _widening(self, sketch: Sketch, response: Floats) -> tuple[np.ndarray, Floats, Floats]:
        """How much of each whitened coefficient's variance is owed to each effect's variance."""
        core = sketch.elimination.core
        is_coefficient = np.isin(core, self.coefficients)
        factor = self.unknowns.effect_factor(self.point[None])
        share = np.zeros((is_coefficient.sum(), len(factor)))
        for block in self.blocks:
            moves = response[block.columns][:, :, is_coefficient]
            resisted = triangles.times(triangles.gram(block.whitener(factor)), moves)
            share[:, block.members] = (moves * resisted).sum(axis=1).T
        share[share < 0.05] = 0.0
        share *= 0.98 / np.maximum(share.sum(axis=1, keepdims=True), 1.0)
        kept = share.any(axis=1)
        widened = np.searchsorted(self.coefficients, core[is_coefficient][kept])
        sds = self.unknowns.effect_sds(self.point[None])
        return widened, share[kept] / sds**2, 1 - share[kept].sum(axis=1)

    def _split(self, positions: Floats) -> list[Floats]:
        return np.split(positions, np.cumsum([len(self.shared), len(self.coefficients)]), axis=1)

    def _width(self, free: Floats) -> Floats:
        width = np.ones((len(free), len(self.coefficients)))
        if len(self.widened):
            variances = self.unknowns.effect_sds(free) ** 2
            width[:, self.widened] = np.sqrt(self.variance_base + variances @ self.variance_share.T)
        return width

    def _moved(self, free: Floats, z: Floats) -> Floats:
        theta = self.unknowns.theta
        change = self.unknowns.bounded.constrain(free[:, theta])[0] - self.plain_point[theta]
        change = np.where(self.bend > 0, -np.log1p(-self.bend * change) / self.bend, change)
        return (self.map @ np.hstack([change, z]).T).T

    def _conditionals(
        self, free: Floats, moved: Floats
    ) -> Iterator[tuple[Block, slice, Floats, Floats]]:
        """Each block, its place, the root of its levels' precision, and root' times their mean.

        A block depends on the earlier ones in `free`, so fill each in before asking for the next.
        """
        if not self.blocks:
            return
        factor = self.unknowns.effect_factor(free)
        theta = self.unknowns.theta
        ratios = self.plain_point[theta] / self.unknowns.bounded.constrain(free[:, theta])[0]
        sharpness = np.prod(ratios**self.noise_power, axis=1, keepdims=True)
        pulls, start = self.pull + moved[:, len(self.coefficients) :], 0
        for block, information in zip(self.blocks, self.information, strict=True):
            own = slice(start, start := start + block.columns.size)
            pull = sharpness * (pulls[:, own] - (self.nesting[own] @ free.T).T)
            prior = triangles.gram(block.whitener(factor))
            root = triangles.cholesky(prior + sharpness * information[:, :, None])
            yield block, own, root, triangles.solve(root, _by_effect(pull, block))


def _curves(unknowns: Unknowns, plain_point: Floats) -> tuple[Floats, Floats]:
    """Two ways in which a bounded parameter acts that a straight line would miss.

    Noise scales what every row says, by a power. A shift moves the coefficients in step with
    log(outcome - shift), which bends. Both are zero for any other parameter.
    """
    model = unknowns.model
    noise_power, bend = np.zeros((2, unknowns.size))
    for argument in FAMILIES[model.family].arguments:
        predictor = model.predictors[argument.name]
        if isinstance(named := predictor.expression, Reference) and predictor.link == "identity":
            prior, column = model.priors.get(named.name), model.slices[named.name].start
            if prior and prior.bounds[0] >= 0 and not model.factors[named.name].columns:
                noise_power[column] += argument.noise_power
                if argument.is_below_outcome:
                    bend[column] = np.exp(-np.log(model.y - plain_point[column]).mean())
    return noise_power[unknowns.theta], bend[unknowns.theta]


def _by_effect(flat: Floats, block: Block) -> Floats:
    """From level after level, as Stan has them, to (effects, draws, levels)."""
    return np.moveaxis(flat.reshape(len(flat), block.levels, len(block.members)), -1, 0)


def sparse_data(name: str, matrix: sparse.csr_array) -> dict[str, Any]:
    return {
        f"n_{name}": matrix.nnz,
        f"{name}_entry": matrix.data,
        f"{name}_column": matrix.indices + 1,
        f"{name}_row_start": matrix.indptr + 1,
    }
