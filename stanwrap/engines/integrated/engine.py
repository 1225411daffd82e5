"""The integrated Gaussian algebra as an Engine."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from stanwrap.engines.coordinates import Coordinates
from stanwrap.engines.integrated import leave_out
from stanwrap.engines.integrated.conditional import Conditional
from stanwrap.engines.integrated.layout import Layout, NotIntegrable
from stanwrap.engines.integrated.reduction import Reduction
from stanwrap.engines.sd_transform import SdTransform
from stanwrap.model.factor import Factor
from stanwrap.model.links import LINKS
from stanwrap.model.model import Model
from stanwrap.numerics.arrays import Floats, chunks
from stanwrap.stan.render import render
from stanwrap.stan.run import Program


class IntegratedEngine:
    def __init__(self, model: Model) -> None:
        """Raises NotIntegrable where the model does not suit this engine."""
        self.model = model
        self._layout = Layout(model)
        self._reduction = Reduction(self._layout)
        guess, uncertainty, self._warp = self._first_guess()
        self._coordinates = Coordinates(model, self._layout.sampled, guess, uncertainty)
        self.size = self._coordinates.size
        if not self.size:  # sigma is known and every prior normal: Stan would have nothing to do
            raise NotIntegrable

    @cached_property
    def program(self) -> Program:
        layout, reduction = self._layout, self._reduction
        data = self._coordinates.stan_data() | {
            "n_position": self.size,
            "n_sigmas": reduction.n_sigmas,
            "sigma_offset": layout.sigma.offset,
            "sigma_design": layout.sigma.matrix.ravel(order="F"),
            "sigma_is_logged": int(layout.sigma_link == "log"),
            "residual_df": reduction.residual_df,
            "sd_offset": layout.sd.offset,
            "sd_design": layout.sd.matrix.ravel(order="F"),
            "n_warped": len(self._warp.columns),
            "warped": self._warp.columns + 1,
            "knee": self._warp.knee,
            "shift": self._warp.shift,
            "in_block": np.array(layout.in_block, dtype=int),
            "n_slots": reduction.n_slots,
            "n_slot_pairs": len(reduction.pairs[0]),
            "n_patterns": len(reduction.pattern_sizes),
            "pattern_sizes": reduction.pattern_sizes,
            "n_variances": reduction.variance_table.shape[1],
            "variance_entries": reduction.variance_table.ravel(order="F"),
            "n_fixed": len(layout.fixed_sds),
            "n_integrated": len(layout.integrated_columns),
            "n_sampled": len(layout.theta_in_mu),
            "sampled": layout.theta_in_mu + 1,
            "anchor": reduction.anchor,
            "product_entries": reduction.product_table.ravel(order="F"),
            "constant": reduction.constant,
        }
        return Program(render("integrated.stan"), data)

    def log_density(self, positions: Floats) -> Floats:
        warped, log_jacobian = self._warp.apply(positions)
        log_prior = self._coordinates.log_prior(warped) + log_jacobian
        return log_prior + self._log_likelihood(self._reduction, positions)

    def values(self, positions: Floats, rng: np.random.Generator) -> Floats:
        layout = self._layout
        values = self._coordinates.values(self._warp.apply(positions)[0])
        width = self._reduction.r[0].size * layout.block.size + len(self.model.labels)
        for draws, given in self._batches(self._reduction, positions, width):
            batch = values[draws]
            batch[:, layout.integrated_columns], effects = given.draw(rng)
            for name, effect in zip(layout.block_names, effects, strict=True):
                batch[:, self.model.slices[name]] = effect
            batch[:] = layout.prior_means + batch @ layout.add_means.T
        return values

    def positions(self, values: Floats) -> Floats:
        return self._warp.undo(self._coordinates.positions(values))

    def row_log_predictive(self, values: Floats, rows: slice) -> Floats:
        width = len(self.model.y[rows]) * self._layout.n_shared // 16
        batches = self._batches(self._reduction, self.positions(values), width)
        return np.vstack([leave_out.rows_given_others(given, rows) for _, given in batches])

    def unit_log_predictive(self, values: Floats, unit: Factor) -> Floats:
        positions = self.positions(values)
        try:
            is_block = unit == self._layout.block
            reduction = self._reduction if is_block else Reduction(Layout(self.model, block=unit))
        except NotIntegrable:
            return self._log_predictive_by_dropping(positions, unit)
        width = len(reduction.cell_level) * reduction.layout.n_shared**2
        batches = self._batches(reduction, positions, width)
        return np.vstack([leave_out.levels_given_others(given) for _, given in batches])

    def coefficient_likelihood(self, values: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
        """For each draw of the sds, the mean and covariance of these normal coefficients."""
        layout, columns = self._layout, self.model.columns(names)
        basis = self._reduction.basis[[layout.integrated_columns.index(c) for c in columns]]
        means, covariances = [], []
        for _, given in self._batches(self._reduction, self.positions(values), width=0):
            weights, factor = given.shared_posterior
            means.append(layout.prior_means[columns] - weights @ basis.T)
            factor = basis[:, : given.n_integrated] @ factor
            covariances.append(factor @ factor.mT)
        return np.concatenate(means), np.concatenate(covariances)

    def _log_predictive_by_dropping(self, positions: Floats, unit: Factor) -> Floats:
        """For a few subjects crossed with many items, where the items have to stay the block."""
        level = unit.codes(self.model.data)
        without = [
            self._log_likelihood(Reduction(self._layout, np.flatnonzero(level != k)), positions)
            for k in range(unit.size)
        ]
        return self._log_likelihood(self._reduction, positions)[:, None] - np.transpose(without)

    def _log_likelihood(self, reduction: Reduction, positions: Floats) -> Floats:
        batches = self._batches(reduction, positions, width=0)
        return np.concatenate([given.log_likelihood() for _, given in batches])

    def _batches(
        self, reduction: Reduction, positions: Floats, width: int
    ) -> Iterator[tuple[slice, Conditional]]:
        """`width` is how many more numbers per draw the caller will need."""
        base_width = len(reduction.r) * reduction.n_slots**2 + reduction.layout.n_shared**2
        for draws in chunks(len(positions), 4 * base_width + width):
            warped, _ = self._warp.apply(positions[draws])
            theta = self._coordinates.theta(warped)
            correlations = self._coordinates.correlation_factors(warped)
            yield draws, Conditional(reduction, theta, correlations)

    def _first_guess(self) -> tuple[Floats, Floats, SdTransform]:
        """Rough values and uncertainties for the sampled parameters, in the outcome's units."""
        layout, reduction, model = self._layout, self._reduction, self.model
        theta, uncertainty = np.ones((2, len(layout.theta_columns)))

        in_sigma = layout.sigma.matrix.any(axis=0)
        design = layout.sigma.matrix[:, in_sigma]
        wanted = LINKS[layout.sigma_link].apply(np.asarray(reduction.noise)) - layout.sigma.offset
        theta[in_sigma] = np.linalg.lstsq(design, wanted)[0]
        unit = 1.0 if layout.sigma_link == "log" else reduction.noise
        uncertainty[in_sigma] = unit / np.abs(design).max(axis=0)

        effects = [(group, effect) for group in model.groups for effect in group.effects]
        levels = np.zeros(len(theta))
        for (group, effect), sd_row in zip(effects, layout.sd.matrix, strict=True):
            squares = np.sum(layout.matrix[:, model.slices[effect.name]].data ** 2) or 1.0
            standard_error = reduction.noise * np.sqrt(group.factor.size / squares)
            theta[sd_row > 0] = uncertainty[sd_row > 0] = standard_error
            levels += group.factor.size * (sd_row > 0)

        theta[layout.theta_in_mu] = reduction.anchor
        uncertainty[layout.theta_in_mu] = reduction.anchor_sds
        guesses = np.ones((2, len(model.labels)))
        guesses[:, layout.theta_columns] = theta, uncertainty
        return guesses[0], guesses[1], SdTransform(np.flatnonzero(levels), levels[levels > 0])
