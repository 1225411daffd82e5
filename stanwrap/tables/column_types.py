"""Give each column of written cells its type, losing nothing that tells two values apart."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from stanwrap.tables.cells import ALWAYS_MISSING, Cells, Floats, fold, two_readings_message
from stanwrap.tables.layout import Sheet
from stanwrap.tables.levels import as_level, levels_of
from stanwrap.tables.table import Table

# Leading zeros, or more digits than a float holds: an ID that a number would not give back.
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")


def with_types(sheet: Sheet, decimal: str | None, na_labels: str | None) -> Table:
    table = Table(sheet.frame, sheet.origin, notes=sheet.notes)
    if not sheet.untyped:
        return table
    columns = {
        name: Cells.of(column)
        for name, column in sheet.frame.items()
        if pd.api.types.is_string_dtype(column.dtype)
    }
    numeric = {n: c for n, c in columns.items() if not c.is_word.any() or c.has_stray_words()}
    marks = set().union(*(cells.decimal_marks() for cells in numeric.values()))
    typed, ambiguous = dict(sheet.frame.items()), {}
    for name, cells in columns.items():
        is_factor = name in sheet.factors
        if name not in numeric:
            # Where labels are in quotes, NA without them is R's missing value.
            bare_na = (
                is_factor and not sheet.quotes_na and set(cells.values[cells.missing]) == {"NA"}
            )
            typed[name] = _labels(cells, na_labels or ("missing" if bare_na else None))
        elif _are_codes(cells):
            typed[name] = _text(cells, cells.missing)
        elif mark := decimal or cells.settle_decimal(marks, sheet.delimiter):
            typed[name] = _numbers(cells, cells.numbers(mark), is_factor)
        else:
            row, value = cells.first_row(cells.two_readings)
            ambiguous[name] = two_readings_message(name, value, table.name_rows([row]))
            typed[name] = _text(cells, cells.missing)
    frame = pd.DataFrame(typed, copy=False)
    frame.attrs = sheet.frame.attrs
    return replace(table, frame=frame, ambiguous=ambiguous)


def _are_codes(cells: Cells) -> bool:
    texts = [value for value in cells.values if isinstance(value, str)]
    # In a run of 2.1, 2.2 ... 2.10, even with gaps, the first and the last are different people.
    tenths = [text.removesuffix("10") for text in texts if text.endswith(".10")]
    known = set(texts) if tenths else set()
    numbered = any(sum(f"{stem}{i}" in known for i in range(1, 10)) > 4 for stem in tenths)
    return numbered or any(map(_CODE.fullmatch, texts))


def _numbers(cells: Cells, values: Floats, is_factor: bool) -> pd.Series:
    if cells.is_word.any():  # kept beside the numbers, to be reported if the column is used
        mixed = np.where(cells.is_word, cells.values, values.astype(object))
        return pd.Series(mixed[cells.codes], dtype=object)
    present = values[~cells.missing]
    if len(present) and all(isinstance(value, bool) for value in cells.values[~cells.missing]):
        return _truths(cells, values == 1)
    whole = bool(((present == np.round(present)) & (np.abs(present) < 2**53)).all())
    column = pd.Series(values[cells.codes])
    if whole and is_factor:
        levels, codes = np.unique(values, return_inverse=True)  # NaN sorts last
        codes = np.where(cells.missing, -1, codes)[cells.codes]
        return pd.Series(pd.Categorical.from_codes(codes, levels[~np.isnan(levels)].astype(int)))
    return column.astype("int64") if whole and not cells.missing.any() else column


def _labels(cells: Cells, na_labels: str | None) -> pd.Series:
    folded = np.array([fold(value) for value in cells.values], dtype=object)
    if set(folded[~cells.missing]) <= {"true", "false"}:
        return _truths(cells, folded == "true")
    if na_labels == "missing":
        return _text(cells, cells.missing)
    empty = np.array([value in ALWAYS_MISSING for value in folded], dtype=bool)
    column = _text(cells, empty)
    # A categorical's levels are taken at their word.
    keeps_na = na_labels == "keep" and (cells.missing & ~empty).any()
    return column.astype(pd.CategoricalDtype(levels_of(column))) if keeps_na else column


def _truths(cells: Cells, true: np.ndarray) -> pd.Series:
    column = pd.Series(true[cells.codes])
    absent = cells.missing[cells.codes]
    return column.astype("boolean").mask(absent) if absent.any() else column


def _text(cells: Cells, missing: np.ndarray) -> pd.Series:
    texts = [None if m else str(as_level(v)) for v, m in zip(cells.values, missing, strict=True)]
    return pd.Series(pd.array(texts, dtype="str").take(cells.codes))
