"""The O(n log n) kernel: tau's counts from a tree of running sums.

Samples are visited in the row cell's order. The column cell's distinct values are numbered, and a
tree with 32 branches holds, for each number, how many visited values are below it less how many
are above. A visit reads one entry on each level and adds one vector of signs to that entry's node.
Levels are independent, so those of all column cells are walked a few at a time, in any company.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..compiled import kernel
from .lanes import Memory, aligned, index, vector_addition
from .ranks import Groups, gap_mark

DIGIT = 5  # bits of a value's number on each level
BRANCHES = 1 << DIGIT
LANES = 8  # levels walked together, which hides the wait for each store
_add_node = vector_addition(BRANCHES)


def count(rows: np.ndarray, columns: np.ndarray, groups: Groups, gaps: bool) -> np.ndarray:
    """The counts of `tau.tile`."""
    same, gap = rows is columns, gap_mark(rows)
    counts = np.zeros((3 if gaps else 1, len(rows), len(columns)), np.int64)
    signs = aligned((BRANCHES, BRANCHES), rows.dtype)
    signs[:] = np.sign(np.arange(BRANCHES) - np.arange(BRANCHES)[:, None])
    for group in groups.slices():
        ranks = np.ascontiguousarray(columns[:, group])
        right = _Sorted(ranks, gap)
        left = right if same else _Sorted(np.ascontiguousarray(rows[:, group]), gap)
        _add_lowest_ties(left.numbers, ranks, gap, same, counts[0])
        entries = aligned((ranks.shape[1], LANES), np.uint32)
        trees = aligned((LANES * (ranks.shape[1] + 2 * BRANCHES),), rows.dtype)
        for levels in right.levels():
            size = _place(right.numbers, levels, entries)
            visits = left.order[: levels[:, 0].max() + 1] if same else left.order
            _walk(visits, left.ends, left.n_gaps, entries, signs, trees[:size], levels, counts[0])
        if gaps:
            counts[1] += left.untied_without_gaps_of(right)
            counts[2] += right.untied_without_gaps_of(left).T
    return counts


class _Sorted:
    """One group's samples in each cell's order, gaps first.

    `numbers` count each sample's place among the cell's distinct values (-1 at a gap), and `ends`
    say where in `order` the ties of each distinct value end.
    """

    def __init__(self, ranks: np.ndarray, gap: int) -> None:
        self.order, self.numbers, self.ends = (np.empty(ranks.shape, ranks.dtype) for _ in range(3))
        self.n_gaps = np.empty(len(ranks), np.int64)
        self.work = np.empty((2, 2 * ranks.shape[1] + 1), np.int32)
        _sort(ranks, gap, self.work, self.order, self.numbers, self.ends, self.n_gaps)

    def levels(self) -> np.ndarray:
        """Every level of the cells' trees as (cell, shift, largest entry), in sets of LANES."""
        largest = self.numbers.max(axis=1)[:, None].astype(np.int64) >> np.arange(0, 32, DIGIT)
        cells, digits = np.nonzero(largest > 0)
        levels = np.zeros((len(cells) + -len(cells) % LANES, 3), np.int64)
        levels[:, 1] = 32  # a spare lane sees only ties, and so adds nothing
        levels[: len(cells)] = np.column_stack([cells, digits * DIGIT, largest[cells, digits]])
        return levels.reshape(-1, LANES, 3)

    def untied_without_gaps_of(self, other: "_Sorted") -> np.ndarray:
        untied = np.empty((len(self.order), len(other.order)), np.int64)
        _untied(self.numbers, other.order, other.n_gaps, self.work[0], untied)
        return untied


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
def _add_lowest_ties(
    numbers: np.ndarray, ranks: np.ndarray, gap: int, upper: bool, out: np.ndarray
) -> None:
    """Count the pairs with one of the row's lowest ties (in rain, its dry days) without a visit.

    Against all samples, the signs of the other samples sum to their ranks, and among themselves
    they cancel. That includes the samples at the row's gaps, which `_walk` takes out again.
    """
    for row in range(numbers.shape[0]):
        for column in range(row if upper else 0, ranks.shape[0]):
            total = 0
            for sample in range(ranks.shape[1]):
                counted = (numbers[row, sample] > 0) & (ranks[column, sample] != gap)
                total += ranks[column, sample] if counted else 0
            out[row, column] += total


@kernel()
def _place(numbers: np.ndarray, levels: np.ndarray, entries: np.ndarray) -> int:
    """Find each sample's entry on each level. A level's gaps share a node, so they only tie."""
    size = 0
    for lane in range(LANES):
        cell, shift, largest = levels[lane, 0], levels[lane, 1], levels[lane, 2]
        for sample in range(numbers.shape[1]):
            entries[sample, lane] = size + BRANCHES + (numbers[cell, sample] >> shift)
        size += (largest // BRANCHES + 2) * BRANCHES
    return size


def _read_entries(_: Any, trees: Any, entries: Any, sample: Any, sums: Any) -> Any:
    """`sums += trees[entries[sample]]`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        tree, places = (Memory(context, builder, signature.args[i], args[i]) for i in (0, 1))
        totals = Memory(context, builder, sums, args[3])
        first = builder.mul(args[2], index(LANES))
        found = ir.VectorType(tree.element, LANES)(ir.Undefined)
        for lane in range(LANES):
            entry = builder.zext(places.scalar(first, lane), first.type)
            found = builder.insert_element(found, tree.scalar(entry), index(lane))
        before = totals.load(LANES)
        totals.store(builder.add(before, builder.sext(found, before.type)))

    return types.void(trees, entries, types.int64, sums), emit


_read: Any = intrinsic(_read_entries)


@kernel(inline="always")
def _enter(
    trees: np.ndarray, entries: np.ndarray, sample: int, signs: np.ndarray, weight: int
) -> None:
    for lane in range(LANES):
        entry = np.int64(entries[np.uint64(sample), lane])
        _add_node(trees, entry & -BRANCHES, weight, signs, (entry % BRANCHES * BRANCHES,))


@kernel()
def _walk(
    order: np.ndarray,
    ends: np.ndarray,
    n_gaps: np.ndarray,
    entries: np.ndarray,
    signs: np.ndarray,
    trees: np.ndarray,
    levels: np.ndarray,
    numerators: np.ndarray,
) -> None:
    """Add one set of levels' share of the numerators, for every row cell."""
    n = order.shape[1]
    sums = np.zeros(LANES, np.int64)
    for row in range(order.shape[0]):
        if n_gaps[row] == n:
            continue
        for entry in range(trees.size):
            trees[entry] = 0
        for position in range(n_gaps[row]):
            _enter(trees, entries, order[row, position], signs, -1)
        # Ties are all read before any of them is entered.
        read, number = np.int64(ends[row, 0]), 1
        for position in range(read, n):
            if position == read:
                stop = ends[row, np.uint64(number)]
                number += 1
                while True:
                    _read(trees, entries, order[row, np.uint64(read)], sums)
                    read += 1
                    if read == stop:
                        break
            _enter(trees, entries, order[row, np.uint64(position)], signs, 1)
        for lane in range(LANES):
            numerators[row, levels[lane, 0]] += sums[lane]
            sums[lane] = 0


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
