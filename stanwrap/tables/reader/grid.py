"""The reader's records: a file as a rectangle of cells, what its rows look like, and its table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap.base.errors import listing
from stanwrap.tables.cells import Cells, Floats
from stanwrap.tables.frames import Mask, Origin

type Rows = npt.NDArray[np.intp]

HEAD_ROWS = 400  # the header, and the habits of the program that wrote the file, are found in these


@dataclass(frozen=True)
class Grid:
    cells: npt.NDArray[np.object_]  # "" where empty
    lines: npt.NDArray[np.int64]  # where each row starts, counting from 1
    lengths: npt.NDArray[np.int64]  # fields in each row, before padding
    file: str
    unit: str = "line"  # or "row", in a workbook
    delimiter: str | None = None
    quoted: list[list[bool]] = field(default_factory=list)  # for the first rows
    quotes_na: bool = False  # whether "NA" occurs in quotes
    notes: tuple[str, ...] = ()

    def name(self, *rows: int) -> str:
        """Such as "line 3 of data.csv", or "lines 1 to 4, 9 of data.csv"."""
        lines = self.lines[list(rows)]
        runs = np.split(lines, np.flatnonzero(np.diff(lines) != 1) + 1)
        spans = (f"{run[0]} to {run[-1]}" if len(run) > 1 else run[0] for run in runs)
        return f"{self.unit}{'s' * (len(rows) > 1)} {listing(spans, 20)} of {self.file}"

    def skipped(self, rows: Iterable[int], why: str) -> list[str]:
        rows = list(rows)
        return [f"Skipped {self.name(*rows)}, as {why}."] if rows else []

    def after_gap(self, rows: Rows) -> Mask:
        """Which rows have more empty ones above them than is usual in this file."""
        steps = np.diff(rows)
        usual = np.quantile(steps, 0.25, method="lower") if len(steps) else 1
        return np.append(False, steps > usual)


@dataclass(frozen=True)
class Profile:
    """Some rows of a grid by the kind of their cells. Arrays are rows by columns."""

    rows: Rows
    cells: Cells
    codes: npt.NDArray[np.intp]  # equal for cells with the same tidy text

    @classmethod
    def of(cls, grid: Grid, rows: Rows) -> "Profile":
        block = grid.cells[rows]
        cells = Cells.of(pd.Series(block.ravel(), dtype=object))
        return cls(rows, cells, cells.codes.reshape(block.shape))

    @cached_property
    def filled(self) -> Mask:
        return (self.cells.values != "")[self.codes]

    @cached_property
    def number(self) -> Mask:
        return self.cells.is_number[self.codes]

    @cached_property
    def word(self) -> Mask:
        return (self.cells.is_word & ~self.cells.says_no_value)[self.codes]

    @cached_property
    def sizes(self) -> Floats:
        """NaN where there is no finite number."""
        sizes = self.cells.numbers("," if self.cells.decimal_marks() == {","} else ".")
        return np.where(np.abs(sizes) < 1e100, sizes, np.nan)[self.codes]

    def texts(self, row: int) -> list[str]:
        return [str(value) for value in self.cells.values[self.codes[row]]]

    @cached_property
    def _typical(self) -> Rows:
        """The rows that hold the later half of the cells, which are safely below any titles."""
        cells = np.cumsum(self.filled.sum(axis=1))
        return np.flatnonzero(cells > cells[-1] / 2)

    @cached_property
    def regular(self) -> Mask:
        """The columns that most rows fill."""
        return self.filled[self._typical].mean(axis=0) >= 0.5

    @cached_property
    def numeric(self) -> Mask:
        """The columns that mostly hold numbers."""
        if (numeric := self._mostly_numbers(self._typical)).any():
            return numeric
        return self._mostly_numbers(np.arange(len(self.rows)))  # remarks may outweigh a small table

    def _mostly_numbers(self, rows: Rows) -> Mask:
        return self.number[rows].sum(axis=0) > self.word[rows].sum(axis=0)

    @cached_property
    def wordy(self) -> Mask:
        """The rows with words, and no numbers, where the data have numbers."""
        return self.word[:, self.numeric].any(axis=1) & ~self.number[:, self.numeric].any(axis=1)

    @cached_property
    def repeats(self) -> npt.NDArray[np.intp]:
        """For each cell, how many of its column's cells are the same."""
        keys = self.codes.astype(np.int64) * self.codes.shape[1] + np.arange(self.codes.shape[1])
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return counts[inverse].reshape(keys.shape)

    @cached_property
    def key(self) -> int:
        """The column with which rows begin, where an ID or a label such as "Mean" would stand."""
        return int(self.regular.argmax())

    @cached_property
    def key_has_digits(self) -> Mask:
        codes, inverse = np.unique(self.codes[:, self.key], return_inverse=True)
        values = self.cells.values[codes]
        return np.array([any(map(str.isdigit, str(value))) for value in values])[inverse]

    @cached_property
    def has_odd_label(self) -> Mask:
        """The rows that begin unlike nearly all others: with a word among IDs, or with nothing."""
        filled, repeats = self.filled[:, self.key], self.repeats[:, self.key]
        in_margin = self.word[:, : self.key].any(axis=1)
        if self.numeric[self.key] or self.number[:, self.key].mean() >= 0.5:
            if not _could_be_ids(self.sizes[:, self.key]):  # so a word there is a stray one
                return np.logical_and.accumulate(in_margin[::-1])[::-1]
            odd = self.word[:, self.key]
        elif self.key_has_digits.mean() >= 0.5:
            odd = self.word[:, self.key] & ~self.key_has_digits
        else:
            odd = self.word[:, self.key] & (repeats == 1) & (np.median(repeats) > 1)
        is_usually_filled = (~filled).sum() <= max(3, len(odd) / 10) and filled.mean() > 0.6
        return odd | (~filled & (in_margin | is_usually_filled))


def _could_be_ids(numbers: Floats) -> bool:
    """Whole numbers that mostly rise, or that fill a range as 1 to 20 do in any order."""
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < 2 or (numbers % 1 != 0).mean() > 0.2:
        return False
    distinct = np.unique(numbers)
    is_run = len(distinct) > 9 and np.median(np.diff(distinct)) == 1
    is_even = np.ptp(np.quantile(np.unique(numbers, return_counts=True)[1], [0.1, 0.9])) < 1
    return bool((np.diff(numbers) >= 0).mean() > 0.75 or (is_run and is_even))


@dataclass(frozen=True)
class Sheet:
    """The table in one file, or in several that were joined."""

    frame: pd.DataFrame
    origin: Origin
    notes: tuple[str, ...] = ()
    untyped: frozenset[str] = frozenset()  # the columns whose text is still as it was written
    delimiter: str | None = None
    factors: frozenset[str] = frozenset()  # columns in quotes, where numbers are not
    quotes_na: bool = False
    ambiguous: Mapping[str, str] = field(default_factory=dict)  # as in `Table`


def has_content(cells: npt.NDArray[np.object_]) -> Mask:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return np.array([bool(str(value).strip()) for value in values], dtype=bool)[codes]
