"""The one rule for which levels a column has, and in what order."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

type Level = bool | int | float | str


def as_level(value: Any) -> Level:
    """A cell as a plain label. 17.0 is subject 17: one missing ID turns a column into floats."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | float | np.integer | np.floating):
        return int(value) if float(value).is_integer() else float(value)
    return str(value)


def levels_of(column: pd.Series) -> tuple[Level, ...]:
    """The levels in use: in a categorical's own order, else sorted, never in row order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(map(as_level, column.cat.remove_unused_categories().cat.categories))
    return sort_levels({as_level(value) for value in column.dropna().unique()})


def sort_levels(levels: Iterable[Level], *, ignore_case: bool = False) -> tuple[Level, ...]:
    """Numbers by size, then text."""

    def key(level: Level) -> tuple[bool, Level]:
        if isinstance(level, str):
            return True, level.casefold() if ignore_case else level
        return False, level

    return tuple(sorted(levels, key=key))


def codes_of(column: pd.Series, levels: tuple[Level, ...]) -> npt.NDArray[np.intp]:
    """Each row's position in `levels`, or -1 where it is missing or not among them."""
    position = {level: code for code, level in enumerate(levels)}
    codes, values = pd.factorize(column)
    return np.array([*(position.get(as_level(value), -1) for value in values), -1])[codes]
