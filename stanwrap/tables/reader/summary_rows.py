"""Rows that summarise other rows, known by their values and not by a word such as "Mean".

A row is a summary if each of its numbers is a statistic of its column, to the digits shown, and
chance would seldom make it so. The statistics may be of all rows, of the block since the last gap
or summary, or of the rows that share its labels, such as one condition's.

A person can score the rounded mean of a few ratings, or the highest of all. So the more a row looks
like the others, the less of a chance is allowed, and a minimum or a count proves nothing by itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from scipy.special import stdtrit

from stanwrap.tables.cells import Floats
from stanwrap.tables.frames import Mask
from stanwrap.tables.reader.grid import Profile, Rows

_LAST_ROWS = 10  # of a block, in which a summary is sought whatever its label
_MAX_SUSPECTS = 500
# How likely a real row may be to match so well, for the row still to count as a summary.
_CHANCE_IF_APART = 0.02  # by an odd label or a gap
_CHANCE_IF_LAST = 2e-4
_CHANCE_IF_AMID_DATA = 1e-6
_N_MOMENTS = 8  # the first rows of `_statistics`, which one observation is unlikely to equal
_MINIMUM, _MAXIMUM = _N_MOMENTS, _N_MOMENTS + 1
_N_BOUNDS = 4  # its last rows, of 95% intervals


@dataclass(frozen=True)
class _Match:
    """How one row's numbers compare with the statistics of some others."""

    equal: Mask  # statistics by columns
    chance: float
    is_near_mean: bool

    @property
    def statistics(self) -> set[int]:
        """Those that the row equals in every column."""
        return set(np.flatnonzero(self.equal.all(axis=1)).tolist())

    @property
    def is_one_statistic(self) -> bool:
        return bool(self.statistics)

    @property
    def is_moment(self) -> bool:
        return bool(self.equal[:_N_MOMENTS].all(axis=1).any())

    @property
    def is_bound(self) -> bool:
        return bool(self.equal[-_N_BOUNDS:].all(axis=1).any())


def summary_rows(profile: Profile, starts: Mask) -> Mask:
    """`starts` marks the rows that begin a block."""
    is_odd, positions = profile.has_odd_label, np.arange(len(profile.rows))
    has_numbers = ~np.isnan(profile.sizes).all(axis=1)
    ends = np.append(np.flatnonzero(starts), len(positions))
    to_end = ends[np.searchsorted(ends, positions, "right")] - positions
    key = profile.key
    continues = np.append(False, np.diff(profile.codes[:, key]) == 0) & profile.filled[:, key]
    has_usual_id = profile.word[:, key] & profile.key_has_digits  # such as P07
    is_suspect = has_numbers & (is_odd | ((to_end <= _LAST_ROWS) & ~has_usual_id))
    is_suspect[-_LAST_ROWS:] = has_numbers[-_LAST_ROWS:]
    last_ordinary = positions[has_numbers & ~is_odd].max(initial=-1)

    is_summary = np.zeros(len(positions), dtype=bool)
    summarised = positions  # the rows that the latest summary was of
    for row in np.flatnonzero(is_suspect)[-_MAX_SUSPECTS:].tolist():
        is_footer = row > last_ordinary
        if has_usual_id[row] and not is_odd[row]:  # a person, or "95% CI" under the means
            match = _match(profile, row, summarised) if row and is_summary[row - 1] else None
            if match is not None and match.chance < _CHANCE_IF_APART:
                is_summary[row] = match.is_moment or match.is_bound
            continue
        if continues[row] and not is_summary[row - 1]:  # one more trial of the person above
            continue
        if row and is_summary[row - 1]:  # an sd under the means, or a p value
            match = _match(profile, row, summarised)
            if is_footer or (match is not None and match.is_one_statistic):
                is_summary[row] = True
                continue
        for rows in _reference_sets(
            profile, row, has_numbers & ~is_summary, starts | np.roll(is_summary, 1)
        ):
            if (match := _match(profile, row, rows)) is None:
                continue
            if is_footer:
                is_summary[row] = _is_footer(profile, row, match)
            else:
                length, chance = _run_of_statistics(profile, row, rows, int(to_end[row]))
                is_last = length == to_end[row]
                allowed = _CHANCE_IF_LAST / len(ends) if is_last else _CHANCE_IF_AMID_DATA
                has_word_for_id = profile.word[row, key] and (is_odd[row] or profile.numeric[key])
                if has_word_for_id or (starts[row] and is_last and len(ends) == 2):
                    allowed = _CHANCE_IF_APART
                is_summary[row] = chance < allowed
            if is_summary[row]:
                summarised = rows
                break
    return is_summary


