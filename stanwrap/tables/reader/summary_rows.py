"""Rows of means, SDs or totals, which would pass for people.

Values alone prove nothing, since small whole numbers often equal a mean. So a row is skipped only
if it has no ID like the others', and its numbers are a statistic of theirs to the digits shown.
Where only one of the two holds plainly, the user is asked. Every other row is data.
"""

import re
from collections import defaultdict
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd

from stanwrap.tables.cells import Cells, Floats
from stanwrap.tables.reader.grid import Pattern, Row, has_digit

_NAME = re.compile(
    r"(?:(?:grand |overall |group |column )?(?P<plain>(?P<mean>means?|averages?|avg|mittel(?:wert)?"
    r"|durchschnitt|moyenne|gemiddelde|m[eé]dia|promedio|среднее|平均值?)|(?P<total>totals?|sum"
    r"|summe|gesamt|totaal|suma|итого|合[计計])|median|std\.?(?: ?dev\.?)?|stdev"
    r"|standard (?:deviation|error))"
    # The rest may also be a person, a country or an answer.
    r"|m|mw|md|mdn|sd|s\.d\.|sem?|n|count|anzahl|var(?:iance)?|min(?:imum)?|max(?:imum)?|range|all"
    r"|overall|(?:9[059] ?% ?)?ci|(?:lower|upper) ?(?:95)?)(?: ?\(.*\))?:?",
    re.I,
)
_FOOTER_ROWS = 12
_MAX_NAMED = 100  # more rows than this with statistics' names are a factor's levels
HAND_MADE_ROWS = 2000  # only in a table so short is a summary sought that has no label at all
# The chance that a real row would match so well, below which it is taken to be no coincidence.
_CHANCE_IF_NAMED, _CHANCE_IF_NO_ID, _CHANCE_OTHERWISE = 1e-3, 1e-4, 1e-6
# Among `_statistics`. One person may have the highest scores, so an unnamed row needs a moment.
_MEAN, _TOTAL, _MOMENTS, _ANY = slice(1), slice(2), slice(6), slice(None)


