"""Which coordinates of a field are its time, latitude and longitude.

The attributes are read directly: cf-xarray's accessor costs more than a whole small fit.
"""

import re
from collections.abc import Hashable, Mapping
from typing import TypeVar

import cftime
import numpy as np
import xarray as xr

from .time_units import decode_times, step_middles

Field = TypeVar("Field", xr.DataArray, xr.Dataset)

# A coordinate of anomalies that is equal where samples should be tied; it is data, not an axis.
TIE_KEY = "tie_key"

_TIME_NAMES = (
    *("time", "valid_time", "time_counter", "times", "t", "date", "dates", "datetime"),
    *("year", "years", "yr", "month", "day"),
)
_TRUE_DATES = ("time_centered", "time_instant")  # beside NEMO's time_counter
_LATITUDE = re.compile(r"(nav_|geo|grid_|[xtuvc])?lat(itude)?s?(_\w+|\d+)?|g\d+_lat_\d+", re.I)
_LONGITUDE = re.compile(r"(nav_|geo|grid_|[xtuvc])?lon(g|gitude)?s?(_\w+|\d+)?|g\d+_lon_\d+", re.I)
_NORTH = re.compile(r"degrees?[_ ]?n(orth)?", re.I)
_EAST = re.compile(r"degrees?[_ ]?e(ast)?", re.I)
_LENGTH = re.compile(r"k?m|(kilo)?met(er|re)s?|ft|feet", re.I)


def find_time(field: xr.DataArray | xr.Dataset) -> str | None:
    """The name of the time dimension, or None."""
    coords = coordinate_variables(field)
    names = {str(dim).lower(): dim for dim in field.dims}
    usual = [names[name] for name in _TIME_NAMES if name in names]
    labelled = [dim for dim in (*usual, *field.dims) if dim in coords]
    found = (
        [dim for dim in labelled if holds_dates(coords[dim])]
        or [dim for dim in labelled if _declares_time(coords[dim])]
        or usual
        or [c.dims[0] for c in coords.values() if c.ndim == 1 and is_time(c)]
    )
    return found[0] if found else None  # type: ignore[return-value]


def find_dates(field: xr.DataArray | xr.Dataset) -> xr.DataArray | None:
    """The decoded dates along the time dimension, or a single map's date; None when undated."""
    time = find_time(field)
    dims = () if time is None else (time,)
    coords = coordinate_variables(field)
    dated = [name for name, c in coords.items() if c.dims == dims and holds_dates(c)]
    dated.sort(key=lambda n: (n not in _TRUE_DATES, n != time, str(n).lower() not in _TIME_NAMES))
    if not dated:
        return None
    # A dummy index can itself decode, to one date repeated.
    if len(dated) > 1 and dims:
        dated.sort(key=lambda name: _is_constant(coords[name]))
    return field[dated[0]]


def find_lat_lon(
    field: xr.DataArray | xr.Dataset,
) -> tuple[xr.DataArray | None, xr.DataArray | None]:
    """Geographic latitude and longitude in degrees: 1-D, 2-D or one for each station.

    Either is None where the field has none. Metres and rotated-pole axes do not count.
    """
    lat = _find_angle(field, "latitude", _NORTH, _LATITUDE, "Y")
    lon = _find_angle(field, "longitude", _EAST, _LONGITUDE, "X")
    for angle, limit in ((lat, 90.001), (lon, 720)):
        if angle is not None and (np.abs(angle.values) > limit).any():
            return None, None
    return lat, lon


def tidy(field: Field) -> Field:
    """The field as one dated series, as far as its metadata allow. Lazy and idempotent."""
    if isinstance(field, xr.Dataset):
        field = dated_by_middles(field)
    if "expver" in field.dims:
        field = _merge_versions(field)
    time = find_time(field)
    if time is None:
        return decode_dates(field)
    field = _fix_positions(field, time)
    coords = field.coords.variables
    is_dated = time in coords and holds_dates(coords[time]) and not _is_constant(coords[time])
    if is_dated and not any(name in coords for name in _TRUE_DATES):
        return field
    field = decode_dates(field)
    dates = find_dates(field)
    is_stacked = time in field.xindexes and field.xindexes.is_multi(time)
    if dates is None or dates.name == time or is_stacked:
        return field
    loaded = (time, dates.values, dates.attrs)
    return field.assign_coords({time: loaded, dates.name: loaded})


def dated_by_middles(dataset: xr.Dataset) -> xr.Dataset:
    """With the means that are dated by the end of their bounds dated by the middle."""
    for name, variable in dataset.variables.items():
        bounds = dataset.variables.get(bounds_name(variable))
        if bounds is not None and variable.ndim <= 1 and is_time(variable):
            stamps = variable.values
            if (middles := step_middles(stamps, bounds.values)) is not stamps:
                attrs = variable.attrs | {"bounds": bounds_name(variable)}
                dataset = dataset.assign_coords({name: (variable.dims, middles, attrs)})
    return dataset


