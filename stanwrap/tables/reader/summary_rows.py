"""Rows that summarise other rows, known by their values and not by a word such as "Mean".

A row is a summary if each of its numbers is a statistic of the column above, to the digits shown,
and chance would seldom make it so. A person can score the rounded mean of a few ratings, so a row
whose label is like everyone's needs a close match of a mean, sd or sum. A row with an odd label, or
one next to a summary, needs less. The statistics may be of all rows, of the block since the last
gap or summary, or of the rows that share its labels, such as one condition's.
"""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np
from scipy.special import stdtrit

from stanwrap.tables.cells import Floats
from stanwrap.tables.frames import Mask
from stanwrap.tables.reader.grid import Profile, Rows

_LAST_ROWS = 10  # in which a summary is sought whatever its label
_MAX_SUSPECTS = 500
_CHANCE_IF_ORDINARY = 2e-4
_CHANCE_IF_APART = 0.02
_N_MOMENTS = 7  # the first rows of `_statistics`, which no single observation is likely to equal


def summary_rows(profile: Profile, is_odd: Mask, starts: Mask) -> Mask:
    """`is_odd` marks the rows with an unusual label, and `starts` those that begin a block."""
    n_rows = len(profile.rows)
    sizes = profile.sizes
    has_numbers = ~np.isnan(sizes).all(axis=1)
    block_ends = np.append(np.flatnonzero(starts), n_rows)
    near_end = block_ends[np.searchsorted(block_ends, np.arange(n_rows), "right")] - np.arange(
        n_rows
    )
    is_suspect = has_numbers & (is_odd | (near_end <= _LAST_ROWS))
    found = np.zeros(n_rows, dtype=bool)
    summarised: list[Rows] = []  # what the run of summaries just above was taken over
    for row in np.flatnonzero(is_suspect)[-_MAX_SUSPECTS:].tolist():
        follows = bool(row and found[row - 1])
        if not (is_odd[row] or follows) and _continues_the_data(profile, sizes, row):
            continue
        is_data = has_numbers & ~found
        sets = [
            *(summarised if follows else ()),
            *_reference_sets(profile, row, is_data, is_odd, starts | np.roll(found, 1)),
        ]
        for rows in sets:
            if _summarises(profile, sizes, row, rows, is_odd[row], starts[row], follows):
                found[row], summarised = True, [rows]
                break
        else:  # a t or a p value under the means
            found[row] = follows and is_odd[row] and (is_odd | ~has_numbers)[row:].all()
    return _with_neighbours_above(profile, sizes, found, is_odd)


def _continues_the_data(profile: Profile, sizes: Floats, row: int) -> bool:
    """Whether its label has been seen in the row above, as a subject's has in a long table."""
    key = profile.regular.argmax()
    return bool(
        row
        and profile.filled[row, key]
        and profile.codes[row, key] == profile.codes[row - 1, key]
        and profile.repeats[row, key] > 1
        and not profile.numeric[key]
    )


def _reference_sets(
    profile: Profile, row: int, is_data: Mask, is_odd: Mask, starts: Mask
) -> Iterator[Rows]:
    positions = np.arange(len(is_data))
    is_data = is_data & (positions != row)
    above = is_data & (positions < row)
    block_start = np.flatnonzero(np.append(True, starts[1:row]))[-1]
    candidates = [above, above & (positions >= block_start)]
    if is_odd[row]:
        ordinary = is_data & ~is_odd
        is_label = profile.word[row] & (profile.repeats[row] > 2)
        is_label[profile.regular.argmax()] = False
        shares = (profile.codes[:, is_label] == profile.codes[row, is_label]).all(axis=1)
        candidates += [above & ordinary, ordinary, ordinary & shares]
    for rows in {candidate.tobytes(): candidate for candidate in candidates}.values():
        if rows.sum() > 1:
            yield np.flatnonzero(rows)


