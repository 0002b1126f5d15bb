"""Dask graphs that pass over a field chunked by time without holding it.

Dask keeps a chunk until its last user has run, so a chunk that serves both a climatology and its
own anomalies would stay in memory, and with it the whole field. Here each task reads its chunk
for itself, and sums grow along chains, so that reading cannot run ahead of summing.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from ..core.staging import chunk_nbytes, largest_chunks
from ..core.work import memory_budget
from .groups import Statistic, Steps, Summary, summaries

Index = tuple[int, ...]
Summaries = dict[int, Summary]

LARGEST_CHUNK = 32_000_000
# A task is repeated inside its users only if they are few and it is near the source's output.
MOST_USERS = 4
DEEPEST_COPY = 8


def chunk_bytes() -> int:
    """The size at which chunks are made."""
    return min(LARGEST_CHUNK, memory_budget() // 16)


def time_slices(array: da.Array) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *array.chunks[0]]).tolist())]


def block_cells(array: da.Array) -> int:
    return int(np.prod(array.chunksize[1:]))


class Passes:
    """A graph under construction. Time is the first axis of its arrays."""

    def __init__(self, label: str, *identity: Any) -> None:
        self._name = f"{label}-{tokenize(memory_budget(), *identity)}"
        self._tasks: dict[Any, Any] = {}
        self._users: Counter[Any] = Counter()
        self._sources: set[str] = set()
        self._largest: Mapping[str, Any] = {}  # the chunks of the arrays read

    def task(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (self._name, len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def read(self, array: da.Array, index: Index) -> Any:
        """An argument for a task, which makes that task read the chunk itself."""
        if array.name not in self._sources:
            self._sources.add(array.name)
            self._largest = max(self._largest, largest_chunks(array), key=chunk_nbytes)
            graph = dict(da.optimize(array.dask, array.__dask_keys__()))
            self._tasks |= graph
            for node in graph.values():
                self._users.update(getattr(node, "dependencies", ()))
        return self._copy((array.name, *index), DEEPEST_COPY)

    def summarise(
        self, array: da.Array, place: Index, steps: Steps, statistic: Statistic, *extra: Any
    ) -> TaskRef:
        """The summaries of the groups in ``steps``, for one block of cells."""
        slices = time_slices(array)
        starts = [rows.start for rows in slices]
        used = np.unique(np.searchsorted(starts, np.flatnonzero(steps.groups >= 0), "right") - 1)
        size = 16 * block_cells(array) * np.unique(steps.groups).size
        n_chains = max(min(used.size // 4, memory_budget() // 8 // size), 1)
        ends = []
        for chain in np.array_split(used, n_chains):
            state: Any = None
            for i in chain.tolist():
                block = self.read(array, (i, *place))
                step = partial(_advance, steps.part(slices[i]), statistic)
                state = self.task(step, state, block, *extra)
            ends.append(state)
        return reduce(partial(self.task, partial(_merge, statistic)), ends)

    def array(self, label: str, blocks: Mapping[Index, TaskRef], chunks: Any, dtype: Any) -> Any:
        """A Dask array of finished tasks. Add no task afterwards."""
        name = f"{label}-{tokenize(self._name)}"
        layer = {(name, *i): Alias((name, *i), block.key) for i, block in blocks.items()}
        graph = HighLevelGraph(
            {self._name: self._tasks, name: layer}, {self._name: set(), name: {self._name}}
        )
        graph.layers[self._name].collection_annotations = self._largest
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def _copy(self, key: Any, depth: int) -> Any:
        node = self._tasks.get(key)
        is_cheap = depth > 0 and self._users[key] <= MOST_USERS
        # A cluster's peer-to-peer rechunk is tied to its own tasks.
        if not is_cheap or not isinstance(node, Task | Alias) or "p2p" in str(key):
            return TaskRef(key)
        if isinstance(node, Alias):
            return self._copy(node.target, depth - 1)
        inputs = {name: self._copy(name, depth - 1) for name in node.dependencies}
        return node.substitute({n: copy for n, copy in inputs.items() if isinstance(copy, Task)})


def _advance(
    steps: Steps, statistic: Statistic, state: Summaries | None, block: np.ndarray, *extra: Any
) -> Summaries:
    state = dict(state or {})  # the untouched groups are shared, not copied
    for group, summary in summaries(block, steps, statistic, *extra):
        state[group] = statistic.merge(state[group], summary) if group in state else summary
    return state


def _merge(statistic: Statistic, first: Summaries, second: Summaries) -> Summaries:
    both = {group: statistic.merge(first[group], second[group]) for group in first.keys() & second}
    return first | second | both
