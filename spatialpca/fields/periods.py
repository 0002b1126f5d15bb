"""Choosing time steps by their dates, in any calendar."""

import re
from typing import Any

import numpy as np
import xarray as xr

from ..core.messages import warn
from .align import as_indexer
from .axes import Field, bounds_name, find_dates, find_time, tidy
from .dates import Dates, calendar_of, date_parts, day_numbers, period_numbers, step_in_days
from .time_units import decode_numbers
from .variables import check_field

_DATE = re.compile(
    r"(\d{1,4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d)[.\d]*)?)?Z?)?)?)?"
    r"|(\d{4})(\d\d)(\d\d)?"
)
_EARLIEST, _LATEST = (0, 1, 1, 0, 0, 0), (9999, 12, 31, 23, 59, 59)
_PERIOD_DAYS = {"day": 1, "month": 30.4}


def select_time(field: Field, start: Any = None, end: Any = None) -> Field:
    """The steps from ``start`` to ``end``, both included.

    Each is a year, a date, text such as ``"1991"``, ``"1991-06"`` or ``"1991-06-15"``, or None for
    no limit. A partial date stands for its whole year, month or day.
    """
    check_field(field)
    field = tidy(field)
    if start is None and end is None:
        return field
    dates = require_dates(field, "selecting a period")
    chosen = within(dates, start, end, "the period")
    time = find_time(field)
    return field if time is None else field.isel({time: as_indexer(np.flatnonzero(chosen))})


def require_dates(field: xr.DataArray | xr.Dataset, purpose: str) -> np.ndarray:
    """The dates of a tidy field, for a step that needs them. Plain years count as dates."""
    if (dates := find_dates(field)) is not None:
        if dates.size == 0:
            raise ValueError(f"{purpose} needs dates, but the field has no time steps")
        _warn_of_lost_bounds(field, dates)
        return np.atleast_1d(dates.values)
    time = find_time(field)
    if time is None:
        dims = ", ".join(map(str, field.dims))
        raise ValueError(f"{purpose} needs a time axis, and there is none among ({dims})")
    if counts_years(field):
        return decode_numbers(field[time].values - 1, "years since 0001-01-01", "noleap")
    units = field[time].attrs.get("units")
    cause = f"has the units {units!r}, which cannot be decoded" if units else "holds none"
    raise ValueError(f"{purpose} needs dates, but the time axis {time!r} {cause}")


def _warn_of_lost_bounds(field: xr.DataArray | xr.Dataset, dates: xr.DataArray) -> None:
    """Dates alone cannot tell a month's end from the next one's start, so nothing is moved."""
    bounds = bounds_name(dates.variable)
    if bounds is None or (isinstance(field, xr.Dataset) and bounds in field.variables):
        return
    _, month, day, second = date_parts(dates)
    is_like_cesm = calendar_of(dates) == "noleap" or (month[0], month[-1]) == (2, 1)
    if is_like_cesm and (day == 1).all() and not second.any():
        warn(
            f"the field has lost its time bounds, {bounds!r}, and may date each month by its end, "
            "as CESM does; if so, all is a month late: use open_field, or pass the whole Dataset"
        )


def within(dates: Dates, start: Any, end: Any, what: str) -> np.ndarray:
    """True for the dates in a period, which must hold some."""
    first, last = (_as_number(*limit) for limit in period_limits(start, end, what))
    year, month, day, second = date_parts(dates)
    numbers = _as_number(year, month, day, 0, 0, second)
    chosen = (numbers >= first) & (numbers <= last)
    if not chosen.any():
        asked = f"{start or 'the start'} to {end or 'the end'}"
        raise ValueError(f"{what} {asked} is outside the record, {describe_span(dates)}")
    return chosen


