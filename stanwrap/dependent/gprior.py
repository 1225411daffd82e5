"""The likelihood of Rouder's g-prior models (Rouder et al., 2012), with all but the g's integrated.

Each term's coefficients are normal with variance g sigma^2, and the grand mean and log sigma are
flat. With D = [1, fixed columns, y], subject j's columns Z_j and G = diag(g):

    D' V^-1 D = D'D - sum_j (Z_j'D)' (Z_j'Z_j + G^-1)^-1 (Z_j'D)

so the rows enter only through cross-products, and subjects with equal Z'Z share one inverse. Of
subjects and items, the one with more effects is handled in this way; the other joins D.
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from scipy import sparse

from stanwrap import limits
from stanwrap.arrays import Floats, Ints, chunks
from stanwrap.dependent.design import Design, Grouping, Term
from stanwrap.dependent.jzs import log_twice_tail
from stanwrap.errors import DataError


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """All that the Bayes factors need from the rows. D is [second grouping, 1, fixed, y]."""

    rows: int
    dd: Floats
    zz: Floats  # distinct Z'Z: pattern, effect, effect
    members: Floats  # how many units have each pattern
    zd: Floats  # Z'D, of as few stand-in units as give the same sums: unit, effect, column of D
    pattern: Ints  # of each stand-in unit
    block_g: Ints  # which random g each column of Z has
    dense_g: Ints  # and each column of the second grouping
    fixed: dict[Term, Ints]  # each term's columns in [1, fixed, y]
    covariates: tuple[Term, ...]

    @property
    def random_count(self) -> int:
        return int(np.concatenate([self.block_g, self.dense_g]).max()) + 1


def cross_products(design: Design) -> CrossProducts:
    y = design.y - design.y.mean()
    terms = design.terms
    blocks = [design.columns(term) for term in ((), *terms)]
    ends = np.cumsum([block.shape[1] for block in blocks])
    d = np.column_stack([*blocks, y / y.std()])

    spread = sorted(
        (_spread(design, units) for units in design.groupings), key=lambda s: s[0].shape[1]
    )
    z, block_g = spread[-1]
    width = len(block_g)
    products = (z.T @ z).tocoo()
    zz = np.zeros((z.shape[1] // width, width, width))
    zz[products.row // width, products.row % width, products.col % width] = products.data
    zd, dd, dense_g = z.T @ d, d.T @ d, np.zeros(0, np.intp)
    if design.item is not None:
        w, w_g = spread[0]
        what = "effects of both subjects and items"
        limits.check(w.shape[1], limits.POPULATION_PARAMETERS, what, "Leave out item.")
        dense_g = np.tile(w_g, w.shape[1] // len(w_g)) + block_g.max() + 1
        wd = w.T @ d
        zd, dd = (
            np.hstack([(z.T @ w).toarray(), zd]),
            np.block([[(w.T @ w).toarray(), wd], [wd.T, dd]]),
        )

    _, first, pattern = np.unique(zz.round(8) + 0.0, axis=0, return_index=True, return_inverse=True)
    by_pattern = np.split(
        zd.reshape(len(zz), -1)[np.argsort(pattern)], np.cumsum(np.bincount(pattern))[:-1]
    )
    stand_ins = [_fewest_rows(rows) for rows in by_pattern]
    sums = CrossProducts(
        rows=len(y),
        dd=dd,
        zz=zz[first],
        members=np.bincount(pattern).astype(float),
        zd=np.vstack(stand_ins).reshape(-1, width, len(dd)),
        pattern=np.repeat(np.arange(len(first)), [len(rows) for rows in stand_ins]),
        block_g=block_g,
        dense_g=dense_g,
        fixed={term: np.arange(*ends[i : i + 2]) for i, term in enumerate(terms)},
        covariates=terms[: len(design.covariates)],
    )
    _check_noise(sums, design)
    return sums


def log_likelihood(
    sums: CrossProducts, terms: tuple[Term, ...], log_g: Floats, sign: int
) -> Floats:
    """log p(y | g) up to a constant that all models share, for each row of `log_g`.

    The columns of `log_g` are the random g's, one g for all covariates if `terms` has any, and one
    for each other term. `sign` restricts the last coefficient to one side of zero.
    """
    count = sums.random_count
    # Neighbouring rows often share their random g's, which are the costly ones.
    changed = np.append(True, np.diff(log_g[:, :count], axis=0).any(axis=1))
    distinct = log_g[changed, :count]
    kept = np.concatenate([[0], *(sums.fixed[term] for term in terms), [-1]]).astype(np.intp)
    bounds = np.append(np.flatnonzero(changed), len(log_g))
    precisions = _unit_precisions(sums, terms, kept)
    ranks = np.count_nonzero(precisions.diagonal(axis1=1, axis2=2), axis=1)
    result = np.empty(len(log_g))
    for chunk in chunks(len(distinct), sums.zd.size + sums.dd.size):
        start, stop = bounds[chunk.start], bounds[chunk.stop]
        reduced, log_det = _without_groups(sums, distinct[chunk])
        source = np.cumsum(changed[start:stop]) - 1
        fixed_g = log_g[start:stop, count:]
        gram = reduced[:, kept[:, None], kept][source]
        gram += np.tensordot(np.exp(-fixed_g), precisions, 1)
        root = np.linalg.cholesky(gram)
        log_pivots = np.log(root.diagonal(axis1=1, axis2=2))
        result[start:stop] = (
            -(log_det[source] + fixed_g @ ranks) / 2
            - log_pivots[:, :-1].sum(axis=1)
            - (sums.rows - 1) * log_pivots[:, -1]
        )
        if sign:
            t = root[:, -1, -2] / root[:, -1, -1] * np.sqrt(sums.rows - 1)
            result[start:stop] += log_twice_tail(sign * t, sums.rows - 1)
    used = precisions.sum(axis=0)[1:-1, 1:-1]
    return result + np.linalg.slogdet(used)[1] / 2


def _unit_precisions(sums: CrossProducts, terms: tuple[Term, ...], kept: Ints) -> Floats:
    """For each fixed g, the prior precision of the `kept` columns when that g is 1."""
    skip = len(sums.dense_g)
    gram = sums.dd[skip:, skip:][np.ix_(kept, kept)] / sums.rows

    def among(chosen: list[Term]) -> npt.NDArray[np.bool_]:
        return np.isin(kept, np.concatenate([sums.fixed[term] for term in chosen]))

    precisions = [np.diag(among([term]) * 1.0) for term in terms if term not in sums.covariates]
    if covariates := [term for term in terms if term in sums.covariates]:
        precisions.insert(0, gram * np.outer(among(covariates), among(covariates)))  # Zellner's
    return np.reshape(precisions, (-1, len(kept), len(kept)))


def _without_groups(sums: CrossProducts, log_g: Floats) -> tuple[Floats, Floats]:
    """[1, fixed, y]' V^-1 [1, fixed, y] and log det V, for each row of random g's."""
    block = log_g[:, sums.block_g]
    root = np.linalg.cholesky(sums.zz + np.exp(-block)[:, None, None] * np.eye(block.shape[1]))
    log_det = 2 * np.log(root.diagonal(axis1=2, axis2=3)).sum(axis=2) + block.sum(axis=1)[:, None]
    whitened = (_invert_lower(root)[:, sums.pattern] @ sums.zd).reshape(
        len(log_g), -1, len(sums.dd)
    )
    # The sliver on the diagonal outweighs rounding, which at a huge g could leave a negative pivot.
    gram = sums.dd + np.diag(1e-13 * sums.dd.diagonal()) - whitened.mT @ whitened
    total = log_det @ sums.members
    if skip := len(sums.dense_g):
        dense = log_g[:, sums.dense_g]
        corner = gram[:, :skip, :skip] + np.exp(-dense)[:, None] * np.eye(skip)
        side = gram[:, :skip, skip:]
        gram = gram[:, skip:, skip:] - side.mT @ np.linalg.solve(corner, side)
        total += np.linalg.slogdet(corner)[1] + dense.sum(axis=1)
    return gram, total


def _invert_lower(root: Floats) -> Floats:
    """Forward substitution across a stack: several times faster than LAPACK on tiny matrices."""
    lower = np.ascontiguousarray(np.moveaxis(root, (-2, -1), (0, 1)))
    inverse = np.zeros_like(lower)
    for i in range(len(lower)):
        inverse[i, i] = 1 / lower[i, i]
        inverse[i, :i] = -np.einsum("k...,kj...->j...", lower[i, :i], inverse[:i, :i]) / lower[i, i]
    return np.ascontiguousarray(np.moveaxis(inverse, (0, 1), (-2, -1)))


def _spread(design: Design, units: Grouping) -> tuple[sparse.csr_array, Ints]:
    """The sparse design of all units' effects, and the term of each of one unit's columns."""
    blocks = [design.columns(term) for term in units.terms]
    values = np.hstack(blocks)
    rows, width = values.shape
    columns = units.codes[:, None] * width + np.arange(width)
    matrix = sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(rows + 1) * width), (rows, units.size * width)
    )
    return matrix, np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])


def _fewest_rows(rows: Floats) -> Floats:
    """The shortest matrix with the same cross-products."""
    if len(rows) == 1:
        return rows
    _, values, directions = np.linalg.svd(rows, full_matrices=False)
    needed = values > 1e-11 * values[0]
    return values[needed, None] * directions[needed]


def _check_noise(sums: CrossProducts, design: Design) -> None:
    """Data that the model fits exactly have no sigma, and their Bayes factors diverge."""
    inverse = np.linalg.pinv(sums.zz, rtol=1e-10, hermitian=True)
    flat = sums.zd.reshape(-1, len(sums.dd))
    rest = sums.dd - flat.T @ (inverse[sums.pattern] @ sums.zd).reshape(flat.shape)
    values, directions = np.linalg.eigh(rest[:-1, :-1])
    free = values > 1e-10 * sums.rows
    residual = rest[-1, -1] - np.sum((rest[-1, :-1] @ directions[:, free]) ** 2 / values[free])
    used = sums.members @ np.einsum("pij,pji->p", inverse, sums.zz) + free.sum()
    if sums.rows - used > 0.5 and residual < 1e-11 * sums.rows:
        cause = (
            "Are rows duplicated? Repeated rows of a subject and condition show no noise"
            if design.counts().max() > 1
            else "The differences between conditions have zero variance across subjects"
        )
        raise DataError(
            f"'{design.outcome}' follows exactly from the design. {cause}, so there is nothing to "
            "measure an effect against. Check that this is the measured outcome."
        )
