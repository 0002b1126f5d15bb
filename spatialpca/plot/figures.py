"""Figures of maps: one, all modes with their PCs, or several results side by side."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from ..result.html import heading
from ..result.result import Result
from .page import Modes, choose_modes, require_result, set_title, shown_once
from .painter import Painter, Scale, shared_scale
from .panels import Panel, Selection, default_kind, panels_of
from .series import draw_series
from .sheet import BAR_WIDTH, Sheet

Source = Result | xr.DataArray


def plot_modes(
    result: Result,
    modes: Modes = None,
    *,
    kind: str | None = None,
    pcs: bool = True,
    stipple: xr.Dataset | None = None,
    variable: str | None = None,
    select: Selection = None,
    projection: Any = None,
    cmap: str | Colormap | None = None,
    limit: float | None = None,
    title: str | None = None,
    axes: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """A row for each mode: its map, one for each variable and level, and its PC.

    Parameters
    ----------
    modes
        How many of the first modes, or a list of their numbers; by default up to ten.
    kind
        ``"regression"`` (the field's units), ``"correlation"``, ``"explained_variance"`` or
        ``"eofs"``. By default regression, and for a sparse result the EOFs with zeros blank.
    pcs
        Whether to show the PCs, at unit variance.
    stipple
        The Dataset from ``bootstrap``; its significant cells get dots.
    variable, select
        One of several variables; and labels along other dimensions, as ``{"level": 500}``.
        Of more than four levels, four evenly spread ones are shown.
    projection
        A Cartopy projection, in place of the one that suits the region.
    cmap, limit
        The colours, and the value at their ends.
    axes
        Your own axes, plain or Cartopy's: a row for each mode and a column for each picture.
    figure
        An empty figure to fill, in place of a new one from pyplot.
    """
    require_result(result)
    numbers = choose_modes(modes, result.n_modes)
    panels = panels_of(result, kind, variable, select, stipple)
    scales = _scales(panels, numbers, cmap, limit)
    painters = [Painter(panel, projection) for panel in panels]
    sheet = None
    if axes is None:
        title = heading(result) if title is None else title
        sheet = Sheet(painters, len(numbers), title=title, with_series=pcs, figure=figure)
    grid = sheet.axes if sheet else _own_axes(axes, len(numbers), len(panels) + pcs)
    _draw_bars(scales, grid, sheet)
    series = result.unit_pcs
    for row, mode in zip(grid, numbers, strict=True):
        for ax, painter, scale in zip(row, painters, scales, strict=False):
            painter.draw(ax, mode, scale)
            set_title(ax, _map_title(result, mode, painter.panel))
        if pcs:
            draw_series(row[-1], series.sel(mode=[mode]), is_last=mode == numbers[-1])
            set_title(row[-1], f"PC {mode}")
    if sheet is not None:
        sheet.pin_empty_labels()
    return shown_once(grid[0, 0].get_figure(root=True))


def plot_map(
    result: Source,
    mode: int = 1,
    *,
    kind: str | None = None,
    stipple: xr.Dataset | None = None,
    variable: str | None = None,
    select: Selection = None,
    projection: Any = None,
    cmap: str | Colormap | None = None,
    limit: float | None = None,
    title: str | None = None,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """One mode of a result, or a DataArray of maps. The options are those of ``plot_modes``."""
    panels = panels_of(result, kind, variable, select, stipple)
    if len(panels) > 1:
        names = "; ".join(panel.name for panel in panels)
        raise ValueError(f"there are several maps ({names}); choose with variable= or select=")
    numbers = choose_modes([mode], panels[0].maps.sizes["mode"])
    scale = shared_scale(panels, numbers, cmap, limit)
    painter = Painter(panels[0], projection)
    sheet = Sheet([painter], 1, zoom=1.7) if ax is None else None
    grid = sheet.axes if sheet else _own_axes(ax, 1, 1)
    if colorbar:
        _draw_bars([scale], grid, sheet)
    painter.draw(grid[0, 0], mode, scale)
    set_title(grid[0, 0], _map_title(result, mode, panels[0]) if title is None else title)
    return grid[0, 0]


def plot_comparison(
    results: Mapping[str, Source],
    modes: Modes = None,
    *,
    kind: str | None = None,
    stipple: Mapping[str, xr.Dataset] | None = None,
    variable: str | None = None,
    select: Selection = None,
    projection: Any = None,
    cmap: str | Colormap | None = None,
    limit: float | None = None,
    title: str = "",
    axes: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """A column for each labelled result, and a row for each mode.

    A DataArray of (mode, *space) maps, such as known patterns, can stand for a result. A map's
    sign is turned to agree with the first column's, if they are on the same grid. ``stipple``
    holds bootstraps by label; the other options are those of ``plot_modes``.
    """
    if not isinstance(results, Mapping) or not results:
        raise TypeError("results must be a dict of labels and results, with at least one")
    if stipple is not None and (unknown := set(stipple) - set(results)):
        raise ValueError(f"stipple must hold bootstraps by label; {unknown.pop()!r} is no label")
    defaults = {default_kind(source) for source in results.values()}
    kind = kind or ("eofs" if "eofs" in defaults else "regression")
    columns = [
        (label, source, panel)
        for label, source in results.items()
        for panel in panels_of(source, kind, variable, select, (stipple or {}).get(label))
    ]
    panels = [panel for _, _, panel in columns]
    if kind == "eofs" and any(isinstance(source, Result) for source in results.values()):
        # given patterns are loadings too, whatever they are called
        panels = [replace(panel, label="loading") for panel in panels]
    numbers = choose_modes(modes, min(panel.maps.sizes["mode"] for panel in panels))
    scales = _scales(panels, numbers, cmap, limit)
    painters = [Painter(panel, projection) for panel in panels]
    sheet = Sheet(painters, len(numbers), title=title, figure=figure) if axes is None else None
    grid = sheet.axes if sheet else _own_axes(axes, len(numbers), len(panels))
    _draw_bars(scales, grid, sheet)
    for row, mode in zip(grid, numbers, strict=True):
        signs: dict[str, float] = {}
        for ax, painter, scale, (label, source, panel) in zip(
            row, painters, scales, columns, strict=True
        ):
            painter.draw(
                ax, mode, scale, signs.setdefault(label, _agreement(panel, panels[0], mode))
            )
            set_title(ax, _map_title(source, mode, panel, str(label)))
    return shown_once(grid[0, 0].get_figure(root=True))


def _own_axes(axes: Any, rows: int, columns: int) -> np.ndarray:
    grid = np.array(axes, dtype=object)
    if grid.size != rows * columns or not all(isinstance(ax, Axes) for ax in grid.flat):
        raise ValueError(f"this figure needs {rows} x {columns} axes; got {grid.size}")
    return grid.reshape(rows, columns)


def _scales(
    panels: Sequence[Panel], modes: Sequence[int], cmap: str | Colormap | None, limit: float | None
) -> list[Scale]:
    """Each panel's scale. Those of one variable in the same units share theirs."""
    alike = defaultdict(list)
    for panel in panels:
        alike[panel.variable, panel.label].append(panel)
    scales = {key: shared_scale(group, modes, cmap, limit) for key, group in alike.items()}
    return [scales[panel.variable, panel.label] for panel in panels]


def _draw_bars(scales: Sequence[Scale], grid: np.ndarray, sheet: Sheet | None) -> None:
    """A colour bar below each run of columns that share a scale."""
    for _, run in itertools.groupby(range(len(scales)), lambda column: id(scales[column])):
        columns = list(run)
        if sheet is not None:
            bar, inches = sheet.bar_axes(columns)
            scales[columns[0]].draw_bar(sheet.figure, inches, cax=bar)
        else:
            parents = grid[:, columns].ravel().tolist()
            share = {"fraction": 0.08 / len(grid), "pad": 0.12 / len(grid), "aspect": 30}
            scales[columns[0]].draw_bar(parents[0].figure, BAR_WIDTH, ax=parents, **share)


def _map_title(source: Source, mode: int, panel: Panel, label: str = "") -> str:
    title = label
    if isinstance(source, Result) or "mode" in source.dims:
        number = panel.maps["mode"].values[mode - 1] if "mode" in panel.maps.coords else mode
        title = f"{label}: mode {number}" if label else f"Mode {number}"
    if isinstance(source, Result):
        title += f" ({source.variance_fraction.values[mode - 1]:.1%})"
    return ", ".join(filter(None, (title, panel.name)))


def _agreement(panel: Panel, first: Panel, mode: int) -> float:
    """-1 if a map is closer to the opposite of the first one's."""
    mine, theirs = panel.maps.variable[mode - 1], first.maps.variable[mode - 1]
    same = mine.sizes == theirs.sizes and all(
        index.equals(first.maps.indexes.get(dim))
        for dim, index in panel.maps.indexes.items()
        if dim != "mode"
    )
    return -1 if same and np.nansum((mine * theirs).values) < 0 else 1
