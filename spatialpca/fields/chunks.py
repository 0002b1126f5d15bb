"""The Dask chunks in which a stored field is read."""

from collections.abc import Hashable, Mapping
from math import prod

import xarray as xr

from ..core.work import memory_budget
from .streaming import chunk_bytes

SHORTEST_READ = 32_000  # bytes; shorter runs of a file cost as much to fetch


def choose_chunks(
    sizes: Mapping[Hashable, int], field: xr.DataArray, time: Hashable | None
) -> dict[Hashable, int]:
    """Whole multiples of the stored chunks, as long in time as their size allows.

    A chunk with all times of some cells is what anomalies and fits work on.
    """
    sizes = {dim: max(size, 1) for dim, size in sizes.items()}
    stored = field.encoding.get("preferred_chunks") or _contiguous_run(field)
    chunks = {dim: min(stored.get(dim, size), size) for dim, size in sizes.items()}
    for dim in sorted(field.dims, key=lambda dim: (dim != time, -field.dims.index(dim))):
        room = chunk_bytes() // (prod(chunks.values()) * field.dtype.itemsize)
        count = -(-sizes[dim] // chunks[dim])
        pieces = -(-count // max(room, 1))
        chunks[dim] = min(chunks[dim] * -(-count // pieces), sizes[dim])
    return chunks


def samples_first(field: xr.DataArray, *dims: Hashable) -> xr.Variable:
    """The values with ``dims`` first. A large variable that is still on disk is read in chunks."""
    values = field.variable
    if values.chunks is None and not values._in_memory and values.nbytes > memory_budget() // 8:
        values = values.chunk(choose_chunks(field.sizes, field, dims[-1] if dims else None))
    return values.transpose(*dims, ...)


def _contiguous_run(field: xr.DataArray) -> dict[Hashable, int]:
    """The smallest piece of an unchunked file that is worth a read."""
    run, wanted = {}, SHORTEST_READ // field.dtype.itemsize
    for dim in reversed(field.dims):
        run[dim] = max(min(field.sizes[dim], wanted), 1)
        wanted = -(-wanted // run[dim])
    return run
