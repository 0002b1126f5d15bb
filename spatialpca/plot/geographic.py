"""Drawing values, coastlines and a graticule on a map."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from ..fields.sphere import wrap
from .cells import Cells
from .coastlines import resolution_for, shorelines
from .view import Box, View

MOST_VECTOR_CELLS = 5000  # more would make a PDF slow to open
STIPPLE_DOTS = 72  # at most, across a map


class Mesh:
    """A grid's cells in a view: one mesh, halves of cells on the seam, and dots for the rest."""

    def __init__(self, cells: Cells, view: View) -> None:
        self.cells, self.view = cells, view
        self.is_dot = np.ones(cells.index.shape, bool)
        if cells.corner_lon is None or cells.corner_lat is None:
            return
        eastward = wrap(cells.corner_lon - view.centre)
        self.corners = view.place(eastward, cells.corner_lat)
        degrees = _spans(eastward)
        self.is_dot = np.isnan(degrees)
        self.is_cut = (degrees > 180) & view.has_seam
        self.is_whole = (_spans(self.corners[..., 0]) < view.world_width / 2) & ~self.is_cut
        lon, lat = (
            np.column_stack([corner[self.is_cut] for corner in _of_each_cell(angles)])
            for angles in (eastward, cells.corner_lat)
        )
        self.halves = np.concatenate([view.place(lon % 360 - turn, lat) for turn in (0, 360)])
        self.corners[np.isnan(self.corners)] = 0

    def draw(self, ax: Axes, values: np.ndarray, **colours: Any) -> None:
        cells, values = self.cells, self.cells.arrange(values)
        style = {"antialiased": False, "edgecolors": "none", **colours}
        if cells.corner_lon is not None:
            whole = np.ma.masked_invalid(np.where(self.is_whole, values, np.nan))
            mesh = QuadMesh(self.corners, array=whole, **style)
            mesh.set_rasterized(values.size > MOST_VECTOR_CELLS)
            ax.add_collection(mesh, autolim=False)
            if self.is_cut.any():
                cut = np.ma.masked_invalid(np.tile(values[self.is_cut], 2))
                ax.add_collection(
                    PolyCollection(list(self.halves), array=cut, **style), autolim=False
                )
        if (dots := self.is_dot & ~np.isnan(values)).any():
            x, y = self.view.project(cells.lon[dots], cells.lat[dots]).T
            size = np.clip(8000 / values.size, 1, 70)
            outline = 0.4 * (cells.corner_lon is None and size > 10)
            ax.scatter(x, y, size, values[dots], linewidths=outline, edgecolors="0.2", **colours)
            ax.collections[-1].set_zorder(2.2 if outline else 1)

    def stipple(self, ax: Axes, marked: np.ndarray) -> None:
        """A dot on each marked cell; where cells are smaller than dots, on an even sample."""
        cells = self.cells
        lon, lat, chosen = cells.lon, cells.lat, cells.arrange(marked) == 1
        if cells.corner_lon is not None:
            stride = -(-max(chosen.shape) // STIPPLE_DOTS)
            sample = (slice(stride // 2 * (min(chosen.shape) >= stride), None, stride),) * 2
            lon, lat, chosen = lon[sample], lat[sample], chosen[sample]
        draw_dots(ax, *self.view.project(lon[chosen], lat[chosen]).T)


def draw_dots(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    style: dict[str, Any] = {"marker": "o", "markersize": 1.4, "markeredgewidth": 0, "color": "k"}
    ax.add_artist(Line2D(x, y, linestyle="none", zorder=2.4, gid="stipple", **style))


def _of_each_cell(corners: np.ndarray) -> list[np.ndarray]:
    """The values at the four corners, going round each cell."""
    return [corners[:-1, :-1], corners[:-1, 1:], corners[1:, 1:], corners[1:, :-1]]


def _spans(corners: np.ndarray) -> np.ndarray:
    four = _of_each_cell(corners)
    return reduce(np.maximum, four) - reduce(np.minimum, four)


def draw_frame(ax: Any, view: View) -> None:
    """Limits, coastlines and graticule. Limits that the user has set are kept."""
    if ax.get_autoscale_on():
        ax.set(xlim=view.box[:2], ylim=view.box[2:], aspect=view.stretch)
        if view.is_round:
            circle = Path(0.5 + 0.5 * np.asarray(Path.unit_regular_polygon(180).vertices))
            ax.set_boundary(circle, transform=ax.transAxes)
    box = (*sorted(ax.get_xlim()), *sorted(ax.get_ylim()))
    coast = _coast(view, box)
    ax.add_artist(Line2D(coast[:, 0], coast[:, 1], linewidth=0.5, color="0.15", gid="coastlines"))
    if view.is_flat:
        _label_degrees(ax, view, box)
    else:
        _draw_graticule(ax, view, box)


@lru_cache(maxsize=32)
def _coast(view: View, box: Box) -> np.ndarray:
    extent = view.extent
    degrees = max(box[1] - box[0], box[3] - box[2])
    if not view.is_flat:
        across = 2 * (extent.north - extent.south)
        degrees = across if view.is_round else max(extent.east - extent.west, across / 2)
    return view.lines(shorelines(resolution_for(degrees)), box)


def _round_degrees(low: float, high: float, count: int) -> np.ndarray:
    steps = [1, 1.5, 2, 3, 6, 9, 10] if (high - low) / count > 10 else [1, 2, 5, 10]
    ticks = np.asarray(MaxNLocator(count, steps=steps, min_n_ticks=2).tick_values(low, high))
    return ticks[(ticks >= low - 1e-3) & (ticks <= high + 1e-3)]


def _degrees(angle: float, sides: str) -> str:
    angle = round((float(angle) + 180) % 360 - 180, 6)
    return f"{abs(angle):g}°{'' if angle % 180 == 0 else sides[angle > 0]}"


def _label_degrees(ax: Any, view: View, box: Box) -> None:
    left, right, bottom, top = box
    room = ax.get_position().transformed(ax.figure.transSubfigure).size / ax.figure.dpi
    across, up = np.clip(room / (0.55, 0.25), 2, (7, 5)).round().astype(int)
    origin = view.flat_origin
    lons, lats = (
        _round_degrees(left + origin, right + origin, across),
        _round_degrees(bottom, top, up),
    )
    ax.tick_params(labelsize="small", length=2.5, pad=2)
    ax.xaxis.set_ticks(lons - origin, [_degrees(lon, "WE") for lon in lons])
    ax.yaxis.set_ticks(lats, [_degrees(lat, "SN") for lat in lats])
    ax.xaxis.set_visible(True)
    ax.yaxis.set_visible(True)
    ax.set(xlim=(left, right), ylim=(bottom, top))


def _draw_graticule(ax: Axes, view: View, box: Box) -> None:
    extent = view.extent
    south, north = (-90, 90) if extent.is_global else (extent.south, extent.north)
    lats = _round_degrees(south, north, 6)
    lats = lats[np.abs(lats) < 90][:: -2 if view.is_round else 1]
    lons = np.arange(0, 360, 60) if extent.is_ring else _round_degrees(extent.west, extent.east, 6)
    along = np.append(np.linspace(-1, 1, 181), np.nan)
    lines = [np.broadcast_arrays(lon, 90 * along) for lon in lons]
    lines += [np.broadcast_arrays(view.centre + 179.99 * along, lat) for lat in lats]
    x, y = view.lines(np.concatenate(lines, axis=1).T, box).T
    ax.add_artist(Line2D(x, y, linewidth=0.3, color="0.3", alpha=0.5))
    side = view.centre - 179.99 if extent.is_ring else extent.west
    for lat, (x, y) in zip(lats, view.project(np.full(len(lats), side), lats), strict=True):
        if box[0] <= x <= box[1] and box[2] <= y <= box[3]:
            label = f"{_degrees(lat, 'SN')}  "
            ax.text(x, y, label, fontsize="x-small", ha="right", va="center", color="0.25")
