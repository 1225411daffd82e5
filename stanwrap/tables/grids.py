"""Text files and workbooks as a rectangle of cells, before any cell is given a meaning."""

import csv
import gzip
import io
import zlib
from array import array
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import numpy.typing as npt

from stanwrap import limits
from stanwrap.errors import DataError, listing, suggest
from stanwrap.tables.table import check_size

HEAD_ROWS = 200  # the header, and the habits of the program that wrote the file, are found in these

# Left to choose among every code page, a detector misreads the few accents of a data file.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_CHARACTERS = 100_000


@dataclass(frozen=True)
class Grid:
    cells: npt.NDArray[np.object_]  # "" where empty
    lines: npt.NDArray[np.int64]  # where each row starts, counting from 1
    lengths: npt.NDArray[np.int64]  # fields in each row, before padding
    phrase: str  # "line {} of data.csv"
    delimiter: str | None = None
    quoted: list[list[bool]] = field(default_factory=list)  # for the first rows
    quotes_na: bool = False  # whether "NA" occurs in quotes
    notes: tuple[str, ...] = ()

    def name(self, row: int) -> str:
        return self.phrase.replace("{}", str(self.lines[row]), 1)


def text_grid(path: Path, encoding: str | None, delimiter: str | None) -> Grid:
    import clevercsv
    from clevercsv.cparser_util import parse_string

    data = _as_utf8(path, encoding)
    check_size(max(data.count(b"\n"), data.count(b"\r")) - HEAD_ROWS, 0)
    start = io.TextIOWrapper(io.BytesIO(data), "utf-8").read(_SAMPLE_CHARACTERS)
    blank_lines = len(start) - len(start.lstrip("\n"))
    sample = "".join(islice(io.StringIO(start), blank_lines + HEAD_ROWS))
    if not data.strip():
        raise DataError(f"{path.name} is empty.")
    # Apostrophes and backslashes are text. Offered as quotes and escapes, they tie the detector.
    sample = sample.translate(str.maketrans("'\\", "__"))
    try:
        dialect = clevercsv.Detector().detect(
            sample, delimiters=[delimiter] if delimiter else list(",;\t|"), method="consistency"
        )
    except clevercsv.Error:
        dialect = None
    if dialect is None:
        raise DataError(
            f"Cannot tell what separates the columns of {path.name}. Save it again as CSV, or "
            'name the separator: read_data(path, delimiter=";").'
        )
    # A single column has no delimiter; NUL, which _as_utf8 refuses, then splits nothing.
    delimiter = delimiter or dialect.delimiter or "\0"
    # Quotes may first be needed below the sample. Tab-separated files often have them as text.
    as_text = delimiter == "\t" and '"' in sample
    quote = dialect.quotechar or (None if as_text else '"')
    cells, lines, lengths = _split(data, path.name, delimiter, quote)
    try:
        rows = parse_string(sample, dialect, return_quoted=True)
        quoted = [[was_quoted for _, was_quoted in row] for row in rows]
    except clevercsv.Error as error:
        raise DataError(f"Cannot read {path.name} as CSV: {error}.") from None
    phrase = f"line {{}} of {path.name}"
    return Grid(cells, lines, lengths, phrase, delimiter, quoted, b'"NA"' in data)


