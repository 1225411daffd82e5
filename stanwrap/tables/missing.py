"""Codes for missing values, such as -99: those that the user declares, and those we suspect.

An analysis calls `with_missing` first, so that filters and derived columns see no code, and
`settle_missing` once it knows which columns it reads as numbers.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from numbers import Real

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, listing
from stanwrap.tables.cells import MISSING, Cells, Floats, fold, number_in, tidy
from stanwrap.tables.columns import (
    find_column,
    has_codes,
    is_missing,
    numbers_or_infinities,
)
from stanwrap.tables.frames import VALUE_CODES, Mask, with_room_for_gaps
from stanwrap.tables.levels import as_level
from stanwrap.tables.spellings import looks_like_ids
from stanwrap.tables.table import MISSING_CODES, Table

type Codes = float | str | Sequence[float | str]
type Missing = Codes | Mapping[str, Codes] | None

_CUSTOMARY_CODE = re.compile(r"9|-[1789]|-?(?:9+[789](?:\.9+)?|77+|88+|666+)")
# Only its label tells a code such as 8 from the end of a scale of 1 to 7.
_NO_ANSWER = re.compile(
    r"\W*(refus|declin|prefer not|do(n.?t| not) know|not applicable|no (answer|response)|missing)",
    re.IGNORECASE,
)


def with_missing(
    table: Table,
    missing: Missing,
    *,
    outcomes: Iterable[str] = (),
    ids: Collection[str] | None = None,
) -> Table:
    """The table with the user's codes emptied wherever they can be nothing else.

    A number that fits among a column's other values stays for now: see `_codes_in`. `outcomes` are
    the outcome and what it is made from, and `ids` the subject and item if they are known.
    """
    table = replace(table, outcomes=table.outcomes | set(map(fold, outcomes)))
    if missing is None:
        return table
    id_names = None if ids is None else set(map(fold, ids))
    by_column = missing.items() if isinstance(missing, Mapping) else [(None, missing)]
    listed: tuple[float, ...] = ()
    counts: Counter[str] = Counter()  # of the columns that hold each code
    for target, given in by_column:
        codes, words = _parse(given)
        columns = list(table.frame) if target is None else [find_column(table, target)]
        where = "" if target is None else f" in '{columns[0]}'"
        listed = codes if target is None else ()
        counts.update(
            {f"{as_level(code)!r}{where}": 0 for code in (*codes, *sorted(words - MISSING))}
        )
        for name in columns if codes or words else ():
            values, has_word = _values(table, name), _words_in(table, name, words)
            present = [code for code in codes if (values == code).any()]
            counts.update(f"{as_level(code)!r}{where}" for code in (*present, *has_word))
            if target is None and present:
                others = values[np.isfinite(values) & ~np.isin(values, codes)]
                is_id = (
                    looks_like_ids(table.frame[name])
                    if id_names is None
                    else fold(name) in id_names
                )
                present = [c for c in present if _stands_apart(c, others) and not (is_id and c > 0)]
            table = _emptied(table, name, np.any([np.isin(values, present), *has_word.values()], 0))
    if unmatched := [code for code, count in counts.items() if not count]:
        table = table.noting(f"The code for missing {listing(unmatched)} matches no value.")
        if len(unmatched) == len(counts):  # perhaps mistyped, so the true code is still looked for
            return table
    return replace(table, missing_codes=listed)


def with_missing_everywhere(table: Table, missing: Missing) -> Table:
    """For a whole file, whose columns have no roles yet.

    A value that may be real stays, with a note. The frame's attrs take the codes on to an analysis,
    which knows its outcome.
    """
    table = with_missing(table, missing)
    codes, doubtful = table.missing_codes, []
    kinds = {name: _kinds_of_codes(table, name) for name in table.frame} if codes else {}
    for name, of_column in kinds.items():
        for code, kind in of_column.items():
            is_alone = sum(code in each for each in kinds.values()) == 1 and kind is _Fit.NEXT
            if (kind is _Fit.FOREIGN and not looks_like_ids(table.frame[name])) or is_alone:
                table = _emptied(table, name, _values(table, name) == code)
            elif kind is not _Fit.ANSWER:
                doubtful.append(name)
    if doubtful:
        table = table.noting(
            f"In {listing(map(repr, dict.fromkeys(doubtful)))}, a code for missing could be a real "
            "value, and was kept. It is left out where that column is the outcome. To empty it "
            f'now, give the codes by column, as in missing={{"{doubtful[0]}": [...]}}.'
        )
    table.frame.attrs[MISSING_CODES] = codes
    return table


def settle_missing(table: Table, columns: Iterable[str]) -> Table:
    """Leave out rows with a declared code in these columns. If none were declared, look for some.

    Give the measured columns, such as the outcome and covariates, and no IDs.
    """
    for name in columns:
        name = find_column(table, name)
        values = _values(table, name)
        if table.missing_codes is not None:
            is_code = np.isin(values, _codes_in(table, name))
            table = table.without(is_code, f"{name} has a code for missing", "missing")
        else:
            _refuse_codes(table, name, values)
    return table.require_rows()


def measurements(table: Table, name: str) -> Floats:
    """A column for arithmetic, which would hide a code: NaN where one is declared, or an error."""
    values = numbers_or_infinities(table, name)
    if table.missing_codes is not None:
        return np.where(np.isin(values, _codes_in(table, name)), np.nan, values)
    _refuse_codes(table, name, values)
    return values


def lacks_value(table: Table, name: str) -> Mask:
    """Rows that are empty in a measured column, or hold a declared code there."""
    return is_missing(table, name) | np.isin(_values(table, name), _codes_in(table, name))


class _Fit(Enum):
    """How a listed code lies among the other values of a column."""

    ANSWER = auto()  # one of its only two values, as 0 is in a column of right and wrong
    AMONG = auto()  # as 99 is among times
    NEXT = auto()  # one step past an end: 0 may be a real count, or stand for no rating of 1 to 5
    FOREIGN = auto()


def _kinds_of_codes(table: Table, name: str) -> dict[float, _Fit]:
    """For each listed code that the column has, judged on all its rows."""
    if not table.missing_codes:
        return {}
    values = np.unique(_values(table.whole if name in table.whole.frame else table, name))
    values = values[np.isfinite(values)]
    is_code = np.isin(values, table.missing_codes)
    others = values[~is_code]

    def kind(code: float) -> _Fit:
        if len(values) <= 2 and set(values) <= {-1, 0, 1, 2}:
            return _Fit.ANSWER
        if (
            not len(others)
            or _stands_apart(code, others)
            or set(others) == {0, 1}
            or code < 0 <= others[0]
        ):
            return _Fit.FOREIGN
        gap = max(others[0] - code, code - others[-1])
        if gap < 0:
            return _Fit.AMONG
        return (
            _Fit.NEXT
            if len(others) < 5 or gap <= 1.5 * np.median(np.diff(others))
            else _Fit.FOREIGN
        )

    return {float(code): kind(code) for code in values[is_code]}


def _codes_in(table: Table, name: str) -> list[float]:
    """The listed codes that mean "missing" in a measured column.

    They are meant for the outcome. Elsewhere they must not pass for the column's real values.
    """
    kinds = _kinds_of_codes(table, name)
    if fold(name) in table.outcomes:
        return [code for code, kind in kinds.items() if kind is not _Fit.ANSWER]
    whole = table.whole
    for code in (code for code, kind in kinds.items() if kind is _Fit.NEXT):
        if other := next((n for n in whole.frame if n != name and code in _values(whole, n)), None):
            raise DataError(
                f"{as_level(code)} is a code for missing, but in column '{name}' it could be a "
                f"real value, and '{other}' has it too. Say in which columns it is a code, as in "
                f'missing={{"{other}": [{as_level(code)}]}} (--missing {other}={as_level(code)}).'
            )
    return [code for code, kind in kinds.items() if kind in (_Fit.NEXT, _Fit.FOREIGN)]


def suspected_codes(values: Floats) -> list[float]:
    """Customary codes that lie far outside the other values. A time of 999 among 1,020 is real."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    customary = np.zeros(len(distinct), dtype=bool)
    for index in np.flatnonzero((np.arange(len(distinct)) + 8) % max(len(distinct), 1) < 16):
        customary[index] = bool(_CUSTOMARY_CODE.fullmatch(f"{distinct[index]:.12g}"))
    # From the outside in, since a 9 may be a real rating where a 99 is not.
    for smallest in (0, 10, 100, 1000):
        candidates = customary & (np.abs(distinct) > smallest)
        others = np.repeat(distinct[~candidates], counts[~candidates])
        if (~candidates).sum() < 2:
            continue
        pairs = zip(distinct[candidates], counts[candidates].tolist(), strict=True)
        if codes := [float(code) for code, count in pairs if _is_far(code, count, others)]:
            return codes
    return []


