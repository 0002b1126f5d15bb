"""Saving a result whole or not at all, and opening it again."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import xarray as xr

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
    with written_aside(target) as aside:
        if is_zarr:
            dataset.to_zarr(aside, mode="w", zarr_format=2)
        else:
            dataset.to_netcdf(aside, engine="netcdf4")


def _holds_result(folder: Path) -> bool:
    attributes = folder / ".zattrs"
    return attributes.is_file() and b"spatialpca_format" in attributes.read_bytes()


def load_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    source = Path(path).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"no result at {source}")
    try:
        engine = "zarr" if source.is_dir() else "netcdf4"
        with xr.open_dataset(source, engine=engine, decode_timedelta=None) as opened:
            version = opened.attrs.get("spatialpca_format")
            dataset = opened.load() if version == FORMAT_VERSION else None
    except (OSError, ValueError) as error:
        raise OSError(f"cannot read {source} as a result: {error}") from error
    if version is None:
        raise ValueError(f"{source} is not a spatialpca result")
    if dataset is None:
        raise ValueError(
            f"{source} has format {version}, and this spatialpca reads {FORMAT_VERSION}; upgrade it"
        )
    return dataset.set_index(json.loads(dataset.attrs.pop("stacked", "{}"))).drop_encoding()
