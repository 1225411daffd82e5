"""Rows below the header that are not data, and would pass for subjects or trials."""

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError
from stanwrap.tables.cells import fold
from stanwrap.tables.frames import Mask
from stanwrap.tables.levels import as_level
from stanwrap.tables.reader.grid import HEAD_ROWS, Grid, Profile, Rows, has_content
from stanwrap.tables.reader.header import Header, names_conditions
from stanwrap.tables.reader.summary_rows import summary_rows

_MAX_EXTRA_HEADERS = 3
_MAX_FOOTER_ROWS = 12
_MAX_PROFILED_CELLS = 200_000  # sheets that people annotate by hand are small


def data_rows(
    grid: Grid, header: Header, preamble: Rows, body: Rows, *, is_stated: bool
) -> tuple[Rows, list[str]]:
    """The rows that hold data, and a note on each kind that does not.

    `is_stated` says that the user named the header's line, and so chose among the file's tables.
    """
    notes: list[str] = []
    everything = body

    def skip(unwanted: Rows, why: str) -> None:
        nonlocal body
        notes.extend(grid.skipped(unwanted, why))
        body = np.setdiff1d(body, unwanted, assume_unique=True)

    extra = _extra_headers(grid, body) if header.rows else body[:0]
    skip(extra, "more header")
    repeats = _copies(grid, [*header.rows, *extra], body)
    skip(repeats, "a repeat of the header")
    skip(_titles_above(grid, repeats, preamble, body), "titles above a repeat of the header")
    if len(body) < 2:
        return body, notes

    profile = Profile.of(grid, _rows_to_profile(grid, body))
    # A block of rows starts after an empty row, or after anything that was skipped.
    after_gap = grid.after_gap(everything)
    starts = after_gap | np.append(False, ~np.isin(everything[:-1], body))
    starts = starts[np.searchsorted(everything, profile.rows)]
    second = _second_table(grid, header, profile, starts, body, is_stated)
    skip(body[body >= second], "another table below the data")
    if len(second_rows := profile.rows[profile.rows < second]) < len(profile.rows):
        profile, starts = Profile.of(grid, second_rows), starts[: len(second_rows)]

    is_summary = np.zeros(len(profile.rows), dtype=bool)
    if len(profile.rows) == len(body):
        is_summary = summary_rows(profile, starts)
    skip(profile.rows[is_summary], "a summary of other rows, such as their means")
    is_remark = _remarks(grid, profile, starts, is_summary) & ~is_summary
    skip(profile.rows[is_remark], "a remark")
    kept = ~is_summary & ~is_remark
    if is_summary[-_MAX_FOOTER_ROWS:].any():
        below = profile.rows[kept & (np.arange(len(kept)) > np.flatnonzero(is_summary)[-1])]
        if 0 < 2 * len(below) < len(body):
            notes.append(f"Kept {grid.name(*below)} as data, although a summary stands above.")
    return body, notes + _doubts(grid, profile, kept)


def _doubts(grid: Grid, profile: Profile, kept: Mask) -> list[str]:
    """A note on last rows with labels unlike all others: "pilot", or a statistic we do not know."""
    rows, is_odd = profile.rows[kept], profile.has_odd_label[kept]
    at_end = np.logical_and.accumulate(is_odd[::-1])[::-1]
    is_alone = (profile.word & (profile.repeats == 1))[kept, profile.key]
    if not (at_end & is_alone).any() or is_odd.sum() > at_end.sum() or (~is_odd).sum() < 4:
        return []
    return [
        f"Kept {grid.name(*rows[at_end & is_alone])} as data. The label is unlike those above, but "
        "the numbers are no summary of theirs. If this is not data, delete it."
    ]


def _rows_to_profile(grid: Grid, body: Rows) -> Rows:
    """All rows of a small table. Of a large one, its two ends, unless it ends oddly."""
    if len(body) * grid.cells.shape[1] <= _MAX_PROFILED_CELLS or len(body) <= 2 * HEAD_ROWS:
        return body
    ends = np.concatenate([body[:HEAD_ROWS], body[-HEAD_ROWS:]])
    is_odd = Profile.of(grid, ends).has_odd_label | grid.after_gap(body)[np.isin(body, ends)]
    return body if is_odd[-_MAX_FOOTER_ROWS:].any() else ends


def _folded(cells: np.ndarray) -> np.ndarray:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return np.array([fold(as_level(value)) for value in values], dtype=object)[codes]


def _copies(grid: Grid, originals: list[int], body: Rows) -> Rows:
    """Files joined end to end keep their headers."""
    copies = [body[:0]]
    for original in originals:
        names, rows = _folded(grid.cells[original]), body
        if not any(name[:1].isalpha() for name in names) and original == originals[0]:
            continue
        for column in np.argsort(names == "", kind="stable"):
            if not len(rows := rows[_folded(grid.cells[rows, column]) == names[column]]):
                break
        copies.append(rows)
    return np.unique(np.concatenate(copies))