def _is_far(code: float, count: int, others: Floats) -> bool:
    """Whether a customary code, seen `count` times, is foreign to the sorted other values."""
    low, middle, high = others[0], np.median(others), others[-1]
    edge = low if code < low else high
    gap = max(low - code, code - high)
    reach = max(abs(edge - middle), (high - low) / 2)
    if gap <= 0 or 0 < code < low:
        return False
    if code > 10:  # 99 may be a percentage, and 999 a slow response
        is_beyond = code > high * (1.5 if code < 100 else 1.3)
        return bool(is_beyond and gap > reach / min(count, 2))
    if code < -10:
        return bool(low >= 0 or gap > reach)

    # 9, -1 and their like are also ordinary numbers, so they need more evidence.
    if count > len(others) / 3 or len(others) < 8:
        return False
    whole = bool((others == np.round(others)).all())
    if whole and high - low <= 10:  # a rating scale, whose end many rows reach and none passes
        if (low, high) == (0, 1):
            return bool(gap > 1 or count < len(others) / 10)
        may_be_counts = code > 0 and low == 0
        at_end = (others == edge).sum() >= max(3, 48 / gap**2)
        return bool(gap > 1 and not may_be_counts and (at_end or gap > 3 * reach))
    if code > 0 or low < 0:
        return bool(gap > (2 if whole or code > 0 else 1) * reach)
    # The only negative value: among times, or among scores that happen to be nearly all positive?
    is_coincidence = (others * 10 != np.round(others * 10)).mean() > 0.5
    lower_sd = middle - np.quantile(others, 0.16)
    return bool(is_coincidence or (gap > 1 and (middle - code > 3 * lower_sd or middle > 100)))


