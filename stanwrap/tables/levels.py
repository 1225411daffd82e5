"""The one rule for which levels a column has, and in what order."""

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
    found = {as_level(value) for value in column.dropna().unique()}
    return tuple(sorted(found, key=lambda level: (isinstance(level, str), level)))


def codes_of(column: pd.Series, levels: tuple[Level, ...]) -> npt.NDArray[np.intp]:
    """Each row's position in `levels`, or -1 where it is missing or not among them."""
    position = {level: code for code, level in enumerate(levels)}
    codes, values = pd.factorize(column)
    return np.array([*(position.get(as_level(value), -1) for value in values), -1])[codes]
