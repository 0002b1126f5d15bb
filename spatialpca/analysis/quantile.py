"""Composite quantile PCA of a field."""

import numbers
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from ..core.quantile.fit import Settings, fit
from ..core.work import Workspace
from ..fields.area import Area
from ..fields.prepare import prepare
from ..fields.source import Dim
from ..result.result import Result
from .common import check_count, check_limits, finish, open_checkpoint

MOST_QUANTILES = 999
SMOOTHINGS = (1e-9, 1e3)


def quantile_pca(
    field: xr.DataArray | xr.Dataset,
    n_modes: int = 4,
    *,
    quantiles: int | Sequence[float] = 19,
    weights: Sequence[float] | None = None,
    smoothing: float | str = 0.5,
    penalty: float | str = 0.0,
    trim: float = 0.0,
    tolerance: float = 1e-4,
    max_steps: int = 1000,
    cycle: str | None = "auto",
    dim: Dim = None,
    area: Area = "auto",
) -> Result:
    """EOFs that minimise a composite quantile loss (Lim and Oh), and so resist outlying values.

    Parameters
    ----------
    field
        NumPy- or Dask-backed. Gaps carry no loss.
    n_modes
        The rank of the fit. The modes are its principal axes, so they depend on it.
    quantiles
        A count of evenly spaced levels, or the levels. ``[0.9]`` gives the modes of the wet tail.
    weights
        One for each level. By default each sample has its own: its density at those quantiles.
    smoothing
        The width of the loss's rounded corner, in robust scales of the residuals. Near 0 it is
        the check loss, and at 3 nearly least squares. ``"auto"`` chooses it from the residuals.
    penalty
        For sparse modes: loadings within about this many standard errors of zero become zero.
        ``"cv"`` chooses it by cross-validation.
    trim
        The largest fraction of whole samples that may be left out of the modes as outlying.
    tolerance, max_steps
        The fit has converged when a step changes it by under ``tolerance`` of its size.
    cycle
        On anomalies, ``"auto"`` fits a centre for each month or calendar day. Or name the cycle,
        such as ``"month"``; None fits one centre.
    dim
        The sample dimension or dimensions; by default time. The others are space.
    area
        ``"auto"`` for areas from the grid, None for equal ones, or a DataArray of them.

    Returns
    -------
    Result
        It also holds ``"weights"``, ``"loss"``, ``"center"``, ``"sample_outlier_score"`` and
        ``"cell_outlier_score"``, as in ``result["loss"]``.
    """
    levels, shares = check_levels(quantiles, weights)
    settings = Settings(
        n_modes=check_count("n_modes", n_modes),
        quantiles=levels,
        weights=shares,
        smoothing=_number_or("auto", "smoothing", smoothing, *SMOOTHINGS),
        penalty=_number_or("cv", "penalty", penalty, 0, 1e6),
        trim=check_number("trim", trim, 0, 0.5),
        tolerance=check_number("tolerance", tolerance, 1e-12, 0.1),
        max_steps=check_count("max_steps", max_steps),
    )
    with Workspace() as work:
        prepared = prepare(work, field, dim=dim, area=area, cycle=cycle, balance="robust")
        check_limits(prepared.matrix, settings.n_modes)
        open_checkpoint(work, prepared.matrix, "quantile", asdict(settings))
        return finish("quantile", asdict(settings), prepared, fit(work, prepared.matrix, settings))


def check_levels(quantiles: Any, weights: Any) -> tuple[list[float], list[float] | None]:
    """The levels in rising order, and their weights scaled to a sum of 1."""
    if np.ndim(quantiles) == 0:
        if isinstance(quantiles, bool) or not isinstance(quantiles, numbers.Integral):
            raise TypeError(
                f"quantiles must be a count, or a list of levels such as [0.9]; got {quantiles!r}"
            )
        count = int(check_number("quantiles", quantiles, 1, MOST_QUANTILES))
        quantiles = np.arange(1, count + 1) / (count + 1)
    levels = _numbers("quantiles", quantiles)
    inside = (levels > 0) & (levels < 1)
    if not inside.all() or not 0 < len(levels) == len(set(levels)) <= MOST_QUANTILES:
        raise ValueError(
            f"quantiles must be 1 to {MOST_QUANTILES} different levels between 0 and 1, "
            f"exclusive; got {levels[:20].tolist()}"
        )
    order = np.argsort(levels)
    if weights is None:
        return levels[order].tolist(), None
    shares = _numbers("weights", weights)
    if len(shares) != len(levels) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise ValueError(
            f"weights must be {len(levels)} finite numbers, one for each quantile, none negative "
            f"and not all zero; got {shares[:20].tolist()}"
        )
    return levels[order].tolist(), (shares[order] / shares.sum()).tolist()


def check_number(name: str, value: Any, lowest: float, highest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    if not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:g} to {highest:g}; got {value}")
    return float(value)


def _number_or(word: str, name: str, value: Any, lowest: float, highest: float) -> float | str:
    if not isinstance(value, str):
        return check_number(name, value, lowest, highest)
    if value != word:
        raise ValueError(
            f"{name} must be {word!r} or a number from {lowest:g} to {highest:g}; got {value!r}"
        )
    return value


def _numbers(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must be a flat list of numbers; got {values!r:.60}")
    return array.astype(np.float64)
