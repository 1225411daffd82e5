"""Array types, and the rule for working through big arrays in pieces."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

type Floats = npt.NDArray[np.float64]
type Ints = npt.NDArray[np.intp]

_CHUNK_VALUES = 1_000_000  # 8 MB: enough to hide Python's overhead, little enough to stay in cache


def chunks(count: int, width: int) -> Iterator[slice]:
    """Split `count` items of `width` numbers each into slices of a bounded size."""
    step = max(1, _CHUNK_VALUES // max(1, width))
    for start in range(0, count, step):
        yield slice(start, min(start + step, count))
