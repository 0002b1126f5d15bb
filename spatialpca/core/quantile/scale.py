"""Robust centres and scales that survive dry cells, heavy tails and wild values."""

from typing import NamedTuple

import numpy as np

MEDIAN_TO_DEVIATION = 1.4826  # for Gaussian values
TRACE = 0.02  # of a cell's 80th percentile; smaller deviations are drizzle or rounding
FAR = 20.0  # times the third largest deviation


class Spread(NamedTuple):
    """How far each cell's values lie from their centre."""

    usual: np.ndarray  # from the median of the deviations that are not zero
    large: np.ndarray  # the third largest deviation
    trusted: np.ndarray  # whether enough deviations stand behind ``usual``


def group_medians(block: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, width) medians. Where a group has no value, the cell's other groups stand in."""
    count = groups.max() + 1
    if count == 1:
        return _medians(block)[None]
    medians = np.full((count, block.shape[1]), np.nan, block.dtype)
    for group in np.unique(groups):
        medians[group] = _medians(block[groups == group])
    return np.where(np.isnan(medians), _medians(medians), medians)


def spread(deviations: np.ndarray, trace: float = TRACE) -> Spread:
    """A plain median absolute deviation would be zero wherever half the values are dry."""
    ordered, count = _sorted_rows(np.abs(deviations.T, order="C"))
    least = trace * _at(ordered, 4 * (count - 1) // 5)
    moving = np.count_nonzero(ordered > least[:, None], axis=1)
    usual = MEDIAN_TO_DEVIATION * _at(ordered, count - 1 - moving // 2).astype(np.float64)
    large = _at(ordered, count - 1 - np.minimum(count // 4, 2)).astype(np.float64)
    return Spread(np.nan_to_num(usual), np.nan_to_num(large), moving >= np.maximum(count // 10, 3))


def pooled(scales: np.ndarray, area: np.ndarray) -> float:
    """The area mean of the positive scales, with the top twentieth winsorised; else 0."""
    counts = (scales > 0) & (area > 0)
    if not counts.any():
        return 0.0
    scales = scales[counts]
    cap = np.quantile(scales, 0.95, method="higher")
    return float(np.average(np.minimum(scales, cap), weights=area[counts]))


def settle(cells: Spread, area: np.ndarray) -> tuple[float, np.ndarray]:
    """The field's scale, and each cell's. A cell that seldom moves cannot exceed the field's."""
    typical = pooled(cells.usual * cells.trusted, area) or pooled(cells.usual, area)
    return typical, np.where(cells.trusted, cells.usual, np.minimum(cells.usual, typical))


def far_limits(cells: Spread, area: np.ndarray, typical: float) -> np.ndarray:
    """Each cell's distance from its centre beyond which a value is taken for a fill value."""
    return FAR * np.maximum(cells.large, max(pooled(cells.large, area), typical))


def _medians(block: np.ndarray) -> np.ndarray:
    ordered, count = _sorted_rows(np.array(block.T, order="C"))
    return _at(ordered, (count - 1) // 2) / 2 + _at(ordered, count // 2) / 2


def _sorted_rows(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each cell's row in place, gaps last, and count its values. Sorting beats selecting."""
    ordered.sort(axis=1)
    count = np.full(len(ordered), ordered.shape[1])
    gappy = np.isnan(ordered[:, -1])
    count[gappy] -= np.isnan(ordered[gappy]).sum(axis=1)
    return ordered, count


def _at(ordered: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ordered[np.arange(len(ordered)), np.maximum(places, 0)]
