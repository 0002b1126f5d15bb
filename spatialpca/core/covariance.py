"""The weighted covariance of a matrix without gaps, and the choice of its eigensolver."""

import numpy as np

from .blocks import Matrix
from .eigen import Eigenpairs, dense_eigenpairs, krylov_eigenpairs
from .sparse import Multiply, multiply_by_columns
from .work import Workspace

LARGEST_DENSE = 3000  # beyond this side, Krylov passes cost less than a Gram matrix
SPARE_VECTORS = 20
SPARE_GUIDES = 3
TOLERANCE = 1e-8


def centre(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float64 departures from each cell's mean, exactly zero in a constant cell; and the mean."""
    first = block[0].astype(np.float64)
    centred = block.astype(np.float64, order="C")
    centred -= first
    offset = centred.mean(axis=0)
    centred -= offset
    return centred, first + offset


def weighted(block: np.ndarray, area: np.ndarray, standardize: bool) -> np.ndarray:
    centred, _ = centre(block)
    centred *= _factor(centred, area, standardize)
    return centred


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
    centred, mean = centre(block)
    return np.stack([mean, _factor(centred, area, standardize)])


def _gram_product(block: np.ndarray, moments: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    centred = block - moments[0]
    return centred @ (vectors.T @ centred * moments[1] ** 2).T


def sparse_problem(
    work: Workspace, matrix: Matrix, n_modes: int, standardize: bool
) -> tuple[Multiply, np.ndarray]:
    """The weighted covariance as the sparse solver takes it: a product, and guides."""
    n_samples, n_cells = matrix.n_samples, matrix.n_cells
    count = min(n_modes + SPARE_GUIDES, n_samples - 1, n_cells)
    if n_cells <= LARGEST_DENSE // 3 and 32 * max(n_samples, n_cells) * n_cells < work.budget:
        values = _whole(work, matrix, standardize)
        covariance = values.T @ values / (n_samples - 1)
        return (lambda rows: rows @ covariance), dense_eigenpairs(covariance, count).vectors.T

    def covariances(series: np.ndarray) -> np.ndarray:
        tasks = matrix.tasks(work, _covariances, series, standardize, each=[matrix.block_areas])
        return matrix.gather(work, tasks, "Covariances")[0]

    def columns(cells: np.ndarray) -> np.ndarray:
        return covariances(weighted(matrix.columns(work, cells), matrix.area[cells], standardize)).T

    guides = covariances(leading_scores(work, matrix, count, standardize).vectors)
    return multiply_by_columns(columns, n_cells, work.budget // 2), guides


def _covariances(
    block: np.ndarray, area: np.ndarray, series: np.ndarray, standardize: bool
) -> tuple[np.ndarray]:
    return (series.T @ weighted(block, area, standardize) / (len(block) - 1),)
