"""Find the column names among a file's first lines, by what the rows below them look like."""

from dataclasses import dataclass

import numpy as np

from stanwrap.base.errors import DataError
from stanwrap.tables.cells import tidy
from stanwrap.tables.frames import Mask
from stanwrap.tables.levels import as_level
from stanwrap.tables.reader.grid import HEAD_ROWS, Grid, Profile, Rows

_MAX_PREAMBLE_RECORDS = 2  # rows of a little table above the data, such as the session's settings


@dataclass(frozen=True)
class Header:
    names: list[str]  # "" where a column has none
    rows: tuple[int, ...]  # of the grid; none if the user gave the names, and two if they are split
    first_below: int  # the row from which the data may start
    notes: tuple[str, ...] = ()


def find_header(grid: Grid, rows: Rows, line: int | None) -> Header:
    """`rows` are those with content, and `line` is the user's `header=`."""
    if line is not None:
        if line not in grid.lines[rows]:
            raise DataError(f"header={line} is not a line that has text. Lines count from 1.")
        row = int(np.searchsorted(grid.lines, line))
        return Header(_names(grid, row), (row,), row + 1)
    head = Profile.of(grid, rows[:HEAD_ROWS])
    position, notes = _position(grid, head)
    row = int(head.rows[position])
    return _in_two_rows(grid, head, position) or Header(_names(grid, row), (row,), row + 1, notes)


def given_header(grid: Grid, rows: Rows, names: list[str], line: int | None) -> Header:
    """For `names=`: the file has no header, or the one in `line` is to be replaced."""
    head = Profile.of(grid, rows[:HEAD_ROWS])
    if line is not None:
        replaced = find_header(grid, rows, line)
        return Header(names, replaced.rows, replaced.first_below)
    is_wide = 2 * head.filled.sum(axis=1) > head.regular.sum()
    is_data = (is_wide | head.number[:, head.numeric].any(axis=1)) & ~_are_comments(head)
    is_data &= ~head.wordy | (head.repeats[:, ~head.numeric & head.regular] > 1).any(axis=1)
    return Header(names, (), int(head.rows[is_data.argmax()]))


def _names(grid: Grid, row: int) -> list[str]:
    return [tidy(str(as_level(cell))) for cell in grid.cells[row]]


def _are_comments(head: Profile) -> Mask:
    return np.array([str(cell).startswith("# ") for cell in head.cells.values[head.codes[:, 0]]])


def _position(grid: Grid, head: Profile) -> tuple[int, tuple[str, ...]]:
    # Row names often have no heading, and R leaves out even its cell, at the other end.
    needed = np.flatnonzero(head.regular)
    needed = needed[1:] if len(needed) > 1 else needed
    full = head.filled[:, needed].all(axis=1)
    is_short = grid.lengths[head.rows] == grid.lengths[head.rows[-1]] - 1
    full |= (
        is_short & (head.filled.sum(axis=1) == grid.lengths[head.rows]) & _all_quoted(grid, head)
    )
    is_comment = _are_comments(head)
    if not head.numeric.any():
        return int((full & ~is_comment).argmax()), ()

    numbers = head.number[:, head.numeric].sum(axis=1)
    words = head.word[:, head.numeric].sum(axis=1)
    labels = ~head.numeric & head.regular & (np.median(head.repeats, axis=0) > 1)
    is_record = (numbers > words) & (2 * head.filled.sum(axis=1) > head.regular.sum())
    is_record &= ~is_comment & (head.repeats[:, labels] > 1).all(axis=1)
    chosen = _row_of_words(grid, head, full, is_record & ~head.has_odd_label, is_comment)
    if chosen is not None:
        return chosen, ()

    # No row has words throughout. The names may have gaps, or some may be numbers.
    first = int((full & ~is_comment).argmax())
    widths = (head.filled.sum(axis=1) * head.wordy * ~is_comment)[:first]
    if first and 2 * widths.max() >= head.regular.sum() and widths.max() > 1:
        return int(len(widths) - 1 - widths[::-1].argmax()), ()
    if words[first]:
        return first, ()
    row = head.rows[first]
    if names_conditions(head, first):
        return first, (f"Took the numbers in {grid.name(row)} to be column names.",)
    raise DataError(
        f"Found no column names: {grid.name(row)} looks like data. Give the names, as in "
        f'read_data(path, names=["id", "rt"]), or if those are they, header={grid.lines[row]}. '
        "If its cells were split wrongly, give delimiter=."
    )


