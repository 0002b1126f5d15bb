"""Modes of grids too large for every pair of cells.

R = (pi/2) T + E. The products with T and with E's diagonal are exact. The rest of E is small, and
its product is estimated from a stratified sample of exact columns, which grows until
independent exact rows show a small enough residual.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..eigen import Eigenpairs
from ..work import Handle, Workspace
from . import signs
from .arnoldi import BASIS_BLOCKS, arnoldi_eigenpairs
from .panels import Ranked, rank_eofs
from .tau import Form
from .vectors import Vectors, inner

TOLERANCE = 0.01
FIRST_COLUMNS = 256
TEST_ROWS = 256
SPARE_VECTORS = 6
CONTROLS = 16  # EOFs of the ranks
BYTES_PER_VECTOR_ENTRY = 12  # of the start, the only time that all vectors are in one process
ITERATION_SHARE = 0.25  # of the tolerance; the rest is left to the sampling error
DIAGONAL = 1 - np.pi / 2  # of E


class Batch(NamedTuple):
    """Some cells' exact columns, as a tile for each panel."""

    cells: np.ndarray
    tiles: list[Handle]


def block_size(n_modes: int) -> int:
    return -(-(n_modes + SPARE_VECTORS) // signs.WIDTH) * signs.WIDTH


def saves_work(n_cells: int, n_columns: int, n_modes: int) -> bool:
    """Whether this many columns are fewer pairs than the whole upper triangle."""
    return 2 * (max(n_columns, BASIS_BLOCKS * block_size(n_modes)) + TEST_ROWS) < n_cells


def stratified(canonical: np.ndarray, count: int, seed: int) -> np.ndarray:
    """How many cells each one stands for in a sample of one from each of `count` runs of cells.

    The sample for twice the count contains this one.
    """
    order = np.argsort(canonical)
    strata = np.arange(len(order)) * count // len(order)
    sizes = np.bincount(strata)
    draws = np.random.default_rng(seed).random(len(order))
    shares = np.zeros(len(order))
    shares[order[np.lexsort((draws, strata))[np.cumsum(sizes) - sizes]]] = sizes
    return shares


def eigenpairs(
    work: Workspace, ranked: Ranked, n_modes: int, tolerance: float
) -> tuple[Eigenpairs, int] | None:
    """The modes and the number of columns; None if every pair is the cheaper way to them."""
    with work.scope():
        start = Vectors.of(work, ranked.edges, rank_eofs(work, ranked, block_size(n_modes)))
        return _sample_until_close(work, ranked, start, n_modes, tolerance)


def _sample_until_close(
    work: Workspace, ranked: Ranked, start: Vectors, n_modes: int, tolerance: float
) -> tuple[Eigenpairs, int] | None:
    test_shares = stratified(ranked.canonical, TEST_ROWS, seed=1)
    rows = _exact_columns(work, ranked, np.flatnonzero(test_shares), Form.SINE, "rows")
    columns: list[Batch] = []
    vectors, count, shares, passes = start, FIRST_COLUMNS, np.zeros(ranked.n_cells), 0
    while saves_work(ranked.n_cells, count, n_modes):
        earlier, shares = shares, stratified(ranked.canonical, count, seed=0)
        new = np.flatnonzero((shares > 0) & (earlier == 0))
        columns += _exact_columns(work, ranked, new, Form.REMAINDER, f"columns-{count}")
        multiply = _operator(work, ranked, columns, shares, start)
        values, vectors, steps = arnoldi_eigenpairs(
            work, multiply, vectors, n_modes, ITERATION_SHARE * tolerance, f"products-{count}"
        )
        values, modes, passes = values[:n_modes], vectors.first(n_modes), passes + steps
        residual = _residual(work, ranked, rows, test_shares, values, modes)
        if residual <= tolerance:
            return Eigenpairs(values, _orthonormal(modes), residual, passes), count
        count *= 4 if residual > 2 * tolerance else 2  # the error falls as the root, or faster
    return None


def _exact_columns(
    work: Workspace, ranked: Ranked, cells: np.ndarray, form: Form, name: str
) -> list[Batch]:
    batches = []
    for index, batch in enumerate(ranked.batches(cells)):
        tasks = ranked.against(work, ranked.take(work, batch), form)
        nbytes = 4 * len(batch) * ranked.n_cells
        kept = work.keep(tasks, nbytes, "Sampling tau", durable=f"{name}-{index}")
        batches.append(Batch(batch, kept.handles))
    return batches


def _operator(
    work: Workspace, ranked: Ranked, columns: list[Batch], shares: np.ndarray, start: Vectors
) -> Callable[[Vectors, str], Vectors]:
    """The estimate of W R W, as a product that a checkpoint keeps under the name given.

    The columns' coefficients are corrected by regression, so that the sample gives the exact sums
    of a vector against the first of `start`. That removes the error in the part of E that follows
    those.
    """
    cells = np.concatenate([batch.cells for batch in columns])
    controls = start.rows(cells)[:, :CONTROLS]
    expanded = controls * shares[cells, None]
    correction = expanded @ np.linalg.pinv(controls.T @ expanded, rcond=1e-4)
    tiles = list(zip(*(batch.tiles for batch in columns), strict=True))

    def multiply(vectors: Vectors, name: str) -> Vectors:
        sampled = vectors.rows(cells)
        missed = inner([start], [vectors])[:CONTROLS] - expanded.T @ sampled
        coefficients = sampled * shares[cells, None] + correction @ missed
        coefficients = (coefficients * ranked.weights[cells, None]).astype(np.float32)
        linear = signs.multiply(work, ranked, vectors)
        own = (linear.parts, vectors.parts, ranked.panel_weights, tiles, ranked.edges[:-1].tolist())
        tasks = [work.task(_product, *p, cells, coefficients) for p in zip(*own, strict=True)]
        products = vectors.like(tasks, vectors.count, "Columns", durable=name)
        linear.drop()
        return products

    return multiply


def _product(
    linear: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    tiles: tuple[np.ndarray, ...],
    first_cell: int,
    cells: np.ndarray,
    coefficients: np.ndarray,
) -> np.ndarray:
    """A panel's rows of the product, from those with T and from the sampled columns."""
    weights = weights[:, None].astype(np.float32)
    products = linear * (np.pi / 2) + DIAGONAL * weights * vectors
    own = (cells >= first_cell) & (cells < first_cell + len(vectors))
    products[cells[own] - first_cell] -= DIAGONAL * coefficients[own]  # the columns hold these too
    ends = np.cumsum([tile.shape[1] for tile in tiles])
    for tile, part in zip(tiles, np.split(coefficients, ends[:-1]), strict=True):
        products += tile @ part
    return products * weights


def _residual(
    work: Workspace,
    ranked: Ranked,
    rows: list[Batch],
    shares: np.ndarray,
    values: np.ndarray,
    modes: np.ndarray,
) -> float:
    """The largest |A v - value v| / value, estimated from exact rows of A."""
    parts, squares = ranked.weighted(modes), np.zeros(len(values))
    for cells, tiles in rows:
        terms = [work.task(_transposed_product, *own) for own in zip(tiles, parts, strict=True)]
        exact = work.total(terms, "Checking") * ranked.weights[cells, None]
        squares += shares[cells] @ (exact - values * modes[cells]) ** 2
    return float((np.sqrt(squares) / np.abs(values).clip(1e-300)).max())


def _transposed_product(tile: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return tile.T @ vectors


def _orthonormal(modes: np.ndarray) -> np.ndarray:
    """Float32 vectors made orthonormal to float64's precision."""
    precise = modes.astype(np.float64, order="F")
    return scipy.linalg.qr(precise, mode="economic", overwrite_a=True)[0]
