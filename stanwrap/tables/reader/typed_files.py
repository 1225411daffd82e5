"""Files whose columns already have names and types: SPSS, Stata, Parquet, R and JSON."""

import importlib
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from stanwrap.base import limits
from stanwrap.base.errors import DataError, listing, suggest
from stanwrap.tables.frames import VALUE_CODES, Origin, check_cells, check_total, plain_frame
from stanwrap.tables.levels import as_level
from stanwrap.tables.reader.grid import Sheet
from stanwrap.tables.reader.layout import ROW_NAME
from stanwrap.tables.reader.text import expanded


def labelled_sheet(path: Path) -> Sheet:
    """An SPSS or Stata file, whose numbers may stand for labels."""
    pyreadstat = _extra("pyreadstat", path)
    is_stata = path.suffix.lower() == ".dta"
    read, kind = (pyreadstat.read_dta, "a Stata") if is_stata else (pyreadstat.read_sav, "an SPSS")
    try:
        _, meta = read(path, metadataonly=True)
        check_cells(meta.number_rows or 0, meta.number_columns)
        frame, meta = read(path)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as e:
        raise DataError(f"Cannot read {path.name} as {kind} file ({e}).") from None
    codes: dict[str, dict[str, Any]] = {}
    partly_labelled = []
    for name, label_of in meta.variable_value_labels.items():
        present = set(frame[name].dropna()) - {""}
        in_use = {code: label for code, label in label_of.items() if code in present}
        # A scale with only its ends labelled is numbers; and two codes never become one level.
        if len(set(in_use.values())) < len(present):
            partly_labelled += [name] if in_use else []
            in_use = label_of if in_use else {}
        else:
            in_use = _whole_scale(label_of, in_use)
            frame[name] = pd.Categorical(
                frame[name].map(in_use),
                categories=list(in_use.values()),
                ordered=meta.variable_measure.get(name) == "ordinal",
            )
        numbered = {label: as_level(c) for c, label in in_use.items() if not isinstance(c, str)}
        codes |= {name: numbered} if numbered else {}
    frame.attrs = {VALUE_CODES: codes} if codes else {}
    note = (
        f"Kept the codes of {listing(partly_labelled)} in {path.name}, since not every value has "
        "a label of its own. Check that none of them stands for a missing value."
    )
    sheet = _sheet(frame, "case", path, [note] * bool(partly_labelled))
    return replace(sheet, untyped=frozenset(frame))  # numbers are often imported as text


def _whole_scale(label_of: dict, in_use: dict) -> dict:
    """With the answers that nobody chose, but no code that stands apart, such as 99 "Refused"."""
    if any(isinstance(code, str) for code in in_use):
        return in_use
    scale = dict(in_use)
    for step in (1, -1):
        for code in sorted(code for code in label_of if not isinstance(code, str))[::step]:
            if code - step in scale and label_of[code] not in scale.values():
                scale[code] = label_of[code]
    return dict(sorted(scale.items()))


def parquet_sheet(path: Path) -> Sheet:
    arrow = _extra("pyarrow", path)
    try:
        _check_parquet(path)
        frame = pd.read_parquet(path)
    except MemoryError:
        raise
    except (arrow.ArrowException, ValueError, KeyError, TypeError) as error:
        raise DataError(f"Cannot read {path.name} as a Parquet file ({error}).") from None
    return _sheet(frame, "row", path)


def _check_parquet(path: Path) -> None:
    """Its size once read. A long text that every row repeats is stored only once."""
    from pyarrow import compute, parquet

    about = parquet.read_metadata(path)
    check_cells(about.num_rows, about.num_columns)
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    check_total(sum(chunk.num_values for chunk in chunks))  # with those in lists
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    advice = "Keep only the columns that the analysis needs."
    size = sum(chunk.total_uncompressed_size for chunk in texts)
    limits.check(size, limits.FILE_BYTES, "bytes of text", advice)
    names, size = list({chunk.path_in_schema for chunk in texts}), 0
    with parquet.ParquetFile(path, read_dictionary=names) as file:
        for batch in file.iter_batches(columns=names, use_threads=False) if names else ():
            for column in (c for c in batch.columns if hasattr(c, "dictionary")):
                lengths = compute.binary_length(column.dictionary).take(column.indices)
                size += compute.sum(lengths).as_py() or 0
            limits.check(size, limits.FILE_BYTES, "bytes of text", advice)


