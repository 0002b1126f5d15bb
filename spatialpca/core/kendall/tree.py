"""The O(n log n) kernel: tau's counts from a tree of running sums.

Samples are visited in the row cell's order. The column cell's distinct values are numbered, and a
tree with 32 branches holds, for each number, how many visited values are below it less how many
are above. A visit reads one entry on each level and adds one vector of signs to that entry's node.
The levels are independent, so they are walked one by one, for several column cells at once.
"""

import numpy as np

from ..compiled import kernel
from .lanes import aligned, vector_addition
from .ranks import Groups, gap_mark

DIGIT = 5  # bits of a value's number on each level
BRANCHES = 1 << DIGIT
PANEL = 8  # column cells; their independent trees hide the wait for each store
_add_node = vector_addition(BRANCHES)


def count(rows: np.ndarray, columns: np.ndarray, groups: Groups, gaps: bool) -> np.ndarray:
    """The counts of `tau.tile`, padded."""
    same, gap = rows is columns, gap_mark(rows)
    width = len(columns) + -len(columns) % PANEL
    counts = np.zeros((3 if gaps else 1, len(rows), width), np.int64)
    signs = aligned((2, BRANCHES, BRANCHES), rows.dtype)
    signs[0] = np.sign(np.arange(BRANCHES) - np.arange(BRANCHES)[:, None])
    signs[1] = -signs[0]
    for group in groups.slices():
        left = _Sorted(rows[:, group], gap)
        right = left if same else _Sorted(columns[:, group], gap)
        for start in range(0, len(columns), PANEL):
            stop = min(start + PANEL, len(rows)) if same else len(rows)
            numbers = _panel(right.numbers[start : start + PANEL], -1)
            ranks = _panel(columns[start : start + PANEL, group], 0)
            ranks[ranks == gap] = 0
            trees = aligned((PANEL * (int(numbers.max()) + 3 * BRANCHES),), rows.dtype)
            visits = (left.order[:stop], left.ends, left.n_gaps)
            _walk(*visits, numbers, ranks, signs, trees, counts[0], start)
        if gaps:
            counts[1, :, : len(columns)] += left.untied_without_gaps_of(right)
            counts[2, :, : len(columns)] += right.untied_without_gaps_of(left).T
    return counts


class _Sorted:
    """One group's samples in each cell's order, gaps first.

    `numbers` count each sample's place among the cell's distinct values (-1 at a gap), and `ends`
    say where in `order` the ties of each distinct value end.
    """

    def __init__(self, ranks: np.ndarray, gap: int) -> None:
        self.order, self.numbers, self.ends = (np.empty(ranks.shape, ranks.dtype) for _ in range(3))
        self.n_gaps = np.empty(len(ranks), np.int64)
        self.work = np.empty((2, 2 * ranks.shape[1] + 1), np.int64)
        ranks = np.ascontiguousarray(ranks)
        _sort(ranks, gap, self.work, self.order, self.numbers, self.ends, self.n_gaps)

    def untied_without_gaps_of(self, other: "_Sorted") -> np.ndarray:
        untied = np.empty((len(self.order), len(other.order)), np.int64)
        _untied(self.numbers, other.order, other.n_gaps, self.work[0], untied)
        return untied


def _panel(cells: np.ndarray, fill: int) -> np.ndarray:
    panel = np.full((cells.shape[1], PANEL), fill, cells.dtype)
    panel[:, : len(cells)] = cells.T
    return panel


@kernel()
def _sort(
    ranks: np.ndarray,
    gap: int,
    work: np.ndarray,
    order: np.ndarray,
    numbers: np.ndarray,
    ends: np.ndarray,
    n_gaps: np.ndarray,
) -> None:
    n = ranks.shape[1]
    for cell in range(ranks.shape[0]):
        for slot in range(2 * n):
            work[0, slot] = 0
        for sample in range(n):
            work[0, 0 if ranks[cell, sample] == gap else ranks[cell, sample] + n] += 1
        n_gaps[cell] = position = work[0, 0]
        work[0, 0], work[1, 0], number = 0, -1, 0
        for slot in range(1, 2 * n):
            size = work[0, slot]
            if size:
                work[0, slot], work[1, slot] = position, number
                position += size
                ends[cell, number] = position
                number += 1
        for sample in range(n):
            slot = 0 if ranks[cell, sample] == gap else ranks[cell, sample] + n
            order[cell, work[0, slot]] = sample
            numbers[cell, sample] = work[1, slot]
            work[0, slot] += 1


