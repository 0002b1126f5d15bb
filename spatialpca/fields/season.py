"""One map a year: the mean, sum, maximum or minimum over some months."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..core.messages import warn
from .axes import Field, find_time, tidy, tie_key_name
from .chunks import samples_first
from .groups import Statistic, Steps, Summary, float_type, summaries, weighted_sum
from .months import Seasons, find_seasons, parse_months
from .periods import in_time_order, require_dates
from .streaming import Passes, block_cells, chunk_bytes
from .variables import (
    attrs_for_new_values,
    check_field,
    is_series,
    map_variables,
    with_tie_key,
    without_packing,
)

# The share of a season that must have data. A gap may hide most of a total, or the extreme.
COVERAGE = {"mean": 0.8, "sum": 1.0, "max": 1.0, "min": 1.0}


def seasonal(
    field: Field,
    months: str | int | Iterable[int],
    how: str = "mean",
    *,
    min_coverage: float | None = None,
) -> Field:
    """Reduce a season of each year to one map. Lazy stays lazy.

    Parameters
    ----------
    field
        A dated DataArray or Dataset, in any calendar.
    months
        Initials (``"DJF"``, ``"JJAS"``), numbers (``[12, 1, 2, 3]``, ``8``), a month's name, or
        ``"annual"``. A season that crosses New Year belongs to the year in which it ends.
    how
        ``"mean"``, in which months weigh by their length, ``"sum"``, ``"max"`` or ``"min"``.
    min_coverage
        The share of a season for which a cell needs data, or else is NaN: by default 0.8 for the
        mean and 1 for the others. A sum with gaps is scaled up to the whole season.

    Returns
    -------
    A map for each complete season, dated the first day that it has in its year.
    ``attrs["seasons_dropped"]`` counts the incomplete ones.
    """
    check_field(field)
    if how not in COVERAGE:
        raise ValueError(f"how must be one of {', '.join(COVERAGE)}; got {how!r}")
    coverage = COVERAGE[how] if min_coverage is None else min_coverage
    if not 0 < coverage <= 1:
        raise ValueError(f"min_coverage must be above 0 and at most 1; got {coverage}")
    of_variable = partial(_seasonal, months=parse_months(months), how=how, coverage=coverage)
    if isinstance(field, xr.DataArray):
        return of_variable(tidy(field))
    return map_variables(of_variable, tidy(field), is_series)


def _seasonal(field: xr.DataArray, months: list[int], how: str, coverage: float) -> xr.DataArray:
    field = in_time_order(field, "the field")
    seasons = find_seasons(require_dates(field, "seasonal"), months, coverage)
    time = find_time(field)
    if time is None:
        raise ValueError("seasonal needs a time axis; the field is a single map")
    if seasons.broken_years:
        years = ", ".join(map(str, seasons.broken_years[:5]))
        count = len(seasons.broken_years)
        warn(f"{count} seasons lack time steps, and are dropped: {years}")

    def reduced(variable: xr.DataArray, seasons: Seasons = seasons) -> xr.Variable:
        series = samples_first(variable, time)
        maps = _reduce(series.data, seasons, how, coverage)
        return xr.Variable(series.dims, maps).transpose(*variable.dims)

    along = [name for name, c in field.coords.variables.items() if time in c.dims]
    keys = reduced(field[tie_key_name(field)]) if tie_key_name(field) in along else None
    is_anomaly = "anomaly_cycle" in field.attrs or {"month", "dayofyear"} & set(field.coords)
    has_leap_days = seasons.leap_days[seasons.of_step >= 0].any()
    if is_anomaly and has_leap_days and how in ("mean", "sum") and keys is None:
        # Anomalies of wholly dry seasons are equal but for the leap day, so that is left out.
        common = seasons._replace(weights=seasons.weights - seasons.leap_days)
        keys = reduced(field, common)
    attrs = attrs_for_new_values(field)
    attrs |= {"season_months": ",".join(map(str, months)), "season_statistic": how}
    attrs["seasons_dropped"] = seasons.n_dropped
    if "anomaly_cycle" in attrs:
        attrs["anomaly_cycle"] = "none"
    output = xr.DataArray(
        reduced(field), field.drop_vars(along).coords, name=field.name, attrs=attrs
    )
    output.encoding = without_packing(field).encoding
    output = output.assign_coords({time: (time, seasons.dates)})
    return output if keys is None else with_tie_key(output, keys)


def _reduce(series: Any, seasons: Seasons, how: str, coverage: float) -> Any:
    weights = seasons.weights if how == "mean" else np.sign(seasons.weights)
    lengths = np.bincount(seasons.of_step + 1, weights)[1:] + seasons.absent_steps
    dtype = float_type(series.dtype)
    steps = Steps(seasons.of_step, weights)
    finish = partial(_finish, how=how, lengths=lengths, coverage=coverage, dtype=dtype)
    if not isinstance(series, da.Array):
        return finish(dict(summaries(series, steps, _statistic(how))))
    passes = Passes("seasonal", series, steps, lengths, how, coverage)
    # A chunk that two batches of seasons share is read twice, so batches are long.
    per_batch = max(chunk_bytes() // (8 * block_cells(series)), 1)
    in_a_chunk = -(-lengths.size * series.chunksize[0] // len(series))
    per_batch = max(per_batch, in_a_chunk)
    batches = np.split(np.arange(lengths.size), range(per_batch, lengths.size, per_batch))
    blocks = {}
    for i, batch in enumerate(batches):
        chosen = steps.only(batch)
        for place in np.ndindex(series.numblocks[1:]):
            totals = passes.summarise(series, place, chosen, _statistic(how))
            blocks[i, *place] = passes.task(finish, totals)
    return passes.array("seasons", blocks, (tuple(map(len, batches)), *series.chunks[1:]), dtype)


def _statistic(how: str) -> Statistic:
    if how in ("mean", "sum"):
        return Statistic(_weighted_total)
    extreme = np.fmax if how == "max" else np.fmin
    return Statistic(partial(_extreme, extreme), partial(_merge_extremes, extreme))


def _weighted_total(values: np.ndarray, weights: np.ndarray) -> Summary:
    gaps = np.isnan(values)
    if not gaps.any():
        return weights.sum(), weighted_sum(weights, values)
    return weighted_sum(weights, ~gaps), weighted_sum(weights, np.where(gaps, 0, values))


def _extreme(extreme: np.ufunc, values: np.ndarray, weights: np.ndarray) -> Summary:
    gaps = np.isnan(values)
    count = len(values) - (gaps.sum(axis=0, dtype=np.int32) if gaps.any() else 0)
    return count, extreme.reduce(values, axis=0)


def _merge_extremes(extreme: np.ufunc, first: Summary, second: Summary) -> Summary:
    return first[0] + second[0], extreme(first[1], second[1])


def _finish(
    totals: Mapping[int, Summary], *, how: str, lengths: np.ndarray, coverage: float, dtype: Any
) -> np.ndarray:
    maps = []
    for season, (present, value) in sorted(totals.items()):
        present = np.where(present >= coverage * lengths[season] - 1e-9, present, np.nan)
        if how == "mean":
            value = value / present
        elif how == "sum":
            value = value * (lengths[season] / present)
        maps.append(np.where(np.isnan(present), np.nan, value).astype(dtype))
    return np.stack(maps)
