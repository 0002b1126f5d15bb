"""What each cell of a block holds."""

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
