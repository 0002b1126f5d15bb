"""Bringing several variables to one scale, so that none dominates by its units."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..core.blocks import Matrix
from ..core.maps import winsorise
from ..core.work import Workspace
from .layout import Layout


def variable_scales(
    work: Workspace, matrix: Matrix, layout: Layout, *, robust: bool
) -> dict[str, float]:
    """The root of each variable's area-mean variance."""
    tasks = matrix.tasks(work, _weighted_variance, robust, each=[matrix.block_areas])
    sums = {name: np.zeros(2) for name in layout.grids}
    for name, terms in zip(
        _variable_of_blocks(matrix, layout), work.compute(tasks, "Scales"), strict=True
    ):
        sums[name] += terms
    return {
        name: float(np.sqrt(total / area)) if total else 1.0 for name, (total, area) in sums.items()
    }


def divided(work: Workspace, matrix: Matrix, layout: Layout, units: Mapping[str, float]) -> Matrix:
    divisors = [np.float64(units[name]) for name in _variable_of_blocks(matrix, layout)]
    return replace(matrix, blocks=matrix.tasks(work, np.divide, each=[divisors]), itemsize=8)


def column_units(layout: Layout, units: Mapping[str, float]) -> np.ndarray:
    return np.repeat(list(units.values()), [g.size for g in layout.grids.values()])[layout.cells]


def _variable_of_blocks(matrix: Matrix, layout: Layout) -> list[str]:
    ends = np.cumsum([grid.size for grid in layout.grids.values()])
    owners = np.searchsorted(ends, layout.cells[matrix.edges[:-1]], side="right")
    return [list(layout.grids)[owner] for owner in owners]


def _weighted_variance(block: np.ndarray, area: np.ndarray, robust: bool) -> tuple[float, float]:
    values = winsorise(block) if robust else block.astype(np.float64)
    return area @ np.nanvar(values - np.fmax.reduce(values), axis=0, ddof=1), area.sum()
