"""Vectors over all cells, cut like the panels and kept with them: in memory, scratch or workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..blocks import gather, take_cells
from ..work import Handle, Kept, Workspace

LABEL = "Finding modes"


@dataclass(frozen=True)
class Vectors:
    """`count` vectors, as a (width, count) float32 array for each panel."""

    work: Workspace
    edges: np.ndarray
    count: int
    kept: Kept

    @staticmethod
    def of(work: Workspace, edges: np.ndarray, columns: np.ndarray) -> "Vectors":
        tasks = [work.task(np.copy, columns[a:b], "C") for a, b in pairwise(edges)]
        return Vectors(work, edges, 0, Kept([])).like(tasks, columns.shape[1], LABEL)

    @property
    def parts(self) -> list[Handle]:
        return self.kept.handles

    def like(
        self, tasks: Sequence[Handle], count: int, label: str, durable: str | None = None
    ) -> "Vectors":
        """Other vectors, from a task for each panel."""
        kept = self.work.keep(tasks, 4 * count * int(self.edges[-1]), label, durable=durable)
        return replace(self, count=count, kept=kept)

    def finished(self, durable: str) -> "Vectors | None":
        """As many vectors from the checkpoint, if it has them."""
        kept = self.work.finished(durable, len(self.parts))
        return None if kept is None else replace(self, kept=kept)

    def rows(self, cells: np.ndarray) -> np.ndarray:
        return take_cells(self.work, self.parts, self.edges, cells, axis=0)

    def first(self, count: int) -> np.ndarray:
        """The leading vectors in this process, as (d, count)."""
        tasks = [self.work.task(_first, part, count) for part in self.parts]
        return gather(self.work, tasks, self.edges, LABEL)[0].T

    def drop(self) -> None:
        self.work.drop(self.kept)


def inner(left: Sequence[Vectors], right: Sequence[Vectors]) -> np.ndarray:
    """The float64 inner products of every vector of `left` with every one of `right`."""
    work, pairs = left[0].work, zip(_by_panel(left), _by_panel(right), strict=True)
    return work.total([work.task(_inner, *pair) for pair in pairs], LABEL)


def combine(blocks: Sequence[Vectors], weights: np.ndarray) -> Vectors:
    """The blocks side by side, times `weights`."""
    tasks = [blocks[0].work.task(_combine, parts, weights) for parts in _by_panel(blocks)]
    return blocks[0].like(tasks, weights.shape[1], LABEL)


def _by_panel(blocks: Sequence[Vectors]) -> Iterator[tuple[Handle, ...]]:
    return zip(*(block.parts for block in blocks), strict=True)


def _first(part: np.ndarray, count: int) -> tuple[np.ndarray]:
    return (part[:, :count].T,)


def _inner(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> np.ndarray:
    return np.hstack(left, dtype=np.float64).T @ np.hstack(right, dtype=np.float64)


def _combine(parts: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return (np.hstack(parts, dtype=np.float64) @ weights).astype(np.float32)
