"""Drawing a panel's maps on any axes, in shared colours."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.ticker import MaxNLocator

from .cells import locate
from .geographic import Mesh, draw_frame
from .page import literal
from .panels import Panel
from .plain import draw_plain
from .view import View, extent_of, suitable_projection

LEFT_OUT = "0.82"  # the grey behind cells that have no value
PLAIN_ASPECT = 1.6
COLOURED_QUANTILE = 0.995  # a few extreme cells do not wash out the rest
SHADES = 20


@dataclass(frozen=True)
class Scale:
    norm: Normalize
    cmap: Colormap
    extend: str
    label: str

    def draw_bar(self, figure: Any, inches: float, **placement: Any) -> None:
        colours = ScalarMappable(self.norm, self.cmap)
        ticks = np.linspace(self.norm.vmin or 0, self.norm.vmax or 0, 5)
        if max(len(f"{tick:g}") for tick in ticks) > 2.7 * inches:
            ticks = ticks[::2]
        bar = figure.colorbar(
            colours, orientation="horizontal", extend=self.extend, format="%g", **placement
        )
        bar.set_ticks(ticks)
        bar.ax.tick_params(labelsize="small", length=2.5)
        lines = textwrap.wrap(self.label, int(14 * inches) + 10, max_lines=2)
        bar.set_label(literal("\n".join(lines)), fontsize="small")


def shared_scale(
    panels: Sequence[Panel], modes: Sequence[int], cmap: str | Colormap | None, limit: float | None
) -> Scale:
    """Colours centred on zero, up to a round number."""
    rows = np.subtract(modes, 1)
    sizes = [np.abs(m[np.isfinite(m)]) for panel in panels for m in panel.maps.values[rows, None]]
    sizes = [size for size in sizes if size.any()] or [np.ones(1)]
    if limit is None:
        top = max(np.quantile(size[size > 0], COLOURED_QUANTILE) for size in sizes)
        limit = MaxNLocator(8, steps=[1, 2, 4, 5, 10]).tick_values(0, top)[-1]
    elif not 0 < limit < np.inf:
        raise ValueError(f"limit must be a positive number; got {limit!r}")
    is_signed = panels[0].is_signed
    is_exceeded = max(size.max() for size in sizes) > limit * (1 + 1e-9)
    if not isinstance(cmap, Colormap):
        name = cmap or ("RdBu_r" if is_signed else "YlOrRd")
        cmap = matplotlib.colormaps.get_cmap(name).resampled(SHADES + is_signed)
    extend = "neither" if not is_exceeded else "both" if is_signed else "max"
    return Scale(Normalize(-limit if is_signed else 0, limit), cmap, extend, panels[0].label)


class Painter:
    """Draws one panel's modes, and projects its grid only once."""

    def __init__(self, panel: Panel, projection: Any = None) -> None:
        self.panel = panel
        self.cells = locate(panel.maps.isel(mode=0, drop=True))
        self._projection = projection
        self._meshes: dict[Any, Mesh] = {}

    @cached_property
    def view(self) -> View | None:
        """The view for axes that are made for this panel."""
        if self.cells is None:
            return None
        extent = extent_of(self.cells, self.cells.arrange(self.panel.used) == 1)
        return View(extent, self._projection or suitable_projection(extent))

    @property
    def aspect(self) -> float:
        return PLAIN_ASPECT if self.view is None else self.view.aspect

    def add_axes(self, figure: Any, rectangle: Sequence[float]) -> Axes:
        return figure.add_axes(rectangle, projection=self.view and self.view.projection)

    def draw(self, ax: Axes, mode: int, scale: Scale, sign: float = 1) -> None:
        panel, colours = self.panel, {"norm": scale.norm, "cmap": scale.cmap}
        values = sign * panel.maps.values[mode - 1]
        marked = None if panel.marked is None else panel.marked[mode - 1]
        if panel.maps.ndim == 3 and not panel.is_sparse:
            ax.set_facecolor(LEFT_OUT)
        if self.cells is None or self.view is None:
            draw_plain(ax, panel.maps[mode - 1].copy(data=values), marked, **colours)
            return
        projection = getattr(ax, "projection", None)
        if projection not in self._meshes:
            self._meshes[projection] = Mesh(self.cells, View(self.view.extent, projection))
        mesh = self._meshes[projection]
        draw_frame(ax, mesh.view)
        mesh.draw(ax, values, **colours)
        if marked is not None:
            mesh.stipple(ax, marked)
