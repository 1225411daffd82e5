"""Whether shown output is real output, to the digits that are stable.

One seed gives one answer on one kind of processor. On another, a sampler soon takes another path,
just as with another seed. So a difference is excused only as far as other seeds move that number.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?")
_RANGES = 4  # of the runs' range, which understates the spread when they are few


@dataclass(frozen=True)
class _Number:
    value: float
    unit: float  # of its last digit
    line: int


def agrees(shown: str, runs: Sequence[str]) -> bool:
    """`runs` are outputs under the page's own seeds, and then under any others."""
    alike = [_numbers(run) for run in runs if _words(run) == _words(shown)]
    if not alike:
        return False
    values = np.array([[number.value for number in run] for run in alike])
    ranges, numbers = np.ptp(values, axis=0), _numbers(shown)
    for number, real in zip(numbers, values[0], strict=True):
        # An estimate and its interval stand on one line, to the same digit, and vary alike.
        moved = max(ranges[[(n.line, n.unit) == (number.line, number.unit) for n in numbers]])
        rounding = number.unit if number.unit != 1 or moved else 0
        if abs(number.value - real) > 1.001 * (rounding + _RANGES * moved):
            return False
    return True


def _words(text: str) -> list[str]:
    return _NUMBER.sub(" # ", text).split()


def _numbers(text: str) -> list[_Number]:
    numbers = []
    for line, words in enumerate(text.splitlines()):
        for number in _NUMBER.findall(words):
            digits, _, exponent = number.partition("e")
            unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
            numbers.append(_Number(float(number.replace(",", "")), unit, line))
    return numbers
