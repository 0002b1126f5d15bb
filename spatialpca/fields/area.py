"""The area that each cell of a grid stands for."""

import re
from collections.abc import Hashable
from typing import Literal

import numpy as np
import xarray as xr

from .align import align_to_grid
from .axes import coordinate_variables, find_lat_lon
from .projection import cell_positions
from .sphere import TOLERANCE, repeated_longitudes, unit_vectors, unroll, wrap

Area = Literal["auto"] | xr.DataArray | None

_AREA_NAME = re.compile(r"[tu]?area(_?[tu])?|areacell[aor]|(cell|grid)_?area|areacell", re.I)


def cell_areas(grid: xr.DataArray, area: Area = "auto") -> xr.DataArray:
    """Relative areas in float64, with the grid's dimensions in its order.

    On a regular grid they are cos(lat); other areas have a maximum of 1, and are NaN where
    the given ones are. The grid's values are never read.
    """
    if area is None:
        areas = xr.Variable((), 1.0)
    elif isinstance(area, xr.DataArray):
        areas = _scaled(_given_areas(grid, area), "area")
    elif not isinstance(area, str):
        raise TypeError(f"area must be 'auto', None or a DataArray; got {type(area).__name__}")
    elif area != "auto":
        raise ValueError(f"area must be 'auto', None or a DataArray; got {area!r}")
    elif (name := find_area(grid)) is not None:
        areas = _scaled(grid[name].variable, f"the cell areas {name!r}")
    else:
        areas = _areas_from_spacing(grid)
    return _on_grid(areas, grid, "area")


def repeated_cells(grid: xr.DataArray) -> xr.DataArray | None:
    """True on a cyclic column that repeats another (360 beside 0); None if there is none."""
    lat, lon = find_lat_lon(grid)
    if lon is None or lon.ndim == 0:
        return None
    if lon.ndim == 1 and (lat is None or lat.dims != lon.dims):
        repeated = xr.Variable(lon.dims, repeated_longitudes(lon.values))
    elif lon.ndim == 2 and lat is not None and set(lat.dims) == set(lon.dims):
        repeated = _halo(lat.variable.transpose(*lon.dims), lon.variable)
    else:
        return None
    return _on_grid(repeated, grid, "repeated") if repeated.values.any() else None


def find_area(field: xr.DataArray, among: xr.Dataset | None = None) -> Hashable | None:
    """The name of the field's cell areas, in its coordinates or among a file's variables."""
    variables = coordinate_variables(field) if among is None else among.variables
    measures = str(field.attrs.get("cell_measures", field.encoding.get("cell_measures", "")))
    declared = re.findall(r"area:\s*(\S+)", measures)
    names = [
        name
        for name, variable in variables.items()
        if (name in declared or is_area(name, variable))
        and name != field.name
        and variable.ndim
        and set(variable.dims) <= set(field.dims)
    ]
    if len(names) > 1:  # an ocean model has TAREA for TLAT, and UAREA for ULAT
        lat, _ = find_lat_lon(field)
        initial = "" if lat is None else str(lat.name)[0]
        names.sort(key=lambda name: (name not in declared, str(name)[0] != initial))
    return names[0] if names else None


def is_area(name: Hashable, variable: xr.Variable) -> bool:
    named = _AREA_NAME.fullmatch(str(name)) or variable.attrs.get("standard_name") == "cell_area"
    return bool(named) and variable.dtype.kind in "fiu" and variable.dims != (name,)


def _on_grid(variable: xr.Variable, grid: xr.DataArray, name: str) -> xr.DataArray:
    values = np.array(variable.set_dims(dict(grid.sizes)).values, order="C")
    result = grid.copy(deep=False, data=values)
    result.name, result.attrs, result.encoding = name, {}, {}
    return result


def _given_areas(grid: xr.DataArray, area: xr.DataArray) -> xr.Variable:
    area = align_to_grid(area, grid, "area", loose=True)
    extra = [dim for dim in area.dims if dim not in grid.dims]
    if any(area.sizes[dim] > 1 for dim in extra):
        raise ValueError(f"area has dimensions {area.dims}, but the field's cells have {grid.dims}")
    return area.variable.squeeze(extra)


def _scaled(areas: xr.Variable, what: str) -> xr.Variable:
    values = areas.values.astype(float)
    values[(values < 0) & (values > -1e-6 * np.nanmax(values, initial=0))] = 0  # float32 cos(90)
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(f"{what} must be finite and not negative; got {values[bad][0]:g}")
    if not (values > 0).any():
        raise ValueError(f"{what} must be positive in some cell; all are zero or missing")
    return xr.Variable(areas.dims, values / np.nanmax(values))


