"""Find the table in a grid of cells: its header, its rows, and what merely surrounds them.

Titles above the header hold no data. Any row below it that is left out is reported in a note.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanwrap.errors import DataError, listing
from stanwrap.tables.cells import tidy
from stanwrap.tables.grids import HEAD_ROWS, Grid
from stanwrap.tables.head import Head, Rows, find_header, has_content
from stanwrap.tables.intruders import data_rows
from stanwrap.tables.levels import as_level
from stanwrap.tables.table import Origin, distinct_names


@dataclass(frozen=True)
class Sheet:
    """One file's table. With `untyped`, its text is still as it was written."""

    frame: pd.DataFrame
    origin: Origin
    notes: tuple[str, ...] = ()
    untyped: bool = False
    delimiter: str | None = None
    factors: frozenset[str] = frozenset()  # columns in quotes, where numbers are not
    quotes_na: bool = False


def find_table(grid: Grid, header_line: int | None) -> Sheet:
    rows = _rows_with_content(grid)
    if len(rows) < 2:
        raise DataError(f"There are no data after {grid.name(rows[0] if len(rows) else 0)}.")
    if header_line is None:
        header, notes = find_header(grid, rows)
    elif header_line in grid.lines[rows]:
        header, notes = int(np.searchsorted(grid.lines, header_line)), []
    else:
        raise DataError(f"header={header_line} is not a line that has text. Lines count from 1.")
    body = rows[rows > header]
    names = [tidy(str(as_level(cell))) for cell in grid.cells[header]]
    if _has_row_names(grid, header, body):
        names = ["row name", *names[:-1]]
    else:
        _refuse_extra_cells(grid, header, body)

    body, skipped = data_rows(grid, header, body)
    notes = [*grid.notes, *notes, *skipped]
    if not len(body):
        raise DataError(f"There are no data after the header in {grid.name(header)}.")
    named = max(index for index, name in enumerate(names, 1) if name or index == 1)
    if len(short := body[grid.lengths[body] < named]):
        notes.append(
            f"There are fewer cells than column names in {listing(map(grid.name, short), 3)}. "
            "The last columns were taken to be empty there."
        )

    used = [i for i, name in enumerate(names) if name or has_content(grid.cells[body, i]).any()]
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


def _rows_with_content(grid: Grid) -> Rows:
    empty = np.arange(len(grid.cells))
    for column in grid.cells.T:
        empty = empty[~has_content(column[empty])]
    return np.setdiff1d(np.arange(len(grid.cells)), empty, assume_unique=True)


def _has_row_names(grid: Grid, header: int, body: Rows) -> bool:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    sampled = body[body < len(grid.quoted)]
    return bool(
        len(sampled)
        and (grid.lengths[body] == grid.lengths[header] + 1).all()
        and all(grid.quoted[row][:1] == [True] for row in (header, *sampled))
        and has_content(grid.cells[body, grid.lengths[header]]).any()
        and pd.Index(grid.cells[body, 0]).is_unique
    )


def _refuse_extra_cells(grid: Grid, header: int, body: Rows) -> None:
    named = np.flatnonzero(has_content(grid.cells[header]))[-1] + 1
    long = body[grid.lengths[body] > grid.lengths[header]]
    beyond = grid.cells[long, named:]
    if len(spilled := long[has_content(beyond.ravel()).reshape(beyond.shape).any(axis=1)]):
        raise DataError(
            f"There are {grid.lengths[spilled[0]]} cells in {grid.name(spilled[0])}, but "
            f"{named} column names in {grid.name(header)}. If a number or label there contains "
            f"'{grid.delimiter}', put it in quotes, or save the file with another separator. If "
            "the separator or the header was mistaken, give read_data's delimiter= or header=."
        )


def _quoted_columns(grid: Grid, header: int, body: Rows) -> list[int]:
    """R quotes names, text and factors, but not numbers. Quotes on everything say nothing."""
    sampled = [row for row in body[:HEAD_ROWS] if row < len(grid.quoted) - 1]
    sampled = [row for row in sampled if len(grid.quoted[row]) == grid.cells.shape[1]]
    if not sampled or not all(grid.quoted[header]):
        return []
    quoted = np.array([grid.quoted[row] for row in sampled])
    head = Head.of(grid, np.array(sampled))
    if not (head.number & ~quoted).any():
        return []
    bare = ((head.number | head.word) & ~quoted).any(axis=0)
    return np.flatnonzero(quoted.any(axis=0) & ~bare).tolist()
