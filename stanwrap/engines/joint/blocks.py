"""Group effects that vary by the same factor, and are scaled together level by level."""

from dataclasses import dataclass
from math import log, pi

import numpy as np
from scipy import sparse

from stanwrap.arrays import Floats, Ints
from stanwrap.engines.joint import triangles
from stanwrap.model.factor import Factor
from stanwrap.model.model import Model

# A block's work grows as the cube of its size. Only correlated effects have to stay together.
_LARGEST = 6


@dataclass(frozen=True, eq=False)
class Block:
    members: Ints  # places among all the model's effects
    columns: Ints  # (effects, levels)

    @property
    def levels(self) -> int:
        return self.columns.shape[1]

    def within_levels(self, matrix: sparse.csr_array) -> Floats:
        """The entries that join a level's effects, shaped (effects, effects, levels)."""
        rows, columns = self._places()
        return matrix[rows.ravel(), columns.ravel()].reshape(rows.shape)

    def as_sparse(self, entries: Floats, size: int) -> sparse.csr_array:
        """The inverse of `within_levels`."""
        rows, columns, entries = (a.ravel() for a in np.broadcast_arrays(*self._places(), entries))
        return sparse.csr_array((entries, (rows, columns)), shape=(size, size))

    def whitener(self, effect_factor: Floats) -> Floats:
        """What makes a level's effects standard normal, shaped (effects, effects, draws, 1)."""
        return triangles.inverse(effect_factor[np.ix_(self.members, self.members)])[..., None]

    def deviations(self, free: Floats) -> Floats:
        """Shaped (effects, draws, levels)."""
        return free[:, self.columns].swapaxes(0, 1)

    def log_density(self, free: Floats, effect_factor: Floats) -> Floats:
        whiten = self.whitener(effect_factor)
        squares = (triangles.times(whiten, self.deviations(free)) ** 2).sum(axis=(0, 2))
        normaliser = triangles.log_determinant(whiten)[:, 0] - len(whiten) * log(2 * pi) / 2
        return self.levels * normaliser - squares / 2

    def _places(self) -> tuple[Ints, ...]:
        return np.broadcast_arrays(self.columns[:, None], self.columns[None])


def blocks_of(model: Model) -> list[Block]:
    effects = [effect for group in model.groups for effect in group.effects]
    places = iter(range(len(effects)))
    packs: dict[Factor, list[list[int]]] = {}
    for group in model.groups:
        members = [next(places) for _ in group.effects]
        own = packs.setdefault(group.factor, [])
        for inseparable in [members] if group.correlation else [[m] for m in members]:
            if not own or len(own[-1]) + len(inseparable) > _LARGEST:
                own.append([])
            own[-1].extend(inseparable)
    return [
        Block(np.array(pack), np.array([model.columns([effects[m].name]) for m in pack]))
        for own in packs.values()
        for pack in own
    ]
