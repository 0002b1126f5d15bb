"""From files, stores and addresses to one lazy, tidy field."""

import glob
import os
import re
import uuid
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, overload
from urllib.parse import urlsplit

import numpy as np
import xarray as xr
from dask.base import tokenize

from .align import align_to_grid
from .area import find_area
from .axes import TIE_KEY, decode_dates, find_dates, find_lat_lon, find_time, tidy
from .chunks import choose_chunks
from .dates import step_in_days
from .download import fetch
from .periods import in_time_order
from .series import fingerprint, join_alike
from .stores import is_opendap, is_zarr_store, open_store
from .time_units import join_dates
from .units import plain_units
from .variables import combine, forget_bounds, helper_names, without_packing
from .yaml_file import suggestion

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Opener = Callable[[str], xr.Dataset]

_NETCDF_ENDINGS = (".nc", ".nc4", ".cdf", ".netcdf")
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata")
# Other scalars, such as a forecast's start or ERA5's expver, may change within a series.
_LEVEL_OR_MEMBER = re.compile(
    r"p?lev(el)?|pressure(_level)?|isobaric\w*|height|depth|z|member(_id)?|number|realization", re.I
)


@overload
def open_field(source: Source, variable: str | None = None) -> xr.DataArray: ...
@overload
def open_field(source: Source, variable: list[str] | tuple[str, ...]) -> xr.Dataset: ...
def open_field(source: Source, variable: Any = None) -> xr.DataArray | xr.Dataset:
    """Open a variable lazily, unpacked, in time order and with each date once.

    Parameters
    ----------
    source
        A netCDF file, a Zarr store, a glob, a folder of netCDF files, an address, or a list.
    variable
        Its name, which may be left out if there is only one. A list of names gives a Dataset.
    """
    paths = find_paths(source)
    opener = cache(open_store)
    if variable is None or isinstance(variable, str):
        return _open_variable(paths, variable or _only_variable(paths, opener), opener)
    if not isinstance(variable, list | tuple) or not variable:
        raise TypeError(f"variable must be a name or a list of names; got {variable!r}")
    fields = [_open_variable(paths, name, opener) for name in dict.fromkeys(variable)]
    for field in fields[1:]:
        for dim in field.indexes.keys() & fields[0].indexes.keys():
            if not field.indexes[dim].equals(fields[0].indexes[dim]):
                raise ValueError(f"{fields[0].name!r} and {field.name!r} differ in their {dim}")
    return combine(fields)


def find_paths(source: Any) -> list[str]:
    """The local files and the remote stores that a source stands for; remote files are fetched."""
    if isinstance(source, str | os.PathLike):
        return _expand(os.fspath(source))
    if isinstance(source, xr.DataArray | xr.Dataset | bytes) or not hasattr(source, "__iter__"):
        raise TypeError(f"source must be a path, a glob or a list; got {type(source).__name__}")
    paths = list(dict.fromkeys(path for item in source for path in find_paths(item)))
    if not paths:
        raise FileNotFoundError("the list of files is empty")
    return paths


def is_remote_file(source: str) -> bool:
    is_netcdf = urlsplit(source).path.lower().endswith(_NETCDF_ENDINGS)
    return "://" in source and is_netcdf and not is_opendap(source)


def _expand(source: str) -> list[str]:
    if "://" in source:
        return fetch([source]) if is_remote_file(source) else [source]
    path = Path(source).expanduser().absolute()
    if path.is_dir() and not any((path / mark).exists() for mark in _ZARR_MARKS):
        found = [str(p) for p in path.glob("[!.]*") if p.suffix.lower() in _NETCDF_ENDINGS]
        cause = "the folder has no netCDF files, and is not a Zarr store"
    elif path.exists():
        return [str(path)]
    else:
        matches = glob.glob(str(Path(source).expanduser()), recursive=True)  # noqa: PTH207
        found = [str(Path(match).absolute()) for match in matches]
        cause = "no file matches" if glob.has_magic(source) else "no such file"
    if not found:
        raise FileNotFoundError(f"{source}: {cause}")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def _field_names(dataset: xr.Dataset) -> list[str]:
    """The variables that are data, not a description of other data."""
    helpers = {*helper_names(dataset), *_position_names(dataset)}
    numeric = {n: v for n, v in dataset.data_vars.items() if v.dtype.kind in "fiub" and v.ndim}
    names = [name for name in numeric if name not in helpers]
    time = find_time(dataset)
    series = [name for name in names if time in dataset[name].dims and dataset[name].ndim > 1]
    return list(map(str, series or names or numeric))


def _position_names(dataset: xr.Dataset) -> list[Hashable]:
    """Latitude and longitude, which a file need not declare as coordinates."""
    small = [name for name, variable in dataset.data_vars.items() if variable.ndim <= 2]
    return [a.name for a in find_lat_lon(dataset.set_coords(small)) if a is not None]


def _only_variable(paths: list[str], opener: Opener) -> str:
    ends = dict.fromkeys([paths[0], paths[-1]])
    names = list(dict.fromkeys(name for path in ends for name in _field_names(opener(path))))
    if not names:
        raise ValueError(f"{_describe(paths)} has no data variable")
    if len(names) > 1:
        raise ValueError(f"{_describe(paths)} has several variables; name one: {', '.join(names)}")
    return names[0]


