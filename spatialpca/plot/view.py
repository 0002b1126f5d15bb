"""The projection that suits a region, and positions in it.

Everything is projected here as plain arrays, once for all maps of a grid. Cartopy's own
transforms cut each line and cell as a geometry, which costs more than the rest of a figure.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import cartopy.crs as ccrs
import numpy as np

from ..fields.sphere import unroll, wrap
from .cells import Cells

INSIDE_SEAM = 180 - 1e-6
Box = tuple[float, float, float, float]  # left, right, bottom, top


@dataclass(frozen=True)
class Extent:
    west: float
    east: float
    south: float
    north: float

    @property
    def middle(self) -> float:
        return (self.west + self.east) / 2

    @property
    def is_ring(self) -> bool:
        return self.east - self.west > 340

    @property
    def is_global(self) -> bool:
        return self.is_ring and self.south < -55 and self.north > 55


def extent_of(cells: Cells, used: np.ndarray) -> Extent:
    """A regular grid's own edges; otherwise the box round the cells that are used."""
    if cells.corner_lon is not None and cells.corner_lat is not None and cells.is_rectilinear:
        lon, lat = cells.corner_lon[0], cells.corner_lat[:, 0]
        return Extent(lon[0], lon[-1], lat[0], lat[-1])
    placed = np.isfinite(cells.lon + cells.lat)
    used = used & placed if (used & placed).any() else placed
    lon, lat = unroll(cells.lon[used]), cells.lat[used]
    size = max(np.ptp(lon), np.ptp(lat))
    if cells.corner_lon is None:
        margin = max(0.1 * size, 1.0 if size else 5.0)
    else:
        margin = min(size / np.sqrt(used.sum()), 5.0)
    south, north = max(lat.min() - margin, -90), min(lat.max() + margin, 90)
    if np.ptp(lon) + 2 * margin > 340:
        return Extent(0, 360, south, north)
    return Extent(lon.min() - margin, lon.max() + margin, south, north)


def suitable_projection(extent: Extent) -> ccrs.Projection:
    middle = float(wrap(np.round(extent.middle, 6)))
    if extent.is_global:
        return _projection(ccrs.Robinson, 180 * round(middle / 180))
    is_wide = extent.east - extent.west > 90
    for pole, near, far in (
        (ccrs.NorthPolarStereo, extent.north, extent.south),
        (ccrs.SouthPolarStereo, -extent.south, -extent.north),
    ):
        if extent.is_ring and near > 70 and far > -5:
            return _projection(pole, 0)
        if is_wide and near > 70 and far > 50:
            return _projection(pole, middle)
    # Where it can, the map's x is the longitude itself.
    west = (extent.west + 180) % 360 - 180
    return _projection(ccrs.PlateCarree, 0 if west + extent.east - extent.west <= 180 else middle)


@lru_cache(maxsize=64)
def _projection(kind: Any, central_longitude: float) -> ccrs.Projection:
    return kind(central_longitude=central_longitude)


@dataclass(frozen=True)
class View:
    """A region in a projection; without one, on plain axes of longitude and latitude."""

    extent: Extent
    projection: ccrs.Projection | None

    @property
    def is_flat(self) -> bool:
        return self.projection is None or isinstance(self.projection, ccrs.PlateCarree)

    @property
    def is_round(self) -> bool:
        polar = isinstance(self.projection, ccrs.NorthPolarStereo | ccrs.SouthPolarStereo)
        return polar and self.extent.is_ring

    @cached_property
    def centre(self) -> float:
        """The longitude opposite the seam."""
        if self.projection is None:
            return self.extent.middle
        return _projection(ccrs.PlateCarree, 0).transform_point(0, 0, self.projection)[0]

    @property
    def flat_origin(self) -> float:
        """The longitude at x = 0 of a flat map."""
        return 0 if self.projection is None else self.centre

    @cached_property
    def has_seam(self) -> bool:
        left, right = self.place(np.array([-180.0, 180.0]), np.full(2, self.extent.south / 2))
        return bool(np.abs(left - right).max() > 1e-3 * self.world_width)

    @property
    def world_width(self) -> float:
        return 360 if self.projection is None else np.ptp(self.projection.x_limits)

    def project(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Map positions along a new last axis; NaN where the projection has none."""
        return self.place(wrap(lon - self.centre), lat)

    def place(self, eastward: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Likewise from degrees east of the centre, which stop at the seam."""
        lon = eastward.clip(-INSIDE_SEAM, INSIDE_SEAM) + self.centre
        if self.projection is None or self.is_flat:
            return np.stack([lon - self.flat_origin, lat], axis=-1)
        source = _projection(ccrs.PlateCarree, 0)
        points = self.projection.transform_points(source, lon.ravel(), lat.ravel())[:, :2]
        points[~np.isfinite(points).all(axis=1)] = np.nan
        return points.reshape(*lon.shape, 2)

    @cached_property
    def box(self) -> Box:
        extent = self.extent
        if self.projection is not None and extent.is_global and not self.is_flat:
            return (*self.projection.x_limits, *self.projection.y_limits)
        west = (extent.west - self.centre + 180 + 1e-6) % 360 - 180
        east = west + extent.east - extent.west
        if east > 180.001 and (self.has_seam or extent.is_ring):
            west, east = -180, 180
        lon, lat = np.meshgrid(np.linspace(west, east, 73), np.linspace(extent.south, extent.north))
        x, y = self.place(lon if self.has_seam else wrap(lon), lat).reshape(-1, 2).T
        if np.isnan(x).all():
            raise ValueError("the projection shows no part of the field")
        return np.nanmin(x), np.nanmax(x), np.nanmin(y), np.nanmax(y)

    @property
    def stretch(self) -> float:
        """How much longer y is drawn than x, so that shapes are true at the middle latitude."""
        middle = np.deg2rad((self.extent.south + self.extent.north) / 2)
        return 1 / max(np.cos(middle), 0.3) if self.is_flat else 1.0

    @property
    def aspect(self) -> float:
        """Width over height."""
        left, right, bottom, top = self.box
        return (right - left) / (top - bottom) / self.stretch

    def lines(self, points: np.ndarray, box: Box) -> np.ndarray:
        """The parts in a box of lines that NaN separates, projected and broken at the seam."""
        placed = self.project(*points.T)
        x, y = placed.T
        left, right, bottom, top = box
        dx, dy = 0.1 * (right - left), 0.1 * (top - bottom)
        kept = np.flatnonzero(
            (x > left - dx) & (x < right + dx) & (y > bottom - dy) & (y < top + dy)
        )
        breaks = np.diff(kept) > 1
        if self.has_seam:
            breaks |= np.abs(np.diff(wrap(points[kept, 0] - self.centre))) > 180
            breaks |= np.abs(np.diff(x[kept])) > self.world_width / 2
        return np.insert(placed[kept], np.flatnonzero(breaks) + 1, np.nan, axis=0)
