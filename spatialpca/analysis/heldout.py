"""Comparing the methods by how well they reconstruct data that they have not seen."""

import importlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.work import Workspace
from ..fields.area import Area
from ..fields.layout import SINGLE, canonical_positions
from ..fields.prepare import prepare
from ..fields.source import Dim
from .common import check_count
from .quantile import check_number

FUNCTIONS = {"pca": "pca", "kendall": "kendall_pca", "quantile": "quantile_pca"}
HOLDOUTS = ("samples", "values", None)


def reconstruction_error(
    field: xr.DataArray,
    n_modes: int = 4,
    *,
    methods: str | Sequence[str] = ("pca", "kendall", "quantile"),
    holdout: str | None = "samples",
    folds: int = 5,
    level: float = 0.9,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int = 0,
    cycle: str | None = "auto",
    dim: Dim = None,
    area: Area = "auto",
) -> xr.Dataset:
    """Cross-validated errors of each method's reconstruction from 1 to ``n_modes`` modes.

    Parameters
    ----------
    holdout
        ``"samples"`` holds out stretches of whole samples, and projects them on the modes of the
        rest. ``"values"`` holds out scattered values, which the fit must fill. None holds out
        nothing, for the error on the training data.
    folds
        Everything is held out once, in this many parts.
    level
        The quantile level of the check loss. At 0.9, too little counts nine times too much.
    options
        Keywords for some of the methods, such as ``{"quantile": {"smoothing": 1.0}}``.
    seed
        For the scatter of held-out values.
    cycle, dim, area
        As for the fitting functions.

    Returns
    -------
    xarray.Dataset
        ``rmse``, ``mae`` and ``check_loss`` over (analysis, n_modes), in the field's units.
        They are means by area, over the cells that every method uses. Pick a method
        with ``.sel(analysis="pca")``.
    """
    if not isinstance(field, xr.DataArray):
        raise TypeError(f"field must be one xarray.DataArray; got {type(field).__name__}")
    n_modes, folds = check_count("n_modes", n_modes), check_count("folds", folds, 2)
    level, seed = check_number("level", level, 0, 1), check_count("seed", seed, 0)
    keywords = _keywords(methods, options or {})
    if holdout not in HOLDOUTS:
        raise ValueError(f"holdout must be 'samples', 'values' or None; got {holdout!r}")
    with Workspace() as work:  # anomalies are recognised only while they are whole
        prepared = prepare(work, field, dim=dim, area=area, cycle=cycle)
    layout, areas, cycle = prepared.layout, prepared.matrix.area, prepared.cycle
    del prepared
    weights = np.nan_to_num(layout.to_maps(areas)[SINGLE].values).ravel()
    grid, samples = layout.grids[SINGLE], layout.samples
    for method, own in keywords.items():
        own |= {"dim": samples.dims, "area": area} | ({} if method == "pca" else {"cycle": cycle})
    totals = np.zeros((len(keywords), n_modes, 4))
    for held in _folds(field, grid, samples, holdout, folds, seed):
        sums = np.array(
            [
                [
                    _cell_sums(left, grid.dims)
                    for left in _errors(field, held, holdout, *each, n_modes)
                ]
                for each in keywords.items()
            ]
        )
        totals += sums @ (weights * (sums[:, :, 0] > 0).all(axis=(0, 1)))
    return _table(totals, list(keywords), level, field.attrs.get("units"), holdout)


def _keywords(
    methods: str | Sequence[str], options: Mapping[str, Mapping[str, Any]]
) -> dict[str, dict[str, Any]]:
    names = [methods] if isinstance(methods, str) else list(methods)
    if not names or not set(names) <= set(FUNCTIONS):
        raise ValueError(f"methods must be some of {', '.join(FUNCTIONS)}; got {methods!r}")
    if not set(options) <= set(names):
        raise ValueError(f"options must be keyed by the methods {names}; got {list(options)}")
    return {name: dict(options.get(name, {})) for name in names}


