"""A rough normal picture of the posterior, from a few rounds of reweighted least squares.

It is never reported. It only sets the origin and the scale of what Stan works on, so a poor
sketch costs time, not accuracy.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from stanwrap.arrays import Floats, Ints
from stanwrap.engines.joint import triangles
from stanwrap.engines.joint.blocks import Block, levels_given
from stanwrap.engines.joint.cells import Cells
from stanwrap.engines.joint.elimination import Elimination, core_columns
from stanwrap.engines.joint.information import Information
from stanwrap.engines.joint.start import first_point, typical_priors
from stanwrap.model import correlations

_MOST_ROUNDS = 40
_MOST_HALVINGS = 50
_LOG_SCALE_CURVATURE = 0.5  # about what the Jacobian of a log or logit adds near a bound


@dataclass(frozen=True, eq=False)
class Sketch:
    """Everything is on the free scale."""

    point: Floats
    gradient: Floats  # of the likelihood and the fixed priors
    information: sparse.csr_array  # of the likelihood
    curvature: Floats  # of the fixed priors, and what the effects say about their sds
    elimination: Elimination  # of the whole precision


def sketch_of(cells: Cells, blocks: list[Block]) -> Sketch:
    with np.errstate(all="ignore"):
        return _Rounds(cells, blocks).run()


class _Rounds:
    def __init__(self, cells: Cells, blocks: list[Block]) -> None:
        self.cells, self.blocks, self.unknowns = cells, blocks, cells.unknowns
        self.information = Information(cells)
        self.width = typical_priors(cells)[1]
        self.free_curvature = self._free_curvature()
        self.signs = np.random.default_rng(0).choice([-1.0, 1.0], self.unknowns.size)
        unknowns = cells.unknowns
        self.not_theta = np.setdiff1d(np.arange(unknowns.size), unknowns.theta)
        coefficients = np.intersect1d(
            unknowns.columns(p.name for p in cells.model.parameters), self.not_theta
        )
        self.many_levelled = np.setdiff1d(coefficients, core_columns(unknowns))

    def run(self) -> Sketch:
        unknowns = self.unknowns
        point = first_point(self.cells)
        for remaining in reversed(range(_MOST_ROUNDS)):
            plain = unknowns.plain(point[None])[0]
            derivative = unknowns.derivative(point)
            information = (derivative.T @ self.information.matrix(plain) @ derivative).tocsr()
            factor = unknowns.effect_factor(point[None])
            of_groups = sparse.csr_array(information.shape)
            for block in self.blocks:
                prior = triangles.gram(block.whitener(factor))[:, :, 0]
                of_groups = of_groups + block.as_sparse(prior, unknowns.size)
            levels = levels_given(self.blocks, information, factor)
            roots = [triangles.cholesky(precision) for precision in levels.precision]

            jitter = self._jitter(plain, information, roots, levels.nesting)
            of_data = np.mean([self.information.gradient(plain + j) for j in jitter], axis=0)
            of_priors = self._prior_gradient(point, plain, derivative)
            gradient = of_data @ derivative + of_priors

            curvature = self.free_curvature.copy()
            scaled = derivative[self.not_theta] / self.width[self.not_theta, None]
            precision = information + of_groups + scaled.T @ scaled
            curvature += self._evidence_on_groups(factor, roots)
            elimination = Elimination(unknowns, (precision + sparse.diags_array(curvature)).tocsr())

            pull = gradient - of_groups @ point
            # The groups' sds and correlations take a step of their own.
            pull[self._group_columns(information)] = 0.0
            step = elimination.solve(pull)
            moved = self._descend(point, step, jitter, factor)
            regrouped = self._regroup(moved, roots, of_priors, curvature, information)
            gain = (moved - point) @ pull + curvature @ (regrouped - moved) ** 2
            if not remaining or not gain > 0.02 + 1e-4 * unknowns.size:
                break
            point = regrouped
        curvature[self.not_theta] += self.width[self.not_theta] ** -2.0
        return Sketch(point, gradient, information, curvature, elimination)

    def _free_curvature(self) -> Floats:
        """Of the priors and Jacobians of what is on a log or logit scale."""
        unknowns = self.unknowns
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

    def _prior_gradient(self, point: Floats, plain: Floats, derivative: sparse.csr_array) -> Floats:
        unknowns, step = self.unknowns, 1e-4
        reach = np.where(np.isfinite(self.width), self.width, 1.0)
        reach[unknowns.theta] = np.minimum(self.width, abs(derivative.diagonal()))[unknowns.theta]
        sides = np.array([[step], [-step]])
        of_priors = np.subtract(*unknowns.log_priors(plain + sides * reach)) / reach
        of_slopes = np.subtract(*unknowns.log_slopes(point + sides))
        return (np.nan_to_num(of_priors, posinf=0, neginf=0) @ derivative + of_slopes) / (2 * step)

    def _jitter(
        self,
        plain: Floats,
        information: sparse.csr_array,
        roots: list[Floats],
        nesting: sparse.csr_array,
    ) -> Floats:
        """A typical error of whatever has many levels, in both directions.

        At their best values, these explain too much, and sigma would come out too small.
        """
        if not any(argument.noise_power for argument in self.cells.family.arguments):
            return np.zeros((1, self.unknowns.size))
        error, own = np.zeros(self.unknowns.size), self.many_levelled
        error[own] = self.signs[own] / np.sqrt(information.diagonal()[own] + self.width[own] ** -2)
        for block, root in zip(self.blocks, roots, strict=True):
            from_outer = triangles.solve(root, (nesting @ error)[block.columns])
            standard = self.signs[block.columns] - from_outer
            error[block.columns] = triangles.solve_transposed(root, standard)
        both = np.array([error, -error])
        if error.any() and np.isfinite(self.cells.log_likelihood(plain + both)).all():
            return both
        return np.zeros((1, self.unknowns.size))

    def _descend(self, point: Floats, step: Floats, jitter: Floats, factor: Floats) -> Floats:
        """Take the step, halved or doubled for as long as that does better."""

        def height(at: Floats) -> float:
            plain = self.unknowns.plain(at[None])
            total = self.cells.log_likelihood(plain + jitter).mean()
            total += sum(block.log_density(at[None], factor)[0] for block in self.blocks)
            return total + self.unknowns.log_prior(at[None], plain)[0]

        best, greatest = point, height(point)
        for halvings in range(_MOST_HALVINGS):
            tried = point + step / 2**halvings
            if (own := height(tried)) > greatest:
                best, greatest = tried, own
            elif best is not point or greatest - own < 1e-3:
                break
        while (own := height(tried := 2 * best - point)) > greatest + 1:
            best, greatest = tried, own
        return best

    def _group_columns(self, information: sparse.csr_array) -> Ints:
        """The sds that only the group effects speak of, and the correlations."""
        sds = np.unique(self.unknowns.sd_columns[self.unknowns.sd_columns >= 0])
        return np.concatenate([sds[information.diagonal()[sds] == 0], self.unknowns.pairs])

    def _evidence_on_groups(self, factor: Floats, roots: list[Floats]) -> Floats:
        """What the levels say of their sds and correlations: the more, the better each is known."""
        unknowns, model = self.unknowns, self.unknowns.model
        variance = (factor[:, :, 0] ** 2).sum(axis=1)
        reliability = {}
        for block, root in zip(self.blocks, roots, strict=True):
            unexplained = (triangles.inverse(root) ** 2).sum(axis=0)
            for member, own in zip(block.members, unexplained, strict=True):
                reliability[unknowns.effects[member].name] = 1 - own / variance[member]
        evidence = np.zeros(unknowns.size)
        for effect, column in zip(unknowns.effects, unknowns.sd_columns, strict=True):
            if column >= 0:
                evidence[column] += 2 * (reliability[effect.name] ** 2).sum()
        for group, lkj in unknowns.correlated:
            own = np.array([reliability[effect.name] for effect in group.effects])
            evidence[model.columns(lkj.names)] = (own @ own.T)[np.tril_indices(len(own), -1)]
        return evidence

    def _regroup(
        self,
        point: Floats,
        roots: list[Floats],
        of_priors: Floats,
        curvature: Floats,
        information: sparse.csr_array,
    ) -> Floats:
        """Move the sds and correlations towards the spread of the effects, errors included."""
        if not self.blocks:
            return point
        unknowns = self.unknowns
        factor = unknowns.effect_factor(point[None])
        squares = np.zeros(factor.shape[:2])
        pull = of_priors.copy()
        slopes = np.exp(unknowns.log_slopes(point[None])[0])
        sds = unknowns.effect_sds(point[None])[0]
        for block, root in zip(self.blocks, roots, strict=True):
            deviations = point[block.columns]
            own = deviations @ deviations.T + triangles.gram(triangles.inverse(root)).sum(axis=2)
            squares[np.ix_(block.members, block.members)] = own
            by_log_sd = np.diag(triangles.gram(block.whitener(factor))[:, :, 0, 0] @ own)
            columns = unknowns.sd_columns[block.members]
            by_free = (by_log_sd - block.levels) * slopes[columns] / sds[block.members]
            np.add.at(pull, columns[columns >= 0], by_free[columns >= 0])

        moved = point.copy()
        own = self._group_columns(information)
        moved[own] += np.clip(0.7 * pull[own] / curvature[own], -1.0, 1.0)
        place = {effect.name: index for index, effect in enumerate(unknowns.effects)}
        for group, lkj in unknowns.correlated:
            members = [place[effect.name] for effect in group.effects]
            scatter = squares[np.ix_(members, members)]
            lengths = np.sqrt(np.diag(scatter))
            trust = group.factor.size / (group.factor.size + 2 * lkj.eta + len(members))
            matrix = trust * scatter / np.outer(lengths, lengths) + (1 - trust) * np.eye(
                len(members)
            )
            partials = correlations.partials_from_cholesky(triangles.cholesky(matrix)[None])
            moved[unknowns.columns(lkj.names)] = np.arctanh(partials[0])
        return moved