def _open_variable(paths: list[str], name: str, opener: Opener) -> xr.DataArray:
    field = None
    if len(paths) > 1 and name in opener(paths[0]).variables:
        field = join_alike(paths, _with_labels(opener(paths[0]), name))
    if field is None:
        holders = [path for path in paths if name in opener(path).variables]
        if not holders:
            known = _field_names(opener(paths[0]))
            hint = suggestion(name, known)
            listed = f" It has {', '.join(known)}" if hint.endswith("?") else ""
            raise ValueError(f"{_describe(paths)} has no variable {name!r}; {hint}{listed}")
        parts = [_lazy(_with_labels(opener(path), name), path) for path in holders]
        field = parts[0] if len(parts) == 1 else _join(parts, holders)
    step = _step_within(opener(paths[0])) if len(paths) > 1 else None
    return _finish(in_time_order(_squeeze(tidy(field)), _describe(paths), step))


def _step_within(file: xr.Dataset) -> float | None:
    dates = find_dates(decode_dates(file))
    return None if dates is None else step_in_days(dates)


def _with_labels(dataset: xr.Dataset, name: str) -> xr.DataArray:
    """The variable with its positions, dates, cell areas and projection as coordinates."""
    field = dataset[name]
    labels = [find_area(field, dataset), field.attrs.get("grid_mapping")]
    if any(angle is None for angle in find_lat_lon(field)):
        labels += _position_names(dataset)
    if find_dates(decode_dates(field)) is None:
        labels += [n for n, v in dataset.items() if " since " in str(v.attrs.get("units"))]
    return field.assign_coords(
        {
            label: dataset.variables[label].compute()
            for label in labels
            if label in dataset.data_vars
            and label != name
            and set(dataset[label].dims) <= set(field.dims)
        }
    )


def _lazy(field: xr.DataArray, path: str) -> xr.DataArray:
    chunks = choose_chunks(field.sizes, field, find_time(field))
    # A store's chunks can change while its folder does not, so its tasks get new names.
    token = uuid.uuid4().hex if is_zarr_store(path) else tokenize(fingerprint(path))
    large = {n: c for n, c in field.coords.variables.items() if str(n).startswith(TIE_KEY)}
    stored = xr.Dataset({"values": field.variable.to_base_variable(), **large})
    lazy = stored.chunk(chunks, token=tokenize(token, field.name)).variables
    field = field.copy(deep=False, data=lazy["values"].data)
    return tidy(field.assign_coords({name: lazy[name] for name in large}))


def _join(parts: list[xr.DataArray], paths: list[str]) -> xr.DataArray:
    """Files that are not laid out alike, each put on the grid of the first."""
    parts = [_squeeze(_with_time(part, path)) for part, path in zip(parts, paths, strict=True)]
    first, time = parts[0], str(find_time(parts[0]))
    grid = first.drop_vars([n for n, c in first.coords.items() if time in c.dims]).isel({time: 0})
    for i, path in enumerate(paths):
        _check_same_quantity(parts[i], path, first, paths[0])
        part = align_to_grid(parts[i].rename({find_time(parts[i]): time}), grid, path)
        if part.ndim != first.ndim:
            raise ValueError(f"{path} has dimensions {part.dims}, but {paths[0]} {first.dims}")
        parts[i] = part.transpose(*first.dims)
    dated = [find_dates(part) is not None for part in parts]
    if any(dated) and not all(dated):
        raise ValueError(f"{paths[dated.index(False)]} has no dates, unlike the other files")
    stamps = [part[time].values for part in parts]
    labels = join_dates(stamps, paths) if all(dated) else np.concatenate(stamps)
    values = xr.Variable.concat([part.variable for part in parts], time)
    joined = xr.DataArray(values, grid.coords, name=first.name, attrs=first.attrs)
    joined.encoding = first.encoding
    if not all(dated) and any(np.array_equal(stamps[0][:1], other[:1]) for other in stamps[1:]):
        return joined  # counters that start anew in each file: the files' order is the order
    return joined.assign_coords({time: (time, labels, first[time].attrs)}).sortby(time)


def _check_same_quantity(part: xr.DataArray, path: str, first: xr.DataArray, origin: str) -> None:
    units, expected = part.attrs.get("units"), first.attrs.get("units")
    if plain_units(units) != plain_units(expected):
        raise ValueError(f"{path} is in {units!r}, but {origin} in {expected!r}")
    for name, label in first.coords.variables.items():
        other = part.coords.variables.get(name, label)
        is_level = "positive" in label.attrs or _LEVEL_OR_MEMBER.fullmatch(str(name))
        if is_level and label.ndim == other.ndim == 0 and _as_text(other) != _as_text(label):
            raise ValueError(
                f"{path} has {name} {_as_text(other)}, but {origin} {_as_text(label)}; "
                "open levels or members one by one, and join them on a new dimension"
            )


def _as_text(label: xr.Variable) -> str:
    return f"{label.values.item():g}" if label.dtype.kind in "fiu" else str(label.values)


def _with_time(field: xr.DataArray, path: str) -> xr.DataArray:
    if find_time(field) is not None:
        return field
    if (date := find_dates(field)) is None:
        raise ValueError(f"{path} has no time axis to join on; its dimensions are {field.dims}")
    return field.expand_dims(str(date.name))


def _squeeze(field: xr.DataArray) -> xr.DataArray:
    """Without a single level or member. A single time, row or station remains a dimension."""
    places = (dim for angle in find_lat_lon(field) if angle is not None for dim in angle.dims)
    kept = {find_time(field), *places}
    return field.squeeze(
        [dim for dim, size in field.sizes.items() if size == 1 and dim not in kept]
    )


def _finish(field: xr.DataArray) -> xr.DataArray:
    """Forget how the file stored things, and the bounds that are not carried along."""
    field = without_packing(field)
    for coordinate in field.coords.variables.values():
        coordinate.encoding = {}
    return forget_bounds(field)


def _describe(paths: list[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{paths[0]} (with {len(paths) - 1} more)"
