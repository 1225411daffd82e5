"""SPSS and Parquet files, whose columns already have names and types."""

import importlib
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pandas as pd

from stanwrap.errors import DataError, listing
from stanwrap.tables.columns import VALUE_CODES
from stanwrap.tables.layout import Sheet
from stanwrap.tables.levels import as_level
from stanwrap.tables.table import Origin, as_table, check_size


def spss_sheet(path: Path) -> Sheet:
    pyreadstat = _extra("pyreadstat", "spss", path)
    try:
        _, meta = pyreadstat.read_sav(path, metadataonly=True)
        check_size(meta.number_rows or 0, meta.number_columns)
        frame, meta = pyreadstat.read_sav(path)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as e:
        raise DataError(f"Cannot read {path.name} as an SPSS file ({e}).") from None
    codes, unlabelled = {}, []
    for name, label_of in meta.variable_value_labels.items():
        found = set(frame[name].dropna()) - {""}
        in_use = {code: label for code, label in label_of.items() if code in found}
        # A scale with only its ends labelled is numbers; and two codes never become one level.
        if len(set(in_use.values())) < len(found):
            unlabelled += [name] if in_use else []
            continue
        in_use = _whole_scale(label_of, in_use)
        frame[name] = pd.Categorical(
            frame[name].map(in_use),
            categories=list(in_use.values()),
            ordered=meta.variable_measure.get(name) == "ordinal",
        )
        if not any(isinstance(code, str) for code in in_use):
            codes[name] = {label: as_level(code) for code, label in in_use.items()}
    if codes:
        frame.attrs[VALUE_CODES] = codes
    note = (
        f"Kept the codes of {listing(unlabelled)} in {path.name}, since not every value has a "
        "label of its own. Check that none of them stands for a missing value."
    )
    sheet = _sheet(frame, f"case {{}} of {path.name}", (note,) if unlabelled else ())
    return replace(sheet, untyped=True)  # SPSS often imports a column of numbers as text


def _whole_scale(label_of: dict, in_use: dict) -> dict:
    """With the answers that nobody chose, but no code that stands apart, such as 99 "Refused"."""
    if any(isinstance(code, str) for code in label_of):
        return in_use
    scale = dict(in_use)
    for step in (1, -1):
        for code in sorted(label_of)[::step]:
            if code - step in scale and label_of[code] not in scale.values():
                scale[code] = label_of[code]
    return dict(sorted(scale.items()))


def parquet_sheet(path: Path) -> Sheet:
    arrow = _extra("pyarrow", "parquet", path)
    try:
        with _extra("pyarrow.parquet", "parquet", path).ParquetFile(path) as file:
            check_size(file.metadata.num_rows, file.metadata.num_columns)
        frame = pd.read_parquet(path)
    except (arrow.ArrowException, ValueError, KeyError, TypeError) as error:
        raise DataError(f"Cannot read {path.name} as a Parquet file ({error}).") from None
    return _sheet(frame, f"row {{}} of {path.name}", ())


def _sheet(frame: pd.DataFrame, phrase: str, notes: tuple[str, ...]) -> Sheet:
    return Sheet(as_table(frame).frame, Origin.of(pd.RangeIndex(1, len(frame) + 1), phrase), notes)


def _extra(module: str, extra: str, path: Path) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DataError(
            f'Reading {path.name} needs an optional package: pip install "stanwrap[{extra}]"'
        ) from None
