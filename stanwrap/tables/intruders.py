"""Rows below the header that are not data, and would pass for subjects or trials."""

import numpy as np
import pandas as pd

from stanwrap.errors import listing
from stanwrap.tables.cells import Cells, fold
from stanwrap.tables.grids import Grid
from stanwrap.tables.head import Head, Rows, has_content

_MOST_ROWS_AVERAGED = 2_000  # sheets that people add up by hand are small
_MOST_EXTRA_HEADERS = 3
_SUMMARIES = frozenset(
    {"total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "stdev", "sem"}
)


def data_rows(grid: Grid, header: int, body: Rows) -> tuple[Rows, list[str]]:
    """The rows that hold data, and a note on each kind that does not."""
    notes = []
    for find, what in (
        (_repeated_headers, "a repeat of the header"),
        (_extra_headers, "more header"),
        (_footers, "a summary or remark below the data"),
        (_averages, "summaries that begin with the means of the columns"),
    ):
        if len(body) and len(unwanted := find(grid, header, body)):
            notes.append(f"Skipped {listing(map(grid.name, unwanted), 3)}, as {what}.")
            body = np.setdiff1d(body, unwanted, assume_unique=True)
    return body, notes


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
    head = Head.of(grid, body)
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
        filled = np.flatnonzero(has_content(grid.cells[row]))
        first = grid.cells[row, filled[0]]
        set_apart = (np.diff(body[-11 : len(body) - count]) > 1).any() or grid.lengths[row] == 1
        remark = (
            len(filled) == 1
            and has_content(grid.cells[header]).sum() > 1
            and set_apart
            and Cells.of(pd.Series([first], dtype=object)).is_word[0]
        )
        summary = fold(first).rstrip(":") in _SUMMARIES
        if not (remark or summary) or first in grid.cells[body[: -count - 1], filled[0]]:
            break
        count += 1
    return body[len(body) - count :]


def _averages(grid: Grid, header: int, body: Rows) -> Rows:
    """A row of =AVERAGE() with no label, and the few rows of other statistics under it."""
    if not 6 <= len(body) <= _MOST_ROWS_AVERAGED:
        return body[:0]
    sizes = Head.of(grid, body, most=len(body)).sizes
    for row in range(max(5, len(body) - 4), len(body)):
        given = np.isfinite(sizes[row])
        above = np.ma.masked_invalid(sizes[:row, given])
        with np.errstate(all="ignore"):
            means, spread = above.mean(axis=0), np.ma.ptp(above, axis=0)
            error = np.ma.filled(np.abs(sizes[row, given] - means) / spread, np.inf)
        # A subject can score a round mean by chance. So the match must be exact to many digits,
        # unless an empty row, the only one, says that the data have ended.
        after_gap = body[row] - body[row - 1] > 1 and body[row - 1] - body[0] == row - 1
        long_digits = (np.round(sizes[row, given], 3) != sizes[row, given]).any()
        if given.sum() > 1 and error.max() < (0.01 if after_gap else 1e-6 * long_digits):
            return body[row:]
    return body[:0]
