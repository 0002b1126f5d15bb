"""Calendar arithmetic that is the same for NumPy dates and for every cftime calendar."""

from typing import NamedTuple

import numpy as np
import xarray as xr

CYCLES = ("season", "month", "pentad", "day", "hour")

Dates = xr.DataArray | np.ndarray

_DAYS_BEFORE_MONTH = np.cumsum([0, 0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])


class DateParts(NamedTuple):
    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    second: np.ndarray  # of the day


def date_parts(dates: Dates) -> DateParts:
    values = _values(dates)
    if values.dtype.kind != "M":
        rows = [(d.year, d.month, d.day, d.hour * 3600 + d.minute * 60 + d.second) for d in values]
        return DateParts(*np.array(rows, dtype=np.int64).reshape(-1, 4).T)
    months, days = values.astype("M8[M]"), values.astype("M8[D]")
    year, month = np.divmod(months.astype(np.int64), 12)
    second = (values - days).astype("m8[s]").astype(np.int64)
    return DateParts(year + 1970, month + 1, (days - months).astype(np.int64) + 1, second)


def day_numbers(dates: Dates) -> np.ndarray:
    """Days, with their fraction, from an origin that depends only on the calendar."""
    values = _values(dates)
    if values.dtype.kind == "M":
        return values.astype("M8[s]").astype(np.int64) / 86_400 + 2_440_588  # as cftime counts
    return np.array(
        [d.toordinal() + (d.hour * 3600 + d.minute * 60 + d.second) / 86_400 for d in values]
    )


def decimal_years(dates: Dates) -> np.ndarray:
    """Years with their fraction, which is the same for a calendar day in every year."""
    year, month, day, second = date_parts(dates)
    return year + (_DAYS_BEFORE_MONTH[month] + day - 1 + second / 86_400) / 365


def calendar_of(dates: Dates) -> str:
    return getattr(np.asarray(dates).flat[0], "calendar", "proleptic_gregorian")


def step_in_days(dates: Dates) -> float | None:
    """The record's usual step, whatever its breaks; None for a single date."""
    return _usual_step(day_numbers(dates))


def natural_cycle(dates: Dates) -> str | None:
    """The calendar groups that suit the record's step; None for a yearly record.

    Records finer than a day get "hour", an hour of a calendar day, which holds the daily cycle too.
    """
    step = step_in_days(dates)
    if step is None or step > 300:
        return None
    return "month" if step > 25 else "pentad" if step > 4.5 else "day" if step > 0.9 else "hour"


def cycle_labels(dates: Dates, cycle: str) -> np.ndarray:
    """Each date's place in the year, as an integer that leap years do not shift.

    Seasons are 1 (DJF) to 4, months 1 to 12, pentads 1 to 73, days MMDD and hours MMDDHH.
    """
    if cycle not in CYCLES:
        raise ValueError(f"cycle must be one of {', '.join(CYCLES)}; got {cycle!r}")
    _, month, day, second = date_parts(dates)
    if cycle == "season":
        return month % 12 // 3 + 1
    if cycle == "month":
        return month
    if cycle == "pentad":
        if calendar_of(dates) == "360_day":
            return ((month - 1) * 30 + day - 1) // 5 + 1
        return (_DAYS_BEFORE_MONTH[month] + day - 1) // 5 + 1  # 29 February is in the twelfth
    return month * 100 + day if cycle == "day" else (month * 100 + day) * 100 + second // 3600


def period_numbers(dates: Dates, period: str) -> np.ndarray:
    """A number for each date's "year", "month", "day" or "second", the same in every calendar."""
    year, month, day, second = date_parts(dates)
    months = year * 100 + month
    days = months * 100 + day
    return {"year": year, "month": months, "day": days, "second": days * 86_400 + second}[period]


def follows_previous(dates: Dates) -> np.ndarray:
    """True where a sample is one regular step after the one before it."""
    days = day_numbers(dates)
    follows = np.zeros(days.size, dtype=bool)
    if (step := _usual_step(days)) is not None:
        follows[1:] = np.abs(np.diff(days) / step - 1) < 0.35  # months and pentads vary in length
    return follows


def _usual_step(days: np.ndarray) -> float | None:
    steps = np.sort(np.diff(np.unique(days)))
    # Below the median: in a record of two-month seasons, half of the steps are breaks.
    return float(steps[steps.size // 4]) if steps.size else None


def _values(dates: Dates) -> np.ndarray:
    values = np.atleast_1d(np.asarray(dates))
    if values.dtype.kind == "M" and np.isnat(values).any():
        raise ValueError(f"the time axis has no date at step {np.isnat(values).argmax()}")
    return values
