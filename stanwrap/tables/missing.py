"""Codes for missing values, such as -99: those that the user declares, and those we suspect.

An analysis calls `with_missing` first, so that filters and derived columns see no code, and
`settle_missing` once it knows which columns it reads as numbers.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from stanwrap.base.errors import DataError, listing
from stanwrap.tables.cells import Cells, Floats, fold, number_in, tidy
from stanwrap.tables.columns import (
    find_column,
    has_codes,
    is_missing,
    numbers_or_infinities,
)
from stanwrap.tables.frames import VALUE_CODES, Mask
from stanwrap.tables.levels import as_level
from stanwrap.tables.table import Table

type Codes = float | str | Sequence[float | str]
type Missing = Codes | Mapping[str, Codes] | None

_CUSTOMARY_CODE = re.compile(r"9|-[1789]|-?(?:9+[789](?:\.9+)?|77+|88+|666+)")
# Only its label tells a code such as 8 from the end of a scale of 1 to 7.
_NO_ANSWER = re.compile(
    r"\W*(refus|declin|prefer not|do(n.?t| not) know|not applicable|no (answer|response)|missing)",
    re.IGNORECASE,
)


def with_missing(table: Table, missing: Missing) -> Table:
    """The table with the user's codes emptied wherever they can be nothing else.

    A number that fits among a column's other values, like subject 99 of 120, stays for now.
    """
    if missing is None:
        return table
    if isinstance(missing, Mapping):
        for name, given in missing.items():
            name, (codes, words) = find_column(table, name), _parse(given)
            table = _emptied(table, name, np.isin(_values(table, name), codes), words)
        return replace(table, missing_codes=())
    codes, words = _parse(missing)
    for name in table.frame if codes or words else ():
        values = _values(table, name)
        others = values[np.isfinite(values) & ~np.isin(values, codes)]
        apart = [code for code in codes if not len(others) or _stands_apart(code, others)]
        table = _emptied(table, name, np.isin(values, apart), words)
    return replace(table, missing_codes=codes)


def with_missing_everywhere(table: Table, missing: Missing) -> Table:
    """For a whole file, whose columns have no roles yet. A note names any doubtful column."""
    table = with_missing(table, missing)
    for name in table.frame if table.missing_codes else ():
        if (is_code := np.isin(_values(table, name), table.missing_codes or ())).any():
            table = _emptied(table, name, is_code, set()).noting(
                f"Column '{name}' has a code for missing among values of its own size, in "
                f"{table.name_rows(table.frame.index[is_code])}. If those are real values, give "
                'the codes by column, as in missing={"rating": [99]}.'
            )
    return table


def settle_missing(table: Table, columns: Iterable[str]) -> Table:
    """Leave out rows with a declared code in these columns. If none were declared, look for some.

    Give the measured columns, such as the outcome and covariates, and no IDs.
    """
    for name in columns:
        name = find_column(table, name)
        values = _values(table, name)
        if table.missing_codes is not None:
            is_code = np.isin(values, table.missing_codes)
            table = table.without(is_code, f"{name} has a code for missing", "missing")
        else:
            _refuse_codes(table, name, values)
    return table.require_rows()


def measurements(table: Table, name: str) -> Floats:
    """A column for arithmetic, which would hide a code: NaN where one is declared, or an error."""
    values = numbers_or_infinities(table, name)
    if table.missing_codes is not None:
        return np.where(np.isin(values, table.missing_codes), np.nan, values)
    _refuse_codes(table, name, values)
    return values


def lacks_value(table: Table, name: str) -> Mask:
    """Rows that are empty in a measured column, or hold a declared code there."""
    return is_missing(table, name) | np.isin(_values(table, name), table.missing_codes or ())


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
    if len(np.unique(others)) == 1 and abs(code) < 10:  # conditions coded -1 and 1
        return False
    return bool(code < min(others.min() - 1, 0) or code > 1.25 * others.max() + 1)


def _emptied(table: Table, name: str, absent: Mask, words: set[str]) -> Table:
    column = table.frame[name]
    if words and column.dtype.kind not in "biuf":
        cells = Cells.of(column)
        absent = absent | np.array([fold(value) in words for value in cells.values])[cells.codes]
    if not absent.any():
        return table
    column = column.mask(absent)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_categories(table.frame[name][absent].dropna().unique())
    return table.with_column(name, column.infer_objects())
