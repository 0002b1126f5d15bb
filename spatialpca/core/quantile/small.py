"""A small field is one block, whose hundreds of short steps are not worth scheduling."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..blocks import BYTES_PER_WORKING_VALUE, Matrix
from ..work import Handle, Workspace

LARGEST_VALUES = 1_000_000  # here a step takes about as long as Dask takes to schedule it


class Immediate(Workspace):
    """A workspace whose tasks are plain calls."""

    def task(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return function(*arguments)

    def compute(self, tasks: Sequence[Handle], label: str, task_bytes: int = 0) -> list[Any]:
        return list(tasks)


def is_small(work: Workspace, matrix: Matrix) -> bool:
    most = min(LARGEST_VALUES, work.task_budget // BYTES_PER_WORKING_VALUE)
    return matrix.n_samples * matrix.n_cells <= most and not (work.on_cluster or work.checkpointing)


def as_one_block(work: Workspace, matrix: Matrix) -> Matrix:
    block = np.concatenate(work.compute(matrix.blocks, "Reading"), axis=1)
    return replace(matrix, blocks=[block], edges=matrix.edges[[0, -1]])
