"""What the user asked of a table, as plain values that can be saved and varied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd

from stanwrap.base.errors import ModelError
from stanwrap.dependent.design import check_factor_counts
from stanwrap.tables.levels import Level

type Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Request:
    """The arguments of `dependent_test` that describe the design and its model."""

    outcome: str
    subject: str | None = None
    within: tuple[str, ...] = ()
    between: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    item: str | None = None
    levels: Mapping[str, Sequence[Level]] | None = None
    against: float | None = None
    family: str | None = None
    link: str | None = None
    bounds: tuple[float, float] | None = None
    trials: str | int | None = None
    response: str | None = None
    signal: str | None = None
    deadline: float | None = None
    vary: tuple[str, ...] | None = None
    priors: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        check_factor_counts(self.within, self.between)
        if not (self.within or self.between or self.against is not None):
            raise ModelError(
                "There is nothing to test. Name the column that holds the conditions as within or "
                "between, or give a value to test the mean against, as in against=0.5."
            )
        if pd.api.types.is_list_like(self.item):
            raise ModelError("item is one column. Join several into one, or write a formula.")
        for name, value in (("against", self.against), ("deadline", self.deadline)):
            if not (value is None or (isinstance(value, Real) and math.isfinite(value))):
                raise ModelError(f"{name} must be a number, not {value!r}.")
        trials = self.trials
        if not (isinstance(trials, str | None) or (isinstance(trials, Integral) and trials > 0)):
            raise ModelError(f"trials must be a column, or a whole number above 0, not {trials!r}.")


def listed(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    return tuple(str(name) for name in (names if pd.api.types.is_list_like(names) else [names]))
