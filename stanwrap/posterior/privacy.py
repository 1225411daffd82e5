"""The part of a fit that may be passed on: no columns but the model's, and nobody who was left out.

A lab's table often has names, addresses and notes beside the measurements. They can also reach a
fit through the wording of a rule, a note on the data, a file's name and the DataFrame's index.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from stanwrap.inference.posterior import Posterior
from stanwrap.model.model import Model
from stanwrap.posterior.inputs import all_inputs, columns_read
from stanwrap.tables.exclusions import with_people
from stanwrap.tables.frames import VALUE_CODES, Origin

_MAX_CODES = 4  # a column with more values, such as an age, could single people out
_WITHHELD = "[withheld]"


def shareable(posterior: Posterior, keep: Iterable[str] = ()) -> Posterior:
    """`keep` has the exact names of further columns."""
    model, table = posterior.model, posterior.model.table
    kept = {*columns_read(model), *_naming_columns(model), *keep}
    frame = _trimmed_frame(model, [name for name in table.frame if name in kept])
    redact = _redactor(model, frame, [*table.notes, *posterior.problems])
    table = replace(
        table,
        frame=frame,
        origin=_anonymous_origin(table.origin),
        notes=tuple(map(redact, table.notes)),
        ambiguous={name: redact(text) for name, text in table.ambiguous.items() if name in kept},
        unfiltered=None,
        is_trimmed=True,
    )
    problems = tuple(map(redact, posterior.problems))
    return replace(posterior, model=replace(model, table=table), problems=problems)


def without_excluded_ids(model: Model) -> Model:
    """Rules that spell out IDs, or names that stand for them, become counts."""
    spelled = (name for rule in model.table.exclusions for name in rule.label_columns)
    ids = [name for name in spelled if model.sampled and _personal_share(model, name) > 0.8]
    subject = model.sampled[0] if len(model.sampled) == 1 else None
    return replace(model, table=with_people(model.table, subject, ids=ids))


def _personal_share(model: Model, name: str) -> float:
    """The share of the column's values that point to one person, or to one item."""
    rows = model.table.whole.frame
    samples = [sample for sample in model.sampled if sample in rows]
    if name not in rows or name in samples:
        return 1.0
    codes = _codes(rows[name])
    if not samples:
        return float(codes.max() >= _MAX_CODES)
    members = rows.loc[codes >= 0, samples].groupby(codes[codes >= 0]).nunique()
    return float((members < 2).mean().max())


def _codes(column: pd.Series) -> np.ndarray:
    """A number for each distinct value, or -1 for none. A cell may hold a list."""
    is_object = column.dtype == object
    return pd.factorize(column.map(str, na_action="ignore") if is_object else column)[0]


def _naming_columns(model: Model) -> list[str]:
    """Those that follow from the model's conditions, as `Condition` does from its dummies."""
    data, inputs = model.data, all_inputs(model)
    # In a model with no sample, anything but a dummy may stand for the people themselves.
    columns, codes = (inputs.columns, _MAX_CODES) if model.sampled else (inputs.numbers, 2)
    conditions = [c for c in columns if c not in model.sampled and data[c].nunique() <= codes]
    if not conditions:
        return []
    cell = data.groupby(conditions, observed=True).ngroup().to_numpy()
    first_rows = np.unique(cell, return_index=True)[1]

    def names_cells(name: str) -> bool:
        codes = _codes(data[name])
        if codes.min() < 0 or codes.max() == 0 or (codes != codes[first_rows][cell]).any():
            return False
        if not model.sampled:
            return bool(np.bincount(codes).min() > 1)
        return _personal_share(model, name) == 0

    return [name for name in data if name not in inputs.columns and names_cells(name)]


def _trimmed_frame(model: Model, names: list[str]) -> pd.DataFrame:
    """A categorical, and SPSS's labels, still list the values of rows that were left out."""
    frame = model.data[names].copy(deep=False)
    labels = {
        name: codes for name, codes in frame.attrs.get(VALUE_CODES, {}).items() if name in names
    }
    for name in names:
        if frame[name].dtype == "category" and name not in model.outcome.columns:
            frame[name] = frame[name].cat.remove_unused_categories()
            if name in labels:
                used = set(frame[name].cat.categories)
                labels[name] = {
                    label: code for label, code in labels[name].items() if label in used
                }
    attrs = {"synthetic": frame.attrs.get("synthetic"), VALUE_CODES: labels}
    frame.attrs = {key: value for key, value in attrs.items() if value}
    return frame


def _anonymous_origin(origin: Origin) -> Origin:
    """Line numbers stay. An index of IDs does not, nor the names of one file for each person."""
    if origin.is_index and (origin.marks.name is not None or origin.marks.dtype.kind not in "iu"):
        return Origin.of(pd.RangeIndex(len(origin.marks)), "row {} (counting from 0)")
    swaps = _numbered_files(origin)
    parts = (phrase.partition("{}") for phrase in origin.phrases)
    return replace(origin, phrases=tuple(a + mark + swaps.get(b, b) for a, mark, b in parts))


def _numbered_files(origin: Origin) -> dict[str, str]:
    """For a table of several files: what follows a row's mark, and what to say in its place."""
    files = [ending for phrase in origin.phrases if (ending := phrase.partition("{}")[2])]
    return {file: f" of file {n}" for n, file in enumerate(files, 1) if len(files) > 1}


def _redactor(model: Model, kept: pd.DataFrame, texts: list[str]) -> Callable[[str], str]:
    """What blanks the files' names, and the personal values that `kept` lacks, in these texts."""
    quoted, swaps = "\n".join(texts), _numbered_files(model.table.origin)
    columns = (
        model.table.whole.frame.select_dtypes(["object", "string", "category"]) if texts else {}
    )
    for name, column in columns.items():
        values = {value for value in column.tolist() if isinstance(value, str) and len(value) > 1}
        values -= set(kept[name].astype(str)) if name in kept else set()
        if (named := [v for v in values if v in quoted]) and _personal_share(model, name) > 0:
            swaps |= dict.fromkeys(named, _WITHHELD)
    if not swaps:
        return str
    longest_first = sorted(swaps, key=len, reverse=True)
    words = (r"(?<!\w)" * text[0].isalnum() + re.escape(text) for text in longest_first)
    pattern = re.compile(rf"(?:{'|'.join(words)})(?!\w)")
    return lambda text: pattern.sub(lambda match: swaps[match[0]], text)
