"""A matrix's ranks, in panels of cells that are the sides of its tiles."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..blocks import Matrix, gather, take_cells
from ..work import Handle, Workspace
from .bits import PANEL
from .ranks import Groups, gap_mark, rank
from .tau import Form, rough_nanoseconds, tile

WIDEST = 1520  # cells; a tile and its counts stay in the last cache level
TILE_BYTES = 24  # for each pair of cells while a tile is made
RANK_BYTES = 32  # for each value of a panel while it is ranked or counted
TASKS_PER_SLOT = 8
SHORTEST_TASK, LONGEST_TASK = 0.02, 10.0  # seconds
POWER_STEPS = 4
SPARE_SERIES = 16


def panel_edges(groups: Groups, n_cells: int, slots: int, task_budget: int) -> np.ndarray:
    """Panels that fit a task's memory, keep every slot busy, and lose little to an interruption."""
    seconds = rough_nanoseconds(groups) * 1e-9
    balanced = n_cells / math.sqrt(2 * TASKS_PER_SLOT * slots) if slots > 1 else n_cells
    width = min(
        WIDEST,
        math.sqrt(task_budget / TILE_BYTES),
        task_budget / (RANK_BYTES * groups.n_samples),
        math.sqrt(LONGEST_TASK / seconds),
        max(balanced, math.sqrt(SHORTEST_TASK / seconds)),
    )
    count = math.ceil(n_cells / max(width, PANEL))
    return np.array([*range(0, n_cells, PANEL * math.ceil(n_cells / count / PANEL)), n_cells])


@dataclass(frozen=True)
class Ranked:
    """Handles of (width, n) ranks, with each cell's weight, the root of its area."""

    panels: list[Handle]
    edges: np.ndarray
    groups: Groups
    weights: np.ndarray
    canonical: np.ndarray

    @property
    def n_cells(self) -> int:
        return len(self.weights)

    @property
    def panel_bytes(self) -> int:
        return int(self.edges[1]) * self.groups.n_samples * self.groups.dtype.itemsize

    @property
    def slices(self) -> list[slice]:
        return [slice(*bounds) for bounds in pairwise(self.edges.tolist())]

    @cached_property
    def panel_weights(self) -> list[np.ndarray]:
        return [self.weights[cells] for cells in self.slices]

    def weighted(self, vectors: np.ndarray) -> list[np.ndarray]:
        """Each panel's part of W times (d, b) vectors, in float32."""
        return [
            np.ascontiguousarray(vectors[cells] * self.weights[cells, None], np.float32)
            for cells in self.slices
        ]

    def take(self, work: Workspace, cells: np.ndarray) -> np.ndarray:
        """The ranks of some cells, in the order given."""
        return take_cells(work, self.panels, self.edges, cells, axis=0)

    def batches(self, cells: np.ndarray) -> list[np.ndarray]:
        """Cells in sets that are no larger than a panel."""
        return np.array_split(cells, -(-len(cells) // self.edges[1]))

    def against(self, work: Workspace, ranks: np.ndarray, form: Form) -> list[Handle]:
        """Tasks for the tiles of every panel against a few cells' ranks."""
        return [work.task(tile, panel, ranks, self.groups, form) for panel in self.panels]

    def among(self, work: Workspace, cells: np.ndarray) -> np.ndarray:
        """The rows and columns of W R W at a few cells."""
        ranks = self.take(work, cells)
        return tile(ranks, ranks, self.groups, Form.SINE) * np.outer(*[self.weights[cells]] * 2)

    def columns(self, work: Workspace, cells: np.ndarray) -> np.ndarray:
        """Columns of the weighted matrix W R W, as (d, len(cells))."""
        columns, done = np.empty((len(cells), self.n_cells)).T, 0
        for batch in self.batches(cells):
            tiles = work.compute(self.against(work, self.take(work, batch), Form.SINE), "Columns")
            np.concatenate(tiles, out=columns[:, done : done + len(batch)])
            done += len(batch)
        columns *= self.weights[:, None]
        columns *= self.weights[cells]
        return columns


def rank_matrix(work: Workspace, matrix: Matrix, edges: np.ndarray) -> Ranked:
    tasks = []
    for start, stop in pairwise(edges.tolist()):
        first, last = np.searchsorted(matrix.edges, [start, stop - 1], side="right") - 1
        offset = int(matrix.edges[first])
        blocks = matrix.blocks[first : last + 1]
        tasks.append(work.task(_rank_panel, blocks, start - offset, stop - offset, matrix.groups))
    groups = Groups(matrix.groups)
    nbytes = matrix.n_samples * matrix.n_cells * groups.dtype.itemsize
    kept = work.keep(tasks, nbytes, "Ranking", shared_bytes=matrix.nbytes // len(tasks))
    return Ranked(kept.handles, edges, groups, np.sqrt(matrix.area), matrix.canonical)


def _rank_panel(blocks: list[np.ndarray], start: int, stop: int, labels: np.ndarray) -> np.ndarray:
    pieces = []
    for block in blocks:
        pieces.append(rank(block[:, max(start, 0) : stop], labels))
        start, stop = start - block.shape[1], stop - block.shape[1]
    return np.concatenate(pieces)


def rank_eofs(work: Workspace, ranked: Ranked, count: int) -> np.ndarray:
    """(d, count) rough EOFs of the ranks, which lie near the modes, then random vectors.

    A fixed number of steps, taken over the samples, makes them the same for any budget, chunking
    and order of cells.
    """
    n_samples, rng = ranked.groups.n_samples, np.random.default_rng(0)
    own = list(zip(ranked.panels, ranked.panel_weights, strict=True))
    width = min(count + SPARE_SERIES, n_samples)
    products = rng.standard_normal((n_samples, width))
    for _ in range(POWER_STEPS if width < n_samples else 1):
        basis = np.linalg.qr(products)[0].astype(np.float32)
        products = work.total([work.task(_gram_product, *o, basis) for o in own], "Starting")
    series, sizes, _ = np.linalg.svd(products, full_matrices=False)
    series = series[:, sizes > 1e-5 * sizes[0]][:, :count].astype(np.float32)
    found = series.shape[1]
    tasks = [work.task(_maps, *panel, series, count) for panel in own]
    eofs = gather(work, tasks, ranked.edges, "Starting")[0].T
    if found < count:
        noise = rng.standard_normal((len(eofs), count - found), np.float32)
        eofs[np.argsort(ranked.canonical), found:] = noise
    eofs /= np.sqrt(np.einsum("ij,ij->j", eofs, eofs, dtype=np.float64)).astype(np.float32)
    return eofs


def _unit_ranks(ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values = ranks.astype(np.float32)
    values[ranks == gap_mark(ranks)] = 0
    values *= (weights / np.sqrt(np.einsum("ij,ij->i", values, values).clip(1)))[:, None]
    return values


def _gram_product(ranks: np.ndarray, weights: np.ndarray, series: np.ndarray) -> np.ndarray:
    values = _unit_ranks(ranks, weights)
    return (values.T @ (values @ series)).astype(np.float64)


def _maps(
    ranks: np.ndarray, weights: np.ndarray, series: np.ndarray, count: int
) -> tuple[np.ndarray]:
    maps = np.zeros((count, len(ranks)), np.float32)
    maps[: series.shape[1]] = series.T @ _unit_ranks(ranks, weights).T
    return (maps,)
