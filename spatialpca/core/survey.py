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
    block: np.ndarray, keys: np.ndarray, groups: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Give the samples of a group that have equal ``keys`` their middle one's value."""
    restored = np.array(block.T, order="C")
    by_time = np.argsort(times, kind="stable")
    all_steps, tied_steps = np.zeros((2, 2, len(restored)))
    for members in group_rows(groups[by_time]):
        rows = by_time[members]
        values = restored.take(rows, axis=1)
        all_steps += _squares_and_count(np.diff(values), ~np.isnan(np.diff(values)))
        own = np.where(np.isnan(values), np.nan, keys[rows].T)
        order = np.argsort(own, axis=1, kind="stable")
        order += np.arange(0, order.size, len(rows))[:, None]
        own, values = own.take(order), values.take(order)
        tied = own[:, 1:] == own[:, :-1]
        if not tied.any():
            continue
        tied_steps += _squares_and_count(np.diff(values), tied)
        starts = np.flatnonzero(np.pad(~tied, ((0, 0), (1, 0)), constant_values=True))
        lengths = np.diff(starts, append=values.size)
        values.put(order, np.repeat(values.take(starts + lengths // 2), lengths))
        restored[:, rows] = values
    # A trend or a leap day parts tied samples only slightly. Where they differ as much as any
    # others, the field has been smoothed or otherwise changed since, and the keys are stale.
    is_stale = tied_steps[0] * all_steps[1] > 0.25 * all_steps[0] * tied_steps[1]
    return np.where(is_stale, block, restored.T)


def _squares_and_count(steps: np.ndarray, counted: np.ndarray) -> np.ndarray:
    chosen = np.where(counted, steps, 0)
    return np.stack([np.einsum("ij,ij->i", chosen, chosen, dtype=np.float64), counted.sum(axis=1)])
