"""The two studies' data, under the column names that the lecture's models use."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from stanwrap.base.errors import DataError, listing
from stanwrap.batch.datasets import dataset_of, load_dataset
from stanwrap.batch.schema import DataSection
from stanwrap.batch.task import Dataset
from stanwrap.tables.cells import fold
from stanwrap.tables.columns import find_column, labels, numbers, with_labels
from stanwrap.tables.examples import with_pen_columns, with_weapon_columns
from stanwrap.tables.filters import drop_missing
from stanwrap.tables.table import Table
from stanwrap.tables.wide import ROW_SUBJECT, to_long

WEAPON_COLUMNS = ("Subject", "Prime", "Time")
PRIMES = ("Weapon", "Neutral")
PEN_COLUMNS = ("Participant", "Condition", "HappinessRating", "Trial")
PENS = ("PenInTeeth", "PenInLips", "NoPen")


def example(name: str) -> Dataset:
    return load_dataset(name, DataSection(example=name), Path())


def weapon_data(file: str | None, columns: Sequence[str], levels: Sequence[str]) -> Dataset:
    def arrange(table: Table) -> Table:
        names = list(columns)
        present = {fold(name) for name in table.frame}
        if fold(columns[1]) not in present and present >= set(map(fold, levels)):
            wide = table.frame[[find_column(table, level) for level in levels]]
            table = to_long(replace(table, frame=wide), list(wide), within="Prime", outcome="Time")
            names = [ROW_SUBJECT, "Prime", "Time"]
        table = _renamed(table, names, WEAPON_COLUMNS, levels, PRIMES)
        return replace(table, frame=with_weapon_columns(table))

    advice = (
        "Name a long file's columns with --weapon-columns SUBJECT PRIME TIME. Name the primes' "
        "labels, or a wide file's two columns, with --weapon-levels WEAPON NEUTRAL."
    )
    is_default = (tuple(columns), tuple(levels)) == (WEAPON_COLUMNS, PRIMES)
    return _study("weapon_prime", file, is_default, arrange, advice)


def pen_data(file: str | None, columns: Sequence[str], levels: Sequence[str]) -> Dataset:
    def arrange(table: Table) -> Table:
        table = _renamed(table, columns, PEN_COLUMNS, levels, PENS)
        return replace(table, frame=with_pen_columns(table))

    advice = (
        "Name its columns with --facial-columns PARTICIPANT CONDITION RATING TRIAL, and the "
        "conditions' labels with --facial-levels TEETH LIPS NONE."
    )
    is_default = (tuple(columns), tuple(levels)) == (PEN_COLUMNS, PENS)
    return _study("facial_feedback", file, is_default, arrange, advice)


def _study(
    name: str, file: str | None, is_default: bool, arrange: Callable[[Table], Table], advice: str
) -> Dataset:
    stand_in = example(name)
    if file is None:
        if not is_default:
            option = name.replace("_", "-")
            raise DataError(f"Columns and labels describe a file. Give it with --{option} FILE.")
        return stand_in
    read = load_dataset(name, DataSection(file=file), Path.cwd())
    try:
        table = arrange(read.table)
    except DataError as error:
        raise DataError(f"{file}: {error} {advice}") from None
    is_stand_in = list(read.files.values()) == list(stand_in.files.values())
    return dataset_of(name, table, read.files, is_stand_in)


def _renamed(
    table: Table,
    columns: Sequence[str],
    our_columns: Sequence[str],
    levels: Sequence[str],
    our_levels: Sequence[str],
) -> Table:
    """The columns are a person, a condition, and then numbers."""
    columns = [find_column(table, name) for name in columns]
    ours = dict(zip(map(fold, levels), our_levels, strict=True))
    if len(set(columns)) < len(columns) or len(ours) < len(levels):
        raise DataError("A column or a label is named twice.")
    person, condition, *measured = columns
    # Models can be compared only on the same rows, so a row that one cannot use goes for all.
    table = with_labels(drop_missing(table, columns), [person], ids=True)
    conditions = labels(table, condition).astype(str)
    if {fold(label) for label in conditions.unique()} != set(ours):
        raise DataError(
            f"'{condition}' should hold {listing(levels)}, but has {listing(conditions.unique())}."
        )
    values = [table.frame[person], conditions.map(lambda label: ours[fold(label)])]
    values += [pd.Series(numbers(table, name), table.frame.index) for name in measured]
    return replace(table, frame=pd.DataFrame(dict(zip(our_columns, values, strict=True))))