def bounds_name(variable: xr.Variable) -> str | None:
    name = variable.attrs.get("bounds", variable.encoding.get("bounds"))
    return None if name is None else str(name)


def decode_dates(field: Field) -> Field:
    """Decode what can be decoded of the coordinates along time, or of a single map's scalars."""
    time = find_time(field)
    dims = () if time is None else (time,)
    along = {name: c for name, c in coordinate_variables(field).items() if c.dims == dims}
    decoded = {name: dates for name, c in along.items() if (dates := decode_times(c)) is not None}
    return field.assign_coords(decoded) if decoded else field


def tie_key_name(field: xr.DataArray) -> str:
    """The coordinate for the field's tie keys. Each variable has its own, so that they merge."""
    by_name = TIE_KEY if field.name is None else f"{TIE_KEY}_{field.name}"
    return str(field.attrs.get(TIE_KEY, by_name))  # the attribute outlives a renaming


def coordinate_variables(field: xr.DataArray | xr.Dataset) -> Mapping[Hashable, xr.Variable]:
    """The coordinates that label the field, without the cost of making DataArrays."""
    coords = field.coords.variables
    return {name: c for name, c in coords.items() if not str(name).startswith(TIE_KEY)}


def holds_dates(variable: xr.Variable) -> bool:
    if variable.dtype.kind == "O" and variable.size and variable.ndim <= 1:
        return isinstance(variable.values.flat[0], cftime.datetime)
    return variable.dtype.kind == "M"


def is_time(variable: xr.Variable) -> bool:
    return holds_dates(variable) or _declares_time(variable)


def _declares_time(variable: xr.Variable) -> bool:
    attrs = variable.attrs
    return (
        str(attrs.get("axis")) == "T"
        or str(attrs.get("standard_name")) == "time"
        or " since " in str(attrs.get("units"))
    )


def _is_constant(variable: xr.Variable) -> bool:
    values = variable.values
    return values.size > 1 and values[0] == values[-1] and bool((values == values[0]).all())


def _merge_versions(field: Field) -> Field:
    """ERA5's final and preliminary data fill each other's gaps; the final come first."""
    if "expver" in field.coords:
        field = field.sortby("expver")
    merged = field.isel(expver=0, drop=True)
    for index in range(1, field.sizes["expver"]):
        merged = merged.fillna(field.isel(expver=index, drop=True))
    return merged


def _fix_positions(field: Field, time: str) -> Field:
    """WRF, and files joined along time, repeat the 2-D latitude and longitude at every step."""
    for name, c in coordinate_variables(field).items():
        if c.ndim == 3 and time in c.dims and c.size:
            is_angle = _LATITUDE.fullmatch(str(name)) or _LONGITUDE.fullmatch(str(name))
            if is_angle and (first := c.isel({time: 0}).compute()).equals(c.isel({time: -1})):
                field = field.assign_coords({name: first})
    return field


def _find_angle(
    field: xr.DataArray | xr.Dataset,
    standard_name: str,
    units_pattern: re.Pattern[str],
    name_pattern: re.Pattern[str],
    axis: str,
) -> xr.DataArray | None:
    listed = str(field.encoding.get("coordinates", field.attrs.get("coordinates", ""))).split()
    ranked = []
    for name, c in coordinate_variables(field).items():
        units, standard = str(c.attrs.get("units", "")), str(c.attrs.get("standard_name", ""))
        if c.dtype.kind not in "fiu" or _LENGTH.fullmatch(units) or name in ("rlat", "rlon"):
            continue
        if standard.startswith(("grid_", "projection_")) or re.search("bnds|bounds", str(name)):
            continue
        declared = standard == standard_name or bool(units_pattern.fullmatch(units))
        if declared or name_pattern.fullmatch(str(name)) or _is_degree_axis(name, c, axis):
            ranked.append(((c.ndim == 0, not declared, name not in listed, -c.ndim), name, units))
    if not ranked:
        return None
    _, name, units = min(ranked, key=lambda entry: entry[0])
    angle = field[name] * (180 / np.pi) if units.startswith("rad") else field[name]
    if angle.ndim < 2:
        return angle
    # Ocean models leave a marker such as 1e20 for the position of land.
    marked = np.abs(angle.values) >= 999
    return angle.where(~marked) if np.unique(angle.values[marked]).size == 1 else angle


def _is_degree_axis(name: Hashable, variable: xr.Variable, axis: str) -> bool:
    """Whether an axis known only as X or Y holds degrees, not distances or cell numbers."""
    if "units" in variable.attrs:
        is_axis = axis in (str(name).upper(), str(variable.attrs.get("axis")))
        return is_axis and str(variable.attrs["units"]).lower().startswith("deg")
    return name == axis and not np.array_equal(variable.values, np.arange(variable.size))
