"""Find the table in a grid of cells: its header, its rows, and what merely surrounds them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, listing
from stanwrap.tables.cells import Cells
from stanwrap.tables.frames import Origin, check_size, distinct_names
from stanwrap.tables.reader.grid import HEAD_ROWS, Grid, Profile, Rows, Sheet, has_content
from stanwrap.tables.reader.header import Header, find_header, given_header
from stanwrap.tables.reader.nondata_rows import data_rows

ROW_NAME = "row name"
_ID_COLUMNS = 3  # an ID that is written once for each person is sought among the first columns


def find_table(grid: Grid, header_line: int | None, names: list[str] | None) -> Sheet:
    rows = _rows_with_content(grid)
    if not len(rows):
        raise DataError(f"{grid.file} is empty.")
    if names is not None:
        header = given_header(grid, rows, names, header_line)
    elif len(rows) < 2:
        raise DataError(f"There are no data after {grid.name(rows[0])}.")
    else:
        header = find_header(grid, rows, header_line)
    preamble = np.setdiff1d(rows[rows < header.first_below], header.rows)
    body = rows[rows >= header.first_below]
    notes = [*grid.notes, *grid.skipped(preamble, "titles above the table"), *header.notes]
    if len(body):
        body, skipped = data_rows(grid, header, preamble, body, is_stated=header_line is not None)
        notes += skipped
    if not len(body):
        raise DataError(f"Found no rows of data in {grid.file}. {' '.join(notes)}".strip())
    check_size(len(body), 0)

    if names is not None:
        header = _with_width(grid, header, body)
    elif _has_row_names(grid, header.rows[-1], body):
        header = replace(header, names=[ROW_NAME, *header.names[:-1]])
        if not all(grid.quoted[header.rows[-1]]):
            notes.append(f"Took the first cell of each row of {grid.file} to be the row's name.")
    else:
        _refuse_extra_cells(grid, header, body)
    named = max(index for index, name in enumerate(header.names, 1) if name or index == 1)
    if len(short := body[grid.lengths[body] < named]):
        notes.append(
            f"There are fewer cells than column names in {grid.name(*short)}. "
            "The last columns were taken to be empty there."
        )

    all_names = distinct_names(name or f"column {i}" for i, name in enumerate(header.names, 1))
    used = [
        i for i, name in enumerate(header.names) if name or has_content(grid.cells[body, i]).any()
    ]
    columns = {all_names[i]: grid.cells[body, i] for i in used}
    if filled := _fill_down(columns):
        notes.append(
            f"Column {listing(map(repr, filled))} of {grid.file} has a value only in the first of "
            "each run of rows, so the rows below were given that value."
        )
    return Sheet(
        pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()}),
        Origin.of(pd.Index(grid.lines[body]), f"{grid.unit} {{}} of {grid.file}"),
        tuple(notes),
        untyped=frozenset(columns),
        delimiter=grid.delimiter,
        factors=frozenset(all_names[i] for i in _quoted_columns(grid, header, body)),
        quotes_na=grid.quotes_na,
    )


def _rows_with_content(grid: Grid) -> Rows:
    empty = np.arange(len(grid.cells))
    for column in grid.cells.T:
        if not len(empty := empty[~has_content(column[empty])]):
            break
    return np.setdiff1d(np.arange(len(grid.cells)), empty, assume_unique=True)


def _with_width(grid: Grid, header: Header, body: Rows) -> Header:
    """The user's names, checked against the cells, and with none for empty columns at the end."""
    width, given = grid.cells.shape[1], len(header.names)
    while width > given and not has_content(grid.cells[body, width - 1]).any():
        width -= 1
    if width != given:
        row = body[grid.lengths[body].argmax()]
        raise DataError(f"names has {given} names, but {grid.name(row)} has {width} cells.")
    return replace(header, names=header.names + [""] * (grid.cells.shape[1] - given))


