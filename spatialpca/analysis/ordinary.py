"""Ordinary PCA of a field."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from ..core import covariance, ordinary
from ..core.blocks import SMALLEST_SPLIT_VALUES, is_small
from ..core.fit import Fit
from ..core.work import Workspace
from ..fields.area import Area
from ..fields.census import Alongside
from ..fields.prepare import prepare
from ..fields.source import Dim
from ..result.result import Result
from .common import check_count, check_limits, check_n_nonzero, finish, open_checkpoint
from .fill_values import warn_of_dominant_value

ROUNDING = 1e-13  # a variance below this share of the first is rounding error


def pca(
    field: xr.DataArray | xr.Dataset,
    n_modes: int = 4,
    *,
    standardize: bool = False,
    n_nonzero: int | Sequence[int] | None = None,
    dim: Dim = None,
    area: Area = "auto",
) -> Result:
    """Exact EOFs of the area-weighted covariance. Gaps are refilled from the modes.

    Parameters
    ----------
    field
        NumPy- or Dask-backed. A Dataset's variables are analysed together, on one scale.
    n_modes
        How many modes to find.
    standardize
        Give each cell unit variance first, for the EOFs of the correlation matrix.
    n_nonzero
        For sparse modes, the number of nonzero loadings: one count, or one for each mode.
    dim
        The sample dimension or dimensions; by default time. The others are space.
    area
        ``"auto"`` for areas from the grid, None for equal ones, or a DataArray of them.
    """
    n_modes = check_count("n_modes", n_modes)
    counts = check_n_nonzero(n_nonzero, n_modes)
    settings = {"n_modes": n_modes, "standardize": bool(standardize), "n_nonzero": counts}
    with Workspace() as work, work.inline(_is_small(work, field)):

        def gram_while_reading(n_samples: int, n_cells: int) -> Alongside | None:
            is_direct = covariance.choose_solver(work, n_samples, n_cells) == "samples"
            if is_direct and counts is None:
                return partial(covariance.gram, standardize=standardize)
            return None

        prepared = prepare(
            work,
            field,
            dim=dim,
            area=area,
            drop_constant=bool(standardize),
            balance="variance",
            alongside=gram_while_reading,
        )
        check_limits(prepared.matrix, n_modes, counts)
        if prepared.alongside is None:
            open_checkpoint(work, prepared.matrix, "pca", settings)
        fit = ordinary.fit(
            work,
            prepared.matrix,
            n_modes,
            standardize=standardize,
            counts=counts,
            gram=prepared.alongside,
        )
        if not warn_of_dominant_value(work, prepared, fit):
            _check_rank(fit, n_modes)
        return finish("pca", settings, prepared, fit)


def _is_small(work: Workspace, field: xr.DataArray | xr.Dataset) -> bool:
    is_array = isinstance(field, xr.DataArray) and field.chunks is None
    return is_array and is_small(work, field.size, 2 * SMALLEST_SPLIT_VALUES)


def _check_rank(fit: Fit, n_modes: int) -> None:
    held = np.count_nonzero(fit.variance_fraction > ROUNDING * fit.variance_fraction.max())
    if held < n_modes:
        raise ValueError(
            f"n_modes={n_modes} is more than the data hold: at most {held}, "
            "after which no variance is left"
        )
