"""Ranks within groups of samples: all that Kendall's tau needs of the data.

Ranks are held as (cell, sample) integers with each group's samples side by side. A rank is the
number of the group's values below the sample less the number above it, so it is a centred and
doubled mid-rank. The type's smallest integer marks a gap.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..compiled import kernel

_SORTED_AT_ONCE = 1 << 18  # values; bounds the sort's working copies


@dataclass(frozen=True, eq=False)
class Groups:
    """Which samples are compared: `order[bounds[g] : bounds[g + 1]]` are those of group g."""

    order: np.ndarray
    bounds: np.ndarray

    @classmethod
    def from_labels(cls, labels: np.ndarray | None, n_samples: int) -> "Groups":
        """Groups from an integer label per sample; without labels, one group."""
        if labels is None:
            return cls(np.arange(n_samples), np.array([0, n_samples]))
        sizes = np.unique(labels, return_counts=True)[1]
        return cls(np.argsort(labels, kind="stable"), np.concatenate([[0], np.cumsum(sizes)]))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    @cached_property
    def n_pairs(self) -> int:
        return int((self.sizes * (self.sizes - 1) // 2).sum())

    @cached_property
    def dtype(self) -> np.dtype:
        """The narrowest type that holds a rank."""
        return np.dtype(np.int16 if self.sizes.max() < 2**15 else np.int32)

    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]

    def pairs(self, start: int, stop: int, multiple: int) -> np.ndarray:
        """A range of all pairs of positions, as (pair, 2), padded with ties to a multiple."""
        count = min(stop, self.n_pairs) - start
        pairs = np.zeros((count + -count % multiple, 2), np.int32)
        _list_pairs(*self._partners, start, pairs[:count])
        return pairs

    @cached_property
    def _partners(self) -> tuple[np.ndarray, np.ndarray]:
        """For each position, its group's start, and the number of pairs before its own."""
        first = np.repeat(self.bounds[:-1], self.sizes)
        earlier = np.arange(first.size) - first
        return first, np.cumsum(earlier) - earlier


def gap_mark(ranks: np.ndarray) -> int:
    return int(np.iinfo(ranks.dtype).min)


def rank(block: np.ndarray, groups: Groups) -> np.ndarray:
    """The (cell, sample) ranks of a (sample, cell) block with NaN at its gaps."""
    ranks = np.empty((block.shape[1], groups.order.size), groups.dtype)
    for group in groups.slices():
        samples = groups.order[group]
        step = max(1, _SORTED_AT_ONCE // samples.size)
        for start in range(0, block.shape[1], step):
            values = np.array(block[samples, start : start + step].T, np.float64, order="C")
            values[np.isnan(values)] = np.inf  # NumPy's vectorised sort gives up at a NaN
            into = ranks[start : start + step]
            _assign_ranks(values, values.argsort(axis=1), into, group.start, gap_mark(ranks))
    return ranks


def count_pairs(ranks: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number of pairs of samples without a gap, and of those that are not tied."""
    counts = np.zeros((2, len(ranks)), np.int64)
    seen = np.zeros(2 * groups.sizes.max(), np.int64)
    _count_pairs(ranks, groups.bounds, gap_mark(ranks), seen, counts)
    return counts[0], counts[1]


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
def _count_pairs(
    ranks: np.ndarray, bounds: np.ndarray, gap: int, seen: np.ndarray, counts: np.ndarray
) -> None:
    for cell in range(ranks.shape[0]):
        for group in range(bounds.size - 1):
            size = bounds[group + 1] - bounds[group]
            valid = tied = 0
            for sample in range(bounds[group], bounds[group + 1]):
                if ranks[cell, sample] != gap:
                    slot = np.uint64(ranks[cell, sample] + size)
                    valid += 1
                    tied += seen[slot]
                    seen[slot] += 1
            for unused in range(2 * size):
                seen[unused] = 0
            counts[0, cell] += valid * (valid - 1) // 2
            counts[1, cell] += valid * (valid - 1) // 2 - tied


@kernel()
def _list_pairs(first: np.ndarray, before: np.ndarray, start: int, pairs: np.ndarray) -> None:
    later = 0
    while later + 1 < before.size and before[later + 1] <= start:
        later += 1
    earlier = first[later] + start - before[later]
    for pair in range(pairs.shape[0]):
        while earlier == later:
            later += 1
            earlier = first[later]
        pairs[pair, 0], pairs[pair, 1] = later, earlier
        earlier += 1
