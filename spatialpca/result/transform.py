"""From fields to scores, and from scores to fields."""

import importlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..core.blocks import Matrix
from ..core.fit import Model
from ..core.linear import truncation
from ..core.work import Workspace
from ..fields.align import align_to_grid
from ..fields.axes import find_time
from ..fields.balance import divided
from ..fields.census import take_census
from ..fields.cycle import sample_labels
from ..fields.layout import SINGLE, Layout, canonical_positions, describe, join_flat, template
from ..fields.prepare import build_matrix, stage
from ..fields.source import read_source, variables_of
from ..fields.ties import sample_ties
from ..fields.units import warn_of_other_units
from .label import fresh_coordinates
from .stored import Stored

MODELS = {"pca": "ordinary", "kendall": "kendall.model", "quantile": "quantile.model"}
LEAP_DAYS = {"day": (229, 1), "hour": (229, 100), "dayofyear": (366, 1)}
LARGEST_EAGER_BYTES = 250_000_000
LAZY_CHUNK_BYTES = 32_000_000


def _model_of(stored: Stored) -> Any:
    """The module with the method's ``project`` and ``restore``; some of them load Numba."""
    return importlib.import_module(f"..core.{MODELS[stored.method]}", __package__)


def aligned_variables(stored: Stored, field: xr.DataArray | xr.Dataset) -> dict[str, xr.DataArray]:
    """The field's variables on the result's grids, with the samples' dimensions first."""
    variables = variables_of(field)
    if SINGLE in stored.variables and SINGLE not in variables:
        name = stored.variables[SINGLE]["name"] if len(variables) > 1 else next(iter(variables))
        variables = {SINGLE: variables[name]} if name in variables else {}
    if not stored.variables.keys() <= variables.keys():
        names = [about["name"] for about in stored.variables.values()]
        raise ValueError(f"the result needs a field with the variables {names}")
    return {
        part: align_to_grid(variables[part], grid) for part, grid in stored.layout.grids.items()
    }


def matrix_like(
    work: Workspace, stored: Stored, field: xr.DataArray | xr.Dataset, *, staged: bool
) -> tuple[Matrix, Layout]:
    """The field as a matrix on the cells, areas, units and groups of the result."""
    variables, grids = aligned_variables(stored, field), stored.layout.grids
    for part, variable in variables.items():
        fitted_units = stored.variables[part]["attrs"].get("units")
        warn_of_other_units(variable.attrs.get("units"), fitted_units, "the fit was")
    part, first = next(iter(variables.items()))
    dims = sorted(
        (d for d in first.dims if d not in grids[part].dims), key=lambda d: d == find_time(first)
    )
    samples = template(first, dims)
    source = read_source(
        work, variables, dims, with_ties=stored.parameters["ties_restored"], read_once=staged
    )
    layout = Layout(grids, samples, np.arange(samples.size), join_flat(source.cells))
    areas = stored.columns("area_weight", np.arange(layout.size))
    census = take_census(work, source, layout, areas)
    chosen = ~np.isnan(areas[layout.cells])
    if not census.cell_count[chosen].any():
        raise ValueError("the field has no value in any of the result's cells")
    ties = sample_ties(samples, groups_of(stored, samples), stored.parameters.get("tie_origin"))
    if "tie_origin" in stored.parameters:
        ties = ties._replace(floors=stored.columns("tie_floors", layout.cells))
    canonical = canonical_positions(grids)
    matrix = build_matrix(work, source, layout, census, chosen, ties, areas, canonical)
    layout = replace(layout, rows=np.flatnonzero(census.sample_count), cells=layout.cells[chosen])
    units = {part: about["divisor"] for part, about in stored.variables.items()}
    if set(units.values()) != {1}:
        matrix = divided(work, matrix, layout, units)
    return (stage(work, matrix, source) if staged else matrix), layout


