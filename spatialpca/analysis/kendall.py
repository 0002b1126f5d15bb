"""Kendall's tau between a field's cells, and PCA of the correlations that it implies."""

import numbers
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed

from ..core.messages import warn
from ..core.work import Workspace
from ..fields.area import Area
from ..fields.cycle import PROBE_CELLS, check_cycle, needs_values, resolve_cycle, sample_labels
from ..fields.layout import SINGLE, template
from ..fields.prepare import prepare
from ..fields.source import Dim, as_array, sample_dims, tie_key, variables_of
from ..fields.ties import sample_ties, tied_block
from ..result.label import fresh_coordinates
from ..result.result import Result
from .common import check_count, check_limits, check_n_nonzero, finish, open_checkpoint

SOLVERS = ("exact", "sampled")
TOLERANCES = (1e-6, 0.5)
ROUNDING = 1.5e-7  # of an eigenvalue from float32 tiles, relative to the first


def kendall_pca(
    field: xr.DataArray | xr.Dataset,
    n_modes: int = 4,
    *,
    n_nonzero: int | Sequence[int] | None = None,
    prewhiten: bool = False,
    solver: str = "exact",
    tolerance: float | None = None,
    cycle: str | None = "auto",
    dim: Dim = None,
    area: Area = "auto",
) -> Result:
    """EOFs of sin(pi/2 tau), which depend on each cell's ranks alone.

    Parameters
    ----------
    field
        NumPy- or Dask-backed. A Dataset's variables are analysed together.
    n_modes
        How many modes to find.
    n_nonzero
        For sparse modes, the number of nonzero loadings: one count, or one for each mode. They
        come from the exact columns on their support, whatever the solver.
    prewhiten
        Take tau of the normal scores less one AR(1) coefficient that all cells share.
    solver
        ``"exact"`` uses every pair of cells. ``"sampled"`` has a cost linear in the cells.
    tolerance
        The largest residual of a mode, relative to its eigenvalue. By default 1e-6 for the exact
        solver and 0.01 for the sampled one, which samples more until it is met.
    cycle
        Compare only samples of the same ``"month"``, ``"day"``, ...; None for all pairs.
        ``"auto"`` does so on anomalies, and takes a raw field as it is.
    dim
        The sample dimension or dimensions; by default time. The others are space.
    area
        ``"auto"`` for areas from the grid, None for equal ones, or a DataArray of them.
    """
    n_modes = check_count("n_modes", n_modes)
    counts = check_n_nonzero(n_nonzero, n_modes)
    if solver not in SOLVERS:
        raise ValueError(f"solver must be 'exact' or 'sampled'; got {solver!r}")
    options: dict[str, Any] = {
        "prewhiten": bool(prewhiten),
        "solver": solver,
        "tolerance": _check_tolerance(tolerance),
    }
    settings = {"n_modes": n_modes, "n_nonzero": counts, **options}
    from ..core.kendall.fit import fit  # loads Numba

    with Workspace() as work:
        prepared = prepare(work, field, dim=dim, area=area, cycle=cycle, drop_constant=True)
        check_limits(prepared.matrix, n_modes, counts)
        open_checkpoint(work, prepared.matrix, "kendall", settings)
        found = fit(work, prepared.matrix, n_modes, counts=counts, announce=warn, **options)
        if counts is None:
            _check_rank(found.eigenvalues)
        return finish("kendall", settings, prepared, found)


def _check_rank(eigenvalues: np.ndarray) -> None:
    """R may have negative eigenvalues, but those that are rounding error have no modes."""
    empty = np.flatnonzero(np.abs(eigenvalues) <= ROUNDING * eigenvalues[0])
    if len(empty):
        raise ValueError(
            f"n_modes={len(eigenvalues)} is more than the data hold: at most {empty[0]}, "
            "after which the eigenvalues are zero"
        )


def _check_tolerance(tolerance: Any) -> float | None:
    if tolerance is None:
        return None
    if not isinstance(tolerance, numbers.Real):
        raise TypeError(f"tolerance must be a number; got {tolerance!r}")
    lowest, highest = TOLERANCES
    if not lowest <= float(tolerance) <= highest:
        raise ValueError(f"tolerance must be from {lowest:g} to {highest:g}; got {tolerance}")
    return float(tolerance)


