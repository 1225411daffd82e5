"""The Gaussian algebra given the sampled parameters: stan_templates/integrated.stan in NumPy."""

from functools import cached_property

import numpy as np

from stanwrap.arrays import Floats
from stanwrap.engines.integrated.reduction import Reduction, symmetric_index
from stanwrap.model.links import LINKS


class Conditional:
    """For a batch of draws. Matrices per pattern are shaped (slot, slot, draw, pattern)."""

    def __init__(self, reduction: Reduction, theta: Floats, correlations: list[Floats]) -> None:
        self.reduction, layout = reduction, reduction.layout
        self.draws, self.n_integrated = len(theta), len(layout.integrated_columns)
        sigma = LINKS[layout.sigma_link].invert(layout.sigma(theta))
        self.is_valid = (sigma > 0).all(axis=1)
        self.variances = np.where(self.is_valid[:, None], sigma, reduction.spread) ** 2
        ones = np.ones((self.draws, 1))
        self.known_weights = np.hstack([reduction.anchor - theta[:, layout.theta_in_mu], ones])

        sds, start = layout.sd(theta), 0
        components, self._block_roots, crossed = [ones, self.variances], [], []
        for group, correlation in zip(layout.model.groups, correlations, strict=True):
            own = sds[:, start : (start := start + len(group.effects))]
            root = own[:, :, None] * correlation
            if group.factor != layout.block:
                crossed.append((root, group.factor.size))
                continue
            self._block_roots.append(root)
            components.append(
                (root @ root.mT).reshape(self.draws, -1) if group.correlation else own**2
            )

        shape = self.draws, len(reduction.pairs[0]), len(reduction.r)
        packed = (np.hstack(components) @ reduction.variance_table.T).reshape(shape)
        covariances = packed.transpose(1, 0, 2)[symmetric_index(reduction.n_slots)]
        self.precisions, self.log_determinants = _invert(covariances)
        packed = self.precisions[reduction.pairs].transpose(1, 0, 2).reshape(self.draws, -1)
        weights = np.hstack([ones, 1 / self.variances, packed])
        self.products = (weights @ reduction.product_table.T)[:, reduction.unpack]

        self._crossed_log_volume, start = np.zeros(self.draws), len(layout.fixed_sds)
        for root, levels in crossed:
            inverse = np.linalg.inv(root)
            own = start + np.arange(root.shape[1] * levels).reshape(-1, levels)
            self.products[:, own[:, None], own[None]] += (inverse.mT @ inverse)[..., None]
            self._crossed_log_volume -= levels * np.log(np.diagonal(root, 0, 1, 2)).sum(axis=1)
            start += own.size

    def log_likelihood(self) -> Floats:
        reduction = self.reduction
        scales = np.log(self.variances) @ reduction.freedom
        scales += self.log_determinants @ reduction.pattern_sizes
        total = reduction.constant + self._crossed_log_volume - scales / 2
        return np.where(self.is_valid, total + self.integrate(self.products), -np.inf)

    def integrate(self, products: Floats) -> Floats:
        """The log integral over the shared coefficients, for products shaped (..., draw, S, S)."""
        diagonal = np.diagonal(self._factor(products), 0, -2, -1)
        return -np.log(diagonal[..., :-1]).sum(axis=-1) - (diagonal[..., -1] ** 2 - 1) / 2

    def _factor(self, products: Floats) -> Floats:
        """The Cholesky factor of the cross-products of the integrated columns and the residual."""
        p, weights = self.n_integrated, self.known_weights
        with_residual = (products[..., p:] * weights[:, None, :]).sum(axis=-1)
        matrix = products[..., : p + 1, : p + 1].copy()
        matrix[..., p, :p] = with_residual[..., :p]
        # The one keeps the matrix positive definite when the fit is perfect.
        matrix[..., p, p] = (with_residual[..., p:] * weights).sum(axis=-1) + 1
        return np.linalg.cholesky(matrix)

    @cached_property
    def shared_posterior(self) -> tuple[Floats, Floats]:
        """The mean weights on all shared columns, and a root of the integrated ones' covariance."""
        factor, p = self._factor(self.products), self.n_integrated
        root = np.linalg.inv(factor[:, :p, :p]).mT
        return np.hstack([-np.matvec(root, factor[:, p, :p]), self.known_weights]), root

    @cached_property
    def block_root(self) -> Floats:
        """A root of the covariance of one level's effects: (draw, effect, effect)."""
        parameters = self.reduction.layout.block_parameters
        fixed = np.diag([parameter.prior.arguments[1] for parameter in parameters])
        size = self.reduction.z.shape[1]
        root, start = np.zeros((self.draws, size, size)), 0
        for part in (*self._block_roots, fixed):
            own = slice(start, start := start + part.shape[-1])
            root[:, own, own] = part
        return root

    @cached_property
    def slot_variances(self) -> Floats:
        """(slot, draw, pattern)"""
        padded = np.hstack([self.variances, np.ones((self.draws, 1))])
        return padded[:, self.reduction.slot_class].transpose(2, 0, 1)

    @cached_property
    def gains(self) -> Floats:
        """Sigma R' V^-1, which takes slots' residuals to effects: (effect, slot, draw, pattern)."""
        covariance = self.block_root @ self.block_root.mT
        with_slots = np.einsum("skl,gal->kasg", covariance, self.reduction.r, optimize=True)
        return np.einsum("kasg,absg->kbsg", np.ascontiguousarray(with_slots), self.precisions)

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Integrated shared coefficients (draw, column) and block effects (effect, draw, level)."""
        reduction, p = self.reduction, self.n_integrated
        weights, root = self.shared_posterior
        weights = weights.copy()
        weights[:, :p] += np.matvec(root, rng.standard_normal((self.draws, p)))

        # Matheron's rule: draw effects and data from the prior, then correct by what was observed.
        pattern, levels = reduction.pattern, len(reduction.pattern)
        noise = rng.standard_normal((self.draws, reduction.z.shape[1], levels))
        effects = np.ascontiguousarray((self.block_root @ noise).transpose(1, 0, 2))
        surprise = weights @ reduction.b.transpose(1, 2, 0)
        surprise -= np.einsum(
            "akj,ksj->asj", reduction.r[pattern].transpose(1, 2, 0).copy(), effects
        )
        surprise -= np.sqrt(self.slot_variances)[:, :, pattern] * rng.standard_normal(
            surprise.shape
        )
        effects += np.einsum("kasj,asj->ksj", self.gains[..., pattern], surprise)
        return -weights @ reduction.basis[:p].T, effects


def _invert(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log determinants of many small matrices (row, column, ...), by sweeping.

    LAPACK's cost per call is many times the arithmetic of a 2 x 2 matrix.
    """
    swept, log_determinant = matrices.copy(), np.zeros(matrices.shape[2:])
    for k in range(len(swept)):
        column, pivot = swept[k].copy(), swept[k, k].copy()
        log_determinant += np.log(pivot)
        scaled = column / pivot
        swept -= scaled[:, None] * column[None]
        swept[k], swept[:, k] = scaled, scaled
        swept[k, k] = -1 / pivot
    return -swept, log_determinant
