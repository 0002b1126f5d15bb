"""Reading a source once for all of its jobs, and telling whether their input has changed."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from ..core.work import Workspace
from .job import Field


def read_once(work: Workspace, fields: Sequence[Field]) -> list[tuple[Field, str]]:
    """Each part of a source, no longer tied to its files, and a digest of its content.

    Only the chunks that some part needs are read. They are kept in memory if that leaves room
    for the fits, else in scratch; on a cluster, by the workers.
    """
    lazy = [da.asarray(variable.data) for field in fields for variable in _data(field).values()]
    arrays, digests = map(iter, _kept_with_digests(work, lazy))
    parts = []
    for field in fields:
        values = {name: next(arrays) for name in _data(field)}
        content = b"".join(next(digests).tobytes() for _ in values)
        digest = hashlib.sha256(content + _labels(field).encode()).hexdigest()
        data: Any = values if isinstance(field, xr.Dataset) else values[field.name]
        parts.append((field.copy(deep=False, data=data), digest))
    return parts


def _data(field: Field) -> dict[Any, xr.DataArray]:
    return dict(field.data_vars) if isinstance(field, xr.Dataset) else {field.name: field}


def _kept_with_digests(work: Workspace, lazy: list[da.Array]) -> tuple[list[Any], list[Any]]:
    nbytes = sum(int(array.nbytes) for array in lazy)
    if work.on_cluster:
        kept = list(dask.persist(*lazy))
        return kept, work.compute([_block_digests(array) for array in kept], "Reading")
    digests = [_block_digests(array) for array in lazy]
    if work.fits_in_memory(2 * nbytes):
        values = work.compute([*digests, *lazy], "Reading")
        return values[len(lazy) :], values[: len(lazy)]
    import zarr

    prefix = work.scratch_prefix(nbytes)
    even = [array.rechunk(array.chunksize) for array in lazy]
    stores: list[Any] = [
        zarr.create_array(
            f"{prefix}{index}", shape=a.shape, chunks=a.chunksize, dtype=a.dtype, compressors=None
        )
        for index, a in enumerate(even)
    ]
    writes = da.store(even, stores, lock=False, compute=False)
    values = work.compute([*digests, writes], "Reading")
    return [da.from_zarr(store) for store in stores], values[: len(lazy)]


def _block_digests(array: da.Array) -> da.Array:
    meta = np.empty((0,) * array.ndim, "S64")
    return array.map_blocks(_digest, chunks=(1,) * array.ndim, meta=meta)


def _digest(block: np.ndarray) -> np.ndarray:
    digest = hashlib.sha256(np.ascontiguousarray(block).data).hexdigest()
    return np.full((1,) * block.ndim, digest, "S64")


def _labels(field: Field) -> str:
    """Names, attributes and coordinates, as text that is the same in every process."""
    described: list[Any] = [(n, v.dims, v.shape, v.dtype, v.attrs) for n, v in _data(field).items()]
    for name, coordinate in sorted(field.coords.variables.items(), key=lambda item: str(item[0])):
        values = coordinate.values
        content = (
            values.tolist() if values.dtype.kind == "O" else _digest(values.ravel().view("u1"))
        )
        described.append((name, coordinate.dims, coordinate.attrs, content))
    return json.dumps(described, default=repr)