def _run_of_statistics(
    profile: Profile, first: int, rows: Rows, max_rows: int
) -> tuple[int, float]:
    """How many rows from `first` on are each another statistic of `rows`, and how likely so."""
    chances, has_moment = [], False
    seen: set[int] = set()
    for row in range(first, first + min(max_rows, _LAST_ROWS)):
        match = _match(profile, row, rows)
        if match is None or not match.statistics - seen:
            break
        chances.append(min(match.chance, 0.2) if seen else match.chance)
        seen |= match.statistics
        has_moment |= match.is_moment and match.chance < _CHANCE_IF_APART
    # One person may be at the floor or the ceiling throughout, but hardly the next at the other.
    has_both_extremes = len(chances) > 1 and {_MINIMUM, _MAXIMUM} <= seen
    return len(chances), float(np.prod(chances)) if has_moment or has_both_extremes else 1.0


def _is_footer(profile: Profile, row: int, match: _Match) -> bool:
    """For a row with an odd label and no ordinary row below it."""
    if not profile.word[row, : profile.key + 1].any():
        return match.is_moment and match.chance < _CHANCE_IF_APART
    is_mixed = bool(match.equal.any(axis=0).all()) and match.chance < _CHANCE_IF_APART
    if match.equal.shape[1] == 1 and profile.filled[row, profile.regular].all():
        # One number in a full row could be a pilot's trial.
        return match.is_moment and (is_mixed or profile.regular.sum() == 2)
    if profile.key_has_digits[row] and " " not in profile.texts(row)[profile.key].strip():
        return is_mixed  # 7b may be a late participant, with middling answers
    return match.is_one_statistic or is_mixed or match.is_near_mean  # means can be out of date


def _reference_sets(profile: Profile, row: int, is_data: Mask, starts: Mask) -> Iterator[Rows]:
    positions = np.arange(len(is_data))
    ordinary = is_data & ~profile.has_odd_label & (positions != row)
    above = ordinary & (positions < row)
    block_start = np.flatnonzero(np.append(True, starts[1:row]))[-1]
    candidates = [above, above & (positions >= block_start)]
    if profile.has_odd_label[row]:
        is_label = profile.word[row] & (profile.repeats[row] > 2)
        is_label[profile.key] = False
        shares = (profile.codes[:, is_label] == profile.codes[row, is_label]).all(axis=1)
        candidates += [ordinary, ordinary & shares, is_data & (positions < row)]
    for rows in {candidate.tobytes(): candidate for candidate in candidates}.values():
        if rows.sum() > (1 if profile.has_odd_label[row] else 2):
            yield np.flatnonzero(rows)


def _match(profile: Profile, row: int, rows: Rows) -> _Match | None:
    """None if the row has no number in a column of numbers."""
    data = profile.sizes[rows]
    given = ~np.isnan(profile.sizes[row]) & ((~np.isnan(data)).sum(axis=0) > 1)
    if not given.any():
        return None
    data, values = data[:, given], profile.sizes[row, given]
    statistics = _statistics(data)
    mean, sd = statistics[:2]
    tolerance = np.maximum(list(map(_half_unit, values)), 1e-9 * np.abs(values))
    # The chance that a real row lands so near, from the rows that do and from their spread.
    spread = np.maximum(np.maximum(sd, np.abs(values - mean)), tolerance)
    chances = np.maximum((np.abs(data - values) <= tolerance).mean(axis=0), tolerance / spread)
    is_finer = (values % 1 != 0) & ~(data % 1 > 0).any(axis=0)  # 3.2 among whole numbers
    chances = np.where(is_finer, np.minimum(chances, _CHANCE_IF_LAST / 2), chances)
    return _Match(
        np.abs(statistics - values) <= tolerance * (1 + 1e-6),
        # Coarse columns count for nothing: one person may give the middle answer to every item.
        float(np.prod(np.where((chances < 0.1) & (sd > 0), chances, 1.0))),
        len(rows) > 4 and bool((np.abs(values - mean) < 0.1 * sd).all()),
    )


def _statistics(data: Floats) -> Floats:
    """One row for each statistic, of columns that each hold two numbers or more."""
    n = (~np.isnan(data)).sum(axis=0)
    mean, variance = np.nanmean(data, axis=0), np.nanvar(data, axis=0, ddof=1)
    sd, se = np.sqrt(variance), np.sqrt(variance / n)
    margin = se * stdtrit(n - 1, 0.975)
    moments = [mean, sd, sd * np.sqrt(1 - 1 / n), se, variance, mean * n, margin, 1.96 * se]
    ordered, columns = np.sort(data, axis=0), np.arange(data.shape[1])  # NaN sorts last
    low, high = ordered[0], ordered[n - 1, columns]
    median = (ordered[(n - 1) // 2, columns] + ordered[n // 2, columns]) / 2
    counts = [n, np.full(len(n), len(data))]
    bounds = [mean + sign * half for half in (margin, 1.96 * se) for sign in (-1, 1)]
    return np.array([*moments, low, high, median, high - low, *counts, *bounds])


def _half_unit(value: float) -> float:
    """Half of the last digit shown: the most that rounding can have moved it."""
    exponent = Decimal(repr(float(value))).normalize().as_tuple().exponent
    return 0.5 * 10.0 ** min(int(exponent), 0)
