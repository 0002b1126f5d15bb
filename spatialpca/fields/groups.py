"""Statistics over groups of time steps, on plain arrays whose first axis is time.

A group is a calendar month, a calendar day or one year's season. Steps in group -1 are skipped.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .align import as_indexer

Summary = tuple[Any, ...]

BATCH_VALUES = 500_000  # so that temporary arrays stay in the processor's cache


def add(first: Summary, second: Summary) -> Summary:
    return tuple(a + b for a, b in zip(first, second, strict=True))


class Statistic(NamedTuple):
    """How to summarise some steps of a group, given a number for each, and to merge summaries."""

    summarise: Callable[..., Summary]
    merge: Callable[[Summary, Summary], Summary] = add


class Steps(NamedTuple):
    """Each time step's group, and its number: a weight or a time."""

    groups: np.ndarray
    numbers: np.ndarray

    def part(self, rows: slice) -> "Steps":
        return Steps(self.groups[rows], self.numbers[rows])

    def only(self, groups: np.ndarray) -> "Steps":
        return Steps(np.where(np.isin(self.groups, groups), self.groups, -1), self.numbers)


def rows_by_group(block: np.ndarray, groups: np.ndarray) -> dict[int, list[slice | np.ndarray]]:
    """The rows of each group, in small batches."""
    size = max(BATCH_VALUES // max(block[0].size, 1), 1)
    order = np.argsort(groups, kind="stable")
    names, starts = np.unique(groups[order], return_index=True)
    return {
        int(name): [as_indexer(rows[i : i + size]) for i in range(0, rows.size, size)]
        for name, rows in zip(names, np.split(order, starts[1:]), strict=True)
        if name >= 0
    }


def summaries(
    block: np.ndarray, steps: Steps, statistic: Statistic, *extra: Any
) -> Iterator[tuple[int, Summary]]:
    """Each group with its summary, one at a time."""
    for group, batches in rows_by_group(block, steps.groups).items():
        parts = (statistic.summarise(block[rows], steps.numbers[rows], *extra) for rows in batches)
        yield group, reduce(statistic.merge, parts)


def weighted_sum(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum over time in float64. Unlike BLAS, it treats every cell alike, so ties hold."""
    return np.einsum("t,t...->...", weights, values, dtype=np.float64)


def float_type(dtype: np.dtype) -> np.dtype:
    """The type of a result: float32 stays float32."""
    if dtype.kind not in "fiub":
        raise TypeError(f"the field must hold real numbers; got {dtype}")
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)
