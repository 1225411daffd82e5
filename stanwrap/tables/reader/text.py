"""A text file's characters, and its cells."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable
from csv import QUOTE_MINIMAL, QUOTE_NONE
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from stanwrap.base import limits
from stanwrap.base.errors import DataError
from stanwrap.tables.frames import check_cells
from stanwrap.tables.reader.grid import HEAD_ROWS, Grid

# Left to choose among every code page, a detector misreads the few accents of a data file.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DELIMITERS = "\t;|, "  # a later one is likelier to be part of a cell, so loses a tie
_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_QUOTED = b"\0"  # stands for a cell in quotes, in a text's outline
_BLOCK = 1 << 22


def expanded(path: Path, *, is_text: bool) -> bytes:
    """A file's bytes, decompressed. They are measured first: a small .gz can hold anything."""
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((o for magic, o in _COMPRESSIONS.items() if start.startswith(magic)), open)
    try:
        with opener(path, "rb") as file:
            size = _measure(file, is_text)
            file.seek(0)
            return file.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path.name} is not a whole gzip, bzip2 or xz file ({error}).") from None


def _measure(file: IO[bytes], is_text: bool) -> int:
    size = line = 0
    marks = dict.fromkeys(b"\n\r\t;|,", 0)
    while block := file.read(_BLOCK):
        size += len(block)
        limits.check(size, limits.FILE_BYTES, "bytes", "Save fewer columns, or Parquet.")
        if is_text and size > _BLOCK:
            marks = {mark: count + block.count(mark) for mark, count in marks.items()}
            line = 0 if b"\n" in block or b"\r" in block else line + len(block)
            limits.check(line, limits.LINE_BYTES, "bytes in one line", "Save fewer columns.")
            limits.check(max(marks.values()), limits.CELLS, "cells", "Save fewer columns.")
    return size


def decode(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """The text, with every line ending in a line feed, and a note if it was not UTF-8."""
    import chardet

    raw = expanded(path, is_text=True)
    used = encoding or chardet.detect(
        raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1, no_match_encoding=None
    ).get("encoding")
    advice = 'name its encoding, as in read_data(path, encoding="cp1250"), or save it as UTF-8'
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), used or "utf-8").read()
    except (ValueError, LookupError) as error:
        raise DataError(
            f"Cannot read {path.name} as text ({error}). If it is text, {advice}. If it is not, "
            "give it the ending of its format, such as .xlsx or .sav."
        ) from None
    if "\0" in text:
        raise DataError(f"{path.name} is not a text file, or is damaged. Export it again as CSV.")
    text = text.replace("\ufeff", "").rstrip("\x1a")  # joined files; the end of a file in DOS
    if not text or text.isspace():
        raise DataError(f"{path.name} is empty.")
    if (
        encoding
        or not used
        or used.lower().startswith("utf-8")
        or (raw.isascii() and b"\0" not in raw)
    ):
        return text, []
    doubt = "" if used.lower().startswith("utf") else f" If its letters look wrong, {advice}."
    return text, [f"Read {path.name} as {used}.{doubt}"]


def text_grid(text: str, file: str, delimiter: str | None) -> Grid:
    delimiter = delimiter or _find_delimiter(text)
    data, mark = text.encode(), delimiter.encode()
    check_cells(data.count(b"\n") - HEAD_ROWS, 0)
    outline, quoting = _outline(data, mark), QUOTE_MINIMAL
    if b'"' in outline and re.search(rb'(?:^|%b) *"' % re.escape(mark), outline, re.M):
        if delimiter != "\t":
            raise DataError(
                f"Cannot read line {_open_quote(data, mark)} of {file}. Look there for a quotation "
                "mark that is not closed, or that is in the middle of a cell."
            )
        outline, quoting = data, QUOTE_NONE  # programs that write tabs often never quote
    lengths = np.fromiter((_length(row, mark) for row in io.BytesIO(outline)), np.int64)
    check_cells(len(lengths) - HEAD_ROWS, int(lengths.max()))
    width = int(lengths.max()) + (delimiter == " ")  # a space at a line's end opens one more cell
    try:
        cells = pd.read_csv(
            io.BytesIO(data),
            sep=delimiter,
            header=None,
            names=range(width),
            dtype=object,
            quoting=quoting,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            engine="c" if delimiter.isascii() else "python",
        ).to_numpy(na_value="")[:, : lengths.max()]
    except pd.errors.ParserError as error:
        raise DataError(f"Cannot read {file} as a table ({str(error).strip()}).") from None
    lengths = lengths[: len(cells)]  # a last line of spaces makes no row
    lines = np.arange(1, len(cells) + 1)
    notes: tuple[str, ...] = ()
    if outline.count(b"\n") != data.count(b"\n"):
        lines, notes = _lines_with_breaks(cells, lengths, delimiter, file)
    head = islice(io.BytesIO(outline), HEAD_ROWS)
    quoted = [[cell.strip() == _QUOTED for cell in _split(row, mark)] for row in head]
    return Grid(cells, lines, lengths, file, "line", delimiter, quoted, '"NA"' in text, notes)