def period_limits(start: Any, end: Any, what: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The first and last second of a period, each as year, month, day, hour, minute, second."""
    first, last = _parse(start, _EARLIEST, what), _parse(end, _LATEST, what)
    if first > last:
        raise ValueError(f"{what} starts at {start}, after its end at {end}")
    return first, last


def as_period(period: Any, what: str) -> tuple[Any, Any]:
    if isinstance(period, slice):
        return period.start, period.stop
    if not isinstance(period, tuple | list) or len(period) != 2:
        raise ValueError(f"{what} must be a start and an end, as in (1991, 2020); got {period!r}")
    return period[0], period[1]


def describe_date(date: Any) -> str:
    return str(date)[:16].replace("T", " ").removesuffix(" 00:00")


def describe_span(dates: Dates) -> str:
    values = np.asarray(dates)
    return f"{describe_date(values.min())} to {describe_date(values.max())}"


def in_time_order(field: xr.DataArray, where: str, file_step: float | None = None) -> xr.DataArray:
    """A dated field in order, with each date once; the first of a repeated date is kept.

    ``file_step`` is the step, in days, within one of the files from which the field was joined.
    """
    time, dates = find_time(field), find_dates(field)
    if time is None or dates is None:
        return field
    _, first = np.unique(_step_numbers(dates, file_step), return_index=True)
    repeats = np.delete(dates.values, first)
    if repeats.size > 1 and 2 * repeats.size >= first.size:
        raise ValueError(
            f"{where}: {repeats.size} dates occur more than once, from {describe_span(repeats)}; "
            "open members or versions one by one, and join them on a new dimension"
        )
    if repeats.size:
        more = f" (and {repeats.size - 1} more)" if repeats.size > 1 else ""
        message = f"{where}: {describe_date(repeats[0])}{more} occurs twice; the first is kept"
        warn(message)
    is_tidy = np.array_equal(first, np.arange(dates.size))
    return field if is_tidy else field.isel({time: as_indexer(first)})


def _step_numbers(dates: Dates, file_step: float | None) -> np.ndarray:
    """Equal for the same step, even if one file dates a month the 1st and another the 15th."""
    days = day_numbers(dates)
    distinct, first = np.unique(days, return_index=True)
    if (steps := np.diff(distinct)).size < 2:
        return days
    # Files of different hours can make one record, so only a monthly step is taken from a file.
    step = file_step if file_step and file_step > 25 else np.median(steps)
    for period, length in _PERIOD_DAYS.items():
        if abs(step / length - 1) < 0.1 and steps.min() < 0.6 * length:
            numbers = period_numbers(dates, period)
            if np.unique(numbers[first], return_counts=True)[1].max() == 2:
                return numbers
    return days


def shared_labels(first: xr.DataArray, second: xr.DataArray) -> list[np.ndarray]:
    """Labels for two series' steps, equal in the same month or day however that is stamped."""
    dates = [require_dates(series, "matching two series") for series in (first, second)]
    step = min(step_in_days(own) or 0 for own in dates)
    period = "month" if step > 25 else "day" if step > 0.9 else "second"
    if step > 300 and any(find_dates(series) is None for series in (first, second)):
        period = "year"
    labels = [period_numbers(own, period) for own in dates]
    is_distinct = all(np.unique(own).size == own.size for own in labels)
    return labels if is_distinct else [period_numbers(own, "second") for own in dates]


def has_dates(field: xr.DataArray) -> bool:
    return find_dates(field) is not None or counts_years(field)


def counts_years(field: xr.DataArray | xr.Dataset) -> bool:
    """Whether the time axis holds plain years."""
    time = find_time(field)
    if time not in field.coords:
        return False
    axis = field[time]
    if axis.dtype.kind not in "fiu" or axis.size == 0:
        return False
    names = ("year", "years", "yr", "a", "year a.d.", "yyyy")
    units = str(axis.attrs.get("units", "")).lower()
    if units in names or str(axis.name).lower() in names:
        return bool(axis.values.min() >= 1)
    return not units and bool(axis.values.min() >= 800 and axis.values.max() <= 3000)


def _parse(date: Any, defaults: tuple[int, ...], what: str) -> tuple[int, ...]:
    if date is None:
        return defaults
    text = str(date.values if isinstance(date, xr.DataArray) else date).strip()
    match = _DATE.fullmatch(text)
    parts = [int(part) for part in match.groups() if part is not None] if match else []
    limits = zip(parts, _EARLIEST, _LATEST, strict=False)
    if not parts or not all(low <= part <= high for part, low, high in limits):
        raise ValueError(f"{what} takes dates such as 1991, 1991-06 or 1991-06-15; got {text!r}")
    return (*parts, *defaults[len(parts) :])


def _as_number(year: Any, month: Any, day: Any, hour: Any, minute: Any, second: Any) -> Any:
    return ((year * 100 + month) * 100 + day) * 86_400 + hour * 3600 + minute * 60 + second
