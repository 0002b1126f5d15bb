"""Leading eigenpairs of a symmetric matrix, given whole or as a product."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from .work import Workspace

MAX_PASSES = 200
BASIS_BLOCKS = 12  # the basis restarts beyond this many blocks, or sooner to hold the budget


class Eigenpairs(NamedTuple):
    values: np.ndarray  # (k,), largest first
    vectors: np.ndarray  # (size, k)
    residual: float = 0.0  # the largest |A v - value v| / value
    passes: int = 1
    converged: bool = True


def dense_eigenpairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    size = len(matrix)
    values, vectors = scipy.linalg.eigh(
        matrix, subset_by_index=(size - count, size - 1), check_finite=False
    )
    if len(values) < count:  # LAPACK's subset search can miss eigenvalues that are all equal
        values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count])


def krylov_eigenpairs(
    work: Workspace,
    multiply: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    count: int,
    *,
    tolerance: float,
    precision: float = 1e-14,
    state_name: str | None = None,
) -> Eigenpairs:
    """The ``count`` largest algebraic eigenpairs by block Krylov iteration with thick restarts.

    Parameters
    ----------
    multiply : one pass over the matrix, from (size, b) float64 vectors to their products.
    start : (size, b), with b comfortably above ``count``.
    tolerance : for each pair's residual, relative to its own eigenvalue.
    precision : the rounding error of ``multiply``, relative to the largest eigenvalue. No
        residual is asked to fall below it.
    state_name : under which a checkpoint keeps the finished passes.
    """
    size, width = start.shape[0], min(start.shape)
    capacity = int(np.clip(work.budget // (4 * 16 * size * width), 3, BASIS_BLOCKS)) * width
    basis, products = np.empty((2, min(capacity, size), size))  # a vector in each row
    used = passes = 0
    if (state := work.load_state(state_name)) is not None:
        used, passes = len(state[0]), int(state[2])
        basis[:used], products[:used] = state[:2]
    directions = None if used else start.T
    with work.progress.converging("Finding modes", tolerance) as report:
        while True:
            if directions is not None:
                block = orthonormal_rest(directions, basis[:used])[: len(basis) - used]
                basis[used : used + len(block)] = block
                products[used : used + len(block)] = multiply(np.ascontiguousarray(block.T)).T
                used, passes = used + len(block), passes + 1
                work.save_state(state_name, (basis[:used], products[:used], np.array(passes)))
            projected = basis[:used] @ products[:used].T
            values, mixing = np.linalg.eigh((projected + projected.T) / 2)
            values, mixing = values[::-1], mixing.T[::-1].copy()
            vectors = mixing[:width] @ basis[:used]
            directions = mixing[:width] @ products[:used] - values[:width, None] * vectors
            scales = np.maximum(np.abs(values[:count]), abs(values[0]) * precision / tolerance)
            residual = float(np.max(np.linalg.norm(directions[:count], axis=1) / (scales + 1e-300)))
            report(residual)
            converged = residual <= tolerance or used == size
            if converged or passes >= MAX_PASSES:
                return Eigenpairs(values[:count], vectors[:count].T, residual, passes, converged)
            if len(basis) < size and used + width > len(basis):
                kept = max(len(basis) // 2, width)
                basis[:kept] = mixing[:kept] @ basis[:used]
                products[:kept] = mixing[:kept] @ products[:used]
                used = kept


def orthonormal_rest(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span what ``rows`` add to ``basis``."""
    for _ in range(2):  # the second round removes what rounding left of the basis
        rows = rows - (rows @ basis.T) @ basis
        rows = scipy.linalg.qr(rows.T, mode="economic", overwrite_a=True, check_finite=False)[0].T
    return rows
