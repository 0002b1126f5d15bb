"""Settings that say how work is run. None of them changes an answer."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from dask.utils import parse_bytes

SMALLEST_BUDGET = 1_000_000


@dataclass(frozen=True)
class Options:
    memory: int | None = None
    scratch: Path | None = None
    checkpoint: Path | None = None
    progress: bool = True


_current = Options()


def get_options() -> Options:
    return _current


class set_options:
    """Set how work is run, for the process or within a ``with`` block.

    Parameters
    ----------
    memory
        The budget for working data, in bytes or as text such as ``"4GB"``; on a cluster, for
        each worker. By default half of the machine's, the container's or a worker's limit.
    scratch
        A folder for what does not fit the budget; by default the system's temporary folder.
        On a cluster, name one only if every worker sees it.
    checkpoint
        A folder in which a fit keeps its finished work, so that it resumes when run again.
    progress
        Whether long work shows a progress bar.
    """

    def __init__(self, **changes: Any) -> None:
        global _current
        unknown = changes.keys() - vars(_current).keys()
        if unknown:
            raise TypeError(f"unknown option {min(unknown)!r}; use {', '.join(vars(_current))}")
        if changes.get("memory") is not None:
            changes["memory"] = _parse_memory(changes["memory"])
        for name in ("scratch", "checkpoint"):
            if changes.get(name) is not None:
                changes[name] = Path(os.fspath(changes[name])).expanduser().absolute()
        self._previous = _current
        _current = replace(_current, **changes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        global _current
        _current = self._previous


def _parse_memory(memory: str | float) -> int:
    try:
        size = parse_bytes(memory)
    except (ValueError, AttributeError, OverflowError):
        size = 0
    if size < SMALLEST_BUDGET:
        raise ValueError(f"memory must be a size of at least 1MB, such as '4GB'; got {memory!r}")
    return size
