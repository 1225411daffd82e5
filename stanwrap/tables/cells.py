"""What the text of a cell means: a number, however it is spelled, a missing value, or a word.

"1,5" and "1.234,5" have one reading each. "1,234" has two, and the rest of its column, or else of
its file, must settle which. Each distinct value is looked at once, so long columns are cheap.
"""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

type Floats = npt.NDArray[np.float64]

ALWAYS_MISSING = frozenset({"", "#n/a", "#null!", "<na>"})
# Missing among numbers. Among labels these could be a condition, such as negative affect.
MAYBE_MISSING = frozenset({"na", "n/a", "nan", "null", "."})
MISSING = ALWAYS_MISSING | MAYBE_MISSING

_PLAIN = re.compile(
    r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)", re.I
)
# Nearly every number, kept quick: whole, or with a fraction that cannot be a group of thousands.
_SIMPLE = re.compile(r"-?[0-9]+(?:([.,])(?![0-9]{3}$)[0-9]+)?")
_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9][0-9]{{0,2}}([{other} '\u2019])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?"
    )
    for mark, other in (".,", ",.")
}


def tidy(text: str) -> str:
    """Without stray spaces or byte-order marks, and with each accent spelt one way."""
    visible = text.replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(value: object) -> str:
    """The form in which names and labels are compared."""
    return unicodedata.normalize("NFKC", tidy(str(value))).casefold()


def number_in(text: str, decimal: str) -> float:
    """The number that tidy text spells, given the decimal mark; NaN if it spells none."""
    text = text.replace("\u2212", "-")
    if grouped := _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouped[1], "")
    if decimal == ",":
        if "." in text:
            return np.nan
        text = text.replace(",", ".")
    return float(text) if _PLAIN.fullmatch(text) else np.nan


@dataclass(frozen=True)
class Cells:
    """A column by its distinct values. Every array but `codes` has one entry for each of them."""

    codes: npt.NDArray[np.intp]
    values: npt.NDArray[np.object_]  # text is tidy; a missing value is ""
    by_point: Floats  # the number if the decimal mark is a point
    by_comma: Floats
    missing: npt.NDArray[np.bool_]  # if the column is one of numbers

    @classmethod
    def of(cls, column: pd.Series) -> "Cells":
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):  # cells that hold lists
            codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
        found = [tidy(v) if isinstance(v, str) else v for v in distinct.tolist()]
        if (codes < 0).any():
            codes = np.where(codes < 0, len(found), codes)
            found.append("")
        by_point, by_comma = np.fromiter(map(_readings, found), (float, 2), len(found)).T
        values = np.fromiter(found, object, len(found))
        missing = np.isnan(by_point) & np.isnan(by_comma)
        missing[missing] = [str(value).casefold() in MISSING for value in values[missing]]
        return cls(codes, values, by_point, by_comma, missing)

    @property
    def counts(self) -> npt.NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.values))

    @property
    def is_number(self) -> npt.NDArray[np.bool_]:
        return ~(np.isnan(self.by_point) & np.isnan(self.by_comma))

    @property
    def is_word(self) -> npt.NDArray[np.bool_]:
        return ~self.is_number & ~self.missing

    @property
    def two_readings(self) -> npt.NDArray[np.bool_]:
        return (self.by_point < self.by_comma) | (self.by_point > self.by_comma)

    def decimal_marks(self) -> set[str]:
        """The decimal marks that some value here proves to be in use."""
        proofs = {".": np.isnan(self.by_comma), ",": np.isnan(self.by_point)}
        return {mark for mark, proof in proofs.items() if (proof & self.is_number).any()}

    def has_stray_words(self) -> bool:
        """Whether these are numbers with a few words, as opposed to labels such as None, 10, 20."""
        numbers, words = self.counts[self.is_number], self.counts[self.is_word]
        if not len(numbers) or not len(words):
            return False
        if len(numbers) > 5:
            return bool(len(numbers) > len(words) or numbers.sum() > words.sum())
        words_are_levels = words.min() > 1 and 4 * words.sum() >= numbers.sum()
        return bool(numbers.sum() > words.sum() and not words_are_levels)

    def numbers(self, decimal: str | None) -> Floats:
        """For each distinct value. `decimal` chooses between two readings; None gives NaN."""
        chosen = np.nan if decimal is None else {".": self.by_point, ",": self.by_comma}[decimal]
        return np.where(self.two_readings, chosen, np.fmax(self.by_point, self.by_comma))

    def settle_decimal(self, file_marks: set[str], delimiter: str | None) -> str | None:
        """The decimal mark by which to read values such as "1,234"; None if nothing settles it."""
        if not self.two_readings.any():
            return "."
        written = {"," if "," in text else "." for text in self.values[self.two_readings]}
        others = np.abs(self.numbers(None))
        others = others[~np.isnan(others)]
        if own := self.decimal_marks():
            # "1.234" among "0,567" and "1,2" is more likely a slip than a thousand times the rest.
            plausible = own == written or others.max() >= 100
            return own.pop() if len(own) == 1 and plausible else None
        if len(written) > 1:
            return None
        (mark,) = written
        among_hundreds = (others >= 100).sum() >= 3 and others.max() < 1000
        if mark == "." and delimiter in (",", None):
            return None if among_hundreds else "."
        if among_hundreds:  # 850, 920, 987 and "1,234"
            return None if file_marks == written else {".": ",", ",": "."}[mark]
        if mark == "." and delimiter != ";":  # a comma elsewhere may be a list, such as "1,3"
            return None if file_marks == {","} else "."
        return next(iter(file_marks)) if len(file_marks) == 1 else None

    def first_row(self, wanted: npt.NDArray[np.bool_]) -> tuple[int, Any]:
        """The position and value of the first row that holds one of the wanted distinct values."""
        position = int(wanted[self.codes].argmax())
        return position, self.values[self.codes[position]]


def two_readings_message(name: str, value: str, where: str) -> str:
    small, large = sorted(number_in(value, mark) for mark in ".,")
    return (
        f"Column '{name}' has '{value}' in {where}, which could mean {small:g} or {large:g}. "
        "Save the file without thousands separators and with another number of decimals, or give "
        """its decimal mark: read_data(path, decimal=".") or decimal=","."""
    )


def _readings(value: object) -> tuple[float, float]:
    if isinstance(value, str):
        if (simple := _SIMPLE.fullmatch(value)) is None:
            return number_in(value, "."), number_in(value, ",")
        number = float(value.replace(",", "."))
        return np.nan if simple[1] == "," else number, np.nan if simple[1] == "." else number
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value), float(value)
    return np.nan, np.nan
