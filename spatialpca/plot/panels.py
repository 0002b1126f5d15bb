"""What a figure shows of a result: one panel for each variable and level."""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..fields.axes import find_lat_lon
from ..fields.layout import SINGLE, describe
from ..result.label import stored_name
from ..result.result import Result
from .cells import geographic_dims
from .page import with_units
from .plain import is_vertical

KINDS = {
    "regression": "regression_maps",
    "correlation": "correlation_maps",
    "explained_variance": "explained_variance_maps",
    "eofs": "eofs",
}
LABELS = {"correlation": "correlation", "explained_variance": "fraction of variance explained"}
MOST_LEVELS = 4  # side by side, evenly spread, unless some are selected

Selection = Mapping[Hashable, Any] | None


@dataclass(frozen=True)
class Panel:
    """The maps of every mode for one variable at one level.

    Attributes
    ----------
    maps : (mode, *space), with at most two space dimensions; NaN where nothing is drawn.
    marked : of the same shape, 1 where a cell is stippled.
    used : (*space), the cells that were analysed.
    name : the variable and level, where the result has several.
    label : for the colour bar.
    """

    maps: xr.DataArray
    marked: np.ndarray | None
    used: np.ndarray
    variable: str
    name: str
    label: str
    is_signed: bool = True
    is_sparse: bool = False


def panels_of(
    source: Result | xr.DataArray,
    kind: str | None,
    variable: str | None = None,
    select: Selection = None,
    stipple: xr.Dataset | None = None,
) -> list[Panel]:
    kind = kind or default_kind(source)
    is_sparse = kind == "eofs" and isinstance(source, Result) and source.is_sparse
    panels = []
    for part, (maps, label) in _variables(source, kind, variable, select).items():
        layers = xr.Dataset({"maps": maps.variable}, maps.coords)
        if stipple is not None:
            layers["marked"] = _significant(stipple, part, maps)
        for level, layer in _levels(_selected(layers, select)):
            dims = ("mode", *_drawing_order(layer["maps"].isel(mode=0, drop=True)))
            shown = layer["maps"].transpose(*dims)
            marked = None if stipple is None else layer["marked"].transpose(*dims).values
            used = ~np.isnan(shown.values).all(axis=0)
            if is_sparse:
                shown = shown.copy(data=np.where(shown.values == 0, np.nan, shown.values))
            name = ", ".join(filter(None, (part, level)))
            is_signed = kind != "explained_variance"
            panels.append(Panel(shown, marked, used, part, name, label, is_signed, is_sparse))
    return panels


def default_kind(source: Result | xr.DataArray) -> str:
    return "regression" if isinstance(source, Result) and not source.is_sparse else "eofs"


def _variables(
    source: Result | xr.DataArray, kind: str, variable: str | None, select: Selection
) -> dict[str, tuple[xr.DataArray, str]]:
    """Each variable's maps, and the label of their colour bar."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")
    if isinstance(source, xr.DataArray):
        name = source.attrs.get("long_name", source.name or "")
        maps = source if "mode" in source.dims else source.expand_dims("mode")
        found = {SINGLE: (maps.astype(float).compute(), with_units(name, source.attrs))}
    elif isinstance(source, Result):
        bundle, found = getattr(source, KINDS[kind]), {}
        variables = source.parameters["variables"]
        names = [about["name"] for about in variables.values()]
        if variable is not None and variable not in names:
            raise ValueError(f"the result has no variable {variable!r}; it has {names}")
        for part, about in variables.items():
            label = LABELS.get(kind, "loading")
            if kind == "regression":
                label = f"{with_units(about['name'] or 'field', about['attrs'])} per s.d. of the PC"
            if variable in (None, about["name"]):
                found[part] = (bundle[part] if part else bundle, label)
    else:
        raise TypeError(f"expected a Result or a DataArray of maps; got {type(source).__name__}")
    if unknown := set(select or ()) - {dim for maps, _ in found.values() for dim in maps.dims}:
        raise ValueError(f"select names {unknown.pop()!r}, which is no dimension of the maps")
    return found


def _significant(stipple: xr.Dataset, part: str, maps: xr.DataArray) -> xr.Variable:
    name = stored_name("significant", part)
    if not isinstance(stipple, xr.Dataset) or name not in stipple:
        raise ValueError(f"stipple must be a Dataset with {name!r}, as bootstrap returns")
    marked = stipple[name].reindex(mode=maps["mode"].values, fill_value=False)
    if dict(marked.sizes) != dict(maps.sizes) or not all(
        index.equals(maps.indexes.get(dim)) for dim, index in marked.indexes.items()
    ):
        raise ValueError(f"stipple is on another grid, {dict(marked.sizes)}, than the maps")
    return marked.variable.astype(float)


def _selected(layers: xr.Dataset, select: Selection) -> xr.Dataset:
    for dim, labels in (select or {}).items():
        if dim in layers.dims:
            try:
                layers = layers.sel(
                    {dim: labels if isinstance(labels, slice) else np.ravel(labels)}
                )
            except (KeyError, IndexError):
                choices = np.array2string(layers[dim].values, threshold=12, max_line_width=999)
                raise ValueError(f"{dim} has no {labels!r}; it has {choices}") from None
    return layers


def _levels(layers: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Named slices along the dimensions that one map cannot show."""
    grid = layers["maps"].isel(mode=0, drop=True)
    shown = geographic_dims(grid)
    if shown is None:
        shown = [dim for dim in grid.dims if grid.sizes[dim] > 1][-2:]
    extra = [dim for dim in grid.dims if dim not in shown]
    if not extra:
        return [("", layers)]
    labels = grid.isel(dict.fromkeys(shown, 0), drop=True)
    places = list(itertools.product(*map(range, labels.shape)))
    chosen = np.unique(np.linspace(0, len(places) - 1, MOST_LEVELS).round().astype(int))
    return [
        (describe(labels, index), layers.isel(dict(zip(extra, places[index], strict=True))))
        for index in chosen
    ]


def _drawing_order(grid: xr.DataArray) -> list[Hashable]:
    """Upwards, then across: height or depth goes up, and latitude or longitude across."""
    across = [dim for angle in find_lat_lon(grid) if angle is not None for dim in angle.dims]
    return sorted(grid.dims, key=lambda dim: (dim in across, not is_vertical(grid[dim])))