def _as_utf8(path: Path, encoding: str | None) -> bytes:
    import chardet

    opener = gzip.open if path.suffix.lower() == ".gz" else open
    size = 0
    try:
        with opener(path, "rb") as file:
            while block := file.read(1 << 22):  # measured first: a small .gz can hold anything
                size += len(block)
                limits.check(
                    size, limits.FILE_BYTES, "bytes of text", "Save fewer columns, or Parquet."
                )
            file.seek(0)
            raw = file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path.name} is not a whole gzip file ({error}).") from None
    encoding = (
        encoding
        or chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=size + 1)["encoding"]
    )
    advice = (
        "stanwrap reads CSV, TSV, .xlsx, .xls, .sav and .parquet files. If this is text, save it "
        'as UTF-8, or name its encoding: read_data(path, encoding="cp1250").'
    )
    if encoding is None:
        raise DataError(f"{path.name} is not a text file. {advice}")
    try:
        data = raw.decode(encoding).removeprefix("\ufeff").encode()
    except (ValueError, LookupError) as error:
        raise DataError(f"Cannot read {path.name} as text ({error}). {advice}") from None
    if b"\0" in data:
        raise DataError(f"{path.name} is not a text file, or is damaged. {advice}")
    return data


def _split(
    data: bytes, name: str, delimiter: str, quote: str | None
) -> tuple[npt.NDArray[np.object_], npt.NDArray[np.int64], npt.NDArray[np.int64]]:
    csv.field_size_limit(limits.FILE_BYTES)  # online experiments keep whole recordings in one cell
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""),
        delimiter=delimiter,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,  # else one stray quote swallows the rows after it
    )
    flat: list[str] = []
    ends, counts = array("q", [0]), array("q")
    shared = {"": ""}.setdefault  # one string for each distinct value keeps memory small
    try:
        for row in reader:
            flat.extend(map(shared, row, row))
            counts.append(len(row))
            ends.append(reader.line_num)
            if len(flat) > limits.CELLS:
                _check_cells(len(counts), max(counts))
    except csv.Error as error:
        raise DataError(
            f"Cannot read line {ends[-1] + 1} of {name} ({error}). Look there for a quotation "
            "mark that is not closed, or that is in the middle of a cell."
        ) from None
    lengths = np.array(counts)
    _check_cells(len(lengths), int(lengths.max()))
    cells = np.full((len(lengths), lengths.max()), "", dtype=object)
    cells[np.arange(lengths.max()) < lengths[:, None]] = np.fromiter(flat, object, len(flat))
    return cells, np.array(ends[:-1]) + 1, lengths


def _check_cells(rows: int, columns: int) -> None:
    check_size(rows - HEAD_ROWS, columns)
    limits.check(
        rows * columns, limits.CELLS, "cells", "Keep only the columns that the analysis needs."
    )


def excel_grid(path: Path, sheet: str | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                hint = suggest(str(sheet), book.sheet_names)
                raise DataError(f"{path.name} has no sheet '{sheet}'. {hint}")
            names = book.sheet_names if sheet is None else [sheet]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    except CalamineError as error:
        raise DataError(
            f"Cannot read {path.name} as an Excel workbook ({error}). Save it again from Excel; "
            "if it is really text, rename it to end in .csv."
        ) from None
    if not (filled := [each for each in sheets if each.height]):
        raise DataError(f"{path.name} is empty.")
    for each in filled:
        last_row, last_column = each.end or (0, 0)
        _check_cells(last_row + 1, last_column + 1)
    # A sheet of notes beside the data has no numbers below its first row.
    tables = [
        each
        for each in filled
        if sum(any(type(c) in (int, float) for c in row) for row in each.to_python(nrows=50)) > 1
    ] or filled
    if len(tables) > 1:
        raise DataError(
            f"{path.name} has data on several sheets: {listing(repr(s.name) for s in tables)}. "
            f"Save one by itself, or name it: read_data(path, sheet={tables[0].name!r})."
        )
    (chosen,) = tables
    cells = np.array(chosen.to_python(skip_empty_area=False), dtype=object)
    for (top, left), (bottom, right) in chosen.merged_cell_ranges or ():
        if left == right and top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]  # an ID merged down its rows
    return Grid(
        cells,
        np.arange(1, len(cells) + 1),
        np.full(len(cells), cells.shape[1]),
        f"row {{}} of {path.name}",
        notes=(f"Read sheet '{chosen.name}' of {path.name}.",) if len(filled) > 1 else (),
    )
