"""Reading a source once for all of its jobs, and telling whether their input has changed."""

import hashlib
import itertools
import json
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..core.work import Handle, Workspace
from .job import Field


def read_once(work: Workspace, fields: Sequence[Field]) -> list[tuple[Field, str]]:
    """Each part of a source, no longer tied to its files, and a digest of its content.

    Only the chunks that some part needs are read. They are kept in memory if that leaves room
    for the fits, else in scratch; on a cluster, by the workers.
    """
    lazy = [da.asarray(variable.data) for field in fields for variable in _data(field).values()]
    kept, block_digests = _kept_with_digests(work, lazy)
    arrays, digests = iter(kept), iter(block_digests)
    parts = []
    for field in fields:
        values = {name: next(arrays) for name in _data(field)}
        content = "".join(next(digests) for _ in values) + _labels(field)
        digest = hashlib.sha256(content.encode()).hexdigest()
        data: Any = values if isinstance(field, xr.Dataset) else values[field.name]
        parts.append((field.copy(deep=False, data=data), digest))
    return parts


def _data(field: Field) -> dict[Any, xr.DataArray]:
    return dict(field.data_vars) if isinstance(field, xr.Dataset) else {field.name: field}


def _kept_with_digests(work: Workspace, lazy: list[da.Array]) -> tuple[list[Any], list[str]]:
    # Unoptimised, the parts share the tasks that read a chunk.
    blocks = [block for array in lazy for block in array.to_delayed(optimize_graph=False).flat]
    with_room = 2 * sum(int(array.nbytes) for array in lazy)
    kept = work.keep(blocks, with_room, "Reading")
    digests = work.compute([work.task(_digest, block) for block in kept.handles], "Fingerprinting")
    edges = list(itertools.pairwise(np.cumsum([0, *(array.npartitions for array in lazy)])))
    arrays = [
        _joined(work, like, kept.handles[a:b]) for like, (a, b) in zip(lazy, edges, strict=True)
    ]
    return arrays, ["".join(digests[a:b]) for a, b in edges]


def _joined(work: Workspace, like: da.Array, handles: list[Handle]) -> Any:
    """One array again: NumPy's if its blocks are in this process, else Dask's."""
    is_here = isinstance(handles[0], np.ndarray)
    grid = np.empty(like.numblocks, object)
    shapes = itertools.product(*like.chunks)
    for place, shape, handle in zip(np.ndindex(grid.shape), shapes, handles, strict=True):
        grid[place] = (
            handle if is_here else da.from_delayed(work.task(np.asarray, handle), shape, like.dtype)
        )
    return np.block(grid.tolist()) if is_here else da.block(grid.tolist())


def _digest(block: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(block).data).hexdigest()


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
