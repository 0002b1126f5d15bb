"""Departures from the mean annual cycle."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.messages import warn
from .align import align_to_grid
from .axes import Field, find_dates, find_time, tidy, tie_key_name
from .chunks import samples_first
from .climatology import Plan, remove_climatology
from .dates import CYCLES, cycle_labels, date_parts, decimal_years, natural_cycle
from .groups import Steps
from .periods import as_period, describe_date, describe_span, period_limits, require_dates, within
from .reference import check_same_season, check_same_step
from .units import warn_of_other_units
from .variables import (
    attrs_for_new_values,
    check_field,
    is_series,
    map_variables,
    own_variable,
    with_tie_key,
    without_packing,
)


def anomalies(
    field: Field,
    *,
    detrend: bool = False,
    base_period: tuple[Any, Any] | None = None,
    reference: xr.DataArray | xr.Dataset | None = None,
    cycle: str | None = "auto",
) -> Field:
    """Subtract from each cell its mean for the same time of year. Lazy stays lazy.

    Parameters
    ----------
    field
        A dated DataArray or Dataset, in any calendar.
    detrend
        Also remove each cell's linear trend, fitted with the annual cycle over the whole record.
    base_period
        The first and last year or date of the climatology, such as ``("1991", "2020")``.
    reference
        Take the climatology and the trend from this field, on the same grid and with the same
        time step. New data need the training record's before they are projected.
    cycle
        ``"season"``, ``"month"``, ``"pentad"``, ``"day"``, ``"hour"`` (of a calendar day), or None
        to remove one mean. By default it follows the record's time step.

    Returns
    -------
    The anomalies, with the cycle in ``attrs["anomaly_cycle"]``. Detrended ones carry the input as
    the coordinate ``tie_key_<name>``, by which the robust fits keep tied samples tied.
    """
    check_field(field)
    if reference is not None:
        check_field(reference, "reference")
    if cycle not in ("auto", None, *CYCLES):
        raise ValueError(f"cycle must be 'auto', None or one of {', '.join(CYCLES)}; got {cycle!r}")

    def of_variable(variable: xr.DataArray) -> xr.DataArray:
        if not isinstance(reference, xr.Dataset):
            return _anomalies(variable, reference, detrend, base_period, cycle)
        if variable.name not in reference.data_vars:
            names = ", ".join(map(str, reference.data_vars))
            raise ValueError(f"reference has no variable {variable.name!r}; it has {names}")
        own = own_variable(reference, variable.name)
        return _anomalies(variable, own, detrend, base_period, cycle)

    if isinstance(field, xr.DataArray):
        return of_variable(tidy(field))
    if isinstance(reference, xr.DataArray) and len(field.data_vars) > 1:
        raise TypeError("reference must be a Dataset too, since the field has several variables")
    return map_variables(of_variable, tidy(field), is_series)


def _anomalies(
    field: xr.DataArray, reference: xr.DataArray | None, detrend: bool, period: Any, cycle: Any
) -> xr.DataArray:
    dates = require_dates(field, "anomalies")
    time = find_time(field)
    if time is None:  # a single map, with its date
        one_step = field.expand_dims(find_dates(field).name)  # type: ignore[union-attr]
        return _anomalies(one_step, reference, detrend, period, cycle).squeeze(one_step.dims[0])
    series = samples_first(field, time)
    values = series.data
    source, source_dates = values, dates
    if reference is not None:
        source, source_dates = _reference_series(tidy(reference), field, time)
        if cycle == "auto":
            check_same_season(field, reference, source_dates)
            if "season_months" not in field.attrs:
                check_same_step(values, dates, source, source_dates)
    if cycle == "auto":
        cycle = natural_cycle(source_dates)
        if cycle is None and natural_cycle(dates) is not None:
            raise ValueError("reference is yearly or a single map, so it has no annual cycle")
    plan = _plan(dates, source_dates, cycle, period, detrend)
    if reference is None or detrend:
        _check_length(source_dates, cycle)
    result, values = remove_climatology(values, source, plan)
    output = without_packing(field).copy(
        deep=False, data=xr.Variable(series.dims, result).transpose(*field.dims).data
    )
    removed = cycle or field.attrs.get("anomaly_cycle", "none")
    output.attrs = attrs_for_new_values(field) | {"anomaly_cycle": removed}
    if detrend and tie_key_name(output) not in output.coords:
        return with_tie_key(output, xr.Variable(series.dims, values).transpose(*field.dims))
    return output


def _reference_series(
    reference: xr.DataArray, field: xr.DataArray, time: str
) -> tuple[Any, np.ndarray]:
    """The reference's values, with time first and then the field's cells, and its dates."""
    dates = require_dates(reference, "reference")
    warn_of_other_units(field.attrs.get("units"), reference.attrs.get("units"), "reference")
    grid = field.isel({time: 0}, drop=True)
    own_time = find_time(reference)
    reference = align_to_grid(reference, grid, "reference", loose=True)
    if extra := [dim for dim in reference.dims if dim not in (own_time, *grid.dims)]:
        raise ValueError(f"reference has the dimension {extra[0]!r}, which the field lacks")
    return reference.variable.set_dims({own_time or time: dates.size, **grid.sizes}).data, dates


def _plan(
    dates: np.ndarray, source_dates: np.ndarray, cycle: str | None, period: Any, detrend: bool
) -> Plan:
    labels, source_labels = _labels(dates, cycle), _labels(source_dates, cycle)
    base = source_labels
    if period is not None:
        base = np.where(_in_base_period(source_dates, period), source_labels, -1)
    if cycle in ("day", "hour"):  # a climatology without 29 February lends it the 28th
        one_day = 1 if cycle == "day" else 100
        labels = labels - one_day * ((labels // one_day == 229) & ~np.isin(labels, base))
    if (lacking := ~np.isin(labels, base)).any():
        raise ValueError(
            f"the climatology, from {describe_span(source_dates[base >= 0])}, "
            f"has no {cycle} like that of {describe_date(dates[lacking][0])}"
        )
    years, source_years = decimal_years(dates), decimal_years(source_dates)
    middle = source_years.mean()
    trend = Steps(source_labels, source_years - middle) if detrend else None
    return Plan(Steps(labels, years - middle), Steps(base, source_years - middle), trend)


def _labels(dates: np.ndarray, cycle: str | None) -> np.ndarray:
    return np.zeros(dates.size, dtype=int) if cycle is None else cycle_labels(dates, cycle)


def _in_base_period(dates: np.ndarray, period: Any) -> np.ndarray:
    start, end = as_period(period, "base_period")
    chosen = within(dates, start, end, "base_period")
    first, last = period_limits(start, end, "base_period")
    years = date_parts(dates).year
    if (start is not None and first[0] < years.min()) or (
        end is not None and last[0] > years.max()
    ):
        covered = describe_span(dates[chosen])
        warn(f"the record covers only {covered} of base_period")
    return chosen


def _check_length(dates: np.ndarray, cycle: str | None) -> None:
    _, counts = np.unique(_labels(dates, cycle), return_counts=True)
    if counts.max() == 1:
        raise ValueError(
            f"the record, {describe_span(dates)}, is too short for anomalies: it has each "
            f"{cycle or 'year'} once, so all would be zero; use two years or more, or a reference"
        )
    if 2 * (counts == 1).sum() > counts.size:
        message = f"{(counts == 1).sum()} steps are the only sample of their calendar {cycle}"
        warn(f"{message}, so their anomalies are zero")