def kendall_tau(
    field: xr.DataArray, *, cycle: str | None = "auto", dim: Dim = None
) -> xr.DataArray:
    """The lazy float32 matrix of tau-b between every two cells, on the samples that both have.

    Its dimensions are ``cell`` and ``other_cell``, each in C order of the field's space dimensions
    and labelled by the field's coordinates (``lat`` and ``other_lat``, ...). An undefined tau, as
    of a constant or a masked cell, is NaN. ``cycle`` and ``dim`` are as for `kendall_pca`.
    """
    if not isinstance(field, xr.DataArray):
        raise TypeError(f"field must be an xarray DataArray; got {type(field).__name__}")
    check_cycle(cycle)
    from ..core.kendall import lazy, panels, ranks  # loads Numba

    field = variables_of(field)[SINGLE]
    dims = sample_dims({SINGLE: field}, dim)
    samples, grid = template(field, dims), template(field, [d for d in field.dims if d not in dims])
    work, labels = Workspace(), None
    if not needs_values(samples, cycle):
        labels = sample_labels(samples, resolve_cycle(samples, cycle, None))
    groups = ranks.Groups(np.zeros(samples.size) if labels is None else labels)
    edges = panels.panel_edges(groups, grid.size, work.slots, work.task_budget)
    blocks = _lazy_blocks(field, dims, edges)
    if labels is None:
        count = -(-PROBE_CELLS // len(blocks))
        probes = [delayed(_probe)(block, count) for block in blocks]
        groups_task = delayed(_detect_labels)(delayed(samples, traverse=False), probes)
    else:
        groups_task = delayed(labels)
    if cycle is not None:
        if (keys := tie_key(field)) is not None:
            stacks = zip(blocks, _lazy_blocks(keys, dims, edges), strict=True)
            blocks = [delayed(np.concatenate)(stack) for stack in stacks]
        times = delayed(sample_ties(samples, np.zeros(samples.size)).times)
        blocks = [delayed(tied_block)(block, groups_task, times) for block in blocks]
    tasks = [
        delayed(lazy.rank_panel)(block, groups_task, first)
        for block, first in zip(blocks, edges.tolist(), strict=False)
    ]
    return xr.DataArray(
        lazy.tau_array(tasks, edges),
        _cell_coordinates(grid),
        ("cell", "other_cell"),
        name="tau",
        attrs={"long_name": "Kendall's tau-b"},
    )


def _probe(block: np.ndarray, count: int) -> np.ndarray:
    varying = np.flatnonzero(np.fmax.reduce(block) > np.fmin.reduce(block))
    return block[:, varying[:: max(len(varying) // count, 1)]]


def _detect_labels(samples: xr.DataArray, probes: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(probes, axis=1)
    probe = (lambda: values) if values.size else None
    return sample_labels(samples, resolve_cycle(samples, "auto", probe))


def _lazy_blocks(field: xr.DataArray, dims: Sequence[Hashable], edges: np.ndarray) -> list[Any]:
    """A task for all samples of each panel's cells."""
    if field.chunks is None and not field.variable._in_memory:
        field = field.chunk("auto")
    array = as_array(field, dims)
    array, widths = array.reshape(len(array), -1), tuple(np.diff(edges).tolist())
    if isinstance(array, da.Array):
        return array.rechunk((-1, widths)).to_delayed().ravel().tolist()
    return [delayed(array[:, start:stop].copy()) for start, stop in pairwise(edges)]


def _cell_coordinates(grid: xr.DataArray) -> dict[str, xr.Variable]:
    labels = {dim: xr.Variable(dim, np.arange(size)) for dim, size in grid.sizes.items()}
    labels |= {name: v for name, v in fresh_coordinates(grid).variables.items() if v.ndim}
    coordinates = {}
    for name, variable in labels.items():
        if name == "cell" and grid.ndim > 1:  # its labels would repeat along the new dimension
            name = "cell_label"
        values = variable.set_dims(dict(grid.sizes)).values.ravel()
        for prefix in ("", "other_"):
            coordinates[f"{prefix}{name}"] = xr.Variable(f"{prefix}cell", values, variable.attrs)
    return coordinates
