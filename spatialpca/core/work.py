"""Where a fit's tasks run and where their values are kept, within the memory budget."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from operator import getitem
from pathlib import Path
from typing import Any, Self

import numpy as np

from . import files
from .options import get_options
from .progress import Progress
from .runners import ClusterRunner, LocalRunner, active_runner, serial_blas

Handle = Any
"""A value wherever it is (an array, a task or a future). Pass it to ``Workspace.task``."""

KEPT_SHARE = 0.5  # of the budget; the rest is for running tasks
SHARED_SHARE = 0.25  # of the budget, for inputs that wait between their uses
SMALLEST_THREAD_BYTES = 64_000_000
SUM_WIDTH = 4
STEP_SUM_WIDTH = 32  # an iteration's terms are small, so fewer tasks matter more than memory
HEAVY_BYTES = 8_000_000  # of a value that is worth more to keep in place than to balance


def memory_budget(runner: LocalRunner | ClusterRunner | None = None) -> int:
    """Bytes that one process may use for working data."""
    return get_options().memory or (runner or active_runner()).memory_limit // 2


@dataclass
class Kept:
    """Handles of values that have been computed once, with what they occupy."""

    handles: list[Handle]
    resident_bytes: int = 0
    paths: list[Path] = field(default_factory=list)


class Workspace:
    """The resources of one fit. Leaving the ``with`` block removes its scratch files.

    Attributes
    ----------
    budget : bytes for each process.
    task_budget : bytes that each running task may use.
    reading_bytes : what any task may take while blocks still come straight from the source.
    slots : how many tasks run at once, over all workers.
    progress : for an iteration, ``with work.progress.converging(label, tolerance) as report``.
    """

    def __init__(self, *, in_task: bool = False) -> None:
        """``in_task`` is for a whole fit that is itself one task, and so stays in its thread."""
        self.options = get_options()
        self.runner = active_runner(in_task)
        self.on_cluster = isinstance(self.runner, ClusterRunner)
        self.budget = memory_budget(self.runner)
        self.threads = self.runner.threads
        if not self.on_cluster:
            self.threads = min(self.threads, max(self.budget // SMALLEST_THREAD_BYTES, 1))
        self.slots = self.threads * self.runner.workers
        self.task_budget = int(self.budget * (1 - KEPT_SHARE)) // self.threads
        self.reading_bytes = 0
        self.progress = Progress(self.options.progress and not in_task)
        self._room = int(self.budget * KEPT_SHARE) * self.runner.workers
        self._scratch: Path | None = None
        self._checkpoint: Path | None = None
        self._cleanup = ExitStack()
        self._is_inline = False
        self._scoped: list[Kept] | None = None

    def __enter__(self) -> Self:
        self._cleanup.enter_context(serial_blas())
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        self._cleanup.close()
        if self._checkpoint is not None and error_type is None:
            shutil.rmtree(self._checkpoint, ignore_errors=True)

    @contextmanager
    def inline(self, wanted: bool) -> Iterator[None]:
        """Make tasks plain calls, for a small field in this process. Scheduling would cost more."""
        outer, self._is_inline = self._is_inline, self._is_inline or wanted
        try:
            yield
        finally:
            self._is_inline = outer

    def task(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """A lazy call. Arguments may be handles, also in lists, tuples and dicts.

        An array is sent to a cluster once for as long as it lives: reuse the same object from
        step to step, and never change it in place.
        """
        if self._is_inline:
            return function(*arguments)
        return self.runner.task(function, arguments)

    def compute(
        self, tasks: Sequence[Handle], label: str, task_bytes: int = 0, shared_bytes: int = 0
    ) -> list[Any]:
        """Bring the values of tasks here. Fewer run at once if each needs ``task_bytes``.

        Dask holds an input until its last use. If each task adds ``shared_bytes`` of input that
        others use too, the tasks go in rounds whose inputs fit the budget.
        """
        if self._is_inline:
            return list(tasks)
        fitting = self.task_budget * self.threads // max(task_bytes, self.reading_bytes, 1)
        threads, size = max(min(self.threads, fitting), 1), max(len(tasks), 1)
        if shared_bytes and not self.on_cluster:  # workers spill for themselves
            size = max(int(self.budget * SHARED_SHARE) // shared_bytes, threads)
        values: list[Any] = []
        with self.progress.stage(label) as advance:

            def advance_round(fraction: float) -> None:
                left = len(tasks) - len(values)
                advance((len(values) + fraction * min(size, left)) / len(tasks))

            for start in range(0, len(tasks), size):
                values += self.runner.compute(tasks[start : start + size], advance_round, threads)
        return values

    def sum_task(self, tasks: Sequence[Handle], width: int = SUM_WIDTH) -> Handle:
        """A task that adds arrays, or tuples of them, in a fixed order and a few at a time."""
        while len(tasks) > 1:
            starts = range(0, len(tasks), width)
            tasks = [self.task(_add, *tasks[start : start + width]) for start in starts]
        return tasks[0]

    def total(self, tasks: Sequence[Handle], label: str) -> Any:
        """The sum of the tasks' values."""
        if not isinstance(self.runner, ClusterRunner) or len(tasks) == 1:
            return self.compute([self.sum_task(tasks)], label)[0]
        with self.progress.stage(label) as advance:
            return self.runner.persist([self.sum_task(tasks)], advance, tasks)[0].result()

    def fits_in_memory(self, nbytes: int) -> bool:
        return nbytes <= self._room

    def uses_scratch(self, nbytes: int) -> bool:
        """Without a shared folder, a cluster's workers hold everything and spill it themselves."""
        has_disk = not self.on_cluster or self.options.scratch is not None
        return has_disk and not self.fits_in_memory(nbytes)

    def keep(
        self,
        tasks: Sequence[Handle],
        nbytes: int,
        label: str,
        *,
        durable: str | None = None,
        task_bytes: int = 0,
        shared_bytes: int = 0,
    ) -> Kept:
        """Compute arrays, or plain tuples of them, once: into memory if ``nbytes`` fit, else files.

        With a checkpoint open, values that have a ``durable`` name go there, and those that an
        earlier run finished are not computed again.
        """
        if durable is None or self._checkpoint is None:
            return self._keep(tasks, [], nbytes, label, task_bytes, shared_bytes)[0]
        paths = self._durable_paths(durable, len(tasks))
        pending = [
            (task, path) for task, path in zip(tasks, paths, strict=True) if not path.exists()
        ]
        files.require_space(self._checkpoint, nbytes * len(pending) // len(tasks))
        writes = [self.task(files.write_arrays, *pair) for pair in pending]
        self.compute(writes, label, task_bytes, shared_bytes)
        return Kept([self.task(files.read_arrays, path) for path in paths])

    def finished(self, durable: str, count: int) -> Kept | None:
        """The values that an earlier run kept under this name, if it kept them all."""
        paths = self._durable_paths(durable, count)
        if not paths or not all(path.exists() for path in paths):
            return None
        return Kept([self.task(files.read_arrays, path) for path in paths])

    def _durable_paths(self, name: str, count: int) -> list[Path]:
        folder = self._checkpoint
        return [] if folder is None else [folder / f"{name}-{index}" for index in range(count)]

    def keep_and_total(self, tasks: Sequence[Handle], nbytes: int, label: str) -> tuple[Kept, Any]:
        """For tasks that return pairs: keep the first values, and sum the second."""
        firsts, seconds = ([self.task(getitem, task, side) for task in tasks] for side in (0, 1))
        kept, (total,) = self._keep(firsts, [self.sum_task(seconds, STEP_SUM_WIDTH)], nbytes, label)
        return kept, total

    def _keep(
        self,
        tasks: Sequence[Handle],
        others: list[Handle],
        nbytes: int,
        label: str,
        task_bytes: int = 0,
        shared_bytes: int = 0,
    ) -> tuple[Kept, list[Any]]:
        count = len(tasks)
        if self.uses_scratch(nbytes):
            prefix = self.scratch_prefix(nbytes)
            paths = [Path(f"{prefix}{index}") for index in range(count)]
            writes = [
                self.task(files.write_arrays, *pair) for pair in zip(tasks, paths, strict=True)
            ]
            values = self.compute([*writes, *others], label, task_bytes, shared_bytes)
            reads = [self.task(files.read_arrays, path) for path in paths]
            return self._track(Kept(reads, paths=paths)), values[count:]
        if isinstance(self.runner, ClusterRunner):
            with self.progress.stage(label) as advance:
                values = self.runner.persist([*tasks, *others], advance)
            if nbytes > HEAVY_BYTES * count:
                self.runner.note_homes(values[:count])
            values[count:] = self.runner.client.gather(values[count:])
        else:
            values = self.compute([*tasks, *others], label, task_bytes, shared_bytes)
        self._room -= nbytes
        return self._track(Kept(values[:count], resident_bytes=nbytes)), values[count:]

    def _track(self, kept: Kept) -> Kept:
        if self._scoped is not None:
            self._scoped.append(kept)
        return kept

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Drop whatever is kept within the block, as one of many fits must."""
        outer, self._scoped = self._scoped, []
        try:
            yield
        finally:
            for kept in self._scoped:
                self.drop(kept)
            self._scoped = outer

    def drop(self, kept: Kept) -> None:
        """Give back the memory or disk of kept values."""
        if not self.on_cluster:  # there, a lost worker's values are rebuilt from earlier files
            for path in kept.paths:
                path.unlink()
        self._room += kept.resident_bytes
        kept.handles, kept.resident_bytes, kept.paths = [], 0, []

    def scratch_prefix(self, nbytes: int) -> str:
        """A new start for the names of scratch files that will take ``nbytes`` together."""
        if self._scratch is None:
            if self.options.scratch is not None:
                self.options.scratch.mkdir(parents=True, exist_ok=True)
            self._scratch = Path(tempfile.mkdtemp(prefix="spatialpca-", dir=self.options.scratch))
            self._cleanup.callback(shutil.rmtree, self._scratch, ignore_errors=True)
        files.require_space(self._scratch, nbytes)
        return str(self._scratch / f"{uuid.uuid4().hex}-")

    @property
    def checkpointing(self) -> bool:
        return self._checkpoint is not None

    def open_checkpoint(self, fingerprint: str) -> None:
        """Use the checkpoint of exactly these data and settings. Success removes it."""
        assert self.options.checkpoint is not None
        self._checkpoint = self.options.checkpoint / f"spatialpca-{fingerprint}"
        self._checkpoint.mkdir(parents=True, exist_ok=True)

    def save_state(self, name: str | None, state: tuple[np.ndarray, ...]) -> None:
        """Replace an iteration's saved state, if it has a name and a checkpoint is open."""
        if name is not None and self._checkpoint is not None:
            files.write_arrays(state, self._checkpoint / name)

    def load_state(self, name: str | None) -> tuple[np.ndarray, ...] | None:
        if name is None or self._checkpoint is None or not (self._checkpoint / name).exists():
            return None
        return tuple(files.read_arrays(self._checkpoint / name))


def _add(first: Any, *others: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(_add(*parts) for parts in zip(first, *others, strict=True))
    return sum(others, first)
