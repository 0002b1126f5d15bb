"""Seeded runs as Dask tasks, and what an experiment returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..analysis.common import check_count
from ..core.work import Workspace

MOST_RUNS = 10_000


class Report(NamedTuple):
    """An experiment's tables and figures, by the stems of their files. The main table is first."""

    tables: dict[str, pd.DataFrame]
    figures: dict[str, Figure]


def repeat(
    one_run: Callable[[tuple[int, int]], np.ndarray], runs: int, seed: int, label: str
) -> np.ndarray:
    """Stack the values of ``one_run((seed, run))``, so no value depends on where it was made."""
    if check_count("runs", runs) > MOST_RUNS:
        raise ValueError(f"runs must be from 1 to {MOST_RUNS}; got {runs}")
    seed = check_count("seed", seed, lowest=0)
    with Workspace() as work:
        tasks = [work.task(one_run, (seed, run)) for run in range(runs)]
        # Small fits hold the GIL, so local threads would only take turns; a cluster scales.
        return np.stack(work.compute(tasks, label, task_bytes=work.budget))


def summarise(values: np.ndarray, levels: dict[str, Any], names: list[str]) -> pd.DataFrame:
    """The mean and standard deviation over runs of (run, *levels, name) values."""
    rows = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    values = values.reshape(len(values), len(rows), len(names))
    columns: dict[str, np.ndarray] = {}
    for name, by_run in zip(names, np.moveaxis(values, -1, 0), strict=True):
        columns |= {name: by_run.mean(axis=0), f"{name}_sd": pd.DataFrame(by_run).std().values}
    return pd.DataFrame(columns, rows).assign(runs=len(values)).reset_index()
