"""Putting a field on a grid that has the same cells, labelled or ordered in another way."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from .axes import coordinate_variables, find_lat_lon
from .sphere import TOLERANCE, repeated_longitudes, unit_vectors, wrap

Positions = dict[Hashable, np.ndarray]


class _Mismatch(Exception):
    """How two grids differ."""


def align_to_grid(
    field: xr.DataArray, grid: xr.DataArray, what: str = "field", *, loose: bool = False
) -> xr.DataArray:
    """The field on the grid's cells, in its order and under its labels. Lazy stays lazy.

    Other dimensions of the field are kept, and come first. With ``loose``, the field may cover
    more cells than the grid, and may lack some of its dimensions.
    """
    try:
        field = _with_dims_of(field, grid)
        missing = [dim for dim in grid.dims if dim not in field.dims]
        if missing and not loose:
            raise _Mismatch(f"it has dimensions {field.dims}, and no {missing[0]!r}")
        positions = _match_places(field, grid, loose)
        for dim in grid.dims:
            if dim in field.dims and dim not in positions:
                positions[dim] = _match_labels(field, grid, dim, loose)
    except _Mismatch as mismatch:
        raise ValueError(f"{what} is on a different grid: {mismatch}") from None
    shared = [dim for dim in grid.dims if dim in field.dims]
    labels = {n: c for n, c in coordinate_variables(grid).items() if _lies_on(c, shared)}
    stale = [n for n, c in coordinate_variables(field).items() if _lies_on(c, shared)]
    moves = {d: p for d, p in positions.items() if not np.array_equal(p, np.arange(field.sizes[d]))}
    field = field.drop_vars(stale).isel({dim: as_indexer(p) for dim, p in moves.items()})
    labelled = grid.drop_vars([name for name in grid.coords if name not in labels])
    return field.assign_coords(labelled.coords).transpose(..., *shared)


def as_indexer(positions: np.ndarray) -> slice | np.ndarray:
    """A slice where the positions are evenly spaced, since that copies nothing."""
    step = int(positions[1] - positions[0]) if positions.size > 1 else 1
    if positions.size == 0 or step == 0 or (np.diff(positions) != step).any():
        return positions
    stop = int(positions[-1]) + (1 if step > 0 else -1)
    return slice(int(positions[0]), stop if stop >= 0 else None, step)


def _lies_on(variable: xr.Variable, dims: list[Hashable]) -> bool:
    return variable.ndim > 0 and set(variable.dims) <= set(dims)


def _with_dims_of(field: xr.DataArray, grid: xr.DataArray) -> xr.DataArray:
    """Give the field's horizontal dimensions the names that they have in the grid."""
    if set(grid.dims) <= set(field.dims):
        return field
    names: dict[Hashable, Hashable] = {}
    for ours, theirs in zip(find_lat_lon(field), find_lat_lon(grid), strict=True):
        if ours is not None and theirs is not None and ours.ndim == theirs.ndim:
            old = [dim for dim in ours.dims if dim not in grid.dims]
            new = [dim for dim in theirs.dims if dim not in field.dims]
            names |= dict(zip(old, new, strict=False))
    field = field.rename(names)
    # A dimension of length 1 may have been squeezed to a scalar.
    scalars = [d for d in grid.dims if d in field.coords and field[d].ndim == 0]
    return field.expand_dims([dim for dim in scalars if grid.sizes[dim] == 1])


def _match_places(field: xr.DataArray, grid: xr.DataArray, loose: bool) -> Positions:
    """Positions along the dimensions that latitude and longitude label in both."""
    (lat, lon), (to_lat, to_lon) = find_lat_lon(field), find_lat_lon(grid)
    if to_lat is not None and to_lon is not None and set(to_lat.dims) & set(to_lon.dims):
        if lat is None or lon is None or not set(lat.dims) == set(lon.dims) == set(to_lat.dims):
            return {}
        if lat.ndim == 1 and _has_names(field, lat.dims[0]) and _has_names(grid, lat.dims[0]):
            return {}  # stations are moved, and share sites; their names are surer
        ours = unit_vectors(*(angle.transpose(*to_lat.dims).values for angle in (lat, lon)))
        theirs = unit_vectors(to_lat.values, to_lon.transpose(*to_lat.dims).values)
        return dict(zip(to_lat.dims, _match_points(ours, theirs, loose), strict=True))
    positions = {}
    for axis, to, name in ((lat, to_lat, "latitude"), (lon, to_lon, "longitude")):
        if axis is not None and to is not None and axis.ndim == 1 and axis.dims == to.dims:
            positions[to.dims[0]] = _match_numbers(axis.values, to.values, name, TOLERANCE, loose)
    return positions


