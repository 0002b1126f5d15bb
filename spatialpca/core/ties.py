"""Ties that detrending hid. Left apart, dry samples are ordered by date alike in every cell.

A cell's lowest tied samples in a group, its dry spells, lie on a line in time: the floor. A fit
keeps the floors, so that new samples are tied in the same way. ``keys``, where a field has them,
are equal at samples that should be tied, dry or not.
"""

import numpy as np

from .survey import group_rows

FLOOR_TERMS = 3  # the level at time zero, the slope, and how far from the line a sample may be
HULL_STEPS = 5
WOBBLE = 1e-3  # of the line's rise, as trends are fitted by step or by date
LEAP_DAY = 0.05  # of the level


def find_floors(
    block: np.ndarray, keys: np.ndarray | None, groups: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """(3, groups, width) terms of each floor; NaN where there is none."""
    floors = np.full((FLOOR_TERMS, groups.max() + 1, block.shape[1]), np.nan)
    members = [rows for rows in group_rows(groups) if np.ptp(times[rows]) > 0]
    # Without keys, only a cell that dips below zero can be detrended rain.
    cells = np.flatnonzero(np.fmin.reduce(block) < 0)
    evidence, largest_rise, highest = np.zeros((3, len(cells)))
    with np.errstate(invalid="ignore", divide="ignore"):
        for rows in members if len(cells) else ():
            values, own_times = block[rows][:, cells], times[rows]
            level, slope = _lowest_line(values, own_times)
            rise = np.abs(slope) * np.ptp(own_times)
            reach = WOBBLE * rise + _rounding(level, rise)
            above = values - level - np.outer(own_times, slope)
            count = np.count_nonzero(np.abs(above) <= reach, axis=0) * (rise > 2 * reach)
            floors[:, groups[rows[0]], cells] = np.where(count > 2, [level, slope, reach], np.nan)
            evidence += (count - 2).clip(0)  # two samples always lie on the line
            largest_rise = np.fmax(largest_rise, np.where(count > 2, rise, 0))
            highest = np.fmax(highest, np.fmax.reduce(above))
        by_chance = (evidence < max(5, 0.1 * len(block))) | (highest <= largest_rise)
        floors[:, :, cells[by_chance]] = np.nan
        for rows in members if keys is not None else ():
            assert keys is not None
            keyed = _line_of_lowest_key(block[rows], keys[rows], times[rows])
            np.copyto(floors[:, groups[rows[0]]], keyed, where=~np.isnan(keyed[0]))
    return floors


def _lowest_line(values: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The line under all values that is highest in mid-record: an edge of their convex hull."""
    values, cells = np.where(np.isnan(values), np.inf, values), np.arange(values.shape[1])
    is_early = times < (times.min() + times.max()) / 2
    early, early_times = values[is_early], times[is_early]
    late, late_times = values[~is_early], times[~is_early]
    left = early.argmin(axis=0)
    for _ in range(HULL_STEPS):
        right = ((late - early[left, cells]) / (late_times[:, None] - early_times[left])).argmin(0)
        slopes = (late[right, cells] - early) / (late_times[right] - early_times[:, None])
        left = slopes.argmax(axis=0)
    slope = slopes[left, cells]
    return early[left, cells] - slope * early_times[left], slope


def _line_of_lowest_key(values: np.ndarray, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    is_lowest = (keys == np.fmin.reduce(keys)) & ~np.isnan(values)
    count, line = is_lowest.sum(axis=0), np.full((FLOOR_TERMS, values.shape[1]), np.nan)
    cells = np.flatnonzero(count > 2)
    is_lowest, count = is_lowest[:, cells], count[cells]
    lowest = np.where(is_lowest, values[:, cells], 0).astype(np.float64)
    middle = times @ is_lowest / count
    offsets = (times[:, None] - middle) * is_lowest
    slope = (offsets * lowest).sum(axis=0) / (offsets**2).sum(axis=0).clip(1e-300)
    level = lowest.sum(axis=0) / count - slope * middle
    apart = (np.abs(lowest - level - np.outer(times, slope)) * is_lowest).max(axis=0, initial=0)
    rise = np.abs(slope) * np.ptp(times)
    reach = 2 * apart + WOBBLE * rise + _rounding(level, rise)
    line[:, cells] = np.where(
        apart <= LEAP_DAY * (np.abs(level) + rise), [level, slope, reach], np.nan
    )
    return line


def _rounding(level: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """Single precision at best: a field may have been stored so before it was widened."""
    return 8 * np.finfo(np.float32).eps * (np.abs(level) + rise)


def restore_ties(
    block: np.ndarray,
    keys: np.ndarray | None,
    floors: np.ndarray | None,
    groups: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """Samples on a floor get its level, and ties among the others their middle one's value."""
    restored = block if keys is None else _tie_by_keys(block, keys, groups, times)
    if floors is not None and not np.isnan(floors).all():
        restored = np.array(restored, order="C")
        for rows in group_rows(groups):
            level, slope, reach = floors[:, groups[rows[0]]]
            is_on = np.abs(block[rows] - level - np.outer(times[rows], slope)) <= reach
            restored[rows] = np.where(is_on, level, restored[rows])
    return restored


def _tie_by_keys(
    block: np.ndarray, keys: np.ndarray, groups: np.ndarray, times: np.ndarray
) -> np.ndarray:
    restored = np.array(block.T, order="C")
    by_time = np.argsort(times, kind="stable")
    rises, falls = np.zeros((2, len(restored)))
    for members in group_rows(groups[by_time]):
        rows = by_time[members]
        own = np.array(keys[rows].T, order="C")
        ordered = np.sort(own, axis=1)
        cells = np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1))
        values = restored[np.ix_(cells, rows)]
        own = np.where(np.isnan(values), np.nan, own[cells])
        order = np.argsort(own, axis=1, kind="stable") + np.arange(len(cells))[:, None] * len(rows)
        own, values = own.take(order), values.take(order)
        tied, steps = own[:, 1:] == own[:, :-1], np.diff(values)
        rises[cells] += (tied & (steps > 0)).sum(axis=1)
        falls[cells] += (tied & (steps < 0)).sum(axis=1)
        values.put(order, _level_runs(values, tied))
        restored[np.ix_(cells, rows)] = values
    # A trend moves tied samples one way. Where they go both ways the field has been smoothed or
    # otherwise changed since, and the keys are stale.
    is_stale = np.minimum(rises, falls) > 0.1 * (rises + falls)
    return np.where(is_stale, block, restored.T)


def _level_runs(values: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """Give runs of equal keys one value. Each row is a cell, in order of key and then of time.

    The first and last runs are masses at a bound. The others come from rounding, and tying those
    that the trend has spread halfway to their neighbours would put the trend back.
    """
    starts = np.flatnonzero(np.pad(~tied, ((0, 0), (1, 0)), constant_values=True))
    lengths = np.diff(starts, append=values.size)
    middles = values.take(starts + lengths // 2)
    spreads = np.abs(values.take(starts + lengths - 1) - values.take(starts))
    steps = np.diff(middles, prepend=np.nan, append=np.nan)
    is_first = starts % values.shape[1] == 0
    is_last = np.roll(is_first | np.isnan(middles), -1)
    is_level = is_first | is_last | (2 * spreads < np.minimum(steps[:-1], steps[1:]))
    levels = np.where(np.repeat(is_level, lengths), np.repeat(middles, lengths), values.ravel())
    return levels.reshape(values.shape)
