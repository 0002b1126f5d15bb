"""Bringing several variables to one scale, so that none dominates by its units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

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
    sums = np.zeros((len(layout.grids), 2))
    np.add.at(sums, layout.variable_of(matrix.edges[:-1]), work.compute(tasks, "Scales"))
    return {
        name: float(np.sqrt(total / area)) if total else 1.0
        for name, (total, area) in zip(layout.grids, sums, strict=True)
    }


def divided(work: Workspace, matrix: Matrix, layout: Layout, units: Mapping[str, float]) -> Matrix:
    divisors = list(column_units(layout, units, matrix.edges[:-1]))
    return replace(matrix, blocks=matrix.tasks(work, np.divide, each=[divisors]), itemsize=8)


def column_units(layout: Layout, units: Mapping[str, float], columns: Any) -> np.ndarray:
    """What some columns, given as an index, were divided by."""
    return np.array([units[name] for name in layout.grids], float)[layout.variable_of(columns)]


def _weighted_variance(block: np.ndarray, area: np.ndarray, robust: bool) -> tuple[float, float]:
    values = winsorise(block) if robust else block.astype(np.float64)
    return area @ np.nanvar(values - np.fmax.reduce(values), axis=0, ddof=1), area.sum()