def groups_of(stored: Stored, samples: xr.DataArray, strict: bool = True) -> np.ndarray:
    """Each sample's group among those of the fit."""
    cycle, known = stored.parameters["cycle"], stored.dataset["cycle_group"].values
    labels = sample_labels(samples, cycle)
    if cycle in LEAP_DAYS:  # a fit that met no leap day has the day before
        label, per_day = LEAP_DAYS[cycle]
        labels = labels - per_day * ((labels // per_day == label) & ~np.isin(labels, known))
    groups = np.searchsorted(known, labels).clip(max=len(known) - 1)
    if strict and (unknown := known[groups] != labels).any():
        where = describe(samples, unknown.argmax()) if samples.ndim else "this map"
        raise ValueError(f"the fit compared samples by {cycle}, and had none like {where}")
    return groups


def scores_of(work: Workspace, stored: Stored, matrix: Matrix, layout: Layout) -> np.ndarray:
    """(n, k) scores of what ``matrix_like`` returned."""
    model = stored.small_arrays
    model |= {name: stored.columns(name, layout.cells) for name in stored.model_maps}
    model |= {
        name.removeprefix("unrotated_"): v for name, v in model.items() if "unrotated_" in name
    }
    scores = _model_of(stored).project(work, matrix, model, stored.parameters)
    return scores @ model["rotation"] if stored.is_rotated else scores


def project(stored: Stored, field: xr.DataArray | xr.Dataset) -> xr.DataArray:
    with Workspace() as work:
        matrix, layout = matrix_like(work, stored, field, staged=stored.method == "quantile")
        scores = scores_of(work, stored, matrix, layout)
    series = layout.to_series(scores, ["mode"])
    coords = fresh_coordinates(layout.samples, without=["mode"])
    labelled = xr.DataArray(series, coords, name="pcs", attrs=stored.dataset["pcs"].attrs)
    return labelled.assign_coords(mode=stored.dataset["mode"].values)


def reconstruct(stored: Stored, n_modes: int, pcs: xr.DataArray) -> xr.DataArray | xr.Dataset:
    samples = template(pcs, [dim for dim in pcs.dims if dim != "mode"])
    scores = pcs.transpose(..., "mode").values.reshape(samples.size, -1)[:, :n_modes]
    groups = groups_of(stored, samples, strict=not np.isnan(scores).any())
    mixing = truncation(stored.scores, n_modes)
    fields = {}
    with Workspace() as work:
        for part, grid in stored.layout.grids.items():
            values = _fitted_values(work, stored, part, scores @ mixing, groups, samples.shape)
            field = xr.DataArray(values, grid.coords, (*samples.dims, *grid.dims))
            field = field.assign_coords(samples.coords)
            fields[part] = field.assign_attrs(stored.variables[part]["attrs"])
    return stored.bundle(fields, stored.variables.get(SINGLE, {}).get("name"))


def _fitted_values(
    work: Workspace,
    stored: Stored,
    part: str,
    scores: np.ndarray,
    groups: np.ndarray,
    sample_shape: tuple[int, ...],
) -> Any:
    """One variable's (*sample, *space) values; lazy, in whole rows of the grid, when large."""
    grid = stored.layout.grids[part]
    maps = {name: stored.flat(name, part) for name in stored.model_maps if "eofs" not in name}
    shared = (stored.small_arrays, _model_of(stored).restore, stored.variables[part]["divisor"])
    shape = (*sample_shape, *grid.shape)
    if 8 * math.prod(shape) <= min(LARGEST_EAGER_BYTES, work.budget // 8):
        return _fitted_chunk(scores, groups, maps, *shared, shape)
    values = min(LAZY_CHUNK_BYTES, work.task_budget // 8) // 8
    row = math.prod(grid.shape[1:])
    height = min(len(scores), max(values // row, 1))
    depth = max(values // (height * row), 1)
    series = [
        (scores[a : a + height], groups[a : a + height]) for a in range(0, len(scores), height)
    ]
    strips = []
    for start in range(0, grid.shape[0], depth):
        strip = {n: v[..., start * row : (start + depth) * row] for n, v in maps.items()}
        space = (min(depth, grid.shape[0] - start), *grid.shape[1:])
        chunks = []
        for own_scores, own_groups in series:
            size = (len(own_scores), *space)
            task = work.task(_fitted_chunk, own_scores, own_groups, strip, *shared, size)
            chunks.append(da.from_delayed(task, size, np.float64))
        strips.append(da.concatenate(chunks))
    return da.concatenate(strips, axis=1).reshape(shape)


def _fitted_chunk(
    scores: np.ndarray,
    groups: np.ndarray,
    maps: Model,
    small_arrays: Model,
    restore: Callable[[np.ndarray, np.ndarray, Model], np.ndarray],
    divisor: float,
    shape: tuple[int, ...],
) -> np.ndarray:
    used, empty = ~np.isnan(maps["area_weight"]), np.isnan(scores).any(axis=1)
    if not used.any():
        return np.full(shape, np.nan)
    model = small_arrays | {name: values[..., used] for name, values in maps.items()}
    fitted = restore(np.nan_to_num(scores) @ model["patterns"], groups, model)
    if used.all():
        values = fitted.astype(np.float64, copy=False)
    else:
        values = np.full((len(scores), len(used)), np.nan)
        values[:, used] = fitted
    values[empty] = np.nan
    values *= divisor
    return values.reshape(shape)


def residuals(stored: Stored, field: xr.DataArray | xr.Dataset, n_modes: int) -> Any:
    fitted = reconstruct(stored, n_modes, project(stored, field))
    left = {}
    for part, variable in aligned_variables(stored, field).items():
        values = variable.variable - (fitted[part] if part else fitted).variable
        left[part] = template(variable, variable.dims).copy(data=values.data)
        left[part].attrs, left[part].encoding = dict(stored.variables[part]["attrs"]), {}
    return stored.bundle(left, "residuals")
