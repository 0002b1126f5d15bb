"""The one step from a field to a sample x cell matrix."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import xarray as xr

from ..core.blocks import Matrix
from ..core.survey import varies_within_groups
from ..core.work import Workspace
from .area import Area, cell_areas, repeated_cells
from .axes import find_time
from .balance import column_units, divided, variable_scales
from .census import (
    CONSTANT,
    NO_AREA,
    REPEATED,
    USED,
    Alongside,
    Census,
    raw_matrix,
    screen,
    take_census,
    tally,
)
from .cycle import (
    PROBE_CELLS,
    check_cycle,
    resolve_cycle,
    sample_follows,
    sample_labels,
)
from .dates import CYCLES
from .layout import Layout, canonical_positions, join_flat, template
from .source import Dim, Source, read_source, sample_dims, variables_of
from .ties import Ties, clean_block, sample_ties, with_floors


@dataclass(frozen=True)
class Prepared:
    """A matrix, the way back to maps, and what was done on the way.

    Attributes
    ----------
    status : for every cell of the flattened maps, an index into ``STATUSES``.
    group_labels : the label in ``cycle`` of each of the matrix's groups.
    units : what each variable was divided by.
    ties : with the floors of the matrix's columns, if there are any.
    low, high : each column's extremes.
    alongside : the sum of ``prepare``'s function of that name, if it holds for the matrix.
    """

    matrix: Matrix
    layout: Layout
    status: np.ndarray
    cycle: str | None
    group_labels: np.ndarray
    units: dict[str, float]
    low: np.ndarray
    high: np.ndarray
    alongside: np.ndarray | None
    ties_restored: bool
    ties: Ties

    def unit_of(self, column: int) -> float:
        return float(column_units(self.layout, self.units, column))


def prepare(
    work: Workspace,
    field: xr.DataArray | xr.Dataset,
    *,
    dim: Dim,
    area: Area,
    cycle: str | None = None,
    drop_constant: bool = False,
    balance: str | None = None,
    alongside: Callable[[int, int], Alongside | None] | None = None,
) -> Prepared:
    """Read the field once, leave out what cannot be used, and stage the rest.

    Parameters
    ----------
    drop_constant : leave out cells that do not vary (within any group of the cycle).
    balance : how several variables are brought to one scale: by "variance", by "robust"
        variance, or not at all.
    alongside : given the numbers of samples and cells, may return a function of a raw block and
        its areas, to be summed during the first read. The matrix is then not staged unless it
        has to be, and each use of it may read the field again.
    """
    check_cycle(cycle)
    variables = variables_of(field)
    dims = sample_dims(variables, dim)
    grids = {n: template(v, [d for d in v.dims if d not in dims]) for n, v in variables.items()}
    samples = _samples(variables, dims)
    areas, status = _areas(grids, area)
    summed = alongside(samples.size, len(areas)) if alongside and len(grids) == 1 else None
    source = read_source(work, variables, dims, with_ties=cycle is not None, read_once=not summed)
    everything = Layout(grids, samples, np.arange(samples.size), join_flat(source.cells))
    census = take_census(work, source, everything, areas, summed)
    rows = np.flatnonzero(census.sample_count)
    screen(status, everything, census, len(rows), drop_constant)
    canonical = canonical_positions(grids)

    def build() -> tuple[Matrix, np.ndarray]:
        chosen = status[everything.cells] == USED
        if not chosen.any():
            raise ValueError(f"no cell can be used: {tally(status)}")
        matrix = build_matrix(work, source, everything, census, chosen, ties, areas, canonical)
        return matrix, chosen

    probe = cache(partial(_probe, work, source, everything, census, status, canonical))
    found = resolve_cycle(samples, cycle, probe)
    labels = sample_labels(samples, found)
    known = np.unique(labels[rows])
    ties = sample_ties(samples, np.searchsorted(known, labels).clip(max=len(known) - 1))
    if cycle is not None and (source.has_tie_keys or (census.low < 0).any()):
        ties = with_floors(work, source, ties, probe)
    matrix, chosen = build()
    if drop_constant and matrix.groups.any():
        tasks = matrix.tasks(work, varies_within_groups, matrix.groups)
        status[everything.cells[chosen][~matrix.gather(work, tasks, "Checking")[0]]] = CONSTANT
        matrix, chosen = build()
    layout = replace(everything, rows=rows, cells=everything.cells[chosen])
    units, extremes = dict.fromkeys(grids, 1.0), [census.low[chosen], census.high[chosen]]
    if balance is not None and len(grids) > 1:
        units = variable_scales(work, matrix, layout, robust=balance == "robust")
        matrix = divided(work, matrix, layout, units)
        extremes = [values / column_units(layout, units, slice(None)) for values in extremes]
    is_summed = summed is not None and not matrix.has_gaps and len(rows) == samples.size
    if not is_summed:
        matrix = stage(work, matrix, source)
    return Prepared(
        matrix=matrix,
        layout=layout,
        status=status,
        cycle=found,
        group_labels=known,
        units=units,
        low=extremes[0],
        high=extremes[1],
        alongside=census.alongside if is_summed else None,
        ties_restored=source.has_tie_keys or ties.floors is not None,
        ties=ties if ties.floors is None else ties._replace(floors=ties.floors[..., chosen]),
    )


def _samples(variables: Mapping[str, xr.DataArray], dims: Sequence[Hashable]) -> xr.DataArray:
    """A template of the series, with the finest cycle that any variable is anomalies from."""
    samples = template(next(iter(variables.values())), dims)
    # Where time is among the cells' dimensions, the samples have no seasons.
    series = [v for v in variables.values() if find_time(v) in (None, *dims)]
    cycles = {variable.attrs.get("anomaly_cycle") for variable in series}
    samples.attrs["anomaly_cycle"] = next((name for name in CYCLES if name in cycles), None)
    return samples


def _probe(
    work: Workspace,
    source: Source,
    layout: Layout,
    census: Census,
    status: np.ndarray,
    canonical: np.ndarray,
) -> np.ndarray:
    """The values of a spread of the cells that vary."""
    varying = np.flatnonzero((status[layout.cells] == USED) & (census.high > census.low))
    varying = varying[np.argsort(canonical[layout.cells[varying]])]
    spread = varying[:: max(len(varying) // PROBE_CELLS, 1)] if len(varying) else np.zeros(1, int)
    return raw_matrix(source, layout).columns(work, spread)[: layout.samples.size]


def _areas(grids: Mapping[str, xr.DataArray], area: Area) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's area, and its status as far as the grid tells it."""
    areas = join_flat(cell_areas(grid, area).values for grid in grids.values())
    repeats = [(grid, repeated_cells(grid)) for grid in grids.values()]
    repeated = join_flat(np.zeros(g.size, bool) if r is None else r.values for g, r in repeats)
    status = np.zeros(len(areas), np.int8)
    status[np.isnan(areas)], status[repeated] = NO_AREA, REPEATED
    return np.where(status == USED, areas, 0.0), status