def names_statistic(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def summary_rows(rows: list[Row], pattern: Pattern) -> tuple[list[Row], list[Row]]:
    """The rows that are surely summaries, and those that only the user can settle."""
    lacks_id = np.array([pattern.lacks_id(row) for row in rows])
    names = {i: name for i, row in enumerate(rows) if (name := _name(row, pattern))}
    keyless = {name[0] for i, name in names.items() if not rows[i].text(pattern.key)}
    levels = keyless and {
        r.text(c) for r in rows if r.text(pattern.key) for c in r.words - {pattern.key}
    }
    names = {i: name for i, name in names.items() if name[0] not in levels}
    is_data = ~lacks_id if not lacks_id.all() else np.ones(len(rows), dtype=bool)
    is_data[list(names)] = False
    if is_data.sum() < 2:
        return [], []
    last_data = int(np.flatnonzero(is_data)[-1])
    ids = [row.text(pattern.key) for row, wanted in zip(rows, is_data, strict=True) if wanted]
    has_ids = pattern.is_numbered and all(map(has_digit, ids)) and len(set(ids)) > 2
    has_names = len(set(ids)) == len(ids) > 4
    chance = (matcher := _Matcher(rows, is_data, pattern)).chance

    sure, doubtful, labelled = set(), set(), defaultdict(list)
    for i, name in names.items() if len(names) <= _MAX_NAMED else ():
        labelled[name[0]].append(i)
    for group in labelled.values():
        name = names[group[0]]
        chances = [
            chance(i, _MEAN if name["mean"] else _TOTAL if name["total"] else _ANY) for i in group
        ]
        is_below, has_no_id = group[0] > last_data, has_ids or not rows[group[0]].text(pattern.key)
        is_plain = name["plain"] is not None
        if None in chances:  # no statistic, so a label in several rows is a level
            if has_ids and is_below and not any(rows[i].numbers for i in group):  # "507 (37)"
                sure.update(group)
            elif len(group) == 1 and is_plain and (has_ids or (is_below and has_names)):
                doubtful.update(group)
        elif np.prod(np.array(chances)) < _CHANCE_IF_NAMED:
            (sure if is_below or has_no_id else doubtful).update(group)
        elif has_ids and is_below and len(group) == 1:
            sure.update(group)
        elif has_ids or (is_below and is_plain and len(group) == 1 and len(ids) > 2):
            doubtful.update(group)
    for i in range(max(len(rows) - _FOOTER_ROWS, 2), len(rows)):
        row, is_below = rows[i], i > last_data
        if i in sure:
            continue
        if is_below and sure and max(sure) > last_data:  # an SD or a p value under the means
            is_partial = min(sure) < i and (i < max(sure) or not pattern.regular <= row.filled)
            is_statistic = i in names or is_partial or chance(i, _ANY) is not None
            (sure if is_statistic and (lacks_id[i] or i in names) else doubtful).add(i)
        elif is_below:
            if (chance(i) or 1) < _CHANCE_IF_NO_ID:
                sure.add(i)
        elif len(rows) <= HAND_MADE_ROWS and i >= len(rows) - 4:
            has_id = pattern.key in row.words and has_digit(row.text(pattern.key))
            if not has_id and (chance(i) or 1) < _CHANCE_OTHERWISE:
                doubtful.update(range(i, len(rows)))
    if lacks_id[0] and not lacks_id[1:].any() and len(ids) > 4 and matcher.is_remote(0):
        doubtful.add(0)  # such as the columns' doses
    return [rows[i] for i in sorted(sure)], [rows[i] for i in sorted(doubtful - sure)]


def _name(row: Row, pattern: Pattern) -> re.Match[str] | None:
    """The statistic's name in place of the row's ID, or beside the blank where that would be."""
    key = pattern.key
    places = range(key + 3) if not row.text(key) else [key]
    names = (_NAME.fullmatch(row.text(column)) for column in places)
    return next(
        (n for i, n in zip(places, names, strict=True) if n and (i == key or n["plain"])), None
    )


class _Matcher:
    """Compares a row with the statistics of the data: all of it, its block, or its condition."""

    def __init__(self, rows: list[Row], is_data: np.ndarray, pattern: Pattern) -> None:
        self.rows, self.is_data, self.pattern = rows, is_data, pattern
        self.cells, self.numbers = cache(self._cells), cache(self._numbers)

    def _cells(self, column: int) -> Cells:
        return Cells.of(pd.Series([row.text(column) for row in self.rows], dtype=object))

    def _numbers(self, column: int) -> Floats:
        cells = self.cells(column)
        values = cells.numbers("," if cells.decimal_marks() == {","} else ".")
        return np.where(np.abs(values) < 1e100, values, np.nan)[cells.codes]

    def chance(self, i: int, statistics: slice = _MOMENTS) -> float | None:
        """How likely a real row is to match as well as row `i`; None if that matches nothing."""
        row, positions = self.rows[i], np.arange(len(self.rows))
        above = self.is_data & (positions < i)
        references = [above]
        if not self.is_data[i]:
            ends = positions[~self.is_data & (positions < positions[above].max(initial=0))]
            alike = self.is_data.copy()
            for column in row.words - self.pattern.numeric - {self.pattern.key}:
                alike &= self.cells(column).codes == self.cells(column).codes[i]
            references += [self.is_data, alike, above & (positions > ends.max(initial=-1))]
        chances = (self._match(i, reference, statistics) for reference in references)
        return min((chance for chance in chances if chance is not None), default=None)

    def is_remote(self, i: int) -> bool:
        """Whether row `i` has several numbers, each of them far from the data's."""
        columns = self.rows[i].numbers & self.pattern.numeric
        pairs = ((self.numbers(c)[i], pd.Series(self.numbers(c)[self.is_data])) for c in columns)
        return len(columns) > 1 and all(abs(v - d.mean()) > 10 * d.std() > 0 for v, d in pairs)

    def _match(self, i: int, reference: np.ndarray, wanted: slice) -> float | None:
        equal, chance = np.True_, None
        for column in sorted(self.rows[i].numbers & self.pattern.numeric, reverse=True):
            value, data = self.numbers(column)[i], self.numbers(column)[reference]
            if len(data := data[~np.isnan(data)]) < 2 or np.isnan(value):
                continue
            digits = int(Decimal(repr(float(value))).normalize().as_tuple().exponent)
            tolerance = max(0.5000005 * 10.0 ** min(digits, 0), 1e-9 * abs(value))
            statistics = _statistics(data, wanted)
            if not (equal := equal & (np.abs(statistics - value) <= tolerance)).any():
                return None
            spread = max(data.std(ddof=1), abs(value - data.mean()), tolerance)
            near = max((np.abs(data - value) <= tolerance).mean(), tolerance / spread)
            if value % 1 and len(data) > 3 and not (data % 1).any():  # 3.2 among whole numbers
                near = min(near, 5e-4)
            # Coarse columns count for nothing: one person may give the middle answer to every item.
            chance = max((chance or 1.0) * (near if near < 0.1 else 1.0), 1e-300)
        return chance


def _statistics(data: Floats, wanted: slice) -> Floats:
    n, mean, sd = len(data), data.mean(), data.std(ddof=1)
    moments = [mean, data.sum(), sd, data.std(), sd / np.sqrt(n), sd**2]
    if wanted is not _ANY:
        return np.array(moments[wanted])
    from scipy.special import stdtrit

    margins = sd / np.sqrt(n) * np.array([stdtrit(n - 1, 0.975), 1.96])  # of 95% intervals
    others = [n, data.min(), data.max(), np.median(data), np.ptp(data)]
    return np.array([*moments, *others, *margins, *(mean - margins), *(mean + margins)])
