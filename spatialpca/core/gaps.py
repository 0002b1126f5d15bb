"""Refilling gaps from the leading modes until they settle.

Given the PCs, the fill that the usual refilling would reach in a cell has a closed form, a ridge
regression on its other samples. So the only state is the PCs, and a step is one pass.
Where a region is missing for long, plain steps creep, so they carry momentum.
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
SHARED_GAP_RIDGE = 2.0
STRIP_CELLS = 256  # whose normal matrices stay in the cache
ROUNDING = 1e-15  # of the first eigenvalue


class Filling(NamedTuple):
    matrix: Matrix  # lazy, without gaps
    pairs: Eigenpairs  # the modes of the fill
    ridge: np.ndarray
    observed_variance: np.ndarray


class _State(NamedTuple):
    pcs: np.ndarray  # (n, width) a factor of the leading part of the filled Gram matrix
    ahead: np.ndarray  # the same with momentum; it makes the next fill
    noise: float
    steps: int = 0
    run: int = 0  # steps since the momentum was last dropped


def refill(work: Workspace, matrix: Matrix, n_modes: int, standardize: bool) -> Filling:
    filled, pairs, ridge = settle(work, matrix, n_modes, standardize, FILL_MODES, TOLERANCE)
    (variance,) = matrix.gather(work, matrix.tasks(work, _observed_variance), "Variances")
    return Filling(filled.staged(work), pairs, ridge, variance)


def settle(
    work: Workspace, matrix: Matrix, n_modes: int, standardize: bool, most: int, tolerance: float
) -> tuple[Matrix, Eigenpairs, np.ndarray]:
    """The lazy matrix filled from at ``most`` so many modes; those modes, and their ridge."""
    limit = min(matrix.n_samples - 1, matrix.n_cells)
    count = max(min(most, 2 * limit // 3), 1)
    watched = min(n_modes, count)
    # Cells that are missing together share their errors, which could then grow into a mode.
    firmness = 1 + SHARED_GAP_RIDGE * gap_correlation(work, matrix)

    def filled(vectors: np.ndarray, ridge: np.ndarray) -> Matrix:
        pcs = np.ascontiguousarray(vectors[:, : len(ridge)])
        return replace(matrix, blocks=matrix.tasks(work, fill, pcs, ridge), has_gaps=False)

    if (saved := work.load_state("refill")) is not None:
        state = _State(saved[0], saved[1], float(saved[2]), int(saved[3]), int(saved[4]))
    else:
        with_means = filled(np.empty((matrix.n_samples, 0)), np.empty(0))
        width = min(count + SPARE_MODES, limit)
        start = leading_scores(work, with_means, width, standardize, tolerance=1e-6)
        squares = start.values.clip(0) * (matrix.n_samples - 1)
        # Filling with means adds modes of its own. They die out if at first much counts as noise.
        noise = 4 * float(squares[count:].max(initial=0))
        pcs = start.vectors * np.sqrt(squares)
        state = _State(pcs, pcs, noise)
    with work.progress.converging("Filling gaps", tolerance) as report:
        while True:
            vectors, lengths, turn = np.linalg.svd(state.ahead, full_matrices=False)
            ridge = firmness * _ridge(lengths[:count] ** 2, state.noise)
            current = filled(vectors, ridge)
            tasks = current.tasks(work, _product, vectors, standardize, each=[matrix.block_areas])
            products, total = work.total(tasks, "Pass")
            values, mixing = np.linalg.eigh(vectors.T @ products)
            values, mixing = values[::-1].clip(ROUNDING * values[-1] + 1e-300), mixing[:, ::-1]
            vectors, products = vectors @ mixing, products @ mixing
            # Real noise is not white, so its mean eigenvalue alone would understate it.
            mean_rest = max(total - values[:count].sum(), 0) / max(limit - count, 1)
            noise = max(mean_rest, values[count:].max(initial=0) / 2)
            # Turned back, so that each column goes on from the same column of the last step.
            pcs = products / np.sqrt(values) @ mixing.T @ turn
            earlier, state = state.pcs, _advance(state, pcs, noise)
            before, ridge = ridge, firmness * _ridge(values[:count], state.noise)
            drifts = np.abs(1 / (1 + ridge) - 1 / (1 + before))[:watched]
            error = max(_unsettled(vectors, products, values, earlier)[:watched].max(), *drifts)
            report(error)
            if error <= tolerance or state.steps >= MAX_STEPS:
                break
            work.save_state("refill", tuple(map(np.asarray, state)))
    converged = bool(error <= tolerance)
    pairs = Eigenpairs(values[:count], vectors[:, :count], float(error), state.steps, converged)
    return current, pairs, ridge


def gap_correlation(work: Workspace, matrix: Matrix) -> float:
    """The mean correlation between two cells' gaps: 0 if they are scattered, and at most 1."""
    area = matrix.area
    lacking = work.total(matrix.tasks(work, gap_area, each=[matrix.block_areas]), "Finding gaps")
    shares, chance = lacking / area.sum(), area @ area / area.sum() ** 2
    together = shares.var() / max(shares.mean() * (1 - shares.mean()), 1e-300)
    return float(max(together - chance, 0) / max(1 - chance, 1e-6))