def _quoted_cell(mark: bytes) -> tuple[bytes, bytes]:
    """Patterns for what comes before a cell's opening quote, and for the rest of the cell."""
    edge = rb"(?:%b|\n)" % re.escape(mark)
    return edge + rb" *+", rb'(?:[^"]++|"")*+"(?= *(?:%b|\Z))' % edge


def _outline(data: bytes, mark: bytes) -> bytes:
    """With each quoted cell shrunk to one byte, so that a line is a row and its marks count cells.

    The parser pads short rows and drops quotes, and says nothing of either.
    """
    if b'"' not in data:
        return data
    return re.sub(rb'(%b)"%b' % _quoted_cell(mark), rb"\g<1>" + _QUOTED, b"\n" + data)[1:]


def _open_quote(data: bytes, mark: bytes) -> int:
    cells = re.finditer(rb'%b"(%b)?' % _quoted_cell(mark), b"\n" + data)
    return data.count(b"\n", 0, next(cell for cell in cells if not cell[1]).end() - 1) + 1


def _split(row: bytes, mark: bytes) -> list[bytes]:
    return re.findall(rb"[^ \n]+", row) if mark == b" " else row.split(mark)


def _length(row: bytes, mark: bytes) -> int:
    return len(_split(row, mark)) if mark == b" " else row.count(mark) + 1


def _find_delimiter(text: str) -> str:
    """The mark that cuts the first lines into equal numbers of cells, with few other marks left."""
    start = text[: 10 * _BLOCK].lstrip("\n")
    sample = "\n".join(start.split("\n", HEAD_ROWS)[:HEAD_ROWS]).encode()
    fits = {mark: _fit(sample, mark.encode()) for mark in _DELIMITERS if mark.encode() in sample}
    best = max(fits, key=lambda mark: fits[mark], default=",")
    return best if fits.get(best) else ","


def _fit(sample: bytes, mark: bytes) -> float:
    rows = [row for row in _outline(sample, mark).split(b"\n") if row.strip()]
    lengths = [_length(row, mark) for row in rows]
    tally = Counter(length for length in lengths if length > 1)
    usual, count = max(tally.items(), key=lambda item: item[1] * item[0], default=(0, 0))
    if count == len(rows) and mark != b" ":
        return 2.0
    if mark == b" " and 2 * count < len(rows):  # titles above a single column
        return 0.0
    regular = [row[:2000] for row, n in zip(rows, lengths, strict=True) if n == usual]
    cells = [cell for row in regular[-20:] for cell in _split(row, mark)]
    uncut = sum(bool(re.search(rb"[\t;|]|(?<![0-9]),|,(?![0-9])|,.*,", cell)) for cell in cells)
    return count / len(rows) * (1 - 0.9 * uncut / max(len(cells), 1))


def _lines_with_breaks(
    cells: npt.NDArray[np.object_], lengths: npt.NDArray[np.int64], delimiter: str, file: str
) -> tuple[npt.NDArray[np.int64], tuple[str, ...]]:
    """Where each row starts when cells span lines, and a note on any that may have eaten rows."""
    breaks = np.array(["".join(row).count("\n") for row in cells])
    lines = np.cumsum(breaks + 1) - breaks
    for row in np.flatnonzero(breaks * (lengths > 1)):
        if "".join(cells[row]).count(delimiter) == breaks[row] * (lengths[row] - 1):
            note = (
                f"Read lines {lines[row]} to {lines[row] + breaks[row]} of {file} as one row: "
                "a cell in quotes spans them. If they are several rows, remove the quotation marks."
            )
            return lines, (note,)
    return lines, ()
