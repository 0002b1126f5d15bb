"""Noticing undeclared fill values, which ruin an ordinary fit."""

import numpy as np

from ..core.fit import Fit
from ..core.messages import warn
from ..core.work import Workspace
from ..fields.layout import describe
from ..fields.prepare import Prepared

FAR = 20  # standard deviations, beyond which a value is not taken for weather
SMALLEST_POSITIVE_MARKER = 500


def warn_of_dominant_value(work: Workspace, prepared: Prepared, fit: Fit) -> bool:
    """Name a value that makes a mode, or much of the variance, as a fill value would."""
    matrix, layout = prepared.matrix, prepared.layout
    mean = fit.extras["center"].values
    cell, reach = _farthest_value(prepared, mean)
    square = matrix.area[cell] * reach**2
    total = np.einsum("i,i,i", matrix.area, fit.deviation, fit.deviation) * (matrix.n_samples - 1)
    typical = (total - square) / (matrix.area.sum() * matrix.n_samples)
    makes_a_mode = (
        "scale" not in fit.extras
        and (
            (fit.eofs[:, cell] ** 2 > 0.5)
            & (square > 0.5 * fit.eigenvalues * (matrix.n_samples - 1))
        ).any()
    )
    is_lone = (makes_a_mode or square > 0.1 * total) and reach >= FAR * np.sqrt(max(typical, 0))
    alike = _cells_with_same_marker(prepared, mean, cell)
    held = matrix.area[alike] @ fit.deviation[alike] ** 2 * (matrix.n_samples - 1)
    if not is_lone and held <= 0.1 * total:
        return False
    series = matrix.columns(work, np.array([cell]))[:, 0].astype(float)
    row = int(np.nanargmax(np.abs(series - mean[cell])))
    # Many fill values inflate the typical variance, so this cell's other values give the scale.
    others = series[np.abs(series - series[row]) > reach / 2]
    if not is_lone and not 0 < FAR * others.std() < reach:
        return False
    more = f", with its like in {len(alike)} cells in all," * (len(alike) > 1)
    share = min(max(square, held) / total, 1)
    warn(
        f"one value dominates: {series[row] * prepared.unit_of(cell):g} at "
        f"{describe(layout.samples, layout.rows[row])}, {layout.describe_cell(layout.cells[cell])}"
        f"{more} holds {share:.0%} of the variance. If it marks missing data, set it to NaN; "
        "kendall_pca and quantile_pca resist a few such values"
    )
    return True


def _cells_with_same_marker(prepared: Prepared, mean: np.ndarray, cell: int) -> np.ndarray:
    """The cells that share this one's extreme, if that could be a fill value; else none.

    Fill values are negative or large, and lie far out on one side. Anomalies shift them a little.
    """
    low, high = prepared.low, prepared.high
    far, near = (low, high) if mean[cell] - low[cell] > high[cell] - mean[cell] else (high, low)
    reach, value = abs(far[cell] - mean[cell]), far[cell] * prepared.unit_of(cell)
    if 0 <= value < SMALLEST_POSITIVE_MARKER or reach < 3 * abs(near[cell] - mean[cell]):
        return np.zeros(0, int)
    return np.flatnonzero((far > far[cell] - 0.1 * reach) & (far < far[cell] + 0.1 * reach))


def _farthest_value(prepared: Prepared, mean: np.ndarray) -> tuple[int, float]:
    """The cell with the largest weighted departure from its mean, and that departure."""
    matrix, peaks = prepared.matrix, []
    arrays = map(matrix.split, (prepared.low, prepared.high, mean, matrix.area))
    for start, low, high, middle, area in zip(matrix.edges, *arrays, strict=False):
        reach = np.maximum(high - middle, middle - low)
        cell = (area * reach**2).argmax()
        peaks.append((area[cell] * reach[cell] ** 2, int(start + cell), float(reach[cell])))
    return max(peaks, key=lambda peak: peak[0])[1:]
