"""Saving a result whole or not at all, and opening it again."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from xarray.coders import CFTimedeltaCoder

from ..fields.stores import open_image
from ..fields.time_units import decode_times
from .label import FORMAT_VERSION


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder that replaces ``path`` only once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spatialpca-", dir=path.parent) as folder:
        new, old = Path(folder, f"new{path.suffix}"), Path(folder, "old")
        yield new
        try:
            if path.is_dir() and new.is_dir():  # a rename cannot replace a folder
                path.rename(old)
            new.replace(path)
        except BaseException:
            if old.exists():
                old.rename(path)
            raise


def save_dataset(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    target = Path(path).expanduser()
    is_zarr = target.suffix == ".zarr"
    if target.is_dir() and any(target.iterdir()) and not (is_zarr and _holds_result(target)):
        raise FileExistsError(f"{target} is a folder that holds no result; it was left as it is")
    stacked = {
        dim: list(index.names)
        for dim, index in dataset.indexes.items()
        if isinstance(index, pd.MultiIndex) and dim in dataset.dims
    }
    if stacked:
        dataset = dataset.reset_index(list(stacked)).assign_attrs(stacked=json.dumps(stacked))
    dataset = dataset.assign_coords(
        {
            name: (labels.dims, _plain_labels(labels.to_index()), labels.attrs)
            for name, labels in dataset.coords.variables.items()
            if not isinstance(labels.dtype, np.dtype)
        }
    )
    with written_aside(target) as aside:
        if is_zarr:
            dataset.to_zarr(aside, mode="w", zarr_format=2)
        else:
            dataset.to_netcdf(aside, engine="netcdf4")


def _plain_labels(index: pd.Index) -> np.ndarray:
    """What a file can hold of pandas' own kinds of label."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp().to_numpy()
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_convert(None).to_numpy()
    return index.to_numpy(dtype=str)


def _holds_result(folder: Path) -> bool:
    attributes = folder / ".zattrs"
    return attributes.is_file() and b"spatialpca_format" in attributes.read_bytes()


def _open(source: Path) -> xr.Dataset:
    if source.is_dir():
        return xr.open_dataset(source, engine="zarr", decode_cf=False)
    return xr.open_dataset(xr.backends.NetCDF4DataStore(open_image(str(source))), decode_cf=False)


def _decoded(raw: xr.Dataset) -> xr.Dataset:
    """A time axis that could not be decoded for the fit stays numbers here too."""
    dataset = xr.decode_cf(
        raw, decode_times=False, decode_timedelta=CFTimedeltaCoder(decode_via_units=False)
    )
    dates = {name: decode_times(labels) for name, labels in dataset.coords.variables.items()}
    return dataset.assign_coords({name: v for name, v in dates.items() if v is not None})


def load_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    source = Path(path).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"no result at {source}")
    try:
        with _open(source) as opened:
            version = opened.attrs.get("spatialpca_format")
            dataset = _decoded(opened.load()) if version == FORMAT_VERSION else None
    except (OSError, ValueError) as error:
        raise OSError(f"cannot read {source} as a result: {error}") from error
    if version is None:
        raise ValueError(f"{source} is not a spatialpca result")
    if dataset is None:
        raise ValueError(
            f"{source} has format {version}, and this spatialpca reads {FORMAT_VERSION}; upgrade it"
        )
    return dataset.set_index(json.loads(dataset.attrs.pop("stacked", "{}"))).drop_encoding()