def _folds(
    field: xr.DataArray,
    grid: xr.DataArray,
    samples: xr.DataArray,
    holdout: str | None,
    folds: int,
    seed: int,
) -> Iterator[xr.Variable]:
    """For each fold, where the field is judged."""
    if holdout is None:
        yield xr.Variable((), True)
        return
    fewest = 2 if holdout == "samples" else 3  # with more gaps than values, cells are left out
    if not fewest <= folds <= samples.size:
        raise ValueError(f"folds must be from {fewest} to the {samples.size} samples; got {folds}")
    # Time is the last sample dimension, and a stretch of it goes for all members together.
    order = np.arange(samples.size).reshape(samples.shape[::-1]).T
    if holdout == "samples":
        by_sample = xr.Variable(samples.dims, order * folds // samples.size)
        yield from (by_sample == fold for fold in range(folds))
        return
    rng = np.random.default_rng(seed)
    by_sample = xr.Variable(samples.dims, rng.permutation(samples.size)[order] % folds)
    shifts = rng.permutation(grid.size)[canonical_positions({SINGLE: grid})].reshape(grid.shape)
    if field.chunks is not None:
        by_sample = by_sample.chunk({name: field.chunksizes[name] for name in samples.dims})
    for fold in range(folds):
        by_cell = xr.Variable(grid.dims, (shifts + fold) % folds)
        if field.chunks is not None:
            by_cell = by_cell.chunk({name: field.chunksizes[name] for name in grid.dims})
        yield by_sample == by_cell


def _errors(
    field: xr.DataArray,
    held: xr.Variable,
    holdout: str | None,
    method: str,
    keywords: Mapping[str, Any],
    n_modes: int,
) -> Iterator[xr.Variable]:
    """The errors where ``held``, and NaN elsewhere, for each number of modes."""
    function = getattr(importlib.import_module("..", __package__), FUNCTIONS[method])
    judged = _only(field, held)
    if holdout == "samples":
        others = {dim: [other for other in held.dims if other != dim] for dim in held.dims}
        judged = judged.isel({dim: held.any(rest).values for dim, rest in others.items()})
    seen = field if holdout is None else _only(field, ~held)
    # Only the quantile fit's first modes depend on how many more there are.
    for rank in range(1, n_modes + 1) if method == "quantile" else [n_modes]:
        result = function(seen, rank, **keywords)
        pcs = result.project(judged) if holdout == "samples" else None
        for count in [rank] if method == "quantile" else range(1, n_modes + 1):
            yield judged.variable - result.reconstruct(count, pcs=pcs).variable


def _only(field: xr.DataArray, where: xr.Variable) -> xr.DataArray:
    return field.copy(deep=False, data=field.variable.where(where).transpose(*field.dims).data)


def _cell_sums(errors: xr.Variable, space: Sequence[Hashable]) -> np.ndarray:
    """(4, cells): the count, and the sums of squares, of shortfalls and of excesses."""
    known = errors.fillna(0)
    terms = (errors.notnull(), known**2, known.clip(min=0), -known.clip(max=0))
    over = [name for name in errors.dims if name not in space]
    sums = xr.Variable.concat(
        [term.sum(over, skipna=False).transpose(*space) for term in terms], "_term"
    )
    return sums.values.reshape(4, -1)


def _table(
    totals: np.ndarray, methods: list[str], level: float, units: Any, holdout: str | None
) -> xr.Dataset:
    squares, under, over = np.moveaxis(totals[..., 1:] / totals[..., :1], -1, 0)
    errors = {
        "rmse": (np.sqrt(squares), "root mean square error"),
        "mae": (under + over, "mean absolute error"),
        "check_loss": (level * under + (1 - level) * over, f"mean check loss at level {level:g}"),
    }
    about = {} if units is None else {"units": str(units)}
    return xr.Dataset(
        {
            name: (("analysis", "n_modes"), values, about | {"long_name": long_name})
            for name, (values, long_name) in errors.items()
        },
        {"analysis": methods, "n_modes": np.arange(1, totals.shape[1] + 1)},
        {"holdout": holdout or "nothing"},
    )
