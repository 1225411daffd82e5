"""One sheet from many files, joined before typing so that a column is read alike in all."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, listing
from stanwrap.tables.cells import Cells, fold, number_in
from stanwrap.tables.frames import VALUE_CODES, Origin, check_cells, distinct_names
from stanwrap.tables.levels import as_level
from stanwrap.tables.reader.grid import Sheet
from stanwrap.tables.reader.paths import file_labels, short_paths

FILE_COLUMN = "file"


def joined(sheets: list[Sheet], files: list[Path], fields: dict[str, list[str]]) -> Sheet:
    """With a column for each of the path's `fields`, and one that names the file."""
    paths = short_paths(files)
    sheets = _spelled_alike(sheets)
    names = list(dict.fromkeys(name for sheet in sheets for name in sheet.frame))
    sizes = [len(sheet.frame) for sheet in sheets]
    check_cells(sum(sizes), len(names))
    frames, codes, label_notes = _labelled_alike(sheets)
    frame = pd.concat(frames, ignore_index=True)
    source = np.repeat(np.arange(len(sheets)), sizes)
    notes = [
        *_file_notes(sheets, files, paths, names),
        *label_notes,
        *_copies(sheets, files, paths),
    ]

    for field, values in fields.items():
        from_path = pd.Series(np.array(values, dtype=object)[source], dtype=object)
        for name in [name for name in names if fold(name) == fold(field)]:
            _require_agreement(frame.pop(name), from_path, source, paths)
        frame[field] = from_path
    labels = pd.Series(pd.array(file_labels(files), dtype="str").take(source))
    sheet = Sheet(
        frame,
        Origin(
            pd.Index(np.concatenate([sheet.origin.marks for sheet in sheets])),
            tuple(
                sheet.origin.phrases[0].removesuffix(file.name) + path
                for sheet, file, path in zip(sheets, files, paths, strict=True)
            ),
            source,
        ),
        tuple(notes),
        untyped=frozenset(fields).union(*(sheet.untyped for sheet in sheets)),
        delimiter=sheets[0].delimiter if len({s.delimiter for s in sheets}) == 1 else ";",
        factors=frozenset.intersection(*(sheet.factors for sheet in sheets)) - set(fields),
        quotes_na=any(sheet.quotes_na for sheet in sheets),
    )
    if FILE_COLUMN not in frame:
        frame[FILE_COLUMN] = labels
    elif not fields:  # the files' own `file` names a stimulus, and must not pass for the subject
        *renamed, added = distinct_names([*frame, FILE_COLUMN])
        theirs = renamed[frame.columns.get_loc(FILE_COLUMN)]
        note = (
            f"The files have a column '{FILE_COLUMN}', which is now '{theirs}'. Their own names "
            f"are in '{added}'. To choose that name, put it in the path: \"raw/{{subject}}.csv\"."
        )
        sheet = _renamed(sheet, renamed)
        sheet.frame[added] = labels
        sheet = replace(sheet, notes=(*notes, note))
    sheet.frame.attrs = {VALUE_CODES: codes} if codes else {}
    return sheet


def _renamed(sheet: Sheet, names: list[str]) -> Sheet:
    new = dict(zip(sheet.frame, names, strict=True))
    frame = sheet.frame.set_axis(names, axis="columns")
    if VALUE_CODES in frame.attrs:
        frame.attrs = {VALUE_CODES: {new[n]: c for n, c in frame.attrs[VALUE_CODES].items()}}
    untyped, factors = (frozenset(new.get(n, n) for n in s) for s in (sheet.untyped, sheet.factors))
    return replace(sheet, frame=frame, untyped=untyped, factors=factors)


def _spelled_alike(sheets: list[Sheet]) -> list[Sheet]:
    """With `RT` in one file and `rt` in another as one column."""
    spelling: dict[str, str] = {}
    renamed = []
    for sheet in sheets:
        alike = Counter(map(fold, sheet.frame))
        names = [spelling.setdefault(fold(n), n) if alike[fold(n)] == 1 else n for n in sheet.frame]
        renamed.append(_renamed(sheet, names))
    return renamed


