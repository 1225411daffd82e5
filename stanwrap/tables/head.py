"""The first rows of a grid, which show what each column holds and where the names are."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap.errors import DataError
from stanwrap.tables.cells import Cells, Floats
from stanwrap.tables.grids import HEAD_ROWS, Grid
from stanwrap.tables.table import Mask

type Rows = npt.NDArray[np.intp]


@dataclass(frozen=True)
class Head:
    """Arrays are rows by columns, except `regular` and `numeric`, which go by column."""

    rows: Rows
    filled: Mask
    number: Mask
    word: Mask
    sizes: Floats  # NaN where there is no number
    regular: Mask  # most rows fill it
    numeric: Mask  # it mostly holds numbers

    @classmethod
    def of(cls, grid: Grid, rows: Rows, most: int = HEAD_ROWS) -> "Head":
        rows = rows[:most]
        block = grid.cells[rows]
        cells = Cells.of(pd.Series(block.ravel(), dtype=object))
        codes = cells.codes.reshape(block.shape)
        filled = (cells.values != "")[codes]
        number, word = cells.is_number[codes], cells.is_word[codes]
        sizes = cells.numbers("," if cells.decimal_marks() == {","} else ".")[codes]
        body = slice(len(rows) // 2, None)  # safely below any titles
        regular = filled[body].mean(axis=0) >= 0.5
        numeric = number[body].sum(axis=0) > word[body].sum(axis=0)
        return cls(rows, filled, number, word, sizes, regular, numeric)

    @property
    def wordy(self) -> Mask:
        """Rows with words, and no numbers, where the data have numbers."""
        return self.word[:, self.numeric].any(axis=1) & ~self.number[:, self.numeric].any(axis=1)


def find_header(grid: Grid, rows: Rows) -> tuple[int, list[str]]:
    """The row of column names, and a note if that was not plain."""
    head = Head.of(grid, rows)
    needed = np.flatnonzero(head.regular)
    needed = needed[1:] if len(needed) > 1 else needed  # row names often have no heading
    full = head.filled[:, needed].all(axis=1)
    first = int(full.argmax())
    if not head.numeric.any():
        return head.rows[first], []

    # A title can be as wide as the table, but then an empty row or a "#" sets it apart.
    worded = head.word[:, head.numeric].any(axis=1)
    data_start = int((full & ~worded).argmax())
    block = grid.cells[head.rows]
    is_comment = np.array([str(cell).startswith("# ") for cell in block[:, 0]])
    gap_below = np.diff(head.rows, append=head.rows[-1]) > 1
    set_apart = np.append(False, (gap_below | is_comment)[:-1]) & ~gap_below & ~is_comment
    for index in np.flatnonzero((full & head.wordy & set_apart)[:data_start]):
        names = block[index, head.filled[index]]
        recur = (block[index + 1 :, head.filled[index]] == names).any()  # as labels do
        if len(set(names)) == len(names) and not recur:
            return head.rows[index], []
    if head.wordy[first]:
        return head.rows[first], []

    # The first full row has numbers. It is data, if a header with gaps in it stands above.
    widths = (head.filled.sum(axis=1) * head.wordy)[:first]
    if first and 2 * widths.max() >= head.regular.sum():
        return head.rows[widths.argmax()], []
    # Or conditions are named by numbers, as in "id,0,100,200".
    row, sizes = head.rows[first], head.sizes[first, head.number[first]]
    if worded[first]:
        return row, []
    if len(sizes) > 1 and (sizes == np.round(sizes)).all() and (sizes[1:] > sizes[:-1]).all():
        return row, [f"Took the numbers in {grid.name(row)} to be column names."]
    raise DataError(
        f"Found no column names: {grid.name(row)} looks like data. Put a line of names above it "
        f"or, if those are the names, say so: read_data(path, header={grid.lines[row]})."
    )


def has_content(cells: npt.NDArray[np.object_]) -> Mask:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return np.array([bool(str(value).strip()) for value in values], dtype=bool)[codes]