@kernel()
def _walk(
    order: np.ndarray,
    ends: np.ndarray,
    n_gaps: np.ndarray,
    numbers: np.ndarray,
    ranks: np.ndarray,
    signs: np.ndarray,
    trees: np.ndarray,
    numerators: np.ndarray,
    column: int,
) -> None:
    """Add the numerators of every row cell against one panel of column cells.

    The row's lowest ties (the dry samples, in rain) are never visited. Against all samples, the
    others' signs sum to their ranks; their signs among themselves cancel; and the row's gaps are
    taken out by entering them in the tree with the opposite sign. A column's gaps have the number
    -1 on every level, so they meet only each other, as ties.
    """
    n, largest = order.shape[1], trees.size // PANEL - 3 * BRANCHES
    sums = np.zeros(PANEL, np.int64)
    for row in range(order.shape[0]):
        if n_gaps[row] == n:
            continue
        for position in range(ends[row, 0], n):
            sample = np.uint64(order[row, position])
            for lane in range(PANEL):
                sums[lane] += ranks[sample, lane]
        shift = 0
        while largest >> shift > 0:
            size = ((largest >> shift) // BRANCHES + 2) * BRANCHES
            for entry in range(PANEL * size):
                trees[entry] = 0
            for position in range(n_gaps[row]):
                _enter(trees, size, numbers, order[row, position], shift, signs, BRANCHES)
            start, number = np.int64(ends[row, 0]), 1
            while start < n:
                stop = np.int64(ends[row, np.uint64(number)])
                for position in range(start, stop):
                    sample = np.uint64(order[row, np.uint64(position)])
                    for lane in range(PANEL):
                        entry = lane * size + BRANCHES + (numbers[sample, lane] >> shift)
                        sums[lane] += trees[np.uint64(entry)]
                for position in range(start, stop):
                    _enter(trees, size, numbers, order[row, np.uint64(position)], shift, signs, 0)
                start, number = stop, number + 1
            shift += DIGIT
        for lane in range(PANEL):
            numerators[row, column + lane] += sums[lane]
            sums[lane] = 0


@kernel(inline="always")
def _enter(
    trees: np.ndarray,
    size: int,
    numbers: np.ndarray,
    sample: int,
    shift: int,
    signs: np.ndarray,
    first_sign: int,
) -> None:
    for lane in range(PANEL):
        entry = numbers[np.uint64(sample), lane] >> shift
        node, branch = entry & -BRANCHES, entry & (BRANCHES - 1)
        _add_node(trees, lane * size + BRANCHES + node, signs, (first_sign + branch) * BRANCHES)


@kernel()
def _untied(
    numbers: np.ndarray, gaps: np.ndarray, n_gaps: np.ndarray, sizes: np.ndarray, out: np.ndarray
) -> None:
    """Each cell's untied pairs once the samples at another cell's gaps are taken out."""
    n = numbers.shape[1]
    for cell in range(numbers.shape[0]):
        for number in range(n + 1):
            sizes[number] = 0
        tied = 0  # the cell's own gaps count as ties at first, in sizes[0]
        for sample in range(n):
            tied += sizes[numbers[cell, sample] + 1]
            sizes[numbers[cell, sample] + 1] += 1
        for other in range(gaps.shape[0]):
            left = tied
            for position in range(n_gaps[other]):
                slot = np.uint64(numbers[cell, np.uint64(gaps[other, position])] + 1)
                sizes[slot] -= 1
                left -= sizes[slot]
            valid = n - n_gaps[other] - sizes[0]
            out[cell, other] = (valid * (valid - 1) + sizes[0] * (sizes[0] - 1)) // 2 - left
            for position in range(n_gaps[other]):
                sizes[np.uint64(numbers[cell, np.uint64(gaps[other, position])] + 1)] += 1
