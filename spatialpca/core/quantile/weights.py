"""The levels' weights: each sample's kernel density, over cells, at its quantiles."""

import numpy as np

from ..blocks import Matrix
from ..work import Workspace

BINS = 256
REACH = 8.0  # of the grid, in the sample's winsorised standard deviations
BIN_WIDTH = 2 * REACH / (BINS - 1)


def level_weights(
    work: Workspace,
    matrix: Matrix,
    quantiles: np.ndarray,
    given: list[float] | None,
    limits: np.ndarray,
    unit: float,
) -> np.ndarray:
    """(n, levels) weights that sum to 1 in each sample: those ``given``, or else adaptive ones.

    ``limits`` (2, d) winsorise the cells for each sample's mean and deviation. Those place the
    sample's histogram, which adds over blocks, and set the bandwidth by Silverman's rule.
    """
    if given is not None or len(quantiles) == 1:
        return np.tile(given or [1.0], (matrix.n_samples, 1))
    each = [matrix.block_areas, matrix.split(limits)]
    sums = work.total(matrix.tasks(work, _moments, each=each), "Weighing quantiles")
    mean, square = sums[:, 1:].T / np.maximum(sums[:, 0], 1e-300)
    deviation = np.sqrt(np.maximum(square - mean**2, 1e-12 * unit**2))
    tasks = matrix.tasks(work, _histograms, mean, 1 / (BIN_WIDTH * deviation), each=each[:1])
    cells = matrix.area.sum() ** 2 / (matrix.area**2).sum()
    bandwidth = max(0.9 * cells**-0.2 / BIN_WIDTH, 1.0)
    return _density_at_quantiles(work.total(tasks, "Weighing quantiles"), bandwidth, quantiles)


def _moments(block: np.ndarray, area: np.ndarray, limits: np.ndarray) -> np.ndarray:
    from .kernels import sample_moments

    sums = np.empty((len(block), 3))
    sample_moments(block, area.copy(), limits[0].copy(), limits[1].copy(), sums)
    return sums


def _histograms(
    block: np.ndarray, area: np.ndarray, middle: np.ndarray, per_bin: np.ndarray
) -> np.ndarray:
    from .kernels import bin_samples

    counts = np.zeros((len(block), BINS))
    bin_samples(block, area.copy(), middle.copy(), per_bin.copy(), counts)
    return counts


def _density_at_quantiles(
    counts: np.ndarray, bandwidth: float, quantiles: np.ndarray
) -> np.ndarray:
    """Density and quantiles both come from the smoothed counts, so ties are no special case."""
    counts = counts.copy()
    counts[counts.sum(axis=1) == 0, BINS // 2] = 1.0
    margin = int(5 * bandwidth) + 1
    distance = (np.arange(-margin, BINS + margin) - np.arange(BINS)[:, None]) / bandwidth
    densities = counts @ np.exp(-0.5 * np.minimum(distance**2, 200))
    below = np.cumsum(densities, axis=1) - densities / 2
    weights = np.array(
        [
            np.interp(quantiles * density.sum(), mass, density)
            for mass, density in zip(below, densities, strict=True)
        ]
    )
    return weights / weights.sum(axis=1, keepdims=True)
