"""Fields that are no map on the sphere: sections, profiles and unlabelled cells."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from .geographic import MOST_VECTOR_CELLS, draw_dots
from .page import literal, with_units

MOST_NAMES = 12  # along an axis
PRESSURE_UNITS = ("pa", "hpa", "mb", "mbar", "millibar", "millibars")


def draw_plain(ax: Axes, field: xr.DataArray, marked: np.ndarray | None, **colours: Any) -> None:
    """An image of two dimensions, or a line along one."""
    field = field if field.ndim else field.expand_dims("cell")
    ax.tick_params(labelsize="small")
    x = label_axis(ax.xaxis, field, field.dims[-1])
    values, columns = field.values, np.argsort(x)
    if field.ndim == 1:
        ax.axhline(0, color="0.6", linewidth=0.6)
        ax.plot(x[columns], values[columns], color="0.3", linewidth=0.8)
        edges = 0.4 if marked is None else np.where(marked == 1, 1.5, 0.4).tolist()
        size = np.clip(1500 / len(x), 3, 30)
        ax.scatter(x, values, size, values, edgecolors="k", linewidths=edges, zorder=3, **colours)
        return
    y = label_axis(ax.yaxis, field, field.dims[0])
    rows = np.argsort(y)
    mesh = ax.pcolormesh(x[columns], y[rows], values[np.ix_(rows, columns)], **colours)
    mesh.set_rasterized(values.size > MOST_VECTOR_CELLS)
    if _points_down(field[field.dims[0]]):
        ax.yaxis.set_inverted(True)
    if marked is not None:
        row, column = np.nonzero(marked == 1)
        draw_dots(ax, x[column], y[row])


def is_vertical(coordinate: xr.DataArray) -> bool:
    attrs = coordinate.attrs
    return _points_down(coordinate) or "positive" in attrs or str(attrs.get("axis")) == "Z"


def _points_down(coordinate: xr.DataArray) -> bool:
    attrs = {key: str(value).lower() for key, value in coordinate.attrs.items()}
    return attrs.get("positive") == "down" or attrs.get("units") in PRESSURE_UNITS


def label_axis(axis: Any, labelled: xr.DataArray, dim: Hashable) -> np.ndarray:
    """Name an axis after a dimension, and return the positions along it."""
    coordinate = labelled[dim]
    axis.set_label_text(literal(with_units(dim, coordinate.attrs)), fontsize="small")
    labels = coordinate.values
    if labels.dtype.kind in "fiu" and len(np.unique(labels[np.isfinite(labels)])) == len(labels):
        if labels.dtype.kind != "f":
            axis.get_major_locator().set_params(integer=True)
        return labels
    positions = np.arange(len(labels))
    shown = positions[:: -(-len(labels) // MOST_NAMES)]
    axis.set_ticks(shown, [literal(label) for label in labels[shown].tolist()])
    if axis.axis_name == "x":
        axis.set_tick_params(labelrotation=20)
    return positions
