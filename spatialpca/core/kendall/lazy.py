"""The whole tau matrix as a lazy Dask array."""

import uuid
from itertools import combinations_with_replacement
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from .ranks import Groups, rank
from .tau import Form, tile

Ranks = tuple[np.ndarray, Groups]


def rank_panel(block: np.ndarray, labels: np.ndarray, first_cell: int) -> Ranks:
    if (infinite := np.isinf(block)).any():
        sample, cell = np.argwhere(infinite)[0]
        raise ValueError(
            f"the field has infinite values ({infinite.sum()} or more), as at sample {sample} of "
            f"cell {first_cell + cell}; set them to NaN to treat them as gaps"
        )
    return rank(block, labels), Groups(labels)


def tau_array(panels: list[Any], edges: np.ndarray) -> da.Array:
    """From the tasks of `rank_panel`. A tile below the diagonal mirrors the one above."""
    name = f"kendall-tau-{uuid.uuid4().hex}"
    layer: dict[Any, Any] = {}
    for i, j in combinations_with_replacement(range(len(panels)), 2):
        if i == j:
            layer[name, i, i] = (_tau, panels[i].key)
        else:
            layer[name, i, j] = (_tau, panels[i].key, panels[j].key)
            layer[name, j, i] = (np.transpose, (name, i, j))
    graph = HighLevelGraph.from_collections(name, layer, dependencies=panels)
    chunks = tuple(np.diff(edges).tolist())
    return da.Array(graph, name, (chunks, chunks), meta=np.empty((0, 0), np.float32))


def _tau(rows: Ranks, columns: Ranks | None = None) -> np.ndarray:
    return tile(rows[0], (columns or rows)[0], rows[1], Form.TAU)
