"""From an array in any chunking to blocks that hold all samples, reading it once."""

import math
from collections.abc import Mapping
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.utils import format_bytes

from . import files
from .blocks import block_width
from .work import Handle, Kept, Workspace

READ_COPIES = 3  # a chunk is decompressed, decoded and reordered on its way in


class Cut(NamedTuple):
    """An array cut into blocks of cells."""

    blocks: list[Handle]
    cells: list[np.ndarray]  # each block's cells, as positions in the flattened space dimensions
    kept: Kept


def cut_into_blocks(work: Workspace, array: Any, *, read_once: bool) -> Cut:
    """Cut a (sample, *space) array. Unless ``read_once``, a large one may be left where it is."""
    n_samples, n_cells = array.shape[0], math.prod(array.shape[1:])
    width = block_width(work, n_samples, n_cells)
    if isinstance(array, np.ndarray):
        flat = array.reshape(n_samples, n_cells)
        ranges = _ranges(n_cells, width)
        blocks = [flat[:, start:stop] for start, stop in ranges]
        return Cut(blocks, [np.arange(*bounds) for bounds in ranges], Kept([]))

    chunk_bytes = _largest_chunk_bytes(array)
    require_chunk_fits(chunk_bytes, work.budget)
    if (read_once or array.numblocks[0] > 1) and work.uses_scratch(array.nbytes):
        work.scratch_prefix(array.nbytes)  # refuses a lack of disk before any graph is built
    array = _merge_small_chunks(array, width)
    if work.on_cluster and not work.uses_scratch(array.nbytes):
        array = (
            array.rechunk(
                (-1, *["auto"] * (array.ndim - 1)),
                block_size_limit=width * n_samples * array.itemsize,
            )
            if array.numblocks[0] > 1
            else array
        )
    task_bytes = READ_COPIES * chunk_nbytes(largest_chunks(array))
    panels = _panel_cells(array)
    ranges_by_panel = [_ranges(len(panel), width) for panel in panels]
    cells = [
        panel[start:stop]
        for panel, ranges in zip(panels, ranges_by_panel, strict=True)
        for start, stop in ranges
    ]
    columns = array.to_delayed().reshape(array.numblocks[0], -1).T.tolist()
    stays = not read_once and array.numblocks[0] == 1 and not work.fits_in_memory(array.nbytes)
    if not stays and work.uses_scratch(array.nbytes):
        blocks, kept = _through_scratch(work, array, columns, ranges_by_panel, task_bytes)
        return Cut(blocks, cells, kept)

    kept = Kept([])
    if not stays and not work.on_cluster:
        chunks = [work.task(_flatten, chunk) for column in columns for chunk in column]
        kept = work.keep(chunks, array.nbytes, "Reading", task_bytes=task_bytes)
        columns = [kept.handles[a:b] for a, b in _ranges(len(chunks), array.numblocks[0])]
    blocks = [
        work.task(_stack, column, start, stop)
        for column, ranges in zip(columns, ranges_by_panel, strict=True)
        for start, stop in ranges
    ]
    if not stays and work.on_cluster:  # blocks, not chunks, spread evenly over the workers
        kept = work.keep(blocks, array.nbytes, "Reading")
        blocks = kept.handles
    if stays:
        work.reading_bytes = task_bytes
    return Cut(blocks, cells, kept)


def require_chunk_fits(chunk_bytes: int, budget: int) -> None:
    if READ_COPIES * chunk_bytes > budget:
        raise MemoryError(
            f"a chunk of the field takes {chunk_bytes / 1e6:,.1f} MB ({format_bytes(chunk_bytes)}) "
            f"and reading it about {READ_COPIES} times that, but the memory budget is "
            f"{budget / 1e6:,.1f} MB; raise it with set_options(memory=...) or --memory, "
            "or store the field in smaller chunks"
        )


def _through_scratch(
    work: Workspace,
    array: da.Array,
    columns: list[list[Handle]],
    ranges_by_panel: list[list[tuple[int, int]]],
    task_bytes: int,
) -> tuple[list[Handle], Kept]:
    prefix, heights = work.scratch_prefix(int(array.nbytes)), np.array(array.chunks[0])
    writes, paths, blocks = [], [], []
    for panel, (column, ranges) in enumerate(zip(columns, ranges_by_panel, strict=True)):
        stem, edges = f"{prefix}{panel}-", np.array(ranges)
        for row, chunk in enumerate(column):
            paths.append(Path(f"{stem}{row}"))
            writes.append(work.task(_write_chunk, chunk, edges, paths[-1]))
        blocks += [
            work.task(files.read_pieces, stem, heights, *pair, array.dtype) for pair in ranges
        ]
    work.compute(writes, "Reading", task_bytes)
    return blocks, Kept([], paths=paths)


def _write_chunk(chunk: np.ndarray, edges: np.ndarray, path: Path) -> None:
    files.write_pieces(_flatten(chunk), edges, path)


def _flatten(chunk: np.ndarray) -> np.ndarray:
    return np.asarray(chunk).reshape(len(chunk), -1)


def _stack(chunks: list[np.ndarray], start: int, stop: int) -> np.ndarray:
    pieces = [_flatten(chunk)[:, start:stop] for chunk in chunks]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _ranges(size: int, width: int) -> list[tuple[int, int]]:
    """Nearly equal ranges, none longer than ``width``."""
    count = -(-size // width)
    return list(pairwise(size * index // count for index in range(count + 1)))


def _largest_chunk_bytes(array: da.Array) -> int:
    return int(math.prod(array.chunksize) * array.itemsize)


def largest_chunks(array: da.Array) -> Mapping[str, Any]:
    """Dask's description of the array with the largest chunks, among this one and its sources."""
    layers = array.dask.layers.values()
    return max((layer.collection_annotations or {} for layer in layers), key=chunk_nbytes)


def chunk_nbytes(description: Mapping[str, Any]) -> int:
    size = np.nan_to_num(math.prod(description.get("chunksize", [0])))
    return int(size) * np.dtype(description.get("dtype")).itemsize


def _merge_small_chunks(array: da.Array, width: int) -> da.Array:
    """Join neighbours, first in space and then in time, until a chunk is as large as a block."""
    chunks, sizes = list(array.chunks), list(array.chunksize)
    for axis in reversed(range(array.ndim)):
        limit = width // math.prod(sizes[1:]) if axis else width * len(array) // math.prod(sizes)
        edges = np.cumsum([0, *chunks[axis]])
        edges = np.unique([*edges[:: max(limit, 1)], edges[-1]])
        chunks[axis] = tuple(np.diff(edges).tolist())
        sizes[axis] = max(chunks[axis])
    return array.rechunk(tuple(chunks))


def _panel_cells(array: da.Array) -> list[np.ndarray]:
    """The cells of each chunk of space, in the order of the chunks."""
    positions = np.arange(math.prod(array.shape[1:])).reshape(array.shape[1:])
    slices = [[slice(*pair) for pair in pairwise(np.cumsum([0, *c]))] for c in array.chunks[1:]]
    return [positions[panel].ravel() for panel in product(*slices)]
