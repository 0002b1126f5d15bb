"""Whether a field holds anomalies, and which of its samples are of a like season."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from ..core.survey import reduce_groups
from .axes import find_dates, find_time
from .dates import CYCLES, cycle_labels, date_parts, follows_previous, natural_cycle
from .periods import counts_years

PROBE_CELLS = 256
FEWEST_IN_A_GROUP = 3
FEWEST_IF_WIDENED = 8
OTHER_YEARS_RATIO = 8  # the most that a climatology from other years is taken to leave
ZERO_MEAN_SHARE = 0.25  # of the cells; the others may have lost samples to a later mask
WIDER = {"month": ("season",), "season": ()}
COARSER = {
    "hour": ("hour", "day", "dayofyear", "month", "season"),
    "day": ("day", "dayofyear", "month", "season"),
    "pentad": ("pentad", "dayofyear", "month", "season"),
    "month": ("month", "season"),
    None: (),
}


def check_cycle(cycle: str | None) -> None:
    if cycle not in (allowed := ("auto", None, *CYCLES, "dayofyear")):
        raise ValueError(f"cycle must be one of {allowed}; got {cycle!r}")


def needs_values(samples: xr.DataArray, cycle: str | None) -> bool:
    """Whether the labels leave it open if the field holds anomalies."""
    is_recorded = samples.attrs.get("anomaly_cycle") in CYCLES
    return cycle == "auto" and not is_recorded and bool(_candidates(samples))


def resolve_cycle(
    samples: xr.DataArray, cycle: str | None, probe: Callable[[], np.ndarray] | None
) -> str | None:
    """The cycle to use, given the ``cycle`` asked for.

    ``samples`` is a template of the field's series, with its attributes. ``probe`` gives the
    (samples.size, m) values of a spread of cells, and is called only if the labels do not tell.
    """
    if cycle != "auto":
        return cycle
    recorded = samples.attrs.get("anomaly_cycle")
    if recorded in CYCLES and not _has_labels(samples, recorded):
        if counts_years(samples) and samples.indexes[find_time(samples)].is_unique:
            return None  # yearly means of anomalies keep the attribute
        raise ValueError(
            f"the field holds anomalies by {recorded}, so its samples are compared by {recorded}, "
            "which needs dates; restore them, or give cycle=None"
        )
    found = recorded if recorded in CYCLES else _detect(samples, probe)
    if found is None or _is_well_filled(samples, found, FEWEST_IN_A_GROUP):
        return found
    # A short or thinned record has too few like samples to compare, so its groups are widened.
    wider = WIDER.get(found, ("month", "season")) if find_dates(samples) is not None else ()
    return next((name for name in wider if _is_well_filled(samples, name, FEWEST_IF_WIDENED)), None)


def _has_labels(samples: xr.DataArray, cycle: str) -> bool:
    has_months = cycle == "month" and _month_numbers(samples) is not None
    return has_months or find_dates(samples) is not None


def _is_well_filled(samples: xr.DataArray, cycle: str, fewest: int) -> bool:
    sizes = np.unique(sample_labels(samples, cycle), return_counts=True)[1]
    return bool(sizes[sizes >= fewest].sum() >= 0.9 * samples.size)


def _detect(samples: xr.DataArray, probe: Callable[[], np.ndarray] | None) -> str | None:
    """The cycle of anomalies that were made elsewhere, by the surest sign that they show."""
    if probe is None or not (candidates := _candidates(samples)):
        return None
    values = probe()
    by_cell = {name: _mean_ratios(values, labels) for name, labels in candidates.items()}
    ratios = {name: np.median(own) for name, own in by_cell.items()}
    near_zero = [name for name in candidates if ratios[name] < OTHER_YEARS_RATIO]
    found = [name for name in candidates if np.mean(by_cell[name] < 1e-3) >= ZERO_MEAN_SHARE]
    found = found or [name for name in near_zero if name in samples.coords]  # left by groupby
    if found or not (values < 0).any():
        return found[0] if found else None
    dry = {name: _on_moving_floors(values, labels) for name, labels in candidates.items()}
    if any(dry.values()):
        return max(dry, key=dry.__getitem__)
    # Skewed anomalies have means near zero, but medians that follow the calendar.
    sides = np.sign(values - np.nanmedian(values, axis=0)) if near_zero else values
    for name in near_zero:
        if np.median(_mean_ratios(sides, candidates[name])) > 1.5 * max(ratios[name], 1):
            return name
    return None


def _candidates(samples: xr.DataArray) -> dict[str, np.ndarray]:
    """The cycles that the record could be anomalies from, finest first, with their labels."""
    dates = find_dates(samples)
    if dates is None or dates.ndim == 0:
        return {} if (months := _month_numbers(samples)) is None else {"month": months}
    years = spread_over(samples, date_parts(dates).year)
    candidates = {name: sample_labels(samples, name) for name in COARSER[natural_cycle(dates)]}
    # Anomalies need more than one year, not merely many days of one month.
    return {
        name: labels
        for name, labels in candidates.items()
        if len(np.unique(years * 10**6 + labels)) >= 1.5 * len(np.unique(labels)) > 1.5
    }


def sample_labels(samples: xr.DataArray, cycle: str | None) -> np.ndarray:
    """Each sample's place in the cycle, flattened; all zero without a cycle."""
    if cycle is None:
        return np.zeros(samples.size, np.int64)
    if (dates := find_dates(samples)) is not None:
        is_counted = cycle == "dayofyear"  # as groupby does it, leap years shift the days
        return spread_over(
            samples, dates.dt.dayofyear.values if is_counted else cycle_labels(dates, cycle)
        )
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


def _mean_ratios(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each cell's squared group means against chance: 0 for anomalies, 1 for noise, more if raw."""
    present = ~np.isnan(values)
    values = np.where(present, values, 0).astype(np.float64)
    counts = reduce_groups(np.add, present.astype(int), labels)
    between = (reduce_groups(np.add, values, labels) ** 2 / counts.clip(1)).sum(axis=0)
    within = (values**2).sum(axis=0) - between
    used = (counts > 0).sum(axis=0)
    varying = within > 1e-12 * between
    if not varying.any():
        return np.array([np.inf])
    return (between * (counts.sum(axis=0) - used))[varying] / (within * used)[varying]


def _on_moving_floors(values: np.ndarray, labels: np.ndarray) -> int:
    """How many values are dry, if each group's sit at a negative level of their own; else 0."""
    groups = np.unique(labels, return_inverse=True)[1]
    floors = reduce_groups(np.fmin, values, groups)
    repeats = reduce_groups(np.add, (values == floors[groups]).astype(int), groups)
    is_dry = repeats >= np.maximum(np.bincount(groups) / 4, 3)[:, None]
    levels = np.sort(np.where(is_dry, floors, np.nan), axis=0)
    distinct = (np.diff(levels, axis=0) > 0).sum(axis=0) + 1
    negative = (levels < 0).sum(axis=0)
    # Rounded values repeat too, but on a few levels that many groups share.
    moving = (negative >= 2) & (distinct > 0.8 * negative) & ~(levels > 0).any(axis=0)
    is_usual = moving.sum() > 0.5 * max((is_dry.sum(axis=0) >= 2).sum(), 0.1 * len(moving))
    return int(repeats[is_dry].sum()) if is_usual else 0
