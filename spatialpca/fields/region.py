"""Cutting a region out of a regular grid, a curvilinear grid or a set of stations."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .align import align_to_grid, as_indexer
from .axes import Field, find_time, tidy
from .catalog import Catalog, open_catalog
from .projection import cell_positions
from .sphere import TOLERANCE, Bounds, check_bounds, repeated_longitudes, unroll
from .variables import check_field, map_variables, without_packing


def select_region(
    field: Field,
    region: str | xr.DataArray | None = None,
    *,
    lat: Bounds | None = None,
    lon: Bounds | None = None,
    catalog: Catalog | None = None,
) -> Field:
    """The cells of a field whose centres lie in a region. Lazy stays lazy.

    Parameters
    ----------
    field
        A DataArray or Dataset.
    region
        A name from the catalog, such as ``"east-asia"``, or a boolean mask on the field's grid.
    lat, lon
        Inclusive bounds in degrees, instead of ``region``. Longitude runs eastwards from the first
        bound to the second, in either convention, and comes back as one continuous axis.
    catalog
        Where to look up a name; by default, in ``open_catalog()``.

    Returns
    -------
    The smallest block of the grid that holds the region, with NaN in its cells outside the region.
    """
    check_field(field)
    if (region is None) == (lat is None and lon is None):
        raise ValueError("give either a region (a name or a mask), or lat and lon bounds")
    if isinstance(region, xr.DataArray):
        select = partial(_select_mask, mask=region)
    elif isinstance(region, str):
        box = (catalog or open_catalog()).region(region)
        select = partial(_select_box, lat=box.get("lat"), lon=box.get("lon"))
    elif region is None:
        select = partial(_select_box, lat=check_bounds(lat, "lat"), lon=check_bounds(lon, "lon"))
    else:
        raise TypeError(
            f"region must be a name or a boolean DataArray; got {type(region).__name__}"
        )
    if isinstance(field, xr.DataArray):
        return select(tidy(field))
    return map_variables(select, tidy(field), lambda v: bool(set(v.dims) - {find_time(v)}))


def _select_box(field: xr.DataArray, lat: Bounds | None, lon: Bounds | None) -> xr.DataArray:
    lats, lons = cell_positions(field)
    inside = xr.Variable((), True)
    if lat is not None:
        y = _require(lats, "latitude", field).variable.astype(float)
        inside = inside & (y >= min(lat) - TOLERANCE) & (y <= max(lat) + TOLERANCE)
    if lon is not None:
        x = _require(lons, "longitude", field).variable.astype(float)
        width = lon[1] - lon[0] if lon[1] >= lon[0] else (lon[1] - lon[0]) % 360 or 360
        inside = inside & (_east_of(x, lon[0]) <= width + TOLERANCE)
    if not inside.values.any():
        box = (f"{n} {b[0]:g} to {b[1]:g}" for n, b in (("lat", lat), ("lon", lon)) if b)
        raise ValueError(f"no cell lies in {', '.join(box)}; the field covers {_extent(field)}")
    return _cut(field, inside, None if lon is None else lon[0])


def _select_mask(field: xr.DataArray, mask: xr.DataArray) -> xr.DataArray:
    if mask.dtype != bool and not (mask.dtype.kind in "iu" and mask.isin([0, 1]).all()):
        raise TypeError(
            f"a mask must be boolean, such as mask == 3 or mask.notnull(); got {mask.dtype}"
        )
    time = find_time(field)
    grid = field if time is None else field.isel({time: 0}, drop=True)
    inside = align_to_grid(mask, grid, "the mask", loose=True).variable
    extra = [dim for dim in inside.dims if dim not in grid.dims]
    if any(inside.sizes[dim] > 1 for dim in extra):
        raise ValueError(f"the mask has dimensions {mask.dims}; the field's cells have {grid.dims}")
    inside = inside.squeeze(extra).astype(bool).compute()
    if not inside.values.any():
        raise ValueError(f"the mask is false in every cell of the field ({_extent(field)})")
    west, lons = None, _longitude_axis(field)
    if lons is not None and lons.dims[0] in inside.dims:
        used = lons.values[_used(inside, lons.dims[0])]
        if np.ptp(unroll(used)) < np.ptp(used) - 1.5 * np.abs(np.diff(lons.values)).min(
            initial=360
        ):
            west = float(unroll(used).min())  # the mask lies across the grid's seam
    return _cut(field, inside, west)


def _cut(field: xr.DataArray, inside: xr.Variable, west: float | None) -> xr.DataArray:
    """Crop to the true cells. Given ``west``, an axis of longitude runs eastwards from there."""
    kept = {dim: _rows_to_keep(field, dim, _used(inside, dim), west) for dim in inside.dims}
    axis = _longitude_axis(field)
    if axis is not None and west is not None:
        field, kept[axis.dims[0]] = _run_eastwards(field, axis, kept[axis.dims[0]], west)
    indexers = {dim: as_indexer(positions) for dim, positions in kept.items()}
    field, inside = without_packing(field.isel(indexers)), inside.isel(indexers)
    if inside.values.all():
        return field
    return field.copy(deep=False, data=field.variable.where(inside).transpose(*field.dims).data)


def _run_eastwards(
    field: xr.DataArray, axis: xr.DataArray, kept: np.ndarray, west: float
) -> tuple[xr.DataArray, np.ndarray]:
    """The order of the kept longitudes; they are renumbered only if they would jump."""
    lons = axis.values
    kept = kept[~repeated_longitudes(lons[kept])]
    kept = kept[np.argsort(_east_of(lons[kept].astype(float), west))]
    steps = np.diff(lons[kept].astype(float))
    if ((steps > 0) & (steps < 360)).all():
        return field, kept
    turns = np.round((west + _east_of(lons.astype(float), west) - lons) / 360)
    run = (lons + 360 * turns)[kept]
    if run[0] >= 180 and run[-1] > 360:
        turns -= 1
    attrs = {k: v for k, v in axis.attrs.items() if not str(k).endswith(("range", "_min", "_max"))}
    dtype = lons.dtype if lons.dtype.kind == "f" else int
    renumbered = xr.Variable(axis.dims, (lons + 360 * turns).astype(dtype), attrs)
    return field.assign_coords({axis.name: renumbered}), kept


def _east_of(lons: Any, west: float) -> Any:
    return (lons - west + TOLERANCE) % 360 - TOLERANCE


def _used(inside: xr.Variable, dim: Hashable) -> np.ndarray:
    return inside.any([other for other in inside.dims if other != dim]).values


def _rows_to_keep(
    field: xr.DataArray, dim: Hashable, used: np.ndarray, west: float | None
) -> np.ndarray:
    """The used rows of a grid and those between them, so that neighbours remain neighbours."""
    along = [angle for angle in cell_positions(field) if angle is not None and angle.dims == (dim,)]
    if len(along) == 2 or (not along and sum(d != find_time(field) for d in field.dims) == 1):
        return np.flatnonzero(used)  # stations have no neighbours
    order = along[0].values.astype(float) if along else np.arange(used.size)
    axis = _longitude_axis(field)
    if west is not None and axis is not None and axis.dims == (dim,):
        order = _east_of(order, west)
    return np.flatnonzero((order >= order[used].min()) & (order <= order[used].max()))


def _longitude_axis(field: xr.DataArray) -> xr.DataArray | None:
    """The longitudes, if they have a dimension to themselves."""
    lats, lons = cell_positions(field)
    if lons is None or lons.ndim != 1 or (lats is not None and lons.dims[0] in lats.dims):
        return None
    return lons


def _require(angle: xr.DataArray | None, name: str, field: xr.DataArray) -> xr.DataArray:
    if angle is None:
        coords = ", ".join(map(str, field.coords))
        raise ValueError(f"the field has no {name} in degrees among ({coords}); select by a mask")
    return angle


def _extent(field: xr.DataArray) -> str:
    lats, lons = cell_positions(field)
    parts = []
    if lats is not None:
        parts.append(f"lat {np.nanmin(lats.values):g} to {np.nanmax(lats.values):g}")
    if lons is not None:
        values = lons.values[~np.isnan(lons.values)]
        west, east = unroll(values).argmin(), unroll(values).argmax()
        if np.ptp(values) <= np.ptp(unroll(values)) + 0.01:
            west, east = values.argmin(), values.argmax()
        parts.append(f"lon {values[west]:g} to {values[east]:g}")
    return ", ".join(parts) or "no known place"
