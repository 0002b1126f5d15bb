"""The sample x cell matrix, in blocks that each hold all samples of some cells."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .runners import return_freed_memory
from .work import Handle, Workspace

BYTES_PER_WORKING_VALUE = 40  # a block, a float64 copy, and a few temporaries
BLOCK_VALUES = 2_000_000  # small enough for the last cache level
LARGEST_BLOCK_VALUES = 16_000_000  # used on a cluster, where a task costs milliseconds
SMALLEST_SPLIT_VALUES = 150_000
TRIMMED_FROM_CELLS = 500_000


@dataclass(frozen=True)
class Matrix:
    """n samples of d cells.

    Attributes
    ----------
    blocks : handles of (n, width) float32 or float64 arrays, NaN at gaps. They are C-ordered
        once the matrix is staged. Never change them in place.
    edges : (blocks + 1,) where each block's cells start and end.
    area : (d,) relative cell areas, which may be zero.
    canonical : (d,) distinct integers that sort the cells in the same way for any chunking and
        order of dimensions. Make random choices and break ties by them.
    groups : (n,) each sample's place in the seasonal cycle, from 0; all 0 without one.
    follows : (n,) whether a sample is one time step after the one before it.
    """

    blocks: list[Handle]
    edges: np.ndarray
    area: np.ndarray
    canonical: np.ndarray
    groups: np.ndarray
    follows: np.ndarray
    has_gaps: bool
    itemsize: int

    @property
    def n_samples(self) -> int:
        return len(self.groups)

    @property
    def n_cells(self) -> int:
        return len(self.area)

    @property
    def nbytes(self) -> int:
        return self.n_samples * self.n_cells * self.itemsize

    @cached_property
    def block_areas(self) -> list[np.ndarray]:
        return self.split(self.area)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Each block's part of an array whose last axis is the cells."""
        return [values[..., start:stop] for start, stop in pairwise(self.edges)]

    def tasks(
        self,
        work: Workspace,
        function: Callable[..., Any],
        *shared: Any,
        each: Sequence[Sequence[Handle]] = (),
    ) -> list[Handle]:
        """``function(block, *its item of every list in each, *shared)`` for every block."""
        return [work.task(function, *own, *shared) for own in zip(self.blocks, *each, strict=True)]

    def gather(self, work: Workspace, tasks: Sequence[Handle], label: str) -> list[np.ndarray]:
        """Join the blocks' tuples of arrays along the last axis."""
        return gather(work, tasks, self.edges, label)

    def columns(self, work: Workspace, cells: np.ndarray) -> np.ndarray:
        """The (n, len(cells)) values of a few cells, in the order given."""
        return take_cells(work, self.blocks, self.edges, cells, axis=1)

    def take_samples(self, work: Workspace, rows: np.ndarray) -> "Matrix":
        """A lazy matrix of some samples, which may repeat."""
        follows = self.follows[rows] & (np.diff(rows, prepend=-2) == 1)
        blocks = self.tasks(work, np.take, rows, 0)
        return replace(self, blocks=blocks, groups=self.groups[rows], follows=follows)

    def staged(self, work: Workspace) -> "Matrix":
        """The same matrix, computed once and kept."""
        tasks = self.tasks(work, np.ascontiguousarray)
        return replace(self, blocks=work.keep(tasks, self.nbytes, "Staging").handles)

    def as_one_block(self, work: Workspace) -> "Matrix":
        """The same matrix, in this process."""
        block = np.concatenate(work.compute(self.blocks, "Reading"), axis=1)
        return replace(self, blocks=[block], edges=self.edges[[0, -1]])

    def fingerprint(self, work: Workspace, settings: str) -> str:
        """A digest of every value, the cut into blocks, and the settings."""
        digests = work.compute(self.tasks(work, _digest), "Fingerprinting")
        labels = (self.edges, self.area, self.canonical, self.groups, self.follows)
        text = "".join([settings, *digests, *map(_digest, labels)])
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def gather(
    work: Workspace, tasks: Sequence[Handle], edges: np.ndarray, label: str
) -> list[np.ndarray]:
    """Join tuples of arrays whose last axes are the cells between ``edges``.

    Each part is put in its place as it is made, so the whole is never held twice.
    """
    joined: dict[int, np.ndarray] = {}
    lock = threading.Lock()

    def place(parts: tuple[np.ndarray, ...], start: int, stop: int) -> None:
        with lock:
            for index, part in enumerate(parts):
                if index not in joined:
                    joined[index] = np.empty((*part.shape[:-1], edges[-1]), part.dtype)
                kind = np.result_type(joined[index], part)  # variables may differ in precision
                joined[index] = joined[index].astype(kind, copy=False)
                joined[index][..., start:stop] = part

    spans = pairwise(edges.tolist())
    if edges[-1] > TRIMMED_FROM_CELLS:
        return_freed_memory()
    if work.on_cluster:
        for parts, span in zip(work.compute(tasks, label), spans, strict=True):
            place(parts, *span)
    else:
        placed = [work.task(place, task, *span) for task, span in zip(tasks, spans, strict=True)]
        work.compute(placed, label)
    return [joined.pop(index) for index in range(len(joined))]


def take_cells(
    work: Workspace, pieces: Sequence[Handle], edges: np.ndarray, cells: np.ndarray, axis: int
) -> np.ndarray:
    """A few cells, in the order given, of an array that is cut at ``edges`` along ``axis``."""
    owners = np.searchsorted(edges, cells, side="right") - 1
    tasks = [
        work.task(np.take, pieces[owner], cells[owners == owner] - edges[owner], axis)
        for owner in np.unique(owners)
    ]
    joined = np.concatenate(work.compute(tasks, "Reading cells"), axis)
    return joined.take(np.argsort(np.argsort(owners, kind="stable")), axis)


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def is_small(work: Workspace, size: int, most: int) -> bool:
    """Whether so many values are best handled as one block, with no scheduler."""
    fits = size <= min(most, work.task_budget // BYTES_PER_WORKING_VALUE)
    return fits and not work.on_cluster and work.options.checkpoint is None


def block_width(work: Workspace, n_samples: int, n_cells: int) -> int:
    """Cells in a block: within a task's budget, with work for every slot, and not too many."""
    size = n_samples * n_cells
    usual = LARGEST_BLOCK_VALUES if work.on_cluster else BLOCK_VALUES
    wanted = min(max(usual, 512 * n_samples, size // 256), LARGEST_BLOCK_VALUES)
    count = -(-size // min(wanted, work.task_budget // BYTES_PER_WORKING_VALUE))
    rounds = -(-count // work.slots)
    count = max(count, min(rounds * work.slots, size // SMALLEST_SPLIT_VALUES))
    return max(-(-n_cells // count), 1)
