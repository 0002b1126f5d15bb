"""Many netCDF files that differ only in their dates, as one lazy series.

Only each file's dates, grid and units are read on opening, and a task reads a run of small files.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from .axes import decode_dates, find_dates, find_time
from .chunks import choose_chunks
from .stores import check_complete, decode, is_zarr_store, open_netcdf, read_strings
from .streaming import chunk_bytes
from .time_units import decode_times, join_dates, step_middles
from .units import plain_units

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


class _File(NamedTuple):
    path: str
    stamps: np.ndarray
    time_attrs: dict[str, Any]
    packing: dict[str, Any]
    layout: tuple[Any, ...]  # what must be the same in every file


class _Run:
    """Consecutive files as one array, for Dask to slice. No file is held open."""

    def __init__(self, files: Sequence[_File], first: xr.DataArray, axis: int) -> None:
        self.files = [(file.path, file.stamps.size, file.packing) for file in files]
        self.name, self.axis = str(first.name), axis
        self.dtype, self.ndim = first.dtype, first.ndim
        length = sum(file.stamps.size for file in files)
        self.shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        start, stop, _ = key[self.axis].indices(self.shape[self.axis])
        pieces = []
        for path, length, packing in self.files:
            if start < length and stop > 0:
                steps = slice(max(start, 0), min(stop, length))
                with open_netcdf(path) as file:
                    raw = file[self.name][(*key[: self.axis], steps, *key[self.axis + 1 :])]
                stored = xr.Variable([f"d{i}" for i in range(self.ndim)], raw, packing)
                pieces.append(decode(xr.Dataset({"v": stored})).variables["v"].values)
            start, stop = start - length, stop - length
        return np.concatenate(pieces, axis=self.axis, dtype=self.dtype)


def join_alike(paths: Sequence[str], first: xr.DataArray) -> xr.DataArray | None:
    """The series whose first file holds ``first``; None unless all files are laid out alike."""
    time, dates = find_time(first), find_dates(decode_dates(first))
    if time is None or dates is None or any(map(is_zarr_store, paths)):
        return None
    labels = {name: c for name, c in first.coords.variables.items() if time not in c.dims}
    if any(c.ndim > 1 for name, c in first.coords.variables.items() if name not in labels):
        return None
    files: list[_File] = []
    for path in paths:
        file = _describe(path, first.name, dates.name, labels)
        if file is None or (files and file.layout != files[0].layout):
            return None
        files.append(file)
    file_dates = _decode(files)
    if file_dates is None:
        return None
    order = sorted(range(len(files)), key=lambda i: file_dates[i][0])
    values = _lazy_values([files[i] for i in order], first, time)
    coords = first.drop_vars([name for name in first.coords if name not in labels]).coords
    joined = xr.DataArray(values, coords, first.dims, first.name, first.attrs)
    joined.encoding = first.encoding
    attrs = {key: value for key, value in dates.attrs.items() if key != "bounds"}
    return joined.assign_coords(
        {time: (time, np.concatenate([file_dates[i] for i in order]), attrs)}
    )


def _describe(
    path: str, name: Any, dates_name: Any, labels: Mapping[Any, xr.Variable]
) -> _File | None:
    check_complete(path)
    has_text = any(label.dtype.kind in "OU" for label in labels.values())
    text = read_strings(path) if has_text else {}
    with open_netcdf(path) as file:
        if not {name, dates_name, *labels} <= file.variables.keys():
            return None
        variable, time = file[name], file[dates_name]
        attrs, time_attrs, stamps = vars(variable), vars(time), time[:]
        if stamps.ndim != 1 or stamps.size == 0 or "scale_factor" in time_attrs:
            return None
        if time_attrs.get("bounds") in file.variables:
            stamps = step_middles(stamps, file[time_attrs["bounds"]][:])
        sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
        sizes[time.dimensions[0]] = None
        grid = [np.asarray(text[n] if n in text else file[n][...]).tobytes() for n in labels]
        layout = (list(sizes.items()), variable.dtype, plain_units(attrs.get("units")), grid)
        packing = {key: attrs[key] for key in _PACKING if key in attrs}
        return _File(path, stamps, time_attrs, packing, layout)


def _decode(files: list[_File]) -> list[np.ndarray] | None:
    """Each file's dates. Neighbours with the same units are decoded together."""
    parts, paths = [], []
    for _, group in groupby(files, lambda f: [f.time_attrs.get(k) for k in ("units", "calendar")]):
        alike = list(group)
        stamps = np.concatenate([file.stamps for file in alike])
        dates = decode_times(xr.Variable("time", stamps, alike[0].time_attrs))
        if dates is None:
            return None
        parts.append(dates.values)
        paths.append(alike[0].path)
    return np.split(join_dates(parts, paths), np.cumsum([file.stamps.size for file in files[:-1]]))


def _lazy_values(files: list[_File], first: xr.DataArray, time: str) -> da.Array:
    axis = first.dims.index(time)
    step_bytes = first.size // first.sizes[time] * first.dtype.itemsize
    runs: list[list[_File]] = []
    room = 0
    for file in files:
        if file.stamps.size * step_bytes > room:
            runs.append([])
            room = chunk_bytes()
        runs[-1].append(file)
        room -= file.stamps.size * step_bytes
    arrays = []
    for files_of_run in runs:
        run = _Run(files_of_run, first, axis)
        chunks = choose_chunks(dict(zip(first.dims, run.shape, strict=True)), first, time)
        name = tokenize(first.name, chunks, [fingerprint(file.path) for file in files_of_run])
        arrays.append(
            da.from_array(
                run,
                chunks=run.shape if len(files_of_run) > 1 else tuple(chunks.values()),
                name=f"read-{name}",
                getitem=_read,
                meta=np.empty((0,) * run.ndim, run.dtype),
                inline_array=True,
            )
        )
    return da.concatenate(arrays, axis=axis)


def _read(run: _Run, key: tuple[slice, ...]) -> np.ndarray:
    """Dask folds later selections into its own getter, but a run takes only plain slices."""
    return run[key]


def fingerprint(path: str) -> tuple[Any, ...]:
    """What tells a file from another, and from its earlier versions."""
    if "://" in path:
        return (path,)
    status = Path(path).stat()
    return path, status.st_size, status.st_mtime_ns
