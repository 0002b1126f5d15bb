"""PC series, on any calendar or none."""

import cftime
import matplotlib.dates
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from ..fields.axes import find_dates, find_time
from ..fields.dates import calendar_of, date_parts, day_numbers, follows_previous
from ..result.result import Result
from .page import Modes, choose_modes, new_axes, require_result, set_title
from .plain import label_axis

POSITIVE, NEGATIVE = "#d6604d", "#4393c3"
MOST_MARKERS = 60
MOST_FILLED = 3000  # beyond this the line itself fills the area
MOST_MEMBERS = 100


def plot_pcs(
    result: Result, modes: Modes = None, *, standardize: bool = True, ax: Axes | None = None
) -> Axes:
    """The PCs on one axes, at unit variance unless ``standardize`` is false.

    ``modes`` is a count or a list of numbers; by default the first three. Where there are several
    sample dimensions, each member is a thin line and their mean a thick one.
    """
    require_result(result)
    numbers = choose_modes(min(result.n_modes, 3) if modes is None else modes, result.n_modes)
    ax = ax or new_axes(8, 3)
    draw_series(ax, (result.unit_pcs if standardize else result.pcs).sel(mode=numbers))
    ax.set_ylabel("standard deviations" if standardize else "score")
    if len(numbers) > 1:
        ax.legend(ncols=5, fontsize="small", frameon=False, loc="lower left", bbox_to_anchor=(0, 1))
    else:
        set_title(ax, f"PC {numbers[0]}")
    return ax


def draw_series(ax: Axes, pcs: xr.DataArray, is_last: bool = True) -> None:
    """Draw (*sample, mode) scores. Only the last of a column of axes names its x axis."""
    along = find_time(pcs) or pcs.dims[-2]
    ax.tick_params(labelsize="small", length=2.5, pad=2)
    x, joined = _positions(ax, pcs, str(along))
    if not is_last:
        ax.set_xlabel("")
    order = np.argsort(x, kind="stable")
    breaks = np.flatnonzero(~joined[1:]) + 1
    x = np.insert(x[order], breaks, x[order][breaks])
    scores = pcs.transpose("mode", along, ...).values.reshape(pcs.sizes["mode"], len(order), -1)
    scores = np.insert(scores[:, order], breaks, np.nan, axis=1)
    ax.axhline(0, color="0.5", linewidth=0.5)
    for index, (mode, members) in enumerate(zip(pcs["mode"].values, scores, strict=True)):
        colour = "0.15" if len(scores) == 1 else f"C{index}"
        line = np.ma.masked_invalid(members).mean(axis=1).filled(np.nan)
        has_members = members.shape[1] > 1
        if has_members:
            ax.plot(x, members[:, :MOST_MEMBERS], color=colour, linewidth=0.4, alpha=0.3)
        elif len(scores) == 1 and len(x) <= MOST_FILLED:
            _fill(ax, x, line)
        # A value between two gaps has no line, so it needs a marker.
        missing = np.pad(np.isnan(line), 1, constant_values=True)
        marked = (missing[:-2] & missing[2:]) | (len(x) <= MOST_MARKERS)
        width = 1.3 if has_members else 0.9 if len(x) < 200 else 0.5
        style = {"marker": "o", "markersize": 2, "markevery": marked.tolist()}
        ax.plot(x, line, color=colour, linewidth=width, label=f"PC {mode}", **style)
    ax.margins(x=0.01)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _fill(ax: Axes, x: np.ndarray, line: np.ndarray) -> None:
    """Colour the area above and below zero, as one polygon each."""
    x = np.asarray(ax.xaxis.convert_units(x), float)
    crossing = np.flatnonzero(line[:-1] * line[1:] < 0)
    share = line[crossing] / (line[crossing] - line[crossing + 1])
    x = np.insert(x, crossing + 1, x[crossing] + share * np.diff(x)[crossing])
    y = np.pad(np.insert(line, crossing + 1, 0), 1, constant_values=np.nan)
    # Each stretch between gaps drops straight to zero at its ends.
    ends = np.stack([np.isnan(y[:-2]), np.zeros(len(x), bool), np.isnan(y[2:])], axis=1)
    y = np.where(ends, 0, np.nan_to_num(y[1:-1, None])).ravel()
    sides = [np.column_stack([np.repeat(x, 3), side]) for side in (y.clip(min=0), y.clip(max=0))]
    areas = PolyCollection(sides, facecolors=[POSITIVE, NEGATIVE], linewidths=0)
    ax.add_collection(areas, autolim=False)


def _positions(ax: Axes, pcs: xr.DataArray, along: str) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's x; and, in order of x, whether it follows the one before without a break."""
    dates = find_dates(pcs)
    if dates is None or dates.dims != (along,) or dates.isnull().any():
        return label_axis(ax.xaxis, pcs, along), np.ones(pcs.sizes[along], bool)
    values = dates.values
    joined = follows_previous(np.sort(values))
    if joined.mean() < 0.4:  # an irregular record, with no step to break
        joined[:] = True
    if values.dtype.kind != "M":
        return _calendar_years(ax, values), joined
    ax.xaxis.update_units(values)
    locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    ax.xaxis.get_offset_text().set_fontsize("small")
    return values, joined


def _calendar_years(ax: Axes, dates: np.ndarray) -> np.ndarray:
    """Years with their fraction, as Matplotlib's own dates have one calendar and end in 9999."""
    years, year_of = np.unique(date_parts(dates).year, return_inverse=True)
    calendar = {"calendar": calendar_of(dates), "has_year_zero": dates[0].has_year_zero}
    starts = day_numbers(np.array([cftime.datetime(year, 1, 1, **calendar) for year in years]))
    length = {"360_day": 360, "noleap": 365}.get(calendar_of(dates), 366)
    x = years[year_of] + (day_numbers(dates) - starts[year_of]) / length
    if np.ptp(x) > 3:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    else:
        shown = np.argsort(x)[len(x) // 8 :: -(-len(x) // 4)]
        pattern = "%Y-%m-%d" if np.ptp(x) * length > 4 else "%m-%d %H:%M"
        ax.set_xticks(x[shown], [date.strftime(pattern) for date in dates[shown]])
    return x
