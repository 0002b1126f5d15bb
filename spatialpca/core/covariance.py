"""The weighted covariance of a matrix without gaps, and the choice of its eigensolver."""

from collections.abc import Iterator

import numpy as np

from .blocks import BLOCK_VALUES, Matrix
from .eigen import Eigenpairs, dense_eigenpairs, krylov_eigenpairs
from .sparse import Problem
from .work import Workspace

LARGEST_DENSE = 3000  # beyond this side, Krylov passes cost less than a Gram matrix
STRIP_VALUES = 60_000  # in float64, within the second cache level
NARROWEST_STRIP = 64
SPARE_VECTORS = 20
SPARE_GUIDES = 3
TOLERANCE = 1e-8


def centred_strips(block: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """A few cells at a time: their float64 departures from their means, and the means.

    The departures of a constant cell are exactly zero.
    """
    width = max(STRIP_VALUES // len(block), NARROWEST_STRIP)
    for start in range(0, block.shape[1], width):
        cells = slice(start, start + width)
        centred = block[:, cells].astype(np.float64, order="C")
        first: np.ndarray | float = 0.0
        if block.dtype != np.float32:  # whose equal values float64 sums without rounding
            first = centred[0].copy()
            centred -= first
        offset = centred.mean(axis=0)
        centred -= offset
        yield cells, centred, first + offset


def weighted(block: np.ndarray, area: np.ndarray, standardize: bool) -> np.ndarray:
    values = np.empty(block.shape)
    for cells, centred, _ in centred_strips(block):
        np.multiply(centred, _factor(centred, area[cells], standardize), out=values[:, cells])
    return values


def _factor(centred: np.ndarray, area: np.ndarray, standardize: bool) -> np.ndarray:
    if not standardize:
        return np.sqrt(area)
    variance = np.einsum("ij,ij->j", centred, centred) / (len(centred) - 1)
    return np.sqrt(area / np.where(variance > 0, variance, np.inf))


def gram(block: np.ndarray, area: np.ndarray, standardize: bool) -> np.ndarray:
    """The block's term of the n x n Gram matrix, from its cells that have every sample."""
    if not (whole := np.isfinite(block).all(axis=0)).all():
        block, area = block.compress(whole, axis=1), area[whole]
    values = weighted(block, area, standardize)
    return values @ values.T


def choose_solver(work: Workspace, n_samples: int, n_cells: int) -> str:
    """The Gram matrix of the "samples" or of the "cells", or "krylov", which forms neither."""
    if n_cells < n_samples and n_cells <= LARGEST_DENSE:
        if 32 * n_samples * n_cells < work.budget:
            return "cells"
    elif n_samples <= LARGEST_DENSE and 8 * 8 * n_samples**2 < work.task_budget:
        return "samples"  # each task's term, and those that wait to be added, fit the budget
    return "krylov"


def leading_scores(
    work: Workspace,
    matrix: Matrix,
    count: int,
    standardize: bool,
    *,
    gram: np.ndarray | None = None,
    state_name: str | None = None,
    tolerance: float = TOLERANCE,
) -> Eigenpairs:
    """Eigenvalues of the weighted covariance, with the (n, count) PCs at unit length."""
    solver = choose_solver(work, matrix.n_samples, matrix.n_cells)
    if solver == "samples":
        pairs = dense_eigenpairs(_gram(work, matrix, standardize) if gram is None else gram, count)
    elif solver == "cells":
        values = _whole(work, matrix, standardize)
        pairs = dense_eigenpairs(values.T @ values, count)
        pairs = pairs._replace(vectors=np.linalg.qr(values @ pairs.vectors)[0])
    else:
        pairs = _krylov(work, matrix, count, standardize, state_name, tolerance)
    return pairs._replace(values=pairs.values / (matrix.n_samples - 1))


def _gram(work: Workspace, matrix: Matrix, standardize: bool) -> np.ndarray:
    tasks = matrix.tasks(work, gram, standardize, each=[matrix.block_areas])
    return work.total(tasks, "Covariance")


def _whole(work: Workspace, matrix: Matrix, standardize: bool) -> np.ndarray:
    tasks = matrix.tasks(work, weighted, standardize, each=[matrix.block_areas])
    return np.concatenate(work.compute(tasks, "Covariance"), axis=1)


def _krylov(
    work: Workspace,
    matrix: Matrix,
    count: int,
    standardize: bool,
    state_name: str | None,
    tolerance: float,
) -> Eigenpairs:
    tasks = matrix.tasks(work, _mean_and_factor, standardize, each=[matrix.block_areas])
    moments = work.keep(tasks, 16 * matrix.n_cells, "Means")

    def multiply(vectors: np.ndarray) -> np.ndarray:
        tasks = matrix.tasks(work, _gram_product, vectors, each=[moments.handles])
        return work.total(tasks, "Pass")

    start = np.random.default_rng(0).standard_normal((matrix.n_samples, count + SPARE_VECTORS))
    pairs = krylov_eigenpairs(
        work, multiply, start, count, tolerance=tolerance, state_name=state_name
    )
    work.drop(moments)
    return pairs


def _mean_and_factor(block: np.ndarray, area: np.ndarray, standardize: bool) -> np.ndarray:
    strips = centred_strips(block)
    return np.hstack([[mean, _factor(c, area[cells], standardize)] for cells, c, mean in strips])


def _gram_product(block: np.ndarray, moments: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Centred twice over, a few rows at a time, which is quicker than one float64 copy."""
    mean, factor = moments
    height = max(2 * STRIP_VALUES // block.shape[1], NARROWEST_STRIP)
    strips = [slice(start, start + height) for start in range(0, len(block), height)]

    def centred(rows: slice) -> np.ndarray:
        values = block[rows].astype(np.float64)
        values -= mean
        return values

    loadings = (sum(vectors[rows].T @ centred(rows) for rows in strips) * factor**2).T
    return np.concatenate([centred(rows) @ loadings for rows in strips])


def sparse_problem(work: Workspace, matrix: Matrix, n_modes: int, standardize: bool) -> Problem:
    """The weighted covariance as the sparse solver takes it."""
    n_samples, n_cells = matrix.n_samples, matrix.n_cells
    count = min(n_modes + SPARE_GUIDES, n_samples - 1, n_cells)
    if n_cells <= LARGEST_DENSE // 3 and 32 * max(n_samples, n_cells) * n_cells < work.budget:
        values = _whole(work, matrix, standardize)
        covariance = values.T @ values / (n_samples - 1)
        return Problem.of(covariance, dense_eigenpairs(covariance, count).vectors.T)

    def covariances(series: np.ndarray) -> np.ndarray:
        tasks = matrix.tasks(work, _covariances, series, standardize, each=[matrix.block_areas])
        return matrix.gather(work, tasks, "Covariances")[0]

    def series_at(cells: np.ndarray) -> np.ndarray:
        return weighted(matrix.columns(work, cells), matrix.area[cells], standardize)

    def among(cells: np.ndarray) -> np.ndarray:
        series = series_at(cells)
        return series.T @ series / (n_samples - 1)

    def multiply(rows: np.ndarray) -> np.ndarray:
        support = np.flatnonzero(rows.any(axis=0))
        parts = np.array_split(support, -(-len(support) * n_samples // BLOCK_VALUES) or 1)
        series = [series_at(part) @ rows[:, part].T for part in parts if len(part)]
        return covariances(np.sum(series, axis=0)) if series else np.zeros(rows.shape)

    guides = covariances(leading_scores(work, matrix, count, standardize).vectors)
    return Problem(multiply, among, guides)


def _covariances(
    block: np.ndarray, area: np.ndarray, series: np.ndarray, standardize: bool
) -> tuple[np.ndarray]:
    strips = centred_strips(block)
    parts = [series.T @ c * _factor(c, area[cells], standardize) for cells, c, _ in strips]
    return (np.hstack(parts) / (len(block) - 1),)
