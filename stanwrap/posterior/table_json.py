"""A Table as lines of JSON: one about the whole, and then one for each column.

Columns keep their dtypes. A cell that is no number, truth value or text, such as a list in an
object column, is kept as its text, which is also all that a model can see of it.
"""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from stanwrap.tables.table import Exclusion, Origin, Table


def dump_table(table: Table) -> bytes:
    frame, origin = table.frame, table.origin
    whole = {
        "index": _dump_column(frame.index),
        "attrs": frame.attrs,
        "marks": _dump_column(origin.marks),
        "marks_name": origin.marks.name,
        "phrases": origin.phrases,
        "phrase_codes": origin.phrase_codes.tolist(),
        "exclusions": [asdict(exclusion) for exclusion in table.exclusions],
        "notes": table.notes,
        "ambiguous": dict(table.ambiguous),
    }
    columns = (_line({"name": name, **_dump_column(column)}) for name, column in frame.items())
    return b"\n".join([_line(whole), *columns])


def load_table(text: bytes) -> Table:
    lines = map(json.loads, text.splitlines())
    whole = next(lines)
    frame = pd.DataFrame({column["name"]: _load_column(column) for column in lines})
    frame.index = pd.Index(_load_column(whole["index"]))
    frame.attrs = whole["attrs"]
    marks = pd.Index(_load_column(whole["marks"]), name=whole["marks_name"])
    return Table(
        frame,
        Origin(marks, tuple(whole["phrases"]), np.array(whole["phrase_codes"], dtype=np.intp)),
        tuple(Exclusion(own["reason"], tuple(own["rows"])) for own in whole["exclusions"]),
        tuple(whole["notes"]),
        whole["ambiguous"],
    )


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, default=_plain, skipkeys=True, separators=(",", ":")).encode()


def _plain(cell: Any) -> Any:
    if cell is pd.NA or cell is pd.NaT:
        return None
    for kinds, convert in ((np.bool_, bool), (np.integer, int), (np.floating, float)):
        if isinstance(cell, kinds):
            return convert(cell)
    return str(cell)


def _dump_column(column: pd.Series | pd.Index) -> dict[str, Any]:
    dtype, array = column.dtype, column.array
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _dump_column(dtype.categories)
        return {"categories": categories, "ordered": dtype.ordered, "codes": array.codes.tolist()}
    if isinstance(dtype, pd.IntervalDtype):  # as pandas.cut makes
        ends = {"left": _dump_column(array.left), "right": _dump_column(array.right)}
        return ends | {"closed": dtype.closed}
    cells = column.tolist()
    if dtype.kind == "O":
        cells = [str(cell) if isinstance(cell, list | tuple | dict) else cell for cell in cells]
    return {"dtype": _dtype_name(dtype), "cells": cells}


def _dtype_name(dtype: Any) -> str:
    """A name that pandas can read back anywhere, with or without pyarrow."""
    if isinstance(dtype, pd.ArrowDtype | pd.SparseDtype):
        return {"b": "boolean", "i": "Int64", "u": "UInt64", "f": "Float64"}.get(dtype.kind, "str")
    if isinstance(dtype, pd.DatetimeTZDtype) and not hasattr(dtype.tz, "key"):
        return f"datetime64[{dtype.unit}, UTC]"  # the same instants, from a zone with no name
    is_known = isinstance(dtype, np.dtype) or type(dtype).__module__.startswith("pandas")
    return str(dtype) if is_known else "object"


def _load_column(record: dict[str, Any]) -> pd.Series:
    if "categories" in record:
        categories = pd.Index(_load_column(record["categories"]))
        return pd.Series(pd.Categorical.from_codes(record["codes"], categories, record["ordered"]))
    if "closed" in record:
        left, right = _load_column(record["left"]), _load_column(record["right"])
        return pd.Series(pd.arrays.IntervalArray.from_arrays(left, right, record["closed"]))
    return pd.Series(record["cells"], dtype=record["dtype"])