def _labelled_codes(values: Floats, code_of: Mapping[str, float]) -> set[float]:
    """The values whose labels suggest that they stand for no answer."""
    if not code_of:
        return set()
    present = np.unique(values[np.isfinite(values)])
    said = set(present) & {code for label, code in code_of.items() if _NO_ANSWER.match(str(label))}
    if len(present) - len(said) < 2:  # an offer is accepted or refused, and both are answers
        said = set()
    return {*_codes_off_the_scale(present, list(code_of.values())), *said}


def _codes_off_the_scale(present: Floats, labelled: Collection[float]) -> list[float]:
    """Customary codes with a label of their own, such as 99 "Refused", that end no scale."""
    customary = {code for code in labelled if _CUSTOMARY_CODE.fullmatch(f"{code:.12g}")}
    customary |= {8} & set(labelled) if 9 in customary else set()
    scale = np.union1d(present, list(labelled))
    others = scale[~np.isin(scale, list(customary))]
    if not np.isin(others, present).any():
        return []
    is_anchor = len(labelled) == 2 and len(customary) == 1  # 1 "not at all" to 9 "very"

    def is_off_the_scale(code: float) -> bool:
        nearest = 8 if code == 9 and 8 in customary else code
        return abs(code) > 10 or (not is_anchor and float(np.abs(others - nearest).min()) > 1)

    codes = [code for code in sorted(customary & set(present)) if is_off_the_scale(code)]
    return codes if len(labelled) <= 30 else []  # else they number countries or occupations


def _refuse_codes(table: Table, name: str, values: Floats) -> None:
    stored = table.frame.attrs.get(VALUE_CODES, {}).get(name, {})
    codes = sorted({*suspected_codes(values), *_labelled_codes(values, stored)})
    if not codes:
        return
    is_code = np.isin(values, codes)
    others = values[np.isfinite(values) & ~is_code]
    label_of = {code: f" ('{label}')" for label, code in stored.items()}
    plain = [as_level(code) for code in codes]
    raise DataError(
        f"Column '{name}' has {listing(f'{code}{label_of.get(code, "")}' for code in plain)} in "
        f"{table.name_rows(table.frame.index[is_code], most=5)}, while its other values run from "
        f"{others.min():g} to {others.max():g}. That looks like a code for a missing value. If it "
        f"is, give missing={plain}; if the values are real, give missing=[]."
    )


def _parse(given: object) -> tuple[tuple[float, ...], set[str]]:
    """The codes that are numbers, and those that are words."""
    codes, words = [], set()
    for code in given if pd.api.types.is_list_like(given) else [given]:  # type: ignore[attr-defined]
        if isinstance(code, bool) or not isinstance(code, Real | str):
            raise DataError(
                f"missing must list numbers or words, such as [-99], or be [] for none, not "
                f"{code!r:.60}."
            )
        if not np.isnan(number := number_in(tidy(str(code)), ".")):
            codes.append(number)
        else:
            words.add(fold(code))
    return tuple(codes), words


def _values(table: Table, name: str) -> Floats:
    """The column's numbers, with NaN for anything else."""
    column = table.frame[name]
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if has_codes(table, name):
        column = column.astype(object).map(table.frame.attrs[VALUE_CODES][name])
    cells = Cells.of(column)
    return cells.numbers(None)[cells.codes]


def _stands_apart(code: float, others: Floats) -> bool:
    if not len(others):
        return abs(code) > 1  # everybody may have been right
    if len(np.unique(others)) == 1 and abs(code) < 10:  # conditions coded -1 and 1
        return False
    return bool(code < min(others.min() - 1, 0) or code > 1.25 * others.max() + 1)


def _words_in(table: Table, name: str, words: set[str]) -> dict[str, Mask]:
    """The rows of each of these words that the column has."""
    if not words or table.frame[name].dtype.kind in "biuf":
        return {}
    cells = Cells.of(table.frame[name])
    folded = np.array([fold(value) for value in cells.values], dtype=object)
    return {word: (folded == word)[cells.codes] for word in words & set(folded)}


def _emptied(table: Table, name: str, absent: Mask) -> Table:
    if not absent.any():
        return table
    column = with_room_for_gaps(table.frame[name]).mask(absent)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_categories(table.frame[name][absent].dropna().unique())
    return table.with_column(
        name, column if table.frame[name].dtype.kind in "iu" else column.infer_objects()
    )