def r_sheet(path: Path, wanted: str | None) -> Sheet:
    """The data frame in an .rds or .rda file. Nothing in the file is run."""
    import rdata

    content = expanded(path, is_text=False)
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # of classes, such as tibble, left as they are
            objects = rdata.conversion.convert(
                rdata.parser.parse_data(content), default_encoding="utf-8"
            )
    except MemoryError:
        raise
    except Exception as error:  # the parser fails in many ways, assertions among them
        raise DataError(
            f"Cannot read {path.name} as an R data file ({error!r:.200}). In R, save the table "
            'by itself: write.csv(data, "data.csv", row.names = FALSE).'
        ) from None
    objects = objects if isinstance(objects, dict) else {path.stem: objects}
    frames = {str(name): each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        raise DataError(
            f"{path.name} holds no data frame. In R, save one with saveRDS(data, file)."
        )
    frame = frames[_one_of(list(frames), wanted if len(frames) > 1 else None, path)]
    if frame.index.inferred_type == "string" and not frame.index.str.isdigit().all():
        frame = frame.rename_axis(ROW_NAME).reset_index()
    frame = plain_frame(frame)
    return _sheet(pd.DataFrame({name: _numpy_typed(frame[name]) for name in frame}), "row", path)


def _numpy_typed(column: pd.Series) -> pd.Series:
    """In the type that the same column has in a CSV file."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(str)
    if column.dtype.kind in "iu":
        return column.astype(float if column.hasnans else "int64")
    if column.dtype.kind == "b" and not column.hasnans:
        return column.astype(bool)
    return column.astype("str") if isinstance(column.dtype, pd.StringDtype) else column


def is_json(path: Path, text: str) -> bool:
    """By its ending, or by its start: servers for online studies save JSON as .txt."""
    has_ending = {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes[-2:]}
    return bool(has_ending or re.match(r'\s*(\[\s*)?\{\s*"', text))


def json_sheet(path: Path, text: str, wanted: str | None) -> Sheet:
    """Records, in a list or one to a line; or columns by name. Nested keys get dotted names."""
    try:
        documents = list(_json_documents(text))
        if len(documents) == 1 and (frame := _json_columns(documents[0])) is not None:
            records = frame.to_dict("records")
        else:
            alone = len(documents) == 1
            records = [r for each in documents for r in _json_records(each, wanted, alone, path)]
        check_cells(len(records), len(set().union(*records)))
        frame = pd.json_normalize(records)
    except json.JSONDecodeError as error:
        raise DataError(
            f"Cannot read line {error.lineno} of {path.name} as JSON ({error.msg})."
        ) from None
    except (RecursionError, ValueError, TypeError) as error:
        raise DataError(f"Cannot read {path.name} as a table in JSON ({error}).") from None
    sheet = _sheet(frame, "record", path)
    return replace(sheet, untyped=frozenset(sheet.frame))


def _json_documents(text: str) -> Iterator[Any]:
    # An ID stays text if it has more digits than a float holds, or is 1.10, which is not 1.1.
    decoder = json.JSONDecoder(
        parse_int=lambda digits: digits if len(digits) > 15 else int(digits),
        parse_float=lambda n: n if re.fullmatch(r"[1-9]\d*\.[1-9]0", n) else float(n),
    )
    position, content = 0, re.compile(r"\S")
    while start := content.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _json_columns(document: Any) -> pd.DataFrame | None:
    """The layouts in which pandas and R write a table by its columns."""
    if _is_list_of(list, document) and all(isinstance(name, str) for name in document[0]):
        return pd.DataFrame(document[1:], columns=document[0], dtype=object)
    if not isinstance(document, dict) or any(_is_list_of(dict, v) for v in document.values()):
        return None
    if "columns" in document and _is_list_of(list, document.get("data")):
        return pd.DataFrame(document["data"], columns=document["columns"], dtype=object)
    if _is_list_of(list, columns := list(document.values())):
        return pd.DataFrame(document, dtype=object)
    if not _is_list_of(dict, columns):
        return None
    check_total(len(columns) * len(set().union(*columns)))
    if all(key.isdigit() for key in columns[0]):
        return pd.DataFrame(document, dtype=object)
    return pd.DataFrame.from_dict(document, "index", dtype=object).reset_index(names=ROW_NAME)


def _json_records(document: Any, wanted: str | None, alone: bool, path: Path) -> list[dict]:
    if _is_list_of(dict, document) or document == []:
        return document
    if not isinstance(document, dict):
        raise DataError(f'{path.name} holds no records, such as [{{"id": 1, "rt": 420}}, ...].')
    lists = [key for key, value in document.items() if _is_list_of(dict, value)]
    if not lists or not (alone or wanted):
        return [document]
    trials = document[_one_of(lists, wanted, path)]
    about = {key: value for key, value in document.items() if key not in lists}
    return [about | trial for trial in trials]  # such as the subject, beside their trials


def _one_of(names: list[str], wanted: str | None, path: Path) -> str:
    if wanted is not None and wanted not in names:
        raise DataError(f"{path.name} has no table '{wanted}'. {suggest(wanted, names)}")
    if wanted is None and len(names) > 1:
        raise DataError(
            f"{path.name} has several tables: {listing(map(repr, names))}. Name one: "
            f"read_data(path, sheet={names[0]!r})."
        )
    return wanted or names[0]


def _sheet(frame: pd.DataFrame, unit: str, path: Path, notes: list[str] | None = None) -> Sheet:
    if frame.empty:
        raise DataError(f"{path.name} is empty.")
    origin = Origin.of(pd.RangeIndex(1, len(frame) + 1), f"{unit} {{}} of {path.name}")
    return Sheet(plain_frame(frame), origin, tuple(notes or ()))


def _extra(module: str, path: Path) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DataError(
            f"Reading {path.name} needs an optional package: pip install {module}"
        ) from None