def build_matrix(
    work: Workspace,
    source: Source,
    layout: Layout,
    census: Census,
    chosen: np.ndarray,
    ties: Ties,
    areas: np.ndarray,
    canonical: np.ndarray,
) -> Matrix:
    """The lazy matrix of the chosen columns and of the samples that hold a value."""
    samples, cells = layout.samples, layout.cells[chosen]
    rows = np.flatnonzero(census.sample_count)
    shared = (rows if len(rows) < samples.size else None, ties.groups, ties.times)
    is_plain = shared[0] is None and not source.has_tie_keys and ties.floors is None
    raw = raw_matrix(source, layout)
    floors = [None] * len(raw.blocks) if ties.floors is None else raw.split(ties.floors)
    blocks, widths = [], [0]
    for block, own, own_floors in zip(raw.blocks, raw.split(chosen), floors, strict=True):
        if own.all() and is_plain:
            blocks.append(block)
        elif own.any():
            blocks.append(
                work.task(clean_block, block, None if own.all() else own, own_floors, *shared)
            )
        else:
            continue
        widths.append(own.sum())
    return Matrix(
        blocks=blocks,
        edges=np.cumsum(widths),
        area=areas[cells],
        canonical=canonical[cells],
        groups=ties.groups[rows],
        follows=sample_follows(samples)[rows] & (np.diff(rows, prepend=-2) == 1),
        has_gaps=bool((census.cell_count[chosen] < len(rows)).any()),
        itemsize=source.itemsize,
    )


def stage(work: Workspace, matrix: Matrix, source: Source) -> Matrix:
    staged = matrix.staged(work)
    for kept in source.kept:
        work.drop(kept)
    work.reading_bytes = 0
    return staged