def _areas_from_spacing(grid: xr.DataArray) -> xr.Variable:
    coords = coordinate_variables(grid)
    for name, c in coords.items():
        if c.ndim == 1 and (name == "rlat" or c.attrs.get("standard_name") == "grid_latitude"):
            return _scaled(_rectilinear(c, None), "cell areas")  # a rotation keeps areas
    lat, lon = (None if angle is None else angle.variable for angle in cell_positions(grid))
    if lat is None or lat.ndim == 0:
        return xr.Variable((), 1.0)
    if lon is None or lon.ndim == 0:
        return _rectilinear(lat, None) if lat.ndim == 1 else _cosine(lat)
    if lat.ndim == lon.ndim == 1:
        if lat.dims != lon.dims:
            return _rectilinear(lat, lon)
        index = grid.indexes.get(lat.dims[0])
        is_stacked_grid = index is not None and index.nlevels > 1
        return _cosine(lat) if is_stacked_grid else xr.Variable((), 1.0)
    if lat.ndim == 2 and set(lat.dims) == set(lon.dims):
        return _curvilinear(lat, lon.transpose(*lat.dims))
    return _cosine(lat)


def _cosine(lat: xr.Variable) -> xr.Variable:
    return xr.Variable(lat.dims, np.cos(np.deg2rad(lat.values, dtype=float)).clip(0, 1))


def _rectilinear(lat: xr.Variable, lon: xr.Variable | None) -> xr.Variable:
    areas = _cosine(lat)
    if (heights := _widths(lat.values.astype(float))) is not None:
        areas = areas * xr.Variable(lat.dims, heights)
    if lon is not None and (widths := _widths(unroll(lon.values))) is not None:
        areas = areas * xr.Variable(lon.dims, widths)
    return areas


def _widths(centres: np.ndarray) -> np.ndarray | None:
    """Relative widths of the cells along an axis; None if they are all alike."""
    distinct, position = np.unique(centres.round(6), return_inverse=True)
    gaps = np.diff(distinct)
    if gaps.size < 2:
        return None
    # A lone wide gap is rows that were cut out, not a pair of wide cells.
    padded = np.concatenate([gaps[1:2], gaps, gaps[-2:-1]])
    beside = np.maximum(padded[:-2], padded[2:])
    gaps = np.where(gaps > 1.9 * beside, beside, gaps)
    is_rounded = np.abs(distinct - distinct.round(2)).max() < TOLERANCE
    slack = min(0.01, 0.15 * gaps.min()) if is_rounded else 1e-3 * gaps.min()
    if np.ptp(gaps) <= slack + TOLERANCE:
        return None
    widths = np.append(gaps[0], gaps) + np.append(gaps, gaps[-1])
    return (widths / widths.max())[position]


def _curvilinear(lat: xr.Variable, lon: xr.Variable) -> xr.Variable:
    """The parallelogram that the steps to a cell's neighbours span."""
    for rows, columns in (lat.dims, lat.dims[::-1]):
        y, x = lat.transpose(rows, columns).values, lon.transpose(rows, columns).values
        if (y == y[:, :1]).all() and (x == x[:1]).all():
            return _rectilinear(xr.Variable(rows, y[:, 0]), xr.Variable(columns, x[0]))
    if min(lat.shape) < 2:
        return xr.Variable((), 1.0)
    points = unit_vectors(lat.values, lon.values)
    areas = np.linalg.norm(np.cross(_steps(points, 0), _steps(points, 1)), axis=-1)
    # A cell whose neighbours have no position still counts, as a typical one.
    areas[np.isnan(areas)] = np.nanmedian(areas)
    return _scaled(xr.Variable(lat.dims, areas), "cell areas")


def _steps(points: np.ndarray, axis: int) -> np.ndarray:
    """Central differences; one-sided at an edge, a missing position or a jump in the grid."""
    ahead = np.diff(points, axis=axis, append=np.nan)
    behind = np.diff(points, axis=axis, prepend=np.nan)
    a, b = (
        np.nan_to_num(np.linalg.norm(s, axis=-1, keepdims=True), nan=9) for s in (ahead, behind)
    )
    return np.where(a > 1.9 * b, behind, np.where(b > 1.9 * a, ahead, (ahead + behind) / 2))


def _halo(lat: xr.Variable, lon: xr.Variable) -> xr.Variable:
    """The last one or two columns of a 2-D grid, where they repeat the first."""
    for dim in lat.dims:
        y, x = (angle.transpose(dim, ...).values for angle in (lat, lon))
        for n in (1, 2):
            apart = np.abs(y[:n] - y[-n:]) + np.abs(wrap(x[:n] - x[-n:]))
            if len(y) > 2 * n and (apart < TOLERANCE).all():
                return xr.Variable(dim, np.arange(len(y)) >= len(y) - n)
    return xr.Variable((), False)
