"""Opening one netCDF file or Zarr store, with errors that name it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from .axes import coordinate_variables, dated_by_middles


def open_store(path: str) -> xr.Dataset:
    """The store's variables, unread, unpacked and masked. Times are left as numbers."""
    is_zarr = is_zarr_store(path)
    strings = {}
    if not is_zarr:
        check_complete(path)
        strings = read_strings(path)
    with naming(path):
        if is_zarr:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated")
                raw = xr.open_dataset(path, engine="zarr", decode_cf=False)
        else:
            raw = xr.open_dataset(
                path, engine="netcdf4", decode_cf=False, cache=False, drop_variables=strings
            )
            raw.update(strings)
        dataset = decode(dated_by_middles(raw), netcdf=not is_zarr)
        for coordinate in coordinate_variables(dataset).values():
            if coordinate.ndim <= 2:
                coordinate.load()
        raw.close()  # it opens again when values are read
    return dataset


def decode(raw: xr.Dataset, *, netcdf: bool = True) -> xr.Dataset:
    """Unpack and mask. ``valid_range`` is ignored, since real extremes often exceed it."""
    for variable in raw.variables.values():
        if variable.dtype.kind in "fiu" and isinstance(variable.attrs.get("missing_value"), str):
            with suppress(ValueError):
                variable.attrs["missing_value"] = float(variable.attrs["missing_value"])
        if variable.dtype.kind != "f" or variable.ndim < 2:
            continue
        marker = np.asarray(variable.attrs.get("missing_value", ""))
        if marker.dtype.kind in "fiu":  # 1e20 in float64 does not equal 1e20 in float32
            variable.attrs["missing_value"] = marker.astype(variable.dtype)[()]
        elif netcdf and "missing_value" not in variable.attrs:  # what was never written
            default = netCDF4.default_fillvals[variable.dtype.str[1:]]
            variable.attrs.setdefault("_FillValue", variable.dtype.type(default))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multiple fill values")
        return xr.decode_cf(raw, decode_times=False, decode_timedelta=False)


def is_zarr_store(path: str) -> bool:
    if "://" in path:
        return not is_opendap(path)
    return Path(path).is_dir()


def is_opendap(address: str) -> bool:
    return any(mark in address.lower() for mark in ("/dodsc/", "/opendap/", "/dods/"))


@contextmanager
def open_netcdf(path: str) -> Iterator[netCDF4.Dataset]:
    """The file without xarray's decoding, but under its lock: HDF5 is not thread-safe."""
    with naming(path), NETCDF4_PYTHON_LOCK, netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        yield file


def open_image(path: str) -> netCDF4.Dataset:
    """The file as a memory map, which HDF5 takes for a file of its own.

    HDF5 crashes after text is read through one of two handles on a file, and the user may hold
    another.
    """
    with NETCDF4_PYTHON_LOCK:
        return netCDF4.Dataset("image", memory=np.memmap(path, mode="r").data)


def read_strings(path: str) -> dict[str, xr.Variable]:
    """A netCDF-4 file's text variables, such as ERA5's expver or the names of stations."""
    if _signature(path) != b"\x89HDF":
        return {}
    with open_netcdf(path) as file:
        names = [name for name, variable in file.variables.items() if variable.dtype is str]
    if not names:
        return {}
    with naming(path):
        image = open_image(path)
    with naming(path), NETCDF4_PYTHON_LOCK, image as file:
        return {
            name: xr.Variable(
                file[name].dimensions, np.array(file[name][...], str), vars(file[name])
            )
            for name in names
        }


def check_complete(path: str) -> None:
    """Refuse a truncated classic netCDF file, whose lost values would be read as zeros."""
    signature = _signature(path)
    is_whole = True
    if signature in (b"CDF\x01", b"CDF\x02"):
        is_whole = _scipy_maps(path)
    elif signature == b"CDF\x05":  # which SciPy does not read
        with open_netcdf(path) as file:
            needed = sum(v.size * v.dtype.itemsize for v in file.variables.values())
        is_whole = Path(path).stat().st_size >= needed > 0
    if not is_whole:
        raise OSError(f"{path} is truncated: it is shorter than its header says")


def _signature(path: str) -> bytes:
    if "://" in path:
        return b""
    with naming(path), Path(path).open("rb") as stream:
        return stream.read(4)


def _scipy_maps(path: str) -> bool:
    from scipy.io import netcdf_file

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a failed map is closed late
        try:
            netcdf_file(path, mmap=True).close()
        except (ValueError, IndexError, TypeError):
            return False
    return True


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turn a library's error into one line with the file's name."""
    try:
        yield
    except ImportError as error:
        raise OSError(f"{path} needs another package: {error}") from None
    except (OSError, RuntimeError, ValueError) as error:
        if is_zarr_store(path):
            raise OSError(f"{path} cannot be read as a Zarr store: {_cause(error)}") from None
        if isinstance(error, PermissionError | FileNotFoundError):
            raise type(error)(f"{path}: {_cause(error)}") from None
        raise OSError(f"{path} is truncated or is not netCDF: {_cause(error)}") from None


def _cause(error: Any) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.splitlines()[0]
