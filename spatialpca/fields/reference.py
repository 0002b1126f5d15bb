"""Whether another record's climatology suits a field's time steps."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.messages import warn
from .dates import day_numbers, natural_cycle, step_in_days

# The periods over which means are usually taken, in days.
_PERIODS = {"day": 1, "pentad": 5, "week": 7, "dekad": 10, "month": 30, "season": 91, "year": 365}


def check_same_season(field: xr.DataArray, reference: xr.DataArray, dates: np.ndarray) -> None:
    """Refuse for the output of ``seasonal`` a reference, with these dates, not reduced alike."""
    ours, theirs = _season_of(field), _season_of(reference)
    if ours and (ours != theirs if theirs else natural_cycle(dates) is not None):
        is_one_month = "," not in ours and not theirs and natural_cycle(dates) == "month"
        if not is_one_month:
            raise ValueError(
                f"the field is {ours}, but reference is {theirs or 'not'}; "
                "apply the same seasonal() to both"
            )


def check_same_step(
    values: Any, dates: np.ndarray, reference: Any, reference_dates: np.ndarray
) -> None:
    """Refuse means over longer periods than the reference's steps. Both have time first.

    Their dates can be those of a thinned record, so one map that both have is compared.
    """
    step, own_step = step_in_days(dates), step_in_days(reference_dates)
    if step is None or own_step is None or step < 1.5 * own_step:
        return
    period = next((name for name, days in _PERIODS.items() if abs(step / days - 1) < 0.1), None)
    if period is None:
        return
    message = (
        f"the field has a step of a {period}, but reference of {own_step:.3g} days; if the field "
        f"holds a {period}'s means, average reference likewise, and if it holds chosen steps, "
        f"give cycle={natural_cycle(reference_dates)!r}"
    )
    days = day_numbers(dates), day_numbers(reference_dates)
    _, ours, theirs = np.intersect1d(*days, return_indices=True)
    if ours.size:
        first, second = np.asarray(values[ours[0]]), np.asarray(reference[theirs[0]])
        if not (np.isclose(first, second, atol=0) | np.isnan(first) | np.isnan(second)).all():
            raise ValueError(message)
    elif period == "month":  # every July is a usual choice, but one day of every month is not
        raise ValueError(message)
    else:
        warn(message)


def _season_of(field: xr.DataArray) -> str | None:
    months = field.attrs.get("season_months")
    return f"the {field.attrs.get('season_statistic')} of months {months}" if months else None
