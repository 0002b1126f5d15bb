"""Refilling gaps from the leading modes until they settle.

Given the PCs, the fill that the usual refilling would reach in a cell has a closed form, a ridge
regression on its other samples. So the only state is the PCs, and a step is one pass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .blocks import Matrix
from .covariance import leading_scores, weighted
from .eigen import Eigenpairs
from .work import Workspace

FILL_MODES = 20
SPARE_MODES = 6
MAX_STEPS = 300
TOLERANCE = 1e-4
SMALLEST_RIDGE = 1e-6


class Filling(NamedTuple):
    matrix: Matrix  # lazy, without gaps
    pairs: Eigenpairs  # the modes of the fill
    ridge: np.ndarray
    observed_variance: np.ndarray


def refill(work: Workspace, matrix: Matrix, n_modes: int, standardize: bool) -> Filling:
    limit = min(matrix.n_samples - 1, matrix.n_cells)
    count = max(min(FILL_MODES, 2 * limit // 3), 1)
    watched = min(n_modes, count)

    def filled(vectors: np.ndarray, ridge: np.ndarray) -> Matrix:
        pcs = np.ascontiguousarray(vectors[:, : len(ridge)])
        return replace(matrix, blocks=matrix.tasks(work, fill, pcs, ridge), has_gaps=False)

    if (state := work.load_state("refill")) is not None:
        vectors, ridge, noise, step = state[0], state[1], float(state[2]), int(state[3])
    else:
        with_means = filled(np.empty((matrix.n_samples, 0)), np.empty(0))
        width = min(count + SPARE_MODES, limit)
        start = leading_scores(work, with_means, width, standardize, tolerance=1e-6)
        # Filling with means adds modes of its own. They die out if at first much counts as noise.
        noise = 4 * float(start.values[count:].max(initial=0)) * (matrix.n_samples - 1)
        vectors, ridge, step = (
            start.vectors,
            _ridge(start.values[:count] * (matrix.n_samples - 1), noise),
            0,
        )
    with work.progress.converging("Filling gaps", TOLERANCE) as report:
        while True:
            current = filled(vectors, ridge)
            tasks = current.tasks(work, _product, vectors, standardize, each=[matrix.block_areas])
            products, squares = work.total(tasks, "Pass")
            values, mixing = np.linalg.eigh(vectors.T @ products)
            values, mixing = values[::-1].clip(1e-300), mixing[:, ::-1]
            vectors, products = vectors @ mixing, products @ mixing
            # Real noise is not white, so its mean eigenvalue alone would understate it.
            mean_rest = max(squares - values[:count].sum(), 0) / max(limit - count, 1)
            noise = max(mean_rest, values[count:].max(initial=0) / 2, noise / 2)
            before, ridge = ridge, _ridge(values[:count], noise)
            residuals = np.linalg.norm(products - vectors * values, axis=0)
            errors = (residuals / np.maximum(values, 1e-9 * values[0]))[:watched]
            drifts = np.abs(1 / (1 + ridge) - 1 / (1 + before))[:watched]
            error, step = max(errors.max(), drifts.max()), step + 1
            report(error)
            if error <= TOLERANCE or step >= MAX_STEPS:
                break
            vectors = np.linalg.svd(products, full_matrices=False)[0]
            work.save_state("refill", (vectors, ridge, np.array(noise), np.array(step)))
    (variance,) = matrix.gather(work, matrix.tasks(work, _observed_variance), "Variances")
    pairs = Eigenpairs(values[:count], vectors[:, :count], error, step, bool(error <= TOLERANCE))
    return Filling(current.staged(work), pairs, ridge, variance)


def _ridge(values: np.ndarray, noise: float) -> np.ndarray:
    """Shrinks each mode by its share of noise, which stops weak ones from overfitting."""
    return (noise / (values - noise).clip(1e-3 * noise + 1e-300)).clip(SMALLEST_RIDGE)


def fill(block: np.ndarray, pcs: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The block with each gap set from the cell's ridge regression on unit-length ``pcs``."""
    gaps = np.isnan(block)
    cells = np.flatnonzero(gaps.any(axis=0))
    if not len(cells):
        return block
    whole = block.astype(np.float64)
    values = whole if len(cells) == block.shape[1] else whole.take(cells, axis=1)
    rows, columns = np.nonzero(gaps if values is whole else gaps.take(cells, axis=1))
    base = np.fmax.reduce(values)  # any of a cell's own values keeps a constant cell exact
    departures = values - base
    departures[rows, columns] = 0
    design = np.column_stack([np.full(len(pcs), len(pcs) ** -0.5), pcs])
    normal = design.T @ design + np.diag([0, *ridge]) - _gap_products(design, rows, columns)
    slopes = np.linalg.solve(normal, (departures.T @ design)[..., None])[..., 0]
    whole[rows, cells[columns]] = (slopes @ design.T)[columns, rows] + base[columns]
    return whole


def _gap_products(design: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each cell, the sum of the outer products of ``design``'s rows at its gaps."""
    from scipy.sparse import csr_array

    size = design.shape[1]
    outer = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    shape = (columns.max() + 1, len(design))
    return (csr_array((np.ones(len(rows)), (columns, rows)), shape) @ outer).reshape(-1, size, size)


def _product(
    block: np.ndarray, area: np.ndarray, vectors: np.ndarray, standardize: bool
) -> tuple[np.ndarray, float]:
    values = weighted(block, area, standardize)
    return values @ (values.T @ vectors), np.vdot(values, values)


def _observed_variance(block: np.ndarray) -> tuple[np.ndarray]:
    return (np.nanvar(block.astype(np.float64), axis=0, ddof=1),)
