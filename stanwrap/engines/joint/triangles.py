"""Many small triangular systems at once. The matrix's own axes come first; the rest broadcast.

Unlike LAPACK's, a matrix that fails gives NaN and leaves the others alone.
"""

import numpy as np

from stanwrap.arrays import Floats


def cholesky(matrix: Floats) -> Floats:
    root = np.zeros(matrix.shape)
    for b in range(len(matrix)):
        rest = matrix[b:, b] - (root[b:, :b] * root[b, :b]).sum(axis=1)
        root[b:, b] = rest / np.sqrt(rest[0])
    return root


def solve(root: Floats, right: Floats) -> Floats:
    """root \\ right, for a lower triangular root."""
    result = np.empty(np.broadcast_shapes(root.shape[1:], right.shape))
    for a in range(len(root)):
        result[a] = (right[a] - (root[a, :a] * result[:a]).sum(axis=0)) / root[a, a]
    return result


def solve_transposed(root: Floats, right: Floats) -> Floats:
    return solve(root.swapaxes(0, 1)[::-1, ::-1], right[::-1])[::-1]


def inverse(root: Floats) -> Floats:
    return solve(
        root[:, :, None], np.eye(len(root)).reshape(root.shape[:2] + (1,) * (root.ndim - 2))
    )


def times(matrix: Floats, vector: Floats) -> Floats:
    return np.einsum("ab...,b...->a...", matrix, vector)


def gram(matrix: Floats) -> Floats:
    """matrix' matrix."""
    return np.einsum("ca...,cb...->ab...", matrix, matrix)


def log_determinant(root: Floats) -> Floats:
    return np.log(np.diagonal(root, axis1=0, axis2=1)).sum(axis=-1)
