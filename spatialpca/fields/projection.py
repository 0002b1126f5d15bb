"""Positions of cells that a file gives only as x and y in a declared projection."""

import numpy as np
import xarray as xr

from .axes import coordinate_variables, find_lat_lon


def cell_positions(field: xr.DataArray) -> tuple[xr.DataArray | None, xr.DataArray | None]:
    """Latitude and longitude from the coordinates, else from the CF grid mapping."""
    lat, lon = find_lat_lon(field)
    if lat is not None or lon is not None:
        return lat, lon
    coords = coordinate_variables(field)
    mappings = [c.attrs for c in coords.values() if {"grid_mapping_name", "crs_wkt"} & set(c.attrs)]
    x = _axis(field, ("x", "rlon", "projection_x_coordinate", "grid_longitude"))
    y = _axis(field, ("y", "rlat", "projection_y_coordinate", "grid_latitude"))
    if not mappings or x is None or y is None:
        return None, None
    import pyproj

    try:
        crs = pyproj.CRS.from_cf(mappings[0])
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise ValueError(f"the field's grid mapping cannot be read: {error}") from None
    # A rotated pole counts as geographic itself; its source is the unrotated globe.
    globe = crs.source_crs or crs
    scale = 1000 if str(x.attrs.get("units")).startswith(("km", "kilomet")) else 1
    points = np.meshgrid(x.values.astype(float) * scale, y.values.astype(float) * scale)
    angles = np.array(pyproj.Transformer.from_crs(crs, globe, always_xy=True).transform(*points))
    angles[np.isinf(angles)] = np.nan  # beyond the edge of the globe
    dims = (*y.dims, *x.dims)
    return xr.DataArray(angles[1], dims=dims), xr.DataArray(angles[0], dims=dims)


def _axis(field: xr.DataArray, names: tuple[str, ...]) -> xr.Variable | None:
    for name, c in coordinate_variables(field).items():
        if c.ndim == 1 and (str(name).lower() in names or c.attrs.get("standard_name") in names):
            return c
    return None
