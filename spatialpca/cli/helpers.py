"""Processes that take small jobs off a local batch. Figures hold the GIL, so threads cannot."""

import gc
import importlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from typing import Any

QUEUED_EACH = 2


class Helpers:
    """They end with ``close``, or with the death of this process."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._watched, self._lifeline = self._context.Pipe(duplex=False)
        self._queues: dict[ProcessPoolExecutor, list[Future]] = {}

    def grow_to(self, count: int) -> None:
        while len(self._queues) < count:
            process = ProcessPoolExecutor(1, self._context, _start, (self._watched,))
            self._queues[process] = [process.submit(_prepare)] * QUEUED_EACH  # full until ready

    def offer(self, function: Callable[..., Any], *arguments: Any) -> Future | None:
        """The call's future, or None if every helper is busy, not yet ready or dead."""
        for process, queue in self._queues.items():
            queue[:] = [future for future in queue if not future.done()]
            if len(queue) < QUEUED_EACH:
                with suppress(BrokenProcessPool):
                    queue.append(process.submit(function, *arguments))
                    return queue[-1]
        return None

    def close(self) -> None:
        self._lifeline.close()
        for process in self._queues:
            process.shutdown()
        self._watched.close()


@cache
def load_libraries() -> None:
    """Figures are cycles, so collections are frequent; they need not search the libraries."""
    for module in (".outcome", "..plot"):
        importlib.import_module(module, __package__)
    gc.freeze()


def _start(lifeline: Any) -> None:
    def exit_when_cut() -> None:
        with suppress(OSError):  # how Windows reports it
            lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_cut, daemon=True).start()


def _prepare() -> None:
    import dask

    dask.config.set(scheduler="synchronous")
    load_libraries()
