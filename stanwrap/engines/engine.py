"""What inference and comparison need from a way of putting a Model to Stan."""

from typing import Protocol

import numpy as np

from stanwrap.model.factor import Factor
from stanwrap.model.model import Model
from stanwrap.numerics.arrays import Floats
from stanwrap.stan.run import Program


class Density(Protocol):
    """Stan sees a `position`: `size` unconstrained numbers, of which zero is a good first guess.

    Every array here has a leading axis of draws.
    """

    model: Model
    size: int

    @property
    def program(self) -> Program: ...

    def log_density(self, positions: Floats) -> Floats:
        """Stan's target with every constant, so that its integral is the marginal likelihood."""

    def values(self, positions: Floats, rng: np.random.Generator) -> Floats:
        """All the model's unknowns; whatever was integrated out is drawn back."""

    def positions(self, values: Floats) -> Floats:
        """The inverse of `values`."""


class Engine(Density, Protocol):
    """A density that is the model's own, and so can also say how well the model predicts."""

    def row_log_predictive(self, values: Floats, rows: slice) -> Floats:
        """The log predictive density of each of these rows, given a position and the other rows."""

    def unit_log_predictive(self, values: Floats, unit: Factor) -> Floats:
        """The same for all the rows of each level of `unit`, its own effects integrated out."""