def _labelled_alike(sheets: list[Sheet]) -> tuple[list[pd.DataFrame], dict[str, dict], list[str]]:
    """The frames with each categorical's levels pooled, the pooled value labels, and notes.

    Where every file labels all its values, the labels are what is meant. Otherwise the codes are.
    """
    frames = [sheet.frame.copy(deep=False) for sheet in sheets]
    labelled = (
        name for f in frames for name in f if isinstance(f[name].dtype, pd.CategoricalDtype)
    )
    coded = (name for frame in frames for name in frame.attrs.get(VALUE_CODES, {}))
    pooled, notes = {}, []
    for name in dict.fromkeys([*labelled, *coded]):
        parts = [frame for frame in frames if name in frame]
        stored = [frame.attrs.get(VALUE_CODES, {}).get(name, {}) for frame in parts]
        pairs = sorted({pair for codes in stored for pair in codes.items()}, key=lambda p: p[::-1])
        one_code_each = len(dict(pairs)) == len(pairs)
        if pairs and one_code_each:
            pooled[name] = dict(pairs)
        by_label = all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in parts)
        if not one_code_each or len({code for _, code in pairs}) < len(pairs):
            notes.append(
                f"The files give different value labels to the codes of '{name}'. They were "
                f"joined by {'label' if by_label else 'code'}. Check that this is what they mean."
            )
        if by_label:
            seen = [level for frame in parts for level in frame[name].cat.categories]
            levels = sorted(dict.fromkeys(seen), key=lambda v: pooled.get(name, {}).get(v, 0))
            dtype = pd.CategoricalDtype(levels, all(frame[name].cat.ordered for frame in parts))
        for frame, codes in zip(parts, stored, strict=True):
            column = frame[name].astype(object)
            frame[name] = column.astype(dtype) if by_label else column.replace(codes)
    return frames, pooled, notes


def _file_notes(
    sheets: list[Sheet], files: list[Path], paths: list[str], names: list[str]
) -> list[str]:
    """Each kind of note once, in the words of the first file that has it."""
    kinds = defaultdict(list)
    for sheet, file, path in zip(sheets, files, paths, strict=True):
        notes = list(sheet.notes)
        if lacking := [repr(name) for name in names if name not in sheet.frame]:
            notes.append(f"{file.name} has no column {listing(lacking)}, so it is empty there.")
        for note in notes:
            kind = re.sub(r"[0-9]+", "", note.replace(file.name, ""))
            kinds[kind].append((note.replace(file.name, path), path))
    return [
        note + (f" The same goes for {listing(path for _, path in rest)}." if rest else "")
        for (note, _), *rest in kinds.values()
    ]


def _copies(sheets: list[Sheet], files: list[Path], paths: list[str]) -> list[str]:
    """A copy of a file would be one more person. But two people can give the same few answers."""
    groups = defaultdict(list)
    for position, file in enumerate(files):
        with file.open("rb") as content:
            groups[hashlib.file_digest(content, "sha256").digest()].append(position)

    def details(sheet: Sheet) -> set[str]:
        texts = map(str, map(as_level, pd.unique(sheet.frame[:50].to_numpy(object).ravel())))
        return {text for text in texts if sum(map(str.isdigit, text)) > 2}

    notes = []
    for group in (group for group in groups.values() if len(group) > 1):
        others = [sheet for position, sheet in enumerate(sheets) if position not in group][:20]
        same = f"{listing(paths[position] for position in group)} have exactly the same contents."
        if len(details(sheets[group[0]]).difference(*map(details, others))) > 1:
            raise DataError(f"{same} Remove the copy, which would count as one more person.")
        notes.append(f"{same} If one is a copy, remove it: it counts as one more person.")
    return notes


def _require_agreement(
    column: pd.Series, from_path: pd.Series, source: np.ndarray, paths: list[str]
) -> None:
    """A column that the path also gives. The path's spelling is kept: sub-01 may hold ID 1."""
    cells = Cells.of(column)
    _, first = np.unique(source * len(cells.values) + cells.codes, return_index=True)
    for row in first:
        code, given = cells.codes[row], from_path[row]
        is_same = fold(as_level(cells.values[code])) == fold(given)
        if not (is_same or cells.missing[code] or cells.by_point[code] == number_in(given, ".")):
            raise DataError(
                f"Column '{column.name}' of {paths[source[row]]} has '{cells.values[code]}', but "
                f"its path says '{given}'. Correct one, or put another name between the braces."
            )
