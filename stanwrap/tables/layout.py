"""Find the table in a grid of cells: its header, its rows, and what merely surrounds them.

Titles above the header hold no data. Any row below it that is left out is reported in a note.
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap.errors import DataError, listing
from stanwrap.tables.cells import Cells, fold, tidy
from stanwrap.tables.grids import HEAD_ROWS, Grid
from stanwrap.tables.levels import as_level
from stanwrap.tables.table import Mask, Origin, distinct_names

type Rows = npt.NDArray[np.intp]

_MOST_EXTRA_HEADERS = 3
_SUMMARIES = frozenset(
    {"total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "stdev", "sem"}
)


@dataclass(frozen=True)
class Sheet:
    """One file's table. With `untyped`, its cells are still as they were written."""

    frame: pd.DataFrame
    origin: Origin
    notes: tuple[str, ...] = ()
    untyped: bool = False
    delimiter: str | None = None
    factors: frozenset[str] = frozenset()  # columns in quotes, where numbers are not
    quotes_na: bool = False


@dataclass(frozen=True)
class _Head:
    """The first rows that are not empty, and what is usual for each column."""

    rows: Rows
    filled: Mask
    number: Mask
    word: Mask
    regular: Mask  # columns that most rows fill
    numeric: Mask  # columns that mostly hold numbers

    @classmethod
    def of(cls, grid: Grid, rows: Rows) -> "_Head":
        rows = rows[:HEAD_ROWS]
        block = grid.cells[rows]
        cells = Cells.of(pd.Series(block.ravel(), dtype=object))
        codes = cells.codes.reshape(block.shape)
        filled, number, word = (
            (cells.values != "")[codes],
            cells.is_number[codes],
            cells.is_word[codes],
        )
        body = slice(len(rows) // 2, None)
        regular = filled[body].mean(axis=0) >= 0.5
        numeric = number[body].sum(axis=0) > word[body].sum(axis=0)
        return cls(rows, filled, number, word, regular, numeric)

    @property
    def wordy(self) -> Mask:
        """Rows with words, and no numbers, where the data have numbers."""
        return self.word[:, self.numeric].any(axis=1) & ~self.number[:, self.numeric].any(axis=1)


def find_table(grid: Grid, header_line: int | None) -> Sheet:
    rows = _rows_with_content(grid)
    if len(rows) < 2:
        raise DataError(f"There are no data after {grid.name(rows[0] if len(rows) else 0)}.")
    if header_line is None:
        header = _find_header(grid, _Head.of(grid, rows))
    elif header_line in grid.lines[rows]:
        header = int(np.searchsorted(grid.lines, header_line))
    else:
        raise DataError(f"header={header_line} is not a line that has text. Lines count from 1.")
    body = rows[rows > header]
    names = [tidy(str(as_level(cell))) for cell in grid.cells[header]]
    if _has_row_names(grid, header, body):
        names = ["row name", *names[:-1]]
    else:
        _refuse_extra_cells(grid, header, body)

    notes = list(grid.notes)
    for find, what in (
        (_repeated_headers, "a repeat of the header"),
        (_extra_headers, "more header"),
        (_footers, "a summary or remark below the data"),
    ):
        if len(body) and len(unwanted := find(grid, header, body)):
            notes.append(f"Skipped {listing(map(grid.name, unwanted), 3)}, as {what}.")
            body = np.setdiff1d(body, unwanted, assume_unique=True)
    if not len(body):
        raise DataError(f"There are no data after the header in {grid.name(header)}.")
    named = max(index for index, name in enumerate(names, 1) if name or index == 1)
    if len(short := body[grid.lengths[body] < named]):
        notes.append(
            f"There are fewer cells than column names in {listing(map(grid.name, short), 3)}. "
            "The last columns were taken to be empty there."
        )

    used = [i for i, name in enumerate(names) if name or _has_content(grid.cells[body, i]).any()]
    all_names = distinct_names(name or f"column {i}" for i, name in enumerate(names, 1))
    columns = {all_names[i]: pd.Series(grid.cells[body, i], dtype=object) for i in used}
    return Sheet(
        pd.DataFrame(columns, copy=False),
        Origin.of(pd.Index(grid.lines[body]), grid.phrase),
        tuple(notes),
        untyped=True,
        delimiter=grid.delimiter,
        factors=frozenset(all_names[i] for i in _quoted_columns(grid, header, body)),
        quotes_na=grid.quotes_na,
    )


def _has_content(cells: npt.NDArray[np.object_]) -> Mask:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return np.array([bool(str(value).strip()) for value in values], dtype=bool)[codes]


def _rows_with_content(grid: Grid) -> Rows:
    empty = np.arange(len(grid.cells))
    for column in grid.cells.T:
        empty = empty[~_has_content(column[empty])]
    return np.setdiff1d(np.arange(len(grid.cells)), empty, assume_unique=True)


def _find_header(grid: Grid, head: _Head) -> int:
    """The first row that names all the regular columns, or else the fullest above the data."""
    needed = np.flatnonzero(head.regular)
    needed = needed[1:] if len(needed) > 1 else needed  # row names often have no heading
    full = head.filled[:, needed].all(axis=1)
    first = int(full.argmax())
    wordy = head.wordy
    if not head.numeric.any():
        return head.rows[first]
    if wordy[first]:
        # A title with commas in it can be as wide as the table, but a gap sets it apart.
        for later in range(first + 1, len(full)):
            if not wordy[later] and full[later]:
                break
            if wordy[later] and full[later] and head.rows[later] > head.rows[later - 1] + 1:
                return head.rows[later]
        return head.rows[first]
    # Below a line such as "Date,2024,3" the real header may still follow.
    later = np.flatnonzero(wordy & full & head.word[:, needed].all(axis=1))
    if len(later) and head.rows[later[0]] > head.rows[later[0] - 1] + 1 and later[0] < 10:
        above = head.number[: later[0]][:, head.numeric].all(axis=1)
        if not above.any():
            return head.rows[later[0]]
    width = head.filled[:first].sum(axis=1) * wordy[:first]
    if first and 2 * width.max() > head.regular.sum():
        return head.rows[width.argmax()]
    names = grid.cells[head.rows[first]]
    sizes = Cells.of(pd.Series(names[head.number[first]], dtype=object)).numbers(".")
    # Conditions may be numbers, as in "id,0,100,200"; so may a missing header's first subject.
    if head.word[first, head.numeric].any() or _are_steps(sizes):
        return head.rows[first]
    raise DataError(
        f"Found no column names: {grid.name(head.rows[first])} looks like data. Put a line of "
        "names above it or, if those are the names, say so: "
        f"read_data(path, header={grid.lines[head.rows[first]]})."
    )


def _are_steps(sizes: npt.NDArray[np.float64]) -> bool:
    return len(sizes) > 2 and np.isfinite(sizes).all() and len(set(np.diff(sizes))) == 1


def _has_row_names(grid: Grid, header: int, body: Rows) -> bool:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    sampled = body[body < len(grid.quoted)]
    return bool(
        len(sampled)
        and (grid.lengths[body] == grid.lengths[header] + 1).all()
        and all(grid.quoted[row][:1] == [True] for row in (header, *sampled))
        and _has_content(grid.cells[body, grid.lengths[header]]).any()
        and pd.Index(grid.cells[body, 0]).is_unique
    )


def _refuse_extra_cells(grid: Grid, header: int, body: Rows) -> None:
    named = np.flatnonzero(_has_content(grid.cells[header]))[-1] + 1
    long = body[grid.lengths[body] > grid.lengths[header]]
    beyond = grid.cells[long, named:]
    if len(spilled := long[_has_content(beyond.ravel()).reshape(beyond.shape).any(axis=1)]):
        raise DataError(
            f"There are {grid.lengths[spilled[0]]} cells in {grid.name(spilled[0])}, but "
            f"{named} column names in {grid.name(header)}. If a number or label there contains "
            f"'{grid.delimiter}', put it in quotes, or save the file with another separator. If "
            "the separator or the header was mistaken, give read_data's delimiter= or header=."
        )


def _repeated_headers(grid: Grid, header: int, body: Rows) -> Rows:
    """Files joined end to end keep their headers."""
    if not any(isinstance(name, str) and name[:1].isalpha() for name in grid.cells[header]):
        return body[:0]
    for index, name in enumerate(grid.cells[header]):
        if not len(body := body[grid.cells[body, index] == name]):
            break
    return body


def _extra_headers(grid: Grid, header: int, body: Rows) -> Rows:
    """Question texts or units under the names. One stray word in a first row is not that."""
    head = _Head.of(grid, body)
    block = grid.cells[head.rows]
    for row in range(min(_MOST_EXTRA_HEADERS, len(block))):
        if any(str(cell).startswith('{"ImportId"') for cell in block[row]):  # Qualtrics
            return body[: row + 1]
    count = 0
    while count < min(_MOST_EXTRA_HEADERS, len(block) - 1) and head.wordy[count]:
        filled, below = head.filled[count], block[count + 1 :]
        text = np.flatnonzero(filled & ~head.numeric)
        if any(block[count, i] in below[:, i] for i in text):
            break
        signs = head.word[count, head.numeric].sum() + (head.regular & ~filled).sum()
        signs += sum(2 * len(set(below[:, i])) <= len(below) for i in text)  # not one of its levels
        if signs < 2:
            break
        count += 1
    return body[:count]


def _footers(grid: Grid, header: int, body: Rows) -> Rows:
    """Last rows such as "Mean,412,420", which would pass for one more subject, and remarks."""
    count = 0
    while count < min(10, len(body) - 1):
        row = body[-count - 1]
        filled = np.flatnonzero(_has_content(grid.cells[row]))
        first = grid.cells[row, filled[0]]
        set_apart = (np.diff(body[-11 : len(body) - count]) > 1).any() or grid.lengths[row] == 1
        remark = (
            len(filled) == 1
            and _has_content(grid.cells[header]).sum() > 1
            and set_apart
            and Cells.of(pd.Series([first], dtype=object)).is_word[0]
        )
        summary = fold(first).rstrip(":") in _SUMMARIES
        if not (remark or summary) or first in grid.cells[body[: -count - 1], filled[0]]:
            break
        count += 1
    return body[len(body) - count :]


def _quoted_columns(grid: Grid, header: int, body: Rows) -> list[int]:
    """R quotes names, text and factors, but not numbers. Quotes on everything say nothing."""
    sampled = [row for row in body[:HEAD_ROWS] if row < len(grid.quoted) - 1]
    sampled = [row for row in sampled if len(grid.quoted[row]) == grid.cells.shape[1]]
    if not sampled or not all(grid.quoted[header]):
        return []
    quoted = np.array([grid.quoted[row] for row in sampled])
    head = _Head.of(grid, np.array(sampled))
    if not (head.number & ~quoted).any():
        return []
    bare = ((head.number | head.word) & ~quoted).any(axis=0)
    return np.flatnonzero(quoted.any(axis=0) & ~bare).tolist()
