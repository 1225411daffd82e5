"""A file, or a glob of files, to a table: file -> grid of cells -> sheet -> typed columns."""

import glob
import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from stanwrap.errors import DataError, listing, suggest, warn
from stanwrap.tables.cells import fold
from stanwrap.tables.column_types import with_types
from stanwrap.tables.columns import column_doubts
from stanwrap.tables.grids import excel_grid, text_grid
from stanwrap.tables.layout import Sheet, find_table
from stanwrap.tables.missing import Missing, with_missing_everywhere
from stanwrap.tables.table import MISSING_SETTLED, Origin, Table, check_size, distinct_names
from stanwrap.tables.typed_files import parquet_sheet, spss_sheet

FILE_COLUMN = "file"


def read_data(
    path: str | os.PathLike[str],
    *,
    decimal: Literal[".", ","] | None = None,
    na_labels: Literal["missing", "keep"] | None = None,
    sheet: str | None = None,
    header: int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    missing: Missing = None,
) -> pd.DataFrame:
    """Read CSV or TSV (gzipped too), Excel, SPSS or Parquet, or a glob such as "data/*.csv".

    The rows of a glob gain a column, `file`. The options are for files that can be read in two
    ways, and a message says when one is needed:

    decimal: the decimal mark, where "1,234" could be either.
    na_labels: whether `NA` among labels is "missing", or a label to "keep".
    sheet: the name of a workbook's sheet.
    header: the line or spreadsheet row that has the column names, counting from 1.
    delimiter: the character between cells.
    encoding: for text that is not UTF-8, UTF-16 or Windows-1252.
    missing: codes for missing values, such as [-99], or {"rating": [9]} for single columns.
    """
    table = read_table(
        path,
        decimal=decimal,
        na_labels=na_labels,
        sheet=sheet,
        header=header,
        delimiter=delimiter,
        encoding=encoding,
    )
    if missing is not None:
        table = with_missing_everywhere(table, missing)
        table.frame.attrs[MISSING_SETTLED] = True
    if table.ambiguous:
        raise DataError(next(iter(table.ambiguous.values())))
    # A DataFrame forgets the file's line numbers, so this is the last chance to give them.
    for note in (*table.notes, *column_doubts(table)):
        warn(note)
    return table.frame


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    na_labels: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> Table:
    """As `read_data`, but keeping line numbers and notes, and faulting no column until its use."""
    if decimal not in (None, ".", ","):
        raise DataError(f'decimal must be "." or ",", not {decimal!r}.')
    if na_labels not in (None, "missing", "keep"):
        raise DataError(f'na_labels must be "missing" or "keep", not {na_labels!r}.')
    if delimiter is not None and (len(str(delimiter)) != 1 or delimiter in "\"'\r\n"):
        raise DataError(f'delimiter must be one character, such as ";", not {delimiter!r}.')
    files = matching_files(path)
    sheets, rows = [], 0
    for file in files:
        try:
            match file.suffix.lower():
                case ".sav" | ".zsav":
                    found = spss_sheet(file)
                case ".parquet" | ".pq":
                    found = parquet_sheet(file)
                case ".xlsx" | ".xlsm" | ".xlsb" | ".xls":
                    found = find_table(excel_grid(file, sheet), header)
                case _:
                    found = find_table(text_grid(file, encoding, delimiter), header)
        except OSError as error:
            raise DataError(f"Cannot read {file}: {error.strerror or error}.") from None
        sheets.append(found)
        rows += len(found.frame)
        check_size(rows, found.frame.shape[1])
    is_glob = files != [Path(os.path.expanduser(path))]
    if not is_glob:
        return with_types(sheets[0], decimal, na_labels)
    names = _file_names(files)
    table = with_types(_joined(sheets, files), decimal, na_labels)
    frame = table.frame
    column = distinct_names([*frame, FILE_COLUMN])[-1]
    frame[column] = pd.array(names, dtype="str").take(table.origin.phrase_codes)
    return table


def matching_files(path: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or those that the pattern matches, in order of name."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Expected the path of a file, not a {type(path).__name__}.")
    text = os.path.expanduser(path)
    if os.path.isdir(text):
        raise DataError(f"{text} is a folder. For the files in it, give {Path(text, '*.csv')}")
    if os.path.exists(text):
        return [Path(text)]
    matches = [] if "\0" in text else sorted(map(Path, glob.glob(text, recursive=True)))
    # Excel keeps a lock file, ~$name, beside an open workbook.
    if files := [file for file in matches if file.is_file() and not file.name.startswith("~$")]:
        return files
    folder, name = os.path.split(text)
    beside = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    raise DataError(
        f"No file matches {text[:300]}. {suggest(name, beside) if beside else ''}".strip()
    )


def _file_names(files: list[Path]) -> list[str]:
    """The shortest names that tell the files apart: p01, or else p01/data.csv."""
    stems = [Path(file.name.removesuffix(".gz")).stem for file in files]
    return stems if len(set(stems)) == len(files) else _short_paths(files)


def _short_paths(files: list[Path]) -> list[str]:
    """From the files' common folder, so that no report or saved fit holds the user's own."""
    root = os.path.commonpath([file.absolute().parent for file in files])
    return [file.absolute().relative_to(root).as_posix() for file in files]


def _joined(sheets: list[Sheet], files: list[Path]) -> Sheet:
    """One sheet from many, before typing, so that a column is read the same way in every file."""
    spelling: dict[str, str] = {}
    frames = []
    for sheet in sheets:
        folded = [fold(name) for name in sheet.frame]
        names = [
            spelling.setdefault(key, name) if folded.count(key) == 1 else name
            for key, name in zip(folded, sheet.frame, strict=True)
        ]
        frames.append(sheet.frame.set_axis(names, axis="columns"))
    frame = pd.concat(frames, ignore_index=True)
    notes, paths = [note for sheet in sheets for note in sheet.notes], _short_paths(files)
    for path, part in zip(paths, frames, strict=True):
        if lacking := [repr(name) for name in frame if name not in part]:
            notes.append(f"{path} has no column {listing(lacking)}, so it is empty in those rows.")
    if len(notes) > 5:
        notes[5:] = [f"There are {len(notes) - 5:,} more notes like these on the files."]
    sizes = [len(part) for part in frames]
    origin = Origin(
        pd.Index(np.concatenate([sheet.origin.marks for sheet in sheets])),
        tuple(
            sheet.origin.phrases[0].removesuffix(file.name) + path
            for sheet, file, path in zip(sheets, files, paths, strict=True)
        ),
        np.repeat(np.arange(len(sheets)), sizes),
    )
    delimiters = {sheet.delimiter for sheet in sheets}
    return replace(
        sheets[0],
        frame=frame,
        origin=origin,
        notes=tuple(notes),
        untyped=any(sheet.untyped for sheet in sheets),
        delimiter=delimiters.pop() if len(delimiters) == 1 else ";",  # the most cautious
        factors=frozenset.intersection(*(sheet.factors for sheet in sheets)),
        quotes_na=any(sheet.quotes_na for sheet in sheets),
    )
