"""Finding the floors of a field's raw blocks, and cleaning the blocks with them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..core.blocks import gather
from ..core.ties import find_floors, restore_ties
from ..core.work import Workspace
from .axes import find_dates
from .cycle import spread_over
from .dates import day_numbers
from .source import Source


class Ties(NamedTuple):
    """How samples are tied, with ``groups`` and ``times`` for every sample, empty or not."""

    groups: np.ndarray
    times: np.ndarray  # from the origin
    origin: float
    floors: np.ndarray | None = None  # (3, groups, raw columns)


def sample_ties(samples: xr.DataArray, groups: np.ndarray, origin: float | None = None) -> Ties:
    """Without floors yet. Times count from ``origin``, by default the middle of the record."""
    dates = find_dates(samples)
    times = np.arange(samples.size) if dates is None else spread_over(samples, day_numbers(dates))
    origin = float(times.mean()) if origin is None else origin
    return Ties(groups, times - origin, origin)


def with_floors(
    work: Workspace, source: Source, ties: Ties, probe: Callable[[], np.ndarray]
) -> Ties:
    """Search every cell if the field has keys, or if a spread of cells shows floors."""
    if not source.has_tie_keys and np.isnan(_floors(probe(), ties.groups, ties.times)).all():
        return ties
    tasks = [work.task(_block_floors, block, ties.groups, ties.times) for block in source.blocks]
    (floors,) = gather(work, tasks, source.edges, "Finding ties")
    return ties if np.isnan(floors).all() else ties._replace(floors=floors)


def _values_and_keys(raw: np.ndarray, n_samples: int) -> tuple[np.ndarray, np.ndarray | None]:
    return raw[:n_samples], raw[n_samples:] if len(raw) > n_samples else None


def _floors(raw: np.ndarray, groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    return find_floors(*_values_and_keys(raw, len(groups)), groups, times)


def _block_floors(*arguments: np.ndarray) -> tuple[np.ndarray]:
    return (_floors(*arguments),)


def clean_block(
    raw: np.ndarray,
    cells: np.ndarray | None,
    floors: np.ndarray | None,
    rows: np.ndarray | None,
    groups: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """A raw block's chosen cells and rows (None for all), with ties restored."""
    if cells is not None:
        raw, floors = raw.compress(cells, axis=1), None if floors is None else floors[..., cells]
    values = restore_ties(*_values_and_keys(raw, len(groups)), floors, groups, times)
    return values if rows is None else values.take(rows, axis=0)


def tied_block(raw: np.ndarray, labels: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A raw block with its own floors found and its ties restored, in one step."""
    groups = np.unique(labels, return_inverse=True)[1]
    return clean_block(raw, None, _floors(raw, groups, times), None, groups, times)
