"""From the user's table to the clean rows of an analysis, and what is reported of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanwrap.analyses.record import Sample
from stanwrap.analyses.request import Request
from stanwrap.base.errors import DataError
from stanwrap.language.rows import with_numbers
from stanwrap.numerics.arrays import Floats, Ints
from stanwrap.report import prose
from stanwrap.tables.cells import fold
from stanwrap.tables.columns import find_column, is_numeric, with_labels, with_levels
from stanwrap.tables.derive import made_from, with_derived
from stanwrap.tables.exclusions import with_people
from stanwrap.tables.filters import drop_missing, keep
from stanwrap.tables.missing import settle_missing, with_missing
from stanwrap.tables.table import Data, Table, as_table

_ID_NAME = re.compile(r"(subj(ect)?|sub|participant|person|patient|pp|pno|pid|id)[\W_]*(id|nr|no)?")


@dataclass(frozen=True, eq=False)
class Rows:
    table: Table
    subject: tuple[str, ...] = ()  # without one, each row is a person

    def name(self, given: str) -> str:
        return find_column(self.table, given)

    def values(self, given: str) -> Floats:
        return self.table.frame[self.name(given)].to_numpy(float)

    @property
    def person(self) -> Ints:
        if not self.subject:
            return np.arange(len(self.table.frame))
        return self.table.frame.groupby(list(self.subject), observed=True).ngroup().to_numpy()

    def require(self, least: int, count: int, what: str) -> None:
        if count < least:
            lost = "".join(f" {exclusion}." for exclusion in self.sample().left_out)
            raise DataError(f"This analysis needs at least {least} {what}, and has {count}.{lost}")

    def refuse_constant(self, *names: str) -> None:
        for name in map(self.name, names):
            if self.table.frame[name].nunique() < 2:
                raise DataError(f"'{name}' is the same in every row, so nothing can vary with it.")

    def refuse_unnamed_subject(self) -> None:
        for name, column in () if self.subject else self.table.frame.items():
            if _ID_NAME.fullmatch(fold(name)) and column.dropna().duplicated().any():
                raise DataError(
                    f"Several rows have the same '{name}', and one person's rows must not count as "
                    f'several people. Give subject="{name}". If every row is another person, drop '
                    "or rename that column."
                )

    def sample(self, *notes: str) -> Sample:
        subject = self.subject[0] if len(self.subject) == 1 else None
        table = with_people(self.table, subject, ids=self.subject)
        left_out = table.exclusions
        dropped = "; ".join(str(each) for each in left_out if each.cause != "rule")
        return Sample(
            rows=len(table.frame),
            people=len(set(self.person)),
            left_out=tuple(map(str, left_out)),
            exclusions=prose.exclusions(left_out, len(table.whole.frame)),
            notes=(*table.notes, *filter(None, notes)),
            dropped=dropped,
            is_synthetic=bool(table.frame.attrs.get("synthetic")),
        )


def read_rows(
    data: Data,
    request: Request,
    numbers: Sequence[str],
    either: Sequence[str] = (),
    ids: Sequence[str] = (),
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Rows:
    """A column of `either` ends as floats, or as a categorical if it holds labels."""
    measured = made_from(numbers, request.derive)
    table = with_missing(as_table(data), request.missing, outcomes=measured, ids=ids)
    known = [name for name in table.frame if fold(name) in map(fold, ids)]  # or else derived
    table = with_derived(table, request.derive, ids=known)
    numbers, either, ids = (
        [find_column(table, n) for n in part] for part in (numbers, either, ids)
    )
    used = [*numbers, *either, *ids]
    if repeated := [name for name in used if used.count(name) > 1]:
        raise DataError(f"'{repeated[0]}' is named twice. Each column can have only one role.")
    table = drop_missing(with_levels(keep(table, request.where, ids=ids or None), levels), used)
    numbers += [name for name in either if is_numeric(table, name)]
    table = settle_missing(table, numbers)
    for name in numbers:
        table = with_numbers(table, name)
    table = with_labels(table, [name for name in either if name not in numbers])
    return Rows(with_labels(table, ids, ids=True), tuple(ids))


def means_by(person: Ints, values: Floats) -> Floats:
    """Of each column of (rows, columns): a row for each person."""
    return pd.DataFrame(values).groupby(person).mean().to_numpy()


def varies(deviations: Floats, values: Floats) -> np.ndarray:
    """For each column, whether its deviations are more than the rounding of its values."""
    return np.abs(deviations).max(axis=0) > 1e-12 * np.abs(values).max(axis=0)
