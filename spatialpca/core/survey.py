"""What each cell of a block holds, and the ties that detrending hid."""

import numpy as np


def survey(block: np.ndarray, n_samples: int) -> tuple[np.ndarray, ...]:
    """Over the first rows: each cell's count, lowest and highest value, and each row's count."""
    block, width = block[:n_samples], block.shape[1]
    low = block.min(axis=0)
    if not np.isnan(low).any():
        return (
            np.full(width, n_samples, np.int32),
            low,
            block.max(axis=0),
            np.full(n_samples, width),
        )
    present = ~np.isnan(block)
    count = present.sum(axis=0, dtype=np.int32)
    return count, np.fmin.reduce(block), np.fmax.reduce(block), np.count_nonzero(present, axis=1)


def group_rows(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group that occurs, in order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def reduce_groups(operation: np.ufunc, block: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Reduce the samples of each group that occurs, to (groups, width)."""
    return np.stack([operation.reduce(block[rows]) for rows in group_rows(groups)])


def varies_within_groups(block: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray]:
    low, high = reduce_groups(np.fmin, block, groups), reduce_groups(np.fmax, block, groups)
    return (np.count_nonzero(high > low, axis=0) > 0,)


def restore_ties(
    detrended: np.ndarray, original: np.ndarray, groups: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Give the samples of a group that were equal in ``original`` their middle one's value."""
    restored = np.array(detrended.T, order="C")
    rises, falls = np.zeros((2, len(restored)))
    by_time = np.argsort(times, kind="stable")
    for members in group_rows(groups[by_time]):
        rows = by_time[members]
        values = restored[:, rows]
        keys = np.where(np.isnan(values), np.nan, original[rows].T)
        order = np.argsort(keys, axis=1, kind="stable")
        keys, values = np.take_along_axis(keys, order, 1), np.take_along_axis(values, order, 1)
        tied = keys[:, 1:] == keys[:, :-1]
        if not tied.any():
            continue
        rises += (tied & (values[:, 1:] > values[:, :-1])).sum(axis=1)
        falls += (tied & (values[:, 1:] < values[:, :-1])).sum(axis=1)
        starts = np.flatnonzero(np.pad(~tied, ((0, 0), (1, 0)), constant_values=True))
        lengths = np.diff(starts, append=values.size)
        middles = np.repeat(values.ravel()[starts + lengths // 2], lengths).reshape(values.shape)
        np.put_along_axis(values, order, middles, 1)
        restored[:, rows] = values
    # A trend moves tied samples one way. Where they go both ways the field has been smoothed or
    # otherwise changed since, and the old ties no longer apply.
    changed = np.minimum(rises, falls) > 0.1 * (rises + falls)
    return np.where(changed, detrended, restored.T)
