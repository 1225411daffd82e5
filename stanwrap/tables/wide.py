"""From one column per cell of the design to one row per observation."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, listing
from stanwrap.tables.columns import find_column, has_codes, is_numeric, numbers
from stanwrap.tables.frames import VALUE_CODES, check_size
from stanwrap.tables.levels import Level, as_level
from stanwrap.tables.spellings import Spellings
from stanwrap.tables.table import Table

ROW_SUBJECT = "row_id"  # the subject column of a table that had none: its rows, counted from 1
_MIN_TRIAL_ROWS = 5  # with fewer rows to an ID, the numbering may restart in each group


def to_long(
    table: Table,
    cells: Mapping[str, Any] | Sequence[str],
    *,
    within: str | Sequence[str],
    outcome: str,
    subject: str | None = None,
) -> Table:
    """Stack the columns in `cells` as `outcome`, with a new column for each factor in `within`.

    Row r of a table with k cells becomes rows rk to rk + k - 1, in its earlier exclusions too, so
    that rows kept and rows left out still add up.
    """
    factors = [within] if isinstance(within, str) else list(within)
    design = _design(table, cells, factors)
    count = len(design)
    check_size(len(table.frame) * count, 0)
    others = table.frame.columns.difference(list(design))
    if subject is not None and find_column(table, subject) in design:
        raise DataError(f"Column '{subject}' cannot be both the subject and a cell of the design.")
    new = [*factors, outcome, *([ROW_SUBJECT] if subject is None else [])]
    if taken := [name for name in new if name in others or new.count(name) > 1]:
        raise DataError(
            f"The long table would have two columns named '{taken[0]}'. The outcome and each "
            "within factor need a name that no other column has."
        )

    def stack(wide: pd.DataFrame, outcomes: pd.Series | None) -> pd.DataFrame:
        carried = wide.drop(columns=list(design))
        if subject is None:
            carried[ROW_SUBJECT] = wide.index + 1
        row, cell = np.divmod(np.arange(len(wide) * count), count)
        long = carried.iloc[row].set_axis(_spread(wide.index.to_numpy(), count))
        for factor, levels in zip(factors, zip(*design.values(), strict=True), strict=True):
            long[factor] = pd.Categorical(levels, list(dict.fromkeys(levels)), ordered=True)[cell]
        long[outcome] = np.nan if outcomes is None else outcomes.array[cell * len(wide) + row]
        return long

    frame, unfiltered = stack(table.frame, _stacked(table, list(design))), None
    if table.unfiltered is not None:  # rows already left out may hold anything, so go unread
        unfiltered = stack(table.unfiltered, None).assign(**{outcome: frame[outcome]})
    stored = table.frame.attrs.get(VALUE_CODES, {})
    if pooled := {label: code for name in design for label, code in stored.get(name, {}).items()}:
        frame.attrs[VALUE_CODES] = {**stored, outcome: pooled}  # so that 99 is known as "Refused"
    origin = table.origin
    return replace(
        table,
        frame=frame,
        was_wide=True,
        unfiltered=unfiltered,
        origin=replace(
            origin, marks=origin.marks.repeat(count), phrase_codes=origin.phrase_codes.repeat(count)
        ),
        exclusions=tuple(
            replace(earlier, rows=tuple(_spread(np.array(earlier.rows), count).tolist()))
            for earlier in table.exclusions
        ),
    )


def refuse_repeated_ids(table: Table, subject: str, within: Sequence[str]) -> None:
    """In a table that was wide, two rows with one ID would make two people one.

    Call it on the rows that are kept. `within` are the columns that may tell one person's rows
    apart: the within factors, and any item. An ID with many rows has one for each trial.
    """
    if not table.was_wide:
        return
    subject = find_column(table, subject)
    person = Spellings.of(table.frame[subject], ids=True).categorical()
    keys = [person.codes, *(pd.factorize(table.frame[find_column(table, n)])[0] for n in within)]
    origin, rows = table.origin, table.frame.index
    # Two columns of one row may be the same cell, so count the user's own rows.
    source = pd.factorize(origin.marks[rows])[0] * len(origin.phrases) + origin.phrase_codes[rows]
    n_rows = pd.Series(source).groupby(keys).transform("nunique").to_numpy()
    repeated = (n_rows > 1) & (person.codes >= 0)
    if not repeated.any() or np.median(n_rows) >= _MIN_TRIAL_ROWS:
        return
    ids = dict.fromkeys(person[repeated].tolist())
    first = repeated & (person.codes == person.codes[repeated][0])
    places = rows[first][np.unique(source[first], return_index=True)[1]]
    raise DataError(
        f"A wide table has one row for each person, but in column '{subject}', "
        f"{listing(map(repr, ids))} {'has' if len(ids) == 1 else 'each have'} more than one, such "
        f"as {table.name_rows(places)}. If they are different people, give each their own ID, or "
        "leave out subject so that every row is a person. If they are one person's sessions or "
        "items, keep one with where, or name that column as the item. Delete a row that is a copy."
    )


def _spread(rows: np.ndarray, count: int) -> np.ndarray:
    return (rows[:, None] * count + np.arange(count)).ravel()


def _design(
    table: Table, cells: Mapping[str, Any] | Sequence[str], factors: list[str]
) -> dict[str, tuple[Level, ...]]:
    """Each column's level of every factor."""
    if not pd.api.types.is_list_like(cells) or not isinstance(cells, Sized) or len(cells) < 2:
        raise DataError(
            "A wide table needs at least two columns as cells, one for each condition, as in "
            f'cells=["pre", "post"], not {cells!r:.100}.'
        )
    pairs = cells.items() if isinstance(cells, Mapping) else [(name, name) for name in cells]
    design = {}
    for name, given in pairs:
        levels = tuple(map(as_level, given if isinstance(given, tuple | list) else [given]))
        if len(levels) != len(factors):
            raise DataError(
                f"Column '{name}' needs one level for each within factor ({listing(factors)}), "
                f"but was given {len(levels)}: {listing(levels)}. Give each column its levels, "
                'as in cells={"con_sit": ("con", "sit"), ...} or --cells con_sit=con,sit.'
            )
        if (column := find_column(table, name)) in design:
            raise DataError(f"Column '{column}' is given as a cell twice.")
        design[column] = levels
    return design


def _stacked(table: Table, names: list[str]) -> pd.Series:
    """The columns end to end. A stray word is reported here, under its own column's name."""
    if any(is_numeric(table, name) or has_codes(table, name) for name in names):
        return pd.Series(np.concatenate([numbers(table, name) for name in names]))
    return pd.concat([table.frame[name] for name in names])