def _titles_above(grid: Grid, repeats: Rows, preamble: Rows, body: Rows) -> Rows:
    """Joined files keep their preambles too, whose lines begin as the first file's do."""

    def shape(row: int) -> tuple[str, int]:
        first = "".join(c for c in fold(grid.cells[row, 0]) if c.isalpha())
        return first, int(has_content(grid.cells[row]).sum())

    known = {shape(row) for row in preamble}
    titles = []
    for end in np.unique(np.searchsorted(body, repeats)) if known else ():
        for row in body[max(end - len(preamble), 0) : end][::-1]:
            if shape(row) not in known or not shape(row)[0]:
                break
            titles.append(row)
    return np.unique(np.array(titles, dtype=np.intp))


def _extra_headers(grid: Grid, body: Rows) -> Rows:
    """Question texts, units or doses under the names. One stray word in a first row is not that."""
    head = Profile.of(grid, body[:HEAD_ROWS])
    max_rows = min(_MAX_EXTRA_HEADERS, len(body) - 1)
    for position in range(max_rows):
        if any(text.startswith('{"ImportId"') for text in head.texts(position)):  # Qualtrics
            return body[: position + 1]
    is_odd, count = head.has_odd_label, 0
    while count < max_rows and (
        _is_header_of_words(head, count) or (is_odd[count] and names_conditions(head, count))
    ):
        count += 1
    return body[:count]


def _is_header_of_words(head: Profile, position: int) -> bool:
    filled = head.filled[position]
    text = filled & ~head.numeric
    copies = (head.codes == head.codes[position]).all(axis=1).sum()
    if (head.repeats[position, text] > copies).any():
        return False
    if not head.wordy[position]:  # units such as "-"
        is_dashed = head.filled[position].sum() > 1 and not head.number[position].any()
        return bool(is_dashed and not head.word[position].any())
    signs = head.word[position, head.numeric].sum() + (head.regular & ~filled).sum()
    signs += (np.median(head.repeats[:, text], axis=0) > 1).sum()  # not one of a factor's levels
    is_person = head.word[position, 0] and not head.numeric[0] and not head.has_odd_label[position]
    is_absent = len(set(head.codes[position, head.numeric])) == 1  # "P01,absent,absent"
    return bool(signs >= 2 and not (is_person and is_absent and head.filled[position].all()))


def _second_table(
    grid: Grid, header: Header, profile: Profile, starts: Mask, body: Rows, is_stated: bool
) -> int:
    """The row at which other column names begin, or one past the last."""
    names = sorted(fold(name) for name in header.names if name)
    for position in np.flatnonzero(profile.word[:, profile.numeric].any(axis=1)).tolist():
        row, texts = int(profile.rows[position]), profile.texts(position)
        if sorted(fold(text) for text in texts if text) == names and not is_stated:
            raise DataError(
                f"The columns change their order in {grid.name(row)}. Put them in one order, or "
                'save the parts as files and read them together: read_data("parts/*.csv").'
            )
        words = set(profile.codes[position, profile.numeric & profile.word[position]])
        if not (starts[position] and profile.wordy[position] and len(words) > 1 and position):
            continue
        below = int((body >= row).sum())
        if is_stated or (below <= _MAX_FOOTER_ROWS and 2 * below < len(body)):
            return row
        raise DataError(
            f"Another table begins in {grid.name(row)}. Say which to read by the line of its "
            f"column names: read_data(path, header={grid.lines[row]}), or the first one's."
        )
    return len(grid.cells)


def _remarks(grid: Grid, profile: Profile, starts: Mask, is_summary: Mask) -> Mask:
    """Comments and section titles, and last rows that stand apart and are no record."""
    widths, is_odd = profile.filled.sum(axis=1), profile.has_odd_label
    first_cells = profile.cells.values[profile.codes[:, 0]]
    is_comment = np.array([str(cell).startswith("# ") for cell in first_cells])
    is_comment &= is_comment.mean() < 0.5
    if profile.regular.sum() < 2:
        return is_comment
    is_text = ~profile.number.any(axis=1) & profile.word.any(axis=1)
    is_new = ((profile.repeats == 1) | ~profile.filled).all(axis=1)
    is_stray = ~profile.filled[:, profile.regular].any(axis=1) & (widths.mean() > 1.5)
    is_stray &= np.logical_and.accumulate(is_stray[::-1])[::-1]
    lengths = grid.lengths[profile.rows]
    is_unsplit, is_short = lengths == 1, lengths < lengths[0]
    is_title = is_odd & (is_new | profile.filled[:, profile.key])
    remarks = is_comment | ((widths == 1) & is_text & (is_title | is_unsplit | is_stray))

    # What follows the last gap is a footer if none of it is like the rows above.
    is_foreign = remarks | is_summary | (is_text & is_new & profile.numeric.any())
    is_foreign |= is_odd & (is_short | (is_new & (2 * widths <= profile.regular.sum() + 1)))
    is_foreign |= is_odd & is_stray
    tail = len(widths) - int(np.append(~is_foreign[::-1], True).argmax())
    apart = tail + np.flatnonzero(
        (starts | is_summary | remarks | (is_odd & is_text & is_new))[tail:]
    )
    if tail and len(apart):
        remarks[apart[0] :] = True
    return remarks
