"""A covariance between a subject's conditions that is learnt from the data.

The means of subject i's rows in the q within-subject conditions are multivariate normal, and each
between-subject group g has a covariance of its own:

    means_i ~ multi_normal(mu_i, T_g)        T_g ~ inverse_wishart(nu, nu D)

D is the covariance that an ANOVA assumes: one variance for each term, shared by all of its
orthonormal contrasts and by all groups. A large nu holds T_g to that, a small one frees it, and nu
is estimated. The prior is unchanged by any rotation within a term, so it treats all levels alike.

Within a cell, rows scatter around their mean with a noise sd for each condition. T_g includes the
noise in the mean of a typical number of rows. The mean of a *thin* cell, with far fewer, has more.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from stanwrap.model.factor import Factor
from stanwrap.numerics.arrays import Floats

NOISE_PRIOR_DF = 2  # the noise variances are scaled inverse chi-square
THIN = 3  # a cell is thin when the typical one has over this many times its rows
SIGMA = "sigma"  # the sd of one row in each condition
NOISE = "sd(trials)"


@dataclass(frozen=True)
class Covariance:
    subject: Factor
    between: Factor
    within: Factor
    contrasts: tuple[tuple[float, ...], ...]  # q orthonormal rows, over the levels of `within`
    scales: tuple[str, ...]  # for each contrast, the Parameter that is its sd in D
    log_df: str  # the Parameter log(nu - q + 1)
    trials: tuple[float, ...]  # the typical number of rows in each of `conditions`
    noise_scale: float | None  # of the noise's prior; None where no cell has two rows

    @property
    def conditions(self) -> Factor:
        """Every group in every within-subject condition, the latter changing fastest."""
        cells = product(self.between.combinations, self.within.combinations)
        return Factor(self.between.columns + self.within.columns, tuple(g + c for g, c in cells))

    @property
    def correlation(self) -> str:
        return f"cor({self.subject.name})"

    @property
    def unknowns(self) -> dict[str, Factor]:
        """How T_g and the noise are stored among the model's unknowns."""
        unknowns = {SIGMA: self.conditions}
        if self.noise_scale is not None:
            unknowns[NOISE] = self.conditions
        if self.within.size > 1:
            levels = self.within.levels
            pairs = tuple(
                (f"{levels[a]},{levels[b]}" + f" in {group}" * bool(self.between.columns),)
                for group in self.between.levels
                for b, a in zip(*np.tril_indices(len(levels), -1), strict=True)
            )
            unknowns[self.correlation] = Factor(("pair of conditions",), pairs)
        return unknowns

    def prior(self, values: Floats, slices: dict[str, slice]) -> tuple[Floats, Floats]:
        """For each draw, nu and the diagonal of nu D in the basis of the contrasts."""
        nu = self.within.size - 1 + np.exp(values[:, slices[self.log_df].start])
        return nu, nu[:, None] * values[:, [slices[name].start for name in self.scales]] ** 2

    def noise_variances(self, values: Floats, slices: dict[str, slice]) -> Floats:
        """Shaped (draws, groups, q)."""
        shape = len(values), self.between.size, self.within.size
        if self.noise_scale is None:
            return np.zeros(shape)
        return values[:, slices[NOISE]].reshape(shape) ** 2

    def matrices(self, values: Floats, slices: dict[str, slice]) -> Floats:
        """T_g, shaped (draws, groups, q, q)."""
        noise = self.noise_variances(values, slices)
        variances = values[:, slices[SIGMA]].reshape(noise.shape) ** 2 - noise * self._scatter
        matrices = np.ones((*noise.shape, self.within.size))
        if self.within.size > 1:
            later, earlier = np.tril_indices(self.within.size, -1)
            pairs = values[:, slices[self.correlation]].reshape(*noise.shape[:2], -1)
            matrices[..., later, earlier] = matrices[..., earlier, later] = pairs
        sds = np.sqrt(variances)
        return matrices * sds[..., None] * sds[..., None, :]

    def store(
        self, values: Floats, slices: dict[str, slice], matrices: Floats, noise_variances: Floats
    ) -> None:
        """Write T_g and the noise into `values`: the inverse of the two methods above."""
        variances = np.diagonal(matrices, 0, -2, -1)
        total = variances + noise_variances * self._scatter
        values[:, slices[SIGMA]] = np.sqrt(total).reshape(len(values), -1)
        if self.noise_scale is not None:
            values[:, slices[NOISE]] = np.sqrt(noise_variances).reshape(len(values), -1)
        if self.within.size > 1:
            later, earlier = np.tril_indices(self.within.size, -1)
            scale = np.sqrt(variances[..., later] * variances[..., earlier])
            correlations = matrices[..., later, earlier] / scale
            values[:, slices[self.correlation]] = correlations.reshape(len(values), -1)

    def draw(self, df: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
        """Inverse-Wishart draws of T_g, from scale matrices in the basis of the contrasts."""
        factor = np.linalg.solve(
            bartlett_factor(df, self.within.size, rng), np.linalg.cholesky(scale).mT
        )
        factor = factor @ np.array(self.contrasts)
        return factor.mT @ factor

    def draw_prior(
        self, values: Floats, slices: dict[str, slice], rng: np.random.Generator
    ) -> None:
        """Fill in T_g and the noise, given the draws of nu and D in `values`."""
        shape = len(values), self.between.size, self.within.size
        nu, diagonal = self.prior(values, slices)
        scale = diagonal[:, None, :, None] * np.eye(shape[2])
        matrices = self.draw(np.broadcast_to(nu[:, None], shape[:2]), scale, rng)
        squares = NOISE_PRIOR_DF * (self.noise_scale or 0.0) ** 2
        self.store(values, slices, matrices, squares / rng.chisquare(NOISE_PRIOR_DF, shape))

    @property
    def _scatter(self) -> Floats:
        """The share of the noise variance that a row has beyond its cell's mean: (groups, q)."""
        return 1 - 1 / np.reshape(self.trials, (self.between.size, self.within.size))


def bartlett_factor(df: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Lower triangles A, one for each df, such that A A' is Wishart(df, I) (Bartlett, 1933)."""
    factor = np.tril(rng.standard_normal((*df.shape, size, size)), -1)
    diagonal = np.arange(size)
    factor[..., diagonal, diagonal] = np.sqrt(rng.chisquare(df[..., None] - diagonal))
    return factor
