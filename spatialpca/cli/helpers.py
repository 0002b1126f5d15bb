"""Processes that take small jobs off a local batch. Figures hold the GIL, so threads cannot."""

import importlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any

QUEUED_EACH = 2


class Helpers:
    """Started by ``wake``, and ended by ``close`` or by the death of this process."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: ProcessPoolExecutor | None = None
        self._futures: list[Future] = []

    def wake(self) -> None:
        if self._count > 0 and self._pool is None:
            context = multiprocessing.get_context("spawn")
            watched, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(self._count, context, _start, (watched,))
            self._loading = [self._pool.submit(_load_libraries) for _ in range(self._count)]

    def offer(self, function: Callable[..., Any], *arguments: Any) -> Future | None:
        """The call's future, or None if the helpers are busy, not yet ready or dead."""
        self.wake()
        if self._pool is None:
            return None
        self._futures = [future for future in self._futures if not future.done()]
        if len(self._futures) >= QUEUED_EACH * sum(future.done() for future in self._loading):
            return None
        with suppress(BrokenProcessPool):
            self._futures.append(self._pool.submit(function, *arguments))
            return self._futures[-1]
        return None

    def close(self) -> None:
        if self._pool is not None:
            self._lifeline.close()
            self._pool.shutdown()


def _start(lifeline: Any) -> None:
    def exit_when_cut() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_cut, daemon=True).start()


def _load_libraries() -> None:
    for module in ("..plot", ".outcome"):
        importlib.import_module(module, __package__)
    importlib.import_module("dask").config.set(scheduler="synchronous")
