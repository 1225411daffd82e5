"""Whether shown output is real output, to the digits that are stable.

One seed gives one answer on one kind of processor. On another, a sampler soon takes another path,
just as with another seed. So a difference is excused only as far as other seeds move that number.
Lines are judged one by one, since no single run need land on the shown side of every threshold.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

import numpy as np

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?")
_RANGES = 4  # of the runs' range, which understates the spread when they are few


@dataclass(frozen=True)
class _Number:
    value: float
    unit: float  # of its last digit


def agrees(shown: str, runs: Sequence[str]) -> bool:
    """`runs` are outputs under the page's own seeds, and then under any others."""
    lines = _lines(shown)
    alike: list[list[str]] = [[] for _ in lines]
    unshown = []
    for run in runs:
        real = _lines(run)
        matcher = SequenceMatcher(None, [*map(_words, lines)], [*map(_words, real)], autojunk=False)
        left = dict(enumerate(real))
        for first, first_real, count in matcher.get_matching_blocks():
            for step in range(count):
                alike[first + step].append(left.pop(first_real + step))
        unshown.append({*map(_words, left.values())})
    return not set.intersection(*unshown) and all(map(_line_agrees, lines, alike))


def _lines(output: str) -> list[str]:
    """A table's rows, which have runs of spaces, and sentences, wherever they were folded."""
    found: list[str] = []
    stripped = filter(None, map(str.strip, output.splitlines()))
    for is_row, group in groupby(stripped, lambda line: "  " in line):
        lines = list(group)
        found += lines if is_row else re.split(r"(?<=\.) ", " ".join(lines))
    return found


def _line_agrees(shown: str, alike: Sequence[str]) -> bool:
    if not alike:
        return False
    values = np.array([[number.value for number in _numbers(line)] for line in alike])
    ranges, numbers = np.ptp(values, axis=0), _numbers(shown)
    for number, real in zip(numbers, values[0], strict=True):
        # An estimate and its interval stand on one line, to the same digit, and vary alike.
        moved = max(ranges[[other.unit == number.unit for other in numbers]])
        rounding = number.unit if number.unit != 1 or moved else 0
        if abs(number.value - real) > 1.001 * (rounding + _RANGES * moved):
            return False
    return True


def _words(line: str) -> tuple[str, ...]:
    return tuple(_NUMBER.sub(" # ", line).split())


def _numbers(line: str) -> list[_Number]:
    numbers = []
    for number in _NUMBER.findall(line):
        digits, _, exponent = number.partition("e")
        unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
        numbers.append(_Number(float(number.replace(",", "")), unit))
    return numbers
