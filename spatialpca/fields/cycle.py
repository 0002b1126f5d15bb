"""Whether a field holds anomalies, and which of its samples are of a like season."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from ..core.survey import reduce_groups
from .axes import find_dates, find_time
from .dates import CYCLES, cycle_labels, follows_previous, natural_cycle

PROBE_CELLS = 256
GROUPBY_COORDINATES = {"month": "month", "dayofyear": "day", "season": "season"}


def check_cycle(cycle: str | None) -> None:
    if cycle is not None and cycle not in ("auto", *CYCLES):
        raise ValueError(f"cycle must be 'auto', None or one of {', '.join(CYCLES)}; got {cycle!r}")


def resolve_cycle(
    samples: xr.DataArray, cycle: str | None, probe: Callable[[], np.ndarray]
) -> str | None:
    """The cycle to use, given the ``cycle`` asked for.

    ``samples`` is a template of the field's series, with its attributes. ``probe`` gives the
    (samples.size, m) values of a spread of cells, and is called only if the labels do not tell.
    """
    if cycle != "auto":
        return cycle
    dates = find_dates(samples)
    if dates is None or dates.size < 4:
        return (
            "month"
            if _month_numbers(samples) is not None
            and _is_centred(probe(), sample_labels(samples, "month"), True)
            else None
        )
    if (recorded := samples.attrs.get("anomaly_cycle")) is not None:
        return recorded if recorded in CYCLES else None
    if (natural := natural_cycle(dates)) is None:
        return None
    hinted = [cycle for name, cycle in GROUPBY_COORDINATES.items() if name in samples.coords]
    # Finest first: daily anomalies have monthly means of zero too.
    candidates = [c for c in CYCLES[CYCLES.index(natural) :: -1] if c != "pentad" or c == natural]
    values = None
    for candidate in candidates:
        labels = sample_labels(samples, candidate)
        # Anomalies need at least two years, not merely many days of one month.
        years = spread_over(samples, dates.dt.year.values)
        if len(np.unique(years * 10**6 + labels)) < 1.5 * len(np.unique(labels)):
            continue
        values = probe() if values is None else values
        if _is_centred(values, labels, candidate in hinted) or _floor_moves(values, labels):
            return candidate
    return None


def sample_labels(samples: xr.DataArray, cycle: str | None) -> np.ndarray:
    """Each sample's place in the cycle, flattened; all zero without a cycle."""
    if cycle is None:
        return np.zeros(samples.size, np.int64)
    if (dates := find_dates(samples)) is not None:
        return spread_over(samples, cycle_labels(dates, cycle))
    if cycle == "month" and (months := _month_numbers(samples)) is not None:
        return months
    raise ValueError(f"samples are compared by {cycle}, which needs dates; the field has none")


def sample_follows(samples: xr.DataArray) -> np.ndarray:
    """Whether each sample is one time step after the one before it."""
    if not samples.ndim:
        return np.zeros(1, bool)
    dates, time = find_dates(samples), find_time(samples)
    if dates is not None and time == samples.dims[-1]:
        return spread_over(samples, follows_previous(dates))
    return np.arange(samples.size) % samples.shape[-1] > 0


def spread_over(samples: xr.DataArray, by_time: np.ndarray) -> np.ndarray:
    """A value for every sample from one for every time."""
    time = find_time(samples)
    shape = [-1 if dim == time else 1 for dim in samples.dims]
    return np.broadcast_to(np.reshape(by_time, shape), samples.shape).ravel()


def _month_numbers(samples: xr.DataArray) -> np.ndarray | None:
    """The months of a record laid out by year and month, or left beside an undated time."""
    if "month" not in samples.coords or samples["month"].dtype.kind not in "iu":
        return None
    months = samples["month"].variable.set_dims(dict(samples.sizes)).values.ravel()
    return months if 1 < len(np.unique(months)) <= samples.size // 2 else None


def _is_centred(values: np.ndarray, labels: np.ndarray, hinted: bool) -> bool:
    """Whether the groups' means are nearer zero than chance would leave them.

    The ratio is about 1 for noise, 0 for anomalies, and far more for a raw field. Where ``groupby``
    has left its coordinate, a climatology from other years is allowed for.
    """
    present = ~np.isnan(values)
    values = np.where(present, values, 0).astype(np.float64)
    counts = reduce_groups(np.add, present.astype(int), labels)
    between = (reduce_groups(np.add, values, labels) ** 2 / counts.clip(1)).sum(axis=0)
    within = (values**2).sum(axis=0) - between
    used = (counts > 0).sum(axis=0)
    varying = within > 1e-12 * between
    if not varying.any():
        return False
    ratio = (between * (counts.sum(axis=0) - used))[varying] / (within * used)[varying]
    return bool(np.median(ratio) < (8.0 if hinted else 1e-3))


def _floor_moves(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether dry spells sit at a negative value of their own in each group, as in anomalies."""
    groups = np.unique(labels, return_inverse=True)[1]
    floors = reduce_groups(np.fmin, values, groups)
    repeats = reduce_groups(np.add, (values == floors[groups]).astype(int), groups)
    is_dry = repeats >= np.maximum(np.bincount(groups) / 4, 3)[:, None]
    levels = np.sort(np.where(is_dry, floors, np.nan), axis=0)
    distinct = (np.diff(levels, axis=0) > 0).sum(axis=0) + 1
    negative = (levels < 0).sum(axis=0)
    # Rounded values repeat too, but on a few levels that many groups share.
    moving = (negative >= 2) & (distinct > 0.8 * negative) & ~(levels > 0).any(axis=0)
    return bool(moving.sum() > 0.5 * max((is_dry.sum(axis=0) >= 2).sum(), 0.1 * len(moving)))