def _has_row_names(grid: Grid, header: int, body: Rows) -> bool:
    """R's write.table starts each row with a name, for which the header has no cell."""
    sampled = body[body < len(grid.quoted)]
    if not len(sampled) or (grid.lengths[body] != grid.lengths[header] + 1).any():
        return False
    first = pd.Series(grid.cells[body, 0], dtype=object)
    if not (first.is_unique and has_content(grid.cells[body, grid.lengths[header]]).any()):
        return False
    if all(grid.quoted[row][:1] == [True] for row in (header, *sampled)):
        return True
    # Without quotes, the extra cell could be half of a number with a decimal comma.
    return grid.delimiter in ("\t", " ") and bool((np.diff(Cells.of(first).by_point) > 0).all())


def _refuse_extra_cells(grid: Grid, header: Header, body: Rows) -> None:
    named = max(index for index, name in enumerate(header.names, 1) if name or index == 1)
    long = body[grid.lengths[body] > grid.lengths[list(header.rows)].max()]
    beyond = grid.cells[long, named:]
    if len(spilled := long[has_content(beyond.ravel()).reshape(beyond.shape).any(axis=1)]):
        raise DataError(
            f"There are {grid.lengths[spilled[0]]} cells in {grid.name(spilled[0])}, but "
            f"{named} column names in {grid.name(*header.rows)}. If a number or label there "
            f"contains {grid.delimiter!r}, put it in quotes, or save the file with another "
            "separator. If the separator or the header was mistaken, give read_data's delimiter= "
            "or header=."
        )


def _quoted_columns(grid: Grid, header: Header, body: Rows) -> list[int]:
    """R quotes names, text and factors, but not numbers. Quotes on everything say nothing."""
    sampled = [row for row in body[:HEAD_ROWS] if row < len(grid.quoted)]
    sampled = [row for row in sampled if len(grid.quoted[row]) == grid.cells.shape[1]]
    if not sampled or not header.rows or not all(grid.quoted[header.rows[-1]]):
        return []
    quoted = np.array([grid.quoted[row] for row in sampled])
    head = Profile.of(grid, np.array(sampled))
    if not (head.number & ~quoted).any():
        return []
    bare = ((head.number | head.word) & ~quoted).any(axis=0)
    return np.flatnonzero(quoted.any(axis=0) & ~bare).tolist()


def _fill_down(columns: dict[str, np.ndarray]) -> list[str]:
    """Give every row the ID that stands only in each person's first, and name the columns filled.

    The columns beside the ID that are written no more often, such as a group or an age, go with it.
    """
    names = list(columns)
    place = next((i for i, n in enumerate(names[:_ID_COLUMNS]) if _heads_runs(n, columns)), None)
    if place is None:
        return []
    starts = has_content(columns[names[place]])
    if (place := place + 1) < len(names) and _heads_runs(names[place], columns):
        starts = starts | has_content(columns[names[place]])  # a group, and then the ID within it
    filled = []
    for position, name in enumerate(names):
        present = has_content(columns[name])
        if present.any() and not (present & ~starts).any():
            # Left of the ID an empty cell continues the group. Right of it, the value is missing.
            source = present if position < place else starts
            rows = np.maximum.accumulate(np.where(source, np.arange(len(source)), 0))
            columns[name] = columns[name][rows]
            filled.append(name)
        elif position >= place:
            break
    return filled


def _heads_runs(name: str, columns: dict[str, np.ndarray]) -> bool:
    """Whether a column's few values differ, and each begins a run of rows that is like the rest."""
    present = has_content(columns[name])
    starts = np.flatnonzero(present)
    runs = np.diff(starts, append=len(present))
    if not present[0] or len(starts) < 2 or (runs > 1).mean() < 0.75:
        return False
    labels = Cells.of(pd.Series(columns[name][starts], dtype=object))
    numbers = labels.numbers(".")[labels.is_number]
    if (
        len(labels.values) < len(starts)
        or labels.missing.any()
        or (numbers != np.round(numbers)).any()
    ):
        return False
    restarts = (  # such as the number of the trial, or the first condition
        has_content(cells).all() and np.array_equal(cells == cells[0], present)
        for cells in columns.values()
    )
    # Every other person may lack an age, so the runs alone are enough only in the first column.
    is_regular = (runs == np.median(runs)).mean() > 0.6 or runs.min() > 1
    return bool((is_regular and name == next(iter(columns))) or any(restarts))