def _statistics(data: Floats) -> Floats:
    """One row for each statistic, of columns that each hold two numbers or more."""
    n = (~np.isnan(data)).sum(axis=0)
    mean, variance = np.nanmean(data, axis=0), np.nanvar(data, axis=0, ddof=1)
    sd, se = np.sqrt(variance), np.sqrt(variance / n)
    moments = [
        mean,
        sd,
        sd * np.sqrt(1 - 1 / n),
        se,
        variance,
        mean * n,
        se * stdtrit(n - 1, 0.975),
    ]
    ordered = np.sort(data, axis=0)  # NaN sorts last
    columns = np.arange(data.shape[1])
    low, high = ordered[0], ordered[n - 1, columns]
    median = (ordered[(n - 1) // 2, columns] + ordered[n // 2, columns]) / 2
    return np.array([*moments, median, low, high, high - low, n, np.full(len(n), len(data))])


def _summarises(
    profile: Profile,
    sizes: Floats,
    row: int,
    rows: Rows,
    is_odd: bool,
    is_apart: bool,
    follows: bool,
) -> bool:
    data = sizes[rows]
    given = ~np.isnan(sizes[row]) & ((~np.isnan(data)).sum(axis=0) > 1)
    if not given.any():
        return False
    data, values = data[:, given], sizes[row, given]
    with np.errstate(all="ignore"):
        statistics = _statistics(data)
        mean, sd = statistics[:2]
        tolerance = np.maximum(list(map(_half_unit, values)), 1e-9 * np.abs(values))
        matches = np.abs(statistics - values) <= tolerance * (1 + 1e-6)
        if is_odd and len(rows) > 4 and (np.abs(values - mean) < 0.1 * sd).all():
            return True  # means that were typed in before the data last changed
        if not matches.any(axis=0).all():
            return False
        # The chance that a real row lands so near, from the rows that do and from their spread.
        near = (np.abs(data - values) <= tolerance).mean(axis=0)
        chances = np.fmax(near, 0.8 * tolerance / np.fmax(sd, np.abs(values - mean)))
    is_finer = (values % 1 != 0) & ~(data % 1 > 0).any(axis=0)  # 3.2 among whole numbers
    chances = np.where(is_finer, _CHANCE_IF_ORDINARY / 2, chances)
    chance = np.prod(np.where((chances < 0.1) & (sd > 0), chances, 1.0))
    one_statistic = matches.all(axis=1)
    if follows:
        return bool(one_statistic.any() or is_odd)
    if is_odd:
        at_end = not (profile.number[row:].any(axis=1) & (profile.repeats[row:, 0] > 1)).any()
        is_labelled = profile.word[row].any() and profile.filled[row, profile.regular.argmax()]
        return bool(
            chance < 0.1 or (one_statistic.any() and at_end and (is_labelled or one_statistic[0]))
        )
    is_improbable = chance < (_CHANCE_IF_APART if is_apart else _CHANCE_IF_ORDINARY)
    return bool(one_statistic[:_N_MOMENTS].any() and is_improbable and len(rows) > 2)


def _half_unit(value: float) -> float:
    """Half of the last digit shown: the most that rounding can have moved it."""
    exponent = Decimal(repr(float(value))).normalize().as_tuple().exponent
    return 0.5 * 10.0 ** min(int(exponent), 0)


def _with_neighbours_above(profile: Profile, sizes: Floats, found: Mask, is_odd: Mask) -> Mask:
    """A row such as "N" or "Min", too coarse to tell by itself, directly above a summary."""
    found = found.copy()
    for row in np.flatnonzero(~found[:-1] & found[1:]).tolist():
        while row > 2 and is_odd[row] and not found[row]:
            rows = np.flatnonzero(~found[:row] & ~is_odd[:row])
            found[row] = len(rows) > 1 and _summarises(profile, sizes, row, rows, True, True, True)
            row -= int(found[row]) or row
    return found
