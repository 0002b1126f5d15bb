"""Ranks within groups of samples: all that Kendall's tau needs of the data.

Ranks are held as (cell, sample) integers with each group's samples side by side. A rank is the
number of the group's values below the sample less the number above it, so it is a centred and
doubled mid-rank. The type's smallest integer marks a gap.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..compiled import kernel

_SORTED_AT_ONCE = 1 << 16  # values; bounds the sort's working copies


class Groups:
    """Where each group's samples lie in a row of ranks, from an integer label per sample."""

    def __init__(self, labels: np.ndarray) -> None:
        self.sizes = np.unique(labels, return_counts=True)[1]
        self.bounds = np.concatenate([[0], np.cumsum(self.sizes)])
        self.n_samples = len(labels)
        self.n_pairs = int((self.sizes * (self.sizes - 1) // 2).sum())
        self.dtype = np.dtype(np.int16 if self.sizes.max() < 2**15 else np.int32)

    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]

    def pairs(self, start: int, stop: int, multiple: int) -> np.ndarray:
        """A range of all pairs of positions, as (pair, 2), padded with ties to a multiple."""
        count = min(stop, self.n_pairs) - start
        pairs = np.zeros((count + -count % multiple, 2), np.int32)
        _list_pairs(self.bounds, start, pairs[:count])
        return pairs


def gap_mark(ranks: np.ndarray) -> int:
    return int(np.iinfo(ranks.dtype).min)


def rank(block: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The (cell, sample) ranks of a (sample, cell) block of finite values, and NaN at gaps."""
    groups, order = Groups(labels), np.argsort(labels, kind="stable")
    ranks = np.empty(block.shape[::-1], groups.dtype)
    for group in groups.slices():
        samples = order[group]
        step = max(1, _SORTED_AT_ONCE // samples.size)
        for start in range(0, block.shape[1], step):
            values = np.array(block[samples, start : start + step].T, np.float64, order="C")
            values[np.isnan(values)] = np.inf
            into = ranks[start : start + step]
            _assign_ranks(values, _argsort(values), into, group.start, gap_mark(ranks))
    return ranks


def _argsort(values: np.ndarray) -> np.ndarray:
    """Each row's order. NumPy's argsort is many times slower than its sort where there are ties.

    So integers that sort like the values are sorted, with the position in their lowest bits. The
    rare row with values that differ in those bits alone is done again.
    """
    mask = (1 << values.shape[1].bit_length()) - 1
    keys = (values + 0.0).view(np.int64)  # the sum has no negative zero
    keys ^= (keys >> 63) & np.iinfo(np.int64).max
    keys &= ~mask
    keys |= np.arange(values.shape[1])
    keys.sort(axis=1)
    keys &= mask
    unsorted = np.zeros(len(values), bool)
    _find_unsorted(values, keys, unsorted)
    keys[unsorted] = values[unsorted].argsort(axis=1)
    return keys


class Census(NamedTuple):
    """Counts for each cell, summed over the groups."""

    pairs: np.ndarray  # pairs of samples without a gap
    untied: np.ndarray  # those of them whose values differ
    distinct: np.ndarray  # values
    above_lowest: np.ndarray  # samples

    @property
    def has_ties(self) -> np.ndarray:
        return self.untied < self.pairs

    @property
    def scale(self) -> np.ndarray:
        """The factor that gives a cell's signs unit length; zero for a constant cell."""
        return (self.untied > 0) / np.sqrt(np.maximum(self.untied, 1))


def census(ranks: np.ndarray, groups: Groups) -> Census:
    counts = np.zeros((len(Census._fields), len(ranks)), np.int64)
    seen = np.zeros(2 * groups.sizes.max(), np.int32)
    _take_census(ranks, groups.bounds, gap_mark(ranks), seen, counts)
    return Census(*counts)


@kernel()
def _find_unsorted(values: np.ndarray, order: np.ndarray, unsorted: np.ndarray) -> None:
    for cell in range(values.shape[0]):
        for position in range(1, values.shape[1]):
            if values[cell, order[cell, position]] < values[cell, order[cell, position - 1]]:
                unsorted[cell] = True


@kernel()
def _assign_ranks(
    values: np.ndarray, order: np.ndarray, ranks: np.ndarray, offset: int, gap: int
) -> None:
    for cell in range(values.shape[0]):
        valid = values.shape[1]
        while valid > 0 and values[cell, order[cell, valid - 1]] == np.inf:
            valid -= 1
            ranks[cell, offset + order[cell, valid]] = gap
        start = 0
        while start < valid:
            stop = start + 1
            value = values[cell, order[cell, start]]
            while stop < valid and values[cell, order[cell, stop]] == value:
                stop += 1
            for position in range(start, stop):
                ranks[cell, offset + order[cell, position]] = start - (valid - stop)
            start = stop


@kernel()
def _take_census(
    ranks: np.ndarray, bounds: np.ndarray, gap: int, seen: np.ndarray, counts: np.ndarray
) -> None:
    for cell in range(ranks.shape[0]):
        for group in range(bounds.size - 1):
            size = bounds[group + 1] - bounds[group]
            valid = tied = distinct = 0
            lowest = size
            for sample in range(np.uint64(bounds[group]), np.uint64(bounds[group + 1])):
                if ranks[cell, sample] != gap:
                    slot = np.uint64(ranks[cell, sample] + size)
                    lowest = min(lowest, ranks[cell, sample] + size)
                    valid += 1
                    tied += seen[slot]
                    distinct += seen[slot] == 0
                    seen[slot] += 1
            counts[0, cell] += valid * (valid - 1) // 2
            counts[1, cell] += valid * (valid - 1) // 2 - tied
            counts[2, cell] += distinct
            counts[3, cell] += size - lowest
            for used in range(2 * size):
                seen[used] = 0


@kernel()
def _list_pairs(bounds: np.ndarray, skipped: int, pairs: np.ndarray) -> None:
    listed = 0
    for group in range(bounds.size - 1):
        for later in range(bounds[group], bounds[group + 1]):
            for earlier in range(bounds[group] + skipped, later):
                if listed == pairs.shape[0]:
                    return
                pairs[listed, 0], pairs[listed, 1] = later, earlier
                listed += 1
            skipped = max(skipped - (later - bounds[group]), 0)
