"""What an exact fit will take, known before it starts."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from distributed.system import MEMORY_LIMIT

from ..blocks import Matrix
from ..work import Workspace
from . import exact
from .bits import PANEL
from .ranks import Groups, rank
from .tau import Form, rough_nanoseconds, tile

USUAL_PASSES = 5
PRODUCT_NANOSECONDS = 1.5  # for a pair of cells in a pass
DISK_NANOSECONDS = 4.0  # to write or read a pair of cells
WORTH_KEEPING = 2.5 * DISK_NANOSECONDS
MOST_CHEAP_BYTES = 500_000_000  # beyond this, tiles that are quickly made are not worth memory
WORTH_TIMING = 10.0  # seconds
PROBE_SECONDS = 0.1
ADVICE = 'solver="sampled" (--solver sampled) has a cost linear in the cells'


class Plan(NamedTuple):
    keeps_tiles: bool
    scratch_bytes: int  # for the tiles
    seconds: float

    def describe(self, matrix: Matrix, slots: int) -> str:
        return (
            f"the exact Kendall fit of {matrix.n_samples:,} samples x {matrix.n_cells:,} cells "
            f"should take about {_duration(self.seconds)} on {slots} core{'s' * (slots > 1)} "
            f"and {_size(self.scratch_bytes) + ' of' if self.scratch_bytes else 'no'} scratch "
            "space for its tau matrix"
        )


def plan_exact(
    work: Workspace, matrix: Matrix, edges: np.ndarray, n_modes: int, advice: str
) -> Plan:
    """Decide whether tiles are kept, and refuse a fit that has no room."""
    groups, nbytes = Groups(matrix.groups), exact.tile_bytes(edges)
    pairs, nanoseconds = nbytes / 4, rough_nanoseconds(groups)
    in_memory = work.fits_in_memory(nbytes + matrix.nbytes // 2)  # beside the ranks
    keeps = nanoseconds > WORTH_KEEPING or (in_memory and nbytes <= MOST_CHEAP_BYTES)
    scratch = nbytes if keeps and not in_memory else 0
    if pairs * nanoseconds * (1 if keeps else USUAL_PASSES) > WORTH_TIMING * 1e9:
        nanoseconds = _timed_nanoseconds(work, matrix, groups, int(edges[1]))
    each_pass = PRODUCT_NANOSECONDS + (DISK_NANOSECONDS if scratch else 0 if keeps else nanoseconds)
    seconds = pairs * (nanoseconds * keeps + USUAL_PASSES * each_pass) * 1e-9 / work.slots
    plan = Plan(keeps, scratch, seconds)
    if scratch and scratch > (free := _free_bytes(work)):
        raise MemoryError(
            f"{plan.describe(matrix, work.slots)}, but only {_size(free)} is free; name a larger "
            f"folder with set_options(scratch=...) or --scratch; {advice}"
        )
    width = exact.block_size(n_modes, matrix.n_cells, work.budget)
    require_vectors_fit(exact.BYTES_PER_VECTOR_ENTRY * width * matrix.n_cells, matrix, n_modes)
    return plan


def require_vectors_fit(nbytes: int, matrix: Matrix, n_modes: int) -> None:
    """The vectors that a solver has in this process at once."""
    if nbytes > MEMORY_LIMIT:
        raise MemoryError(
            f"finding {n_modes} modes of {matrix.n_cells:,} cells takes {_size(nbytes)} of memory, "
            f"and this machine has {_size(MEMORY_LIMIT)}; ask for fewer modes"
        )


def _timed_nanoseconds(work: Workspace, matrix: Matrix, groups: Groups, widest: int) -> float:
    """Time one small tile of the real cells, where the tiles will be made."""
    side = int(np.clip(np.sqrt(PROBE_SECONDS * 1e9 / rough_nanoseconds(groups)), PANEL, widest))
    middle = (len(matrix.blocks) - 1) // 2
    task = work.task(_time_tile, matrix.blocks[middle], matrix.groups, side)
    return work.compute([task], "Timing")[0]


def _time_tile(block: np.ndarray, labels: np.ndarray, side: int) -> float:
    ranks = rank(block[:, np.linspace(0, block.shape[1] - 1, side).astype(int)], labels)
    groups, times = Groups(labels), []
    for _ in range(2):  # the first may have to compile
        start = time.thread_time()
        tile(ranks, ranks.copy(), groups, Form.SINE)
        times.append(time.thread_time() - start)
    return min(times) * 1e9 / side**2


def _free_bytes(work: Workspace) -> int:
    """Room for tiles, with those that an earlier run has left in the checkpoint."""
    if (folder := work.options.checkpoint) is not None:
        return _free_in(folder) + sum(path.stat().st_size for path in folder.glob("*/tile-*"))
    if work.on_cluster and work.options.scratch is None:  # each worker spills to its own disk
        local = work.compute([work.task(_free_in, None)], "Checking")[0]
        return (local + work.budget) * work.runner.workers
    return _free_in(work.options.scratch)


def _free_in(folder: Path | None) -> int:
    folder = folder or Path(tempfile.gettempdir())
    return shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free


def _size(nbytes: float) -> str:
    return f"{nbytes / 1e9:,.1f} GB" if nbytes >= 1e9 else f"{nbytes / 1e6:,.0f} MB"


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, length = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{max(seconds / length, 2):,.0f} {name}"
