"""Decoding of numeric time axes, including the units that xarray leaves alone."""

import re
import warnings
from datetime import timedelta

import cftime
import numpy as np
import xarray as xr

_MONTHS_SINCE = re.compile(
    r"(?:common_|calendar_)?(month|year)s? since (\d+)(?:-(\d+))?(?:-(\d+))?", re.I
)
_CALENDAR_NAMES = {"360": "360_day", "365": "noleap", "366": "all_leap", "no_leap": "noleap"}
# Dates written as digits, and what makes YYYYMMDD of them.
_DIGIT_UNITS = {
    "day as %y%m%d.%f": (1, 0),
    "yyyymmdd": (1, 0),
    "month as %y%m.%f": (100, 1),
    "yyyymm": (100, 1),
}


def decode_times(variable: xr.Variable) -> xr.Variable | None:
    """The numbers as dates, or None where their units do not say which dates they are."""
    units = str(variable.attrs.get("units", "")).strip()
    if variable.dtype.kind not in "fiu" or not (
        " since " in units or units.lower() in _DIGIT_UNITS
    ):
        return None
    calendar = str(variable.attrs.get("calendar", "standard")).lower()
    try:
        dates = decode_numbers(variable.values, units, _CALENDAR_NAMES.get(calendar, calendar))
    except (ValueError, OverflowError):
        return None
    stale = ("units", "calendar", "actual_range", "_FillValue", "missing_value")
    attrs = {key: value for key, value in variable.attrs.items() if key not in stale}
    return xr.Variable(variable.dims, dates, attrs)


def decode_numbers(numbers: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """NumPy dates where they can hold the record, else cftime dates."""
    if not np.isfinite(numbers).all():
        raise ValueError("the time axis has missing values")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cftime.CFWarning)  # year 0, as in climatologies
        if match := _MONTHS_SINCE.match(units):
            dates = [_add_months(match, float(number), calendar) for number in numbers.flat]
        elif units.lower() in _DIGIT_UNITS:
            dates = [_from_digits(float(number), units, calendar) for number in numbers.flat]
        else:
            return _decode_cf(numbers, units, calendar)
    return _as_numpy(np.array(dates).reshape(numbers.shape))


def step_middles(stamps: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Some models date a mean by its end: January's on 1 February. Then use the middle."""
    if bounds.shape != (*stamps.shape, 2) or not np.array_equal(stamps, bounds[..., 1]):
        return stamps
    if bounds.dtype.kind in "fiu":
        return bounds.mean(axis=-1, dtype=float)
    return bounds[..., 0] + (bounds[..., 1] - bounds[..., 0]) / 2


def join_dates(parts: list[np.ndarray], paths: list[str]) -> np.ndarray:
    """Several files' dates as one type: cftime, if any need it."""
    calendars = [getattr(part.flat[0], "calendar", None) for part in parts]
    own = next(filter(None, calendars), None)
    if own is None:
        return np.concatenate(parts)
    real = (None, "standard", "proleptic_gregorian")
    for path, calendar in zip(paths, calendars, strict=True):
        if calendar != own and not (calendar in real and own in real):
            other = paths[calendars.index(own)]
            raise ValueError(f"{path} has the calendar {calendar or 'standard'}, but {other} {own}")
    kind = type(parts[calendars.index(own)].flat[0])
    dates = (d for p in parts for d in (p if p.dtype.kind == "O" else p.astype("M8[s]").tolist()))
    return np.array([kind(d.year, d.month, d.day, d.hour, d.minute, d.second) for d in dates])


def _decode_cf(numbers: np.ndarray, units: str, calendar: str) -> np.ndarray:
    encoded = xr.Variable([f"d{i}" for i in range(numbers.ndim)], numbers)
    encoded.attrs = {"units": units, "calendar": calendar}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)  # that cftime is used
        return xr.coders.CFDatetimeCoder().decode(encoded).values


def _add_months(origin: re.Match[str], number: float, calendar: str) -> cftime.datetime:
    """Months count on the calendar: their length varies, so no fixed span will do."""
    unit, year, month, day = origin.groups()
    months = int(year) * 12 + int(month or 1) - 1 + number * (12 if unit.lower() == "year" else 1)
    whole = int(np.floor(months + 0.01))  # twelfths of a year are stored rounded
    first = _date(whole // 12, whole % 12 + 1, 1, calendar)
    days = min(int(day or 1), 28) - 1 + int(max(months - whole, 0) * 30)
    return first + timedelta(days=days if int(day or 1) > 1 else min(days, 27))


def _from_digits(number: float, units: str, calendar: str) -> cftime.datetime:
    factor, offset = _DIGIT_UNITS[units.lower()]
    digits = int(number) * factor + offset
    date = _date(digits // 10_000, digits // 100 % 100, digits % 100, calendar)
    return date + timedelta(minutes=round(number % 1 * 1440))


def _date(year: int, month: int, day: int, calendar: str) -> cftime.datetime:
    # num2date gives the calendar's own subclass, which is what xarray indexes.
    return cftime.num2date(
        0, f"days since {year:04}-{month}-{day}", calendar, has_year_zero=(year <= 0) or None
    )


def _as_numpy(dates: np.ndarray) -> np.ndarray:
    real = ("standard", "proleptic_gregorian")
    if all(date.calendar in real and 1678 <= date.year < 2262 for date in dates.flat):
        return np.array([d.isoformat() for d in dates.flat], "datetime64[ns]").reshape(dates.shape)
    return dates
