"""The variance of each mode, with its sampling error."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..result.html import method_name
from ..result.result import Result
from .page import new_axes, require_result, set_title


def plot_scree(result: Result, errors: xr.Dataset | None = None, *, ax: Axes | None = None) -> Axes:
    """Each mode's percentage of the variance, with error bars.

    ``errors`` is the Dataset from ``bootstrap`` or ``north_test``. By default it is North's test,
    where that has a meaning. Shading joins the modes that North's test cannot tell apart.
    """
    require_result(result)
    if errors is None:
        try:
            errors = result.north_test()
        except ValueError:  # rotated or sparse modes
            errors = None
    elif not isinstance(errors, xr.Dataset) or not {"error", "eigenvalue_low"} & set(errors):
        raise ValueError("errors must be the Dataset that bootstrap or north_test returns")
    ax = ax or new_axes(5, 3.4)
    percent = 100 * result.variance_fraction
    ax.plot(percent["mode"], percent, "o-", color="C0", linewidth=0.8, markersize=4)
    if errors is not None:
        _draw_errors(ax, percent / result.eigenvalues, result.eigenvalues, errors)
    ax.set(xlabel="mode", ylabel="variance (%)", xlim=(0.5, result.n_modes + 0.5), ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    set_title(ax, method_name(result))
    return ax


def _draw_errors(
    ax: Axes, to_percent: xr.DataArray, eigenvalues: xr.DataArray, errors: xr.Dataset
) -> None:
    if "error" in errors:
        label, low, high = "North's error", eigenvalues - errors.error, eigenvalues + errors.error
    else:
        label, low, high = "bootstrap interval", errors.eigenvalue_low, errors.eigenvalue_high
    low, high = low * to_percent, high * to_percent
    modes = low["mode"].values
    middle, reach = (low + high).values / 2, (high - low).values / 2
    ax.errorbar(modes, middle, reach, fmt="none", color="C0", capsize=3, label=label)
    if "group" in errors:
        groups = [modes[errors.group.values == group] for group in np.unique(errors.group)]
        for index, members in enumerate(group for group in groups if len(group) > 1):
            name = None if index else "not separated"
            ax.axvspan(
                members[0] - 0.3, members[-1] + 0.3, fc="0.93", ec="0.7", zorder=0, label=name
            )
    ax.legend(frameon=False, fontsize="small")
