"""Which time steps make up each year's season, and which seasons are complete."""

import calendar
import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .dates import date_parts, step_in_days
from .periods import describe_span

_INITIALS = "JFMAMJJASOND"


class Seasons(NamedTuple):
    of_step: np.ndarray  # the number of its season, or -1
    weights: np.ndarray  # of each step in a mean
    leap_days: np.ndarray  # whether a step is, or holds, a 29 February
    dates: np.ndarray  # of each season
    absent_steps: np.ndarray  # in each season
    n_dropped: int
    broken_years: list[int]  # dropped from within the record, not at its ends


def parse_months(months: Any) -> list[int]:
    """Month numbers, in the order in which the season runs."""
    if isinstance(months, str):
        numbers = _from_text(months.strip())
    else:
        numbers = list(months) if isinstance(months, Iterable) else [months]
        numbers = [n for m in numbers for n in (_from_text(m) if isinstance(m, str) else [m])]
    is_valid = all(isinstance(m, Integral) and 1 <= int(m) <= 12 for m in numbers)
    if not numbers or not is_valid or len(set(numbers)) < len(numbers):
        raise ValueError(
            "months must be initials such as 'DJF', a month's name, 'annual', "
            f"or different numbers from 1 to 12; got {months!r}"
        )
    # An unbroken run has one start, in whatever order it is given: [1, 2, 12] is DJF.
    starts = [m for m in numbers if (m - 2) % 12 + 1 not in numbers]
    first = starts[0] if starts else numbers[0]
    return sorted(map(int, numbers), key=lambda month: (month - first) % 12)


def _from_text(text: str) -> list[Any]:
    """The months that the text names; something invalid if it names none."""
    if len(words := re.split(r"[\s,]+", text)) > 1:
        return [month for word in words for month in _from_text(word)]
    if text.isdecimal():
        return [int(text)]
    if text.lower() in ("annual", "ann", "year"):
        return list(range(1, 13))
    starts = [i for i in range(12) if (_INITIALS * 2).startswith(text.upper(), i)]
    if len(starts) == 1:
        return [(starts[0] + i) % 12 + 1 for i in range(len(text))]
    named = [m for m in range(1, 13) if calendar.month_name[m].lower().startswith(text.lower())]
    return named if len(named) == 1 else [None]


def find_seasons(dates: np.ndarray, months: list[int], coverage: float) -> Seasons:
    """The complete seasons of a record that is in time order."""
    year, month, day, second = date_parts(dates)
    month_days = xr.DataArray(dates).dt.days_in_month.values.astype(float)
    step = step_in_days(dates) or 31.0
    crosses_new_year = months[-1] < months[0]
    season_year = year + (crosses_new_year & (month >= months[0]))
    chosen = np.isin(month, months)
    years, index = np.unique(season_year[chosen], return_inverse=True)
    month_number = year * 12 + month
    before, after = _absent_steps(month_number, day - 1 + second / 86_400, month_days, step)

    absent = np.bincount(index, (before + after)[chosen], years.size)
    present = np.bincount(index, minlength=years.size)
    opens_month = np.diff(month_number, prepend=-1) != 0
    has_all_months = np.bincount(index, opens_month[chosen], years.size) == len(months)
    is_cut = np.zeros(years.size, dtype=bool)
    for end, beyond in ((0, before), (-1, after)):
        if chosen[end]:
            is_cut[end] |= beyond[end] > 0 or not has_all_months[end]
    complete = has_all_months & ~is_cut & (present >= coverage * (present + absent) - 1e-9)
    if not complete.any():
        raise ValueError(
            f"the record, {describe_span(dates)}, has no complete season of months {months}"
        )

    season_index = np.full(dates.size, -1)
    season_index[chosen] = np.where(complete, np.cumsum(complete) - 1, -1)[index]
    first_month = min(months)
    return Seasons(
        of_step=season_index,
        weights=month_days if step > 25 else np.ones(dates.size),
        leap_days=(month == 2) & (month_days == 29) & ((step > 25) | (day == 29)),
        dates=_first_days(years[complete], first_month, dates[0]),
        absent_steps=absent[complete],
        n_dropped=int((~complete).sum()),
        broken_years=years[~complete & ~is_cut].tolist(),
    )


def _absent_steps(
    month_number: np.ndarray, offset: np.ndarray, month_days: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """How many steps of its month are lacking just before each sample, and after the last."""
    if step > 25:
        return np.zeros(offset.size), np.zeros(offset.size)
    if not ((month_days == 29) & (offset >= 28)).any():  # a record that leaves out leap days
        month_days = np.where(month_days == 29, 28, month_days)
    slack = 0.25 if step > 4.5 else 1e-3  # a pentad or a dekad can be a day longer
    is_first = np.diff(month_number, prepend=-1) != 0
    is_last = np.roll(is_first, -1)
    between = np.round(np.diff(offset, prepend=0) / step) - 1
    before = np.where(is_first, np.floor(offset / step + 1e-3), between)
    after = np.where(is_last, np.ceil((month_days - offset) / step - slack) - 1, 0)
    return before.clip(0), after.clip(0)


def _first_days(years: np.ndarray, month: int, like: Any) -> np.ndarray:
    if isinstance(like, np.datetime64):
        return ((years - 1970) * 12 + month - 1).astype("M8[M]").astype(like.dtype)
    midnight = {"day": 1, "hour": 0, "minute": 0, "second": 0, "microsecond": 0}
    return np.array([like.replace(year=year, month=month, **midnight) for year in years.tolist()])
