"""Regression maps that one wild value cannot move."""

import numpy as np

from .blocks import Matrix
from .linear import spread
from .work import Workspace

TAIL = 0.05
FENCE = 0.5  # beyond the tail quantiles, in their range: 3.3 deviations for Gaussian values


def winsorise(block: np.ndarray) -> np.ndarray:
    """Clip each cell at far-out fences, and at least its largest and its smallest value."""
    ordered = np.array(block.T, order="C")
    ordered.sort(axis=1)
    last = len(block) - 1 - np.isnan(ordered).sum(axis=1)

    def from_both_ends(depth: np.ndarray) -> np.ndarray:
        ends = np.stack([depth, last - depth], axis=1).clip(0)
        return np.take_along_axis(ordered, ends, axis=1).T.astype(np.float64)

    second = (last >= 4).astype(int)
    lowest, highest = from_both_ends(second)
    low, high = from_both_ends(np.maximum(second, (TAIL * last).astype(int)))
    # In a cell that is nearly always dry the tail quantiles coincide and give no scale.
    reach = np.where(high > low, FENCE * (high - low), np.inf)
    return np.clip(block, np.maximum(lowest, low - reach), np.minimum(highest, high + reach))


def regress(values: np.ndarray, pcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's (k, width) slopes on the PCs at unit variance, and its standard deviation."""
    unit = (pcs - pcs.mean(axis=0)) / spread(pcs)
    gaps = np.isnan(values)
    if not gaps.any():
        centred = values - values.mean(axis=0, dtype=np.float64)
        squares, freedom = len(pcs) - 1, len(pcs) - 1
    else:
        present = (~gaps).astype(np.float64)
        count = present.sum(axis=0).clip(1)
        centred = np.where(gaps, 0.0, values - np.nansum(values, axis=0, dtype=np.float64) / count)
        squares = ((unit**2).T @ present - (unit.T @ present) ** 2 / count).clip(1e-12)
        freedom = (count - 1).clip(1)
    return unit.T @ centred / squares, np.sqrt(np.einsum("ij,ij->j", centred, centred) / freedom)


def robust_regression(work: Workspace, matrix: Matrix, pcs: np.ndarray) -> list[np.ndarray]:
    """``Fit.regression`` and ``Fit.deviation`` from each cell's winsorised values."""
    return matrix.gather(work, matrix.tasks(work, _regress_winsorised, pcs), "Making maps")


def _regress_winsorised(block: np.ndarray, pcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return regress(winsorise(block), pcs)
