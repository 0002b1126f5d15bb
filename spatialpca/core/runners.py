"""Running Dask tasks on local threads or on the active cluster."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

import dask
import dask.multiprocessing
import dask.system
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.local import SynchronousExecutor
from distributed import Client, Future, wait
from distributed.system import MEMORY_LIMIT
from distributed.worker import thread_state
from threadpoolctl import ThreadpoolController

Advance = Callable[[float], None]
SHARED_FROM_BYTES = 4_000
POLL_SECONDS = 0.25
LARGEST_MESSAGE = 8_000_000  # Dask warns of graphs above 10 MB


class LocalRunner:
    """Dask's threaded scheduler, or the local one that the user has chosen."""

    workers = 1
    memory_limit = MEMORY_LIMIT

    def __init__(self, scheduler: Any) -> None:
        # A pool of processes would copy every block on every pass; the kernels release the GIL.
        pooled = scheduler in (None, dask.threaded.get, dask.multiprocessing.get)
        self._scheduler = None if pooled else scheduler
        self.threads = (
            (dask.config.get("num_workers", None) or dask.system.CPU_COUNT) if pooled else 1
        )

    def task(self, function: Callable[..., Any], arguments: tuple) -> Delayed:
        return _call(function, arguments)

    def compute(self, tasks: Sequence[Any], advance: Advance, threads: int) -> list[Any]:
        def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            advance(
                done / (done + sum(len(state[name]) for name in ("ready", "waiting", "running")))
            )

        # The scheduler is called directly, as dask.compute would add a millisecond to every step.
        tasks = [t if isinstance(t, Delayed) else dask.delayed(t) for t in tasks]
        layers = {name: layer for task in tasks for name, layer in task.dask.layers.items()}
        graph = {key: call for layer in layers.values() for key, call in layer.items()}
        run = partial(self._scheduler or dask.threaded.get, graph, [task.key for task in tasks])
        callbacks = [(None, None, None, after_task, None), *Callback.active]
        if self._scheduler is not None:
            return list(run(callbacks=callbacks))
        # Leaving the pool waits for running tasks, so none writes to scratch after Ctrl-C.
        with ThreadPoolExecutor(threads) if len(graph) > 1 else SynchronousExecutor() as pool:
            return list(run(callbacks=callbacks, pool=pool))


class ClusterRunner:
    """The active ``distributed.Client``."""

    def __init__(self, client: Client) -> None:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.client = client
        self.workers = max(len(workers), 1)
        self.threads = min((worker["nthreads"] for worker in workers), default=1)
        self.memory_limit = min(
            (worker["memory_limit"] or MEMORY_LIMIT for worker in workers), default=MEMORY_LIMIT
        )
        self._shared: dict[int, Any] = {}
        self._homes: dict[Any, list[str]] = {}

    def task(self, function: Callable[..., Any], arguments: tuple) -> Delayed:
        """A call that runs where its first argument is kept, unless that worker is lost or busy.

        Left to itself, the scheduler copies blocks between workers in every pass.
        """
        task = _call(function, self._share(arguments))
        if isinstance(first := arguments[0], Future) and (home := self._homes.get(first.key)):
            # Set on the layer, as dask.annotate would reach the tasks of other threads.
            task.dask.layers[task.key].annotations = {"workers": home, "allow_other_workers": True}
        return task

    def note_homes(self, futures: list[Future]) -> None:
        self._homes |= {key: list(where) for key, where in self.client.who_has(futures).items()}

    def _share(self, value: Any) -> Any:
        """Send a large array once, apart from the graphs that use it."""
        if type(value) in (list, tuple):
            return type(value)(self._share(item) for item in value)
        if type(value) is dict:
            return {name: self._share(item) for name, item in value.items()}
        if not isinstance(value, np.ndarray) or value.nbytes < SHARED_FROM_BYTES:
            return value
        if id(value) not in self._shared:
            self._shared[id(value)] = self._send(value)
            weakref.finalize(value, self._shared.pop, id(value), None)
        return self._shared[id(value)]

    def _send(self, array: np.ndarray) -> Any:
        # Unlike scattered data, a submitted array outlives the worker that holds it.
        pieces = np.array_split(array.flatten(), -(-array.nbytes // LARGEST_MESSAGE))
        if len(pieces) == 1:
            return self.client.submit(np.reshape, pieces[0], array.shape, pure=False)
        sent = [self.client.submit(np.asarray, piece, pure=False) for piece in pieces]
        return self.client.submit(_join, sent, array.shape, pure=False)

    def persist(self, tasks: Sequence[Any], advance: Advance, watched: Sequence[Any] = ()) -> list:
        """Run tasks and leave their values on the workers; ``watched`` tasks show progress."""
        futures = self.client.compute([*tasks, *watched], optimize_graph=False)
        pending, futures = futures[::-1], futures[: len(tasks)]
        count = len(pending)
        try:
            # Looking now and then costs a fraction of being told of every task.
            while pending:
                last = next((future for future in futures[::-1] if not future.done()), pending[0])
                with suppress(TimeoutError):
                    wait(last, timeout=POLL_SECONDS)
                pending = [future for future in pending if _is_running(future)]
                advance(1 - len(pending) / count)
        except BaseException:
            del pending
            self.client.cancel(futures)
            raise
        return futures

    def compute(self, tasks: Sequence[Any], advance: Advance, threads: int) -> list[Any]:
        return self.client.gather(self.persist(tasks, advance))


def _call(function: Callable[..., Any], arguments: tuple) -> Delayed:
    return dask.delayed(function, pure=False, traverse=False)(*arguments)


def _is_running(future: Any) -> bool:
    """Raises a failed task's error."""
    status = future.status
    if status in ("error", "cancelled"):
        future.result()
    return status != "finished"


def _join(pieces: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    return np.concatenate(pieces).reshape(shape)


def active_runner(in_task: bool = False) -> LocalRunner | ClusterRunner:
    if in_task or hasattr(thread_state, "key"):  # a worker's task must not wait for others
        return LocalRunner(dask.get)
    scheduler = get_scheduler()
    client = getattr(scheduler, "__self__", None)
    return ClusterRunner(client) if isinstance(client, Client) else LocalRunner(scheduler)


def return_freed_memory() -> None:
    """Glibc keeps what tasks have freed in their threads' heaps, where large arrays never go."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


@lru_cache(maxsize=2)
def _blas(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries is slow, so look again only once SciPy has loaded its own."""
    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, as Dask supplies them. Overlapping fits may end in any order."""
    with _blas_lock:
        _blas_limits.append(_blas("scipy.linalg" in sys.modules).limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
