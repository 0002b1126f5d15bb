"""Where a map's cells lie on the sphere."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..fields.axes import find_lat_lon
from ..fields.sphere import repeated_longitudes, unit_vectors, unroll

WIDEST_PIECE = 6  # degrees; a wider cell is drawn in pieces, so that it can bend
JUMP = 2.5  # a step this many times its neighbours is a hole in the grid, not a wide cell


@dataclass(frozen=True)
class Cells:
    """A grid's cells in drawing order, in degrees.

    Attributes
    ----------
    index : each cell's position in the flattened map; -1 for a hole in the grid.
    lon, lat : the centres, of the same shape.
    corner_lon, corner_lat : one larger along both axes, NaN where unknown; None for stations.
    """

    index: np.ndarray
    lon: np.ndarray
    lat: np.ndarray
    corner_lon: np.ndarray | None = None
    corner_lat: np.ndarray | None = None
    is_rectilinear: bool = False

    def arrange(self, values: np.ndarray) -> np.ndarray:
        return np.append(values, np.nan)[self.index]


def geographic_dims(grid: xr.DataArray) -> list[Hashable] | None:
    """The dimensions of a map on the sphere; None if the grid is no map, such as a section."""
    lat, lon = find_lat_lon(grid)
    if lat is None or lon is None or not np.isfinite(lat.variable + lon.variable).any():
        return None
    dims = [dim for dim in grid.dims if dim in lat.dims or dim in lon.dims]
    is_line = (lat.size == 1) != (lon.size == 1)
    is_profile = lat.size == lon.size == 1 and grid.size > 1
    return None if is_line or is_profile or len(dims) > 2 else dims


def locate(grid: xr.DataArray) -> Cells | None:
    """The cells of one map, if it is on the sphere."""
    lat, lon = find_lat_lon(grid)
    if lat is None or lon is None or geographic_dims(grid) is None:
        return None
    index = xr.Variable(grid.dims, np.arange(grid.size).reshape(grid.shape))
    if lat.ndim == lon.ndim == 1 and lat.dims != lon.dims and grid.size > 1:
        in_rows = index.transpose(*lat.dims, *lon.dims).values
        return _rectilinear(in_rows, lon.values.astype(float), lat.values.astype(float))
    x, y = (angle.variable.set_dims(dict(grid.sizes)).values.astype(float) for angle in (lon, lat))
    if grid.ndim < 2 or min(grid.shape) < 2:
        return Cells(index.values.ravel(), x.ravel(), y.ravel())
    return Cells(index.values, x, y, *_corners(x, y))


def _rectilinear(index: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> Cells:
    distinct = np.flatnonzero(~repeated_longitudes(lon))
    lon = lon[distinct]
    # Round the whole globe there is no widest gap, and the grid's own start is kept.
    ring = np.diff(np.sort(lon), append=lon.min() + 360)
    columns, x, x_edges = _axis(unroll(lon) if ring.max() > 1.5 * ring[-1] else lon)
    x_edges = x_edges.clip(max=x_edges[0] + 360)
    rows, y, y_edges = _axis(lat)
    index = index[np.ix_(rows, distinct[columns])]
    index[rows < 0] = index[:, columns < 0] = -1
    centres = np.meshgrid(x, y, copy=False)
    corners = np.meshgrid(x_edges, y_edges.clip(-90, 90), copy=False)
    return Cells(
        index, centres[0], centres[1].clip(-90, 90), corners[0], corners[1], is_rectilinear=True
    )


def _axis(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ascending order, centres and edges of an axis, with a cell of order -1 in each hole."""
    order = np.argsort(centres)
    centres = centres[order]
    steps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    beside = _beside(steps)
    holes = np.flatnonzero(steps > 0.75 * JUMP * beside)
    steps[holes] = beside[holes]
    edges = np.append(centres[0] - steps[0] / 2, centres[:-1] + steps / 2)
    edges = np.append(edges, centres[-1] + steps[-1] / 2)
    order = np.insert(order, holes + 1, -1)
    edges = np.insert(edges, holes + 2, centres[holes + 1] - steps[holes] / 2)
    pieces = np.ceil(np.diff(edges) / WIDEST_PIECE).clip(1).astype(int)
    edges = np.interp(np.arange(pieces.sum() + 1), np.append(0, pieces.cumsum()), edges)
    return np.repeat(order, pieces), (edges[:-1] + edges[1:]) / 2, edges


def _beside(steps: np.ndarray) -> np.ndarray:
    """The larger of the steps before and after each one, along the first axis."""
    padded = np.pad(steps, [(1, 1)] + [(0, 0)] * (steps.ndim - 1), mode="reflect")
    return np.fmax(padded[:-2], padded[2:])


def _corners(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Midpoints in three dimensions, where neither the dateline nor a pole is special."""
    points = unit_vectors(lat, lon)
    for _ in range(2):
        steps = np.diff(points, axis=0)
        middles = points[:-1] + steps / 2
        lengths = np.linalg.norm(steps, axis=-1)
        middles[lengths > JUMP * _beside(lengths) + 1e-9] = np.nan
        ends = 2 * points[[0, -1]] - middles[[0, -1]]
        points = np.concatenate([ends[:1], middles, ends[1:]]).swapaxes(0, 1)
    x, y, z = np.moveaxis(points, -1, 0)
    return np.rad2deg(np.arctan2(y, x)), np.rad2deg(np.arctan2(z, np.hypot(x, y)))
