"""Read whatever a path names, each file by its format."""

import os
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import pandas as pd

from stanwrap.base.errors import DataError
from stanwrap.tables.frames import check_cells
from stanwrap.tables.reader import typed_files
from stanwrap.tables.reader.column_types import with_types
from stanwrap.tables.reader.grid import Sheet
from stanwrap.tables.reader.joining import joined
from stanwrap.tables.reader.layout import find_table
from stanwrap.tables.reader.paths import is_pattern, matching_files, path_fields
from stanwrap.tables.reader.text import decode, text_grid
from stanwrap.tables.reader.workbooks import workbook_grid

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = {
    ".jasp": "a JASP file. In JASP, choose Export Data from the main menu, and save a CSV file",
    ".omv": "a jamovi file. In jamovi, choose Export from the main menu, and save a CSV file",
    ".mat": 'a MATLAB file. In MATLAB, export the table: writetable(data, "data.csv")',
    ".psydat": "PsychoPy's own record of a session. Read the .csv file that was saved beside it",
    ".numbers": "an Apple Numbers file. In Numbers, export it to CSV",
    ".spv": "SPSS output, which holds no data. Read the .sav file",
    ".sas7bdat": "a SAS file. In SAS, export it to CSV with PROC EXPORT",
    ".zip": 'an archive. Unpack it, and read its files together: "folder/*.csv"',
    **dict.fromkeys(
        (".edat", ".edat2", ".edat3", ".emrg", ".emrg2", ".emrg3"),
        "an E-Prime file. In E-DataAid, export it as text for Excel",
    ),
}


@dataclass(frozen=True)
class ReadOptions:
    """Those of `read_data`, which says what each means."""

    decimal: str | None = None
    na_labels: str | None = None
    sheet: str | None = None
    header: int | None = None
    names: list[str] | None = None
    delimiter: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        is_text = {name: isinstance(value, str) for name, value in vars(self).items()}
        rules = {
            "decimal": (is_text["decimal"] and self.decimal in (".", ","), '"." or ","'),
            "na_labels": (
                is_text["na_labels"] and self.na_labels in ("missing", "keep"),
                '"missing" or "keep"',
            ),
            "sheet": (is_text["sheet"], 'the name of a sheet, such as "Sheet1"'),
            "header": (
                isinstance(self.header, Integral) and not isinstance(self.header, bool),
                "the number of a line, counting from 1 (for a file with no header, give names)",
            ),
            "names": (_are_names(self.names), 'a list of different names, such as ["id", "rt"]'),
            "delimiter": (
                is_text["delimiter"]
                and len(str(self.delimiter)) == 1
                and str(self.delimiter) not in "\"'\r\n\0",
                'one character, such as ";"',
            ),
            "encoding": (is_text["encoding"], 'the name of an encoding, such as "cp1250"'),
        }
        for name, (is_valid, wanted) in rules.items():
            if (value := getattr(self, name)) is not None and not is_valid:
                raise DataError(f"{name} must be {wanted}, not {value!r:.100}.")


def read_sheet(path: str | os.PathLike[str], options: ReadOptions) -> Sheet:
    files = matching_files(path)
    sheets, rows = [], 0
    try:
        for file in files:
            try:
                sheets.append(_read_file(file, options))
            except OSError as error:
                raise DataError(f"Cannot read {file}: {error.strerror or error}.") from None
            rows += len(sheets[-1].frame)
            check_cells(rows, sheets[-1].frame.shape[1])
        sheet = sheets[0]
        if is_pattern(path):
            fields, notes = path_fields(path, files)
            sheet = joined(sheets, files, fields)
            sheet = replace(sheet, notes=(*notes, *sheet.notes))
        return with_types(sheet, options.decimal, options.na_labels)
    except MemoryError:
        raise DataError(
            f"{Path(path).name} expands past the limit of the memory that is free. Save only the "
            "rows and columns that the analysis needs."
        ) from None


def _read_file(file: Path, options: ReadOptions) -> Sheet:
    ending = file.suffix.lower()
    names = None if options.names is None else list(options.names)
    if ending in _NOT_READ:
        raise DataError(f"{file.name} is {_NOT_READ[ending]}.")
    if ending in _WORKBOOKS:
        return find_table(workbook_grid(file, options.sheet), options.header, names)
    if ending in (".sav", ".zsav", ".dta"):
        sheet = typed_files.labelled_sheet(file)
    elif ending in (".parquet", ".pq"):
        sheet = typed_files.parquet_sheet(file)
    elif ending in (".rds", ".rda", ".rdata"):
        sheet = typed_files.r_sheet(file, options.sheet)
    else:
        text, notes = decode(file, options.encoding)
        if not typed_files.is_json(file, text):
            grid = text_grid(text, file.name, options.delimiter)
            del text  # a large file's, while its columns are built
            return find_table(replace(grid, notes=(*notes, *grid.notes)), options.header, names)
        sheet = typed_files.json_sheet(file, text, options.sheet)
        sheet = replace(sheet, notes=(*notes, *sheet.notes))
    if names is not None:
        raise DataError(f"{file.name} has its own column names, so names cannot be given.")
    return sheet


def _are_names(names: object) -> bool:
    if not pd.api.types.is_list_like(names, allow_sets=False) or not hasattr(names, "__len__"):
        return False
    listed = list(names)  # type: ignore[call-overload]
    return all(isinstance(n, str) and n.strip() for n in listed) and 0 < len(set(listed)) == len(
        listed
    )