def gap_area(block: np.ndarray, area: np.ndarray) -> np.ndarray:
    """(n,) the area of each sample's gaps."""
    return np.einsum("ji,i->j", np.isnan(block), area)


def _advance(state: _State, pcs: np.ndarray, noise: float) -> _State:
    """Momentum starts once the noise has come down, and is dropped when a step turns back."""
    motion = pcs - state.pcs
    cooling = state.noise / 2 > noise
    run = 0 if cooling or np.vdot(pcs - state.ahead, motion) < 0 else state.run
    ahead = pcs + run / (run + 2) * motion
    return _State(pcs, ahead, max(noise, state.noise / 2), state.steps + 1, run + (not cooling))


def _unsettled(
    vectors: np.ndarray, products: np.ndarray, values: np.ndarray, earlier: np.ndarray
) -> np.ndarray:
    """Each mode's relative residual, or its growth since the ``earlier`` PCs if that is more.

    A mode can keep its direction while its fill still grows.
    """
    floor = np.maximum(values, 1e-9 * values[0])
    growth = np.abs(values - np.linalg.svd(earlier, compute_uv=False) ** 2) / 2
    return np.maximum(np.linalg.norm(products - vectors * values, axis=0), growth) / floor


def _ridge(values: np.ndarray, noise: float) -> np.ndarray:
    """Shrinks each mode by its share of noise, which stops weak ones from overfitting."""
    return (noise / (values - noise).clip(1e-3 * noise + 1e-300)).clip(SMALLEST_RIDGE)


def fill(block: np.ndarray, pcs: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The block with each gap set from the cell's ridge regression on unit-length ``pcs``."""
    gappy = np.flatnonzero(np.isnan(block).any(axis=0))
    if not len(gappy):
        return block
    whole = block.astype(np.float64)
    design = np.column_stack([np.full(len(pcs), len(pcs) ** -0.5), pcs])
    outer = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    normal = design.T @ design + np.diag([0, *ridge])
    for start in range(0, len(gappy), STRIP_CELLS):
        cells = gappy[start : start + STRIP_CELLS]
        columns, rows, guesses = _guesses(block.T[cells], design, outer, normal)
        whole[rows, cells[columns]] = guesses
    return whole


def _guesses(
    series: np.ndarray, design: np.ndarray, outer: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The cell, sample and fitted value of each gap in (cells, n) ``series``.

    ``outer`` has each sample's term of the ``normal`` matrix, which a cell loses at its gaps.
    """
    from scipy.sparse import csr_array

    gaps = np.flatnonzero(np.isnan(series))
    cells, rows = np.divmod(gaps, len(design))
    base = np.fmax.reduce(series, axis=1)  # any of a cell's own values keeps a constant cell exact
    departures = np.subtract(series, base[:, None], dtype=np.float64, order="C")
    departures.put(gaps, 0)
    starts = np.searchsorted(cells, np.arange(len(series) + 1))
    lost = csr_array((np.ones(len(gaps)), rows, starts), series.shape) @ outer
    normals = np.subtract(normal.ravel(), lost, out=lost).reshape(-1, *normal.shape)
    slopes = np.linalg.solve(normals, (departures @ design)[..., None])[..., 0]
    return cells, rows, (slopes @ design.T).take(gaps) + base[cells]


def _product(
    block: np.ndarray, area: np.ndarray, vectors: np.ndarray, standardize: bool
) -> tuple[np.ndarray, float]:
    values = weighted(block, area, standardize)
    return values @ (values.T @ vectors), np.vdot(values, values)


def _observed_variance(block: np.ndarray) -> tuple[np.ndarray]:
    return (np.nanvar(block.astype(np.float64), axis=0, ddof=1),)