def _has_names(field: xr.DataArray, dim: Hashable) -> bool:
    return dim in field.coords and field[dim].dtype.kind in "OUST"


def _match_labels(
    field: xr.DataArray, grid: xr.DataArray, dim: Hashable, loose: bool
) -> np.ndarray:
    if dim not in field.indexes or dim not in grid.indexes:
        if field.sizes[dim] != grid.sizes[dim]:
            raise _Mismatch(f"it has {field.sizes[dim]} cells along {dim!r}, not {grid.sizes[dim]}")
        return np.arange(grid.sizes[dim])
    ours, theirs = field.indexes[dim], grid.indexes[dim]
    if ours.equals(theirs):
        return np.arange(ours.size)
    if ours.dtype.kind in "fiu" and theirs.dtype.kind in "fiu":
        exact = ours.dtype.kind != "f" and theirs.dtype.kind != "f"
        tolerance = 0 if exact else 2e-6 * np.abs(theirs.values).max()
        return _match_numbers(ours.values, theirs.values, str(dim), tolerance, loose)
    if not ours.is_unique:
        raise _Mismatch(f"it has {dim} {ours[ours.duplicated()][0]!r} more than once")
    positions = ours.get_indexer(theirs)
    if (positions < 0).any():
        raise _Mismatch(f"it has no {dim} {theirs[positions.argmin()]!r}")
    if ours.size > theirs.size and not loose:
        raise _Mismatch(f"it has an extra {dim}, {ours.difference(theirs)[0]!r}")
    return positions


def _match_numbers(
    ours: np.ndarray, theirs: np.ndarray, name: str, tolerance: float, loose: bool
) -> np.ndarray:
    ours, theirs = ours.astype(float), theirs.astype(float)
    if ours.shape == theirs.shape and (np.abs(ours - theirs) <= tolerance).all():
        return np.arange(ours.size)
    cyclic = name == "longitude"
    keys, wanted = (ours % 360, theirs % 360) if cyclic else (ours, theirs)
    usable = np.flatnonzero(~repeated_longitudes(ours)) if cyclic else np.arange(ours.size)
    order = usable[np.argsort(keys[usable])]
    after = np.searchsorted(keys[order], wanted)
    nearby = order[np.stack([after - 1, after]) % order.size]
    apart = np.abs(wrap(ours[nearby] - theirs) if cyclic else ours[nearby] - theirs)
    positions = nearby[apart.argmin(axis=0), np.arange(theirs.size)]
    has_extra = np.unique(positions).size < usable.size and not loose
    if has_extra or not (apart.min(axis=0) <= tolerance).all():
        raise _Mismatch(f"its {name} has {_describe(ours)}, not {_describe(theirs)}")
    return positions


def _describe(axis: np.ndarray) -> str:
    return f"{axis.size} values from {axis.min():.7g} to {axis.max():.7g}"


def _match_points(ours: np.ndarray, theirs: np.ndarray, loose: bool) -> list[np.ndarray]:
    """Positions along each dimension, for stations or a curvilinear grid, from unit vectors."""
    shape, to_shape = ours.shape[:-1], theirs.shape[:-1]
    reach = np.deg2rad(2 * TOLERANCE)
    if shape == to_shape and not (np.abs(ours - theirs) > reach).any():
        return [np.arange(size) for size in shape]
    if shape != to_shape and not loose:
        raise _Mismatch(f"its cells have the shape {shape}, not {to_shape}")
    from scipy.spatial import KDTree

    tree = KDTree(np.nan_to_num(ours.reshape(-1, 3)))
    placed = ~np.isnan(theirs).any(axis=-1)
    distance, nearest = tree.query(np.nan_to_num(theirs))
    if (absent := placed & (distance > reach)).any():
        x, y, z = theirs[absent][0]
        lat, lon = np.rad2deg([np.arcsin(z), np.arctan2(y, x)])
        raise _Mismatch(f"it lacks {absent.sum()} of the cells, as at lat {lat:g}, lon {lon:g}")
    positions = []
    for axis, index in enumerate(np.unravel_index(nearest, shape)):
        others = tuple(other for other in range(len(shape)) if other != axis)
        along = np.ma.median(np.ma.masked_array(index, ~placed), axis=others) if others else index
        positions.append(np.ma.filled(along, 0).astype(int))
    if (np.abs(ours[np.ix_(*positions)] - theirs) > reach).any():
        raise _Mismatch("its cells are arranged in other rows and columns")
    if len(shape) == 1 and np.unique(positions[0]).size < positions[0].size:
        raise _Mismatch("its stations are in another order, and some share a position; name them")
    return positions