def _all_quoted(grid: Grid, head: Profile) -> Mask:
    return np.array([row < len(grid.quoted) and all(grid.quoted[row]) for row in head.rows])


def _row_of_words(
    grid: Grid, head: Profile, full: Mask, is_record: Mask, is_comment: Mask
) -> int | None:
    """The first row of words, unless a later one is set apart from it and heads the real table."""
    after_gap = grid.after_gap(head.rows)
    above = np.cumsum(is_record)
    chosen = None
    for position in np.flatnonzero(full & head.wordy):
        filled = head.filled[position]
        names = head.codes[position, filled]
        copies = (head.codes[:, filled] == names).all(axis=1)
        if copies[:position].any() or (head.repeats[position, filled] > copies.sum()).any():
            continue  # a repeat of the header, or a row of data with a word among its numbers
        n_above, n_below = above[position], above[-1] - above[position]
        if chosen is None:
            is_first = not (is_record & full)[:position].any()
            fits = is_first or (n_above < n_below and (after_gap[position] or n_above < 2))
        else:
            is_apart = after_gap[position] or (
                not n_above and (is_comment[position - 1] or not head.wordy[position - 1])
            )
            is_distinct = len(set(names)) == len(names)
            is_permuted = set(names) == set(head.codes[chosen, head.filled[chosen]])
            is_small = n_above <= _MAX_PREAMBLE_RECORDS and 2 * n_above < n_below
            fits = is_apart and is_distinct and is_small and not is_permuted
        chosen = int(position) if fits else chosen
    return chosen


def names_conditions(head: Profile, position: int) -> bool:
    """Whether a row's numbers are levels, as in "id,0,100,200", and not one more person's data."""
    columns = head.number[position] & head.numeric
    sizes, below = head.sizes[position, columns], head.sizes[position + 1 :, columns]
    steps = np.diff(sizes)
    if len(sizes) < 2 or np.isnan(below).all(axis=0).any():
        return False
    lowest, highest = np.nanmin(below, axis=0), np.nanmax(below, axis=0)
    outside = np.maximum(lowest - sizes, sizes - highest) > highest - lowest
    is_foreign = len(below) > 1 and 2 * outside.sum() > len(sizes)
    if not ((steps > 0).all() or (steps < 0).all()):
        return bool(len(below) > 4 and outside.all() and head.has_odd_label[position])
    is_round = all(float(f"{size:.2g}") == size or size % 25 == 0 for size in sizes)
    is_series = is_round and (len(sizes) > 2 or ((sizes < lowest) | (sizes > highest)).any())
    return bool(is_foreign or (is_series and head.has_odd_label[position]))


def _in_two_rows(grid: Grid, head: Profile, position: int) -> Header | None:
    """Names such as "Congruent" above "pre" and "post", where one row leaves columns alike."""
    used = head.regular | head.filled[position]
    used[: head.key + 1] &= head.filled[position, : head.key + 1]

    def are_distinct(names: list[str]) -> bool:
        given = [name for name, is_used in zip(names, used, strict=True) if is_used]
        return all(given) and len(set(given)) == len(given)

    if are_distinct(_names(grid, head.rows[position])):
        return None
    for upper in (position - 1, position):
        lower = upper + 1
        if upper < 0 or lower >= len(head.rows) - 1:
            continue
        if lower != position and not (head.wordy[lower] or _is_numbered(head, lower)):
            continue
        top, bottom = (_names(grid, row) for row in head.rows[[upper, lower]])
        for column in range(1, len(top)):  # a heading spans the columns to its right
            top[column] = top[column] or (top[column - 1] if bottom[column] else "")
        names = [
            "_".join(dict.fromkeys(filter(None, pair))) for pair in zip(top, bottom, strict=True)
        ]
        if are_distinct(names):
            rows = (int(head.rows[upper]), int(head.rows[lower]))
            note = f"Joined {grid.name(*rows)} into the column names, such as '{names[-1]}'."
            return Header(names, rows, rows[1] + 1, (note,))
    return None


def _is_numbered(head: Profile, position: int) -> bool:
    """A lower row such as ",1,2,1,2", which has no ID where the rows below it have one."""
    key = head.key
    return bool(not head.filled[position, key] and head.filled[position + 1, key])
