"""Each cell's distribution in each group of samples, and the way to normal scores and back.

A distribution is held as knots, (group, knot, cell): its order statistics, evenly thinned where
there are more than fit, and NaN where there are fewer.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ..compiled import kernel
from .ranks import Groups

MOST_KNOTS = 1024  # for each group of each cell
ALL_KNOTS = 16_000_000  # thinning aims at this many in a result, but leaves at least:
FEWEST_IN_A_CELL = 64
FEWEST_IN_A_GROUP = 4


def knot_count(groups: Groups, n_cells: int) -> int:
    share = max(ALL_KNOTS // n_cells, FEWEST_IN_A_CELL) // len(groups.sizes)
    return int(min(max(share, FEWEST_IN_A_GROUP), MOST_KNOTS, groups.sizes.max()))


def find_knots(block: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """`labels` number the groups from 0."""
    knots = np.empty((labels.max() + 1, count, block.shape[1]), block.dtype)
    for group, own in enumerate(knots):
        values = np.array(block[labels == group].T, order="C")
        values.sort(axis=1)
        _thin(values, own)
    return knots


def normal_scores(block: np.ndarray, labels: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The probits of the values' mid-ranks among the knots, centred in each group; NaN at gaps.

    Ties give the probits a mean that would otherwise follow the seasons' share of dry samples.
    """
    scores = np.empty(block.shape)
    for group in np.unique(labels):
        own = _Distributions(knots[group])
        rows = np.flatnonzero(labels == group)
        values = np.ascontiguousarray(block[rows].T, np.float64)
        _look_up(values, own.knots, own.counts, own.probits, own.table_rows)
        scores[rows] = values.T - own.means
    return scores


def from_normal_scores(scores: np.ndarray, labels: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The values that have these normal scores, interpolated between the knots."""
    values = np.empty(scores.shape)
    cells = np.arange(scores.shape[1])
    for group in np.unique(labels):
        own, rows = _Distributions(knots[group]), labels == group
        last = (own.counts - 1).clip(0)
        place = (ndtr(scores[rows] + own.means) * own.counts - 0.5).clip(0, last)
        below = place.astype(np.intp)
        low, high = own.knots[cells, below], own.knots[cells, np.minimum(below + 1, last)]
        values[rows] = low + (place - below) * (high - low)
    return values


class _Distributions:
    """One group's knots as (cell, knot), with the probits of every half step between them."""

    def __init__(self, knots: np.ndarray) -> None:
        self.knots = np.array(knots.T, np.float64, order="C")
        self.counts = np.count_nonzero(self.knots == self.knots, axis=1)
        counts, self.table_rows = np.unique(self.counts, return_inverse=True)
        steps = 2.0 * counts.clip(1)[:, None]
        self.probits = ndtri(np.arange(2 * len(knots) + 1).clip(0.5, steps - 0.5) / steps)
        self.means = np.zeros(len(self.knots))
        _mean_scores(self.knots, self.counts, self.probits, self.table_rows, self.means)


@kernel()
def _thin(ordered: np.ndarray, knots: np.ndarray) -> None:
    for cell in range(ordered.shape[0]):
        valid = ordered.shape[1]
        while valid > 0 and np.isnan(ordered[cell, valid - 1]):
            valid -= 1
        count = min(valid, knots.shape[0])
        for knot in range(count):
            knots[knot, cell] = ordered[cell, (2 * knot + 1) * valid // (2 * count)]
        for knot in range(count, knots.shape[0]):
            knots[knot, cell] = np.nan


@kernel()
def _mean_scores(
    knots: np.ndarray, counts: np.ndarray, probits: np.ndarray, rows: np.ndarray, means: np.ndarray
) -> None:
    for cell in range(knots.shape[0]):
        start, total = 0, 0.0
        for stop in range(1, counts[cell] + 1):
            if stop == counts[cell] or knots[cell, stop] != knots[cell, start]:
                total += probits[rows[cell], start + stop] * (stop - start)
                start = stop
        means[cell] = total / max(counts[cell], 1)


@kernel()
def _look_up(
    values: np.ndarray, knots: np.ndarray, counts: np.ndarray, probits: np.ndarray, rows: np.ndarray
) -> None:
    """Replace (cell, sample) values by the probit halfway through the knots that equal them."""
    n = values.shape[1]
    found = np.empty((2, n), np.uint64)
    for cell in range(values.shape[0]):
        for sample in range(n):
            found[0, sample] = found[1, sample] = 0
        # All samples are bisected in step, so that no search waits for its own last comparison.
        left = counts[cell]
        while left > 0:
            step = np.uint64(max(left // 2, 1))
            ahead = np.uint64(left // 2)
            for sample in range(n):
                value = values[cell, sample]
                found[0, sample] += step * np.uint64(knots[cell, found[0, sample] + ahead] < value)
                found[1, sample] += step * np.uint64(knots[cell, found[1, sample] + ahead] <= value)
            left -= np.int64(step)
        for sample in range(n):
            known = counts[cell] > 0 and not np.isnan(values[cell, sample])
            probit = probits[rows[cell], found[0, sample] + found[1, sample]]
            values[cell, sample] = probit if known else np.nan
