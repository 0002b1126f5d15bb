"""Eigenvectors of W sin(pi/2 tau) W from the tiles of its upper triangle."""

from collections import defaultdict
from itertools import combinations_with_replacement
from operator import getitem

import numpy as np

from ..eigen import Eigenpairs, krylov_eigenpairs
from ..work import Handle, Workspace
from .panels import Ranked, rank_eofs
from .ranks import Groups
from .tau import Form, tile

TOLERANCE = 1e-6
PRECISION = 1.5e-7  # of a product in float32, relative to the largest eigenvalue
USUAL_VECTORS = 32
SPARE_VECTORS = 6
BYTES_PER_VECTOR_ENTRY = 128  # the smallest Krylov basis, its products and temporaries
Tiles = dict[tuple[int, int], Handle]


def tile_bytes(edges: np.ndarray) -> int:
    return 2 * int(edges[-1] ** 2 + (np.diff(edges) ** 2).sum())


def block_size(n_modes: int, n_cells: int, budget: int) -> int:
    """How many vectors a pass multiplies: more of them need fewer passes."""
    fitting = budget // (BYTES_PER_VECTOR_ENTRY * n_cells)
    wanted = max(USUAL_VECTORS, 2 * n_modes)
    return min(max(min(wanted, fitting), n_modes + SPARE_VECTORS), n_cells)


def sine_tile(rows: np.ndarray, columns: np.ndarray | None, groups: Groups) -> np.ndarray:
    return tile(rows, rows if columns is None else columns, groups, Form.SINE)


def tile_tasks(work: Workspace, ranked: Ranked) -> Tiles:
    # The diagonal tiles take half as long, so they go last and even out the finish.
    places = sorted(
        combinations_with_replacement(range(len(ranked.panels)), 2), key=lambda p: p[0] == p[1]
    )
    panels, groups = ranked.panels, ranked.groups
    return {
        (i, j): work.task(sine_tile, panels[i], None if i == j else panels[j], groups)
        for i, j in places
    }


def kept_tiles(work: Workspace, ranked: Ranked) -> Tiles:
    tasks, nbytes = tile_tasks(work, ranked), tile_bytes(ranked.edges)
    kept = work.keep(
        list(tasks.values()), nbytes, "Tau", durable="tile", shared_bytes=ranked.panel_bytes
    )
    return dict(zip(tasks, kept.handles, strict=True))


def whole_matrix(work: Workspace, ranked: Ranked) -> np.ndarray:
    """W R W as one float64 array, for few cells."""
    tiles = kept_tiles(work, ranked) if work.checkpointing else tile_tasks(work, ranked)
    matrix, slices = np.empty((ranked.n_cells,) * 2), ranked.slices
    for (i, j), values in zip(tiles, work.compute(list(tiles.values()), "Tau"), strict=True):
        matrix[slices[i], slices[j]], matrix[slices[j], slices[i]] = values, values.T
    matrix *= ranked.weights
    matrix *= ranked.weights[:, None]
    return matrix


def eigenpairs(
    work: Workspace, ranked: Ranked, n_modes: int, tolerance: float, keeps_tiles: bool
) -> Eigenpairs:
    """Unless `keeps_tiles`, each pass computes them again."""
    start = rank_eofs(work, ranked, block_size(n_modes, ranked.n_cells, work.budget))
    tiles = kept_tiles(work, ranked) if keeps_tiles else tile_tasks(work, ranked)
    return krylov_eigenpairs(
        work,
        lambda vectors: _multiply(work, ranked, tiles, vectors),
        start.astype(np.float64),
        n_modes,
        tolerance=tolerance,
        precision=PRECISION,
        state_name="krylov",
    )


def _multiply(work: Workspace, ranked: Ranked, tiles: Tiles, vectors: np.ndarray) -> np.ndarray:
    """One pass. It goes in rounds, whose terms fit the budget in whatever order they are made."""
    parts, slices, places = ranked.weighted(vectors), ranked.slices, list(tiles)
    size = max(work.task_budget * work.slots // (4 * parts[0].nbytes), 4 * work.slots)
    products = np.zeros(vectors.shape)
    for first in range(0, len(places), size):
        terms = defaultdict(list)
        for i, j in places[first : first + size]:
            if i == j:
                terms[i].append(work.task(np.matmul, tiles[i, j], parts[j]))
            else:
                both = work.task(_both_products, tiles[i, j], parts[i], parts[j])
                terms[i].append(work.task(getitem, both, 0))
                terms[j].append(work.task(getitem, both, 1))
        sums = work.compute([work.sum_task(own) for own in terms.values()], "Pass")
        for panel, total in zip(terms, sums, strict=True):
            products[slices[panel]] += total
    products *= ranked.weights[:, None]
    return products


def _both_products(values: np.ndarray, above: np.ndarray, beside: np.ndarray) -> tuple:
    return values @ beside, values.T @ above
