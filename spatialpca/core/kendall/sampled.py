"""Modes of grids too large for every pair of cells.

R = (pi/2) T + E. The products with T and with E's diagonal are exact. The rest of E is small, and
its product is estimated from a stratified sample of exact columns, which is doubled until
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

TOLERANCE = 0.01
FIRST_COLUMNS = 256
TEST_ROWS = 256
SPARE_VECTORS = 6
BYTES_PER_VECTOR_ENTRY = 4 * (2 * BASIS_BLOCKS + 5)  # the basis, its products and temporaries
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
    vectors = rank_eofs(work, ranked, block_size(n_modes))
    test_shares = stratified(ranked.canonical, TEST_ROWS, seed=1)
    rows = _exact_columns(work, ranked, np.flatnonzero(test_shares), Form.SINE, "rows")
    columns: list[Batch] = []
    count, shares, passes = FIRST_COLUMNS, np.zeros(ranked.n_cells), 0
    while saves_work(ranked.n_cells, count, n_modes):
        earlier, shares = shares, stratified(ranked.canonical, count, seed=0)
        new = np.flatnonzero((shares > 0) & (earlier == 0))
        columns += _exact_columns(work, ranked, new, Form.REMAINDER, f"columns-{count}")
        multiply = _operator(work, ranked, columns, shares)
        pairs = arnoldi_eigenpairs(
            work, multiply, vectors, n_modes, ITERATION_SHARE * tolerance, f"basis-{count}"
        )
        vectors, passes = pairs.vectors, passes + pairs.passes
        values, modes = pairs.values[:n_modes], vectors[:, :n_modes]
        residual = _residual(work, ranked, rows, test_shares, values, modes)
        if residual <= tolerance:
            return Eigenpairs(values, _orthonormal(modes), residual, passes), count
        # The error falls as the root of the count, so the doublings that are surely needed are
        # made at once.
        count *= 2 ** int(np.clip(np.log2((residual / tolerance) ** 2), 1, 30))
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
    work: Workspace, ranked: Ranked, columns: list[Batch], shares: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    # A sampled cell's own column holds its diagonal entry, which is applied exactly instead.
    diagonal = (DIAGONAL * (1 - shares) * ranked.weights)[:, None].astype(np.float32)
    factors = (shares * ranked.weights)[:, None].astype(np.float32)

    def multiply(vectors: np.ndarray) -> np.ndarray:
        products = signs.multiply(work, ranked, ranked.weighted(vectors))
        products *= np.pi / 2
        products += diagonal * vectors
        for cells, tiles in columns:
            sampled = vectors[cells] * factors[cells]
            terms = work.compute([work.task(np.matmul, tile, sampled) for tile in tiles], "Columns")
            for panel, term in zip(ranked.slices, terms, strict=True):
                products[panel] += term
        products *= ranked.weights[:, None]
        return products

    return multiply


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
    return scipy.linalg.qr(modes.astype(np.float64, order="F"), mode="economic", overwrite_a=True)[
        0
    ]
