"""The one step from a field to a sample x cell matrix."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..core.blocks import Matrix
from ..core.maps import winsorise
from ..core.survey import survey, varies_within_groups
from ..core.work import Workspace
from .area import Area, cell_areas, repeated_cells
from .axes import find_dates
from .cycle import (
    PROBE_CELLS,
    check_cycle,
    resolve_cycle,
    sample_follows,
    sample_labels,
    spread_over,
)
from .dates import day_numbers
from .layout import Layout, canonical_positions, describe, join_flat, template
from .source import Dim, Source, clean_block, read_source, sample_dims, variables_of

STATUSES = ("used", "masked", "too_few_samples", "constant", "repeated", "no_area")
USED, MASKED, TOO_FEW, CONSTANT, REPEATED, NO_AREA = range(len(STATUSES))
FEWEST_SAMPLES = 2
Alongside = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Census(NamedTuple):
    """What the raw blocks hold, by cell in the blocks' order, and by sample."""

    cell_count: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sample_count: np.ndarray
    alongside: np.ndarray | None


@dataclass(frozen=True)
class Prepared:
    """A matrix, the way back to maps, and what was done on the way.

    Attributes
    ----------
    status : for every cell of the flattened maps, an index into ``STATUSES``.
    group_labels : the label in ``cycle`` of each of the matrix's groups.
    units : what each variable was divided by.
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

    def unit_of(self, column: int) -> float:
        return float(_column_units(self.layout, self.units)[column])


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
    samples = template(next(iter(variables.values())), dims)
    areas, status = _areas(grids, area)
    summed = alongside(samples.size, len(areas)) if alongside and len(grids) == 1 else None
    source = read_source(work, variables, dims, with_ties=cycle is not None, read_once=not summed)
    everything = Layout(grids, samples, np.arange(samples.size), join_flat(source.cells))
    census = take_census(work, source, everything, areas, summed)
    rows = np.flatnonzero(census.sample_count)
    _screen(status, everything, census, len(rows), drop_constant)
    canonical = canonical_positions(grids)

    def build(labels: np.ndarray) -> tuple[Matrix, np.ndarray]:
        chosen = status[everything.cells] == USED
        if not chosen.any():
            raise ValueError(f"no cell can be used: {_tally(status)}")
        matrix = build_matrix(work, source, everything, census, chosen, labels, areas, canonical)
        return matrix, chosen

    def probe() -> np.ndarray:
        varying = np.flatnonzero((status[everything.cells] == USED) & (census.high > census.low))
        varying = varying[np.argsort(canonical[everything.cells[varying]])]
        spread = (
            varying[:: max(len(varying) // PROBE_CELLS, 1)] if len(varying) else np.zeros(1, int)
        )
        return _raw_matrix(source, everything).columns(work, spread)[: samples.size]

    found = resolve_cycle(samples, cycle, probe)
    labels = sample_labels(samples, found)
    matrix, chosen = build(labels)
    if drop_constant and matrix.groups.any():
        tasks = matrix.tasks(work, varies_within_groups, matrix.groups)
        status[everything.cells[chosen][~matrix.gather(work, tasks, "Checking")[0]]] = CONSTANT
        matrix, chosen = build(labels)
    layout = replace(everything, rows=rows, cells=everything.cells[chosen])
    units = dict.fromkeys(grids, 1.0)
    divisor: np.ndarray | int = 1
    if balance is not None and len(grids) > 1:
        units = _variable_scales(work, matrix, layout, robust=balance == "robust")
        matrix, divisor = divided(work, matrix, layout, units), _column_units(layout, units)
    is_summed = summed is not None and not matrix.has_gaps and len(rows) == samples.size
    if not is_summed:
        matrix = stage(work, matrix, source)
    return Prepared(
        matrix=matrix,
        layout=layout,
        status=status,
        cycle=found,
        group_labels=np.unique(labels[rows]),
        units=units,
        low=census.low[chosen] / divisor,
        high=census.high[chosen] / divisor,
        alongside=census.alongside if is_summed else None,
        ties_restored=source.has_originals,
    )


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in the package this is."""
    package, frame, level = str(Path(__file__).parents[1]), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _areas(grids: Mapping[str, xr.DataArray], area: Area) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's area, and its status as far as the grid tells it."""
    areas = join_flat(cell_areas(grid, area).values for grid in grids.values())
    repeats = [(grid, repeated_cells(grid)) for grid in grids.values()]
    repeated = join_flat(np.zeros(g.size, bool) if r is None else r.values for g, r in repeats)
    status = np.zeros(len(areas), np.int8)
    status[np.isnan(areas)], status[repeated] = NO_AREA, REPEATED
    return np.where(status == USED, areas, 0.0), status


def take_census(
    work: Workspace,
    source: Source,
    layout: Layout,
    areas: np.ndarray,
    alongside: Alongside | None = None,
) -> Census:
    """Survey the raw blocks, and refuse infinite values."""
    n_samples = layout.samples.size
    surveys = [work.task(survey, block, n_samples) for block in source.blocks]
    sums = []
    if alongside is not None:
        pairs = zip(source.blocks, source.cells, strict=True)
        sums = [
            work.sum_task([work.task(alongside, block, areas[cells]) for block, cells in pairs])
        ]
    values = work.compute([*sums, *surveys], "Reading")
    counts, lows, highs, by_sample = zip(*values[len(sums) :], strict=True)
    count, low, high = map(np.concatenate, (counts, lows, highs))
    census = Census(count, low, high, sum(by_sample), values[0] if sums else None)
    infinite = np.flatnonzero(np.isinf(census.low) | np.isinf(census.high))
    if len(infinite):
        raw = _raw_matrix(source, layout)
        found = work.total(raw.tasks(work, _count_infinite, n_samples), "Checking")
        first = infinite[[layout.cells[infinite].argmin()]]
        row = np.isinf(raw.columns(work, first)).argmax()
        raise ValueError(
            f"the field has {found} infinite value{'s' * (found > 1)}, as at "
            f"{describe(layout.samples, row)}, {layout.describe_cell(layout.cells[first[0]])}; "
            "set them to NaN to treat them as gaps"
        )
    return census


def _count_infinite(block: np.ndarray, n_samples: int) -> int:
    return int(np.isinf(block[:n_samples]).sum())


def _raw_matrix(source: Source, layout: Layout) -> Matrix:
    edges = np.cumsum([0, *map(len, source.cells)])
    nothing = np.zeros(layout.samples.size, int)
    return Matrix(source.blocks, edges, layout.cells, layout.cells, nothing, nothing, True, 4)


def _screen(
    status: np.ndarray, layout: Layout, census: Census, n_rows: int, drop_constant: bool
) -> None:
    """Mark in ``status`` the cells that hold too little."""
    if layout.samples.size < FEWEST_SAMPLES:
        raise ValueError(f"modes need at least {FEWEST_SAMPLES} samples; the field has one")
    needed = max(-(-n_rows // 2), FEWEST_SAMPLES)
    if census.cell_count.max() < needed:
        best = layout.cells[census.cell_count == census.cell_count.max()].min()
        raise ValueError(
            f"none of the {layout.size} cells has the {needed} of {layout.samples.size} samples "
            f"that it needs; the most is {census.cell_count.max()}, at {layout.describe_cell(best)}"
        )
    unusable = {
        TOO_FEW: census.cell_count < needed,
        CONSTANT: drop_constant & (census.high == census.low),
    }
    status[layout.cells[census.cell_count == 0]] = MASKED
    for reason, cells in unusable.items():
        status[layout.cells[cells & (status[layout.cells] == USED)]] = reason
    for reason, cause in ((TOO_FEW, "have under half of their samples"), (NO_AREA, "have no area")):
        if len(cells := np.flatnonzero(status == reason)):
            warn(
                f"left out {len(cells)} of {layout.size} cells that {cause}, "
                f"as at {layout.describe_cell(cells[0])}"
            )
    if not (census.high > census.low)[status[layout.cells] == USED].any():
        raise ValueError(
            f"the field does not vary: each of its {layout.size} cells is constant or unusable"
        )


def count_statuses(status: np.ndarray) -> dict[str, int]:
    return dict(zip(STATUSES, np.bincount(status, minlength=len(STATUSES)).tolist(), strict=True))


def _tally(status: np.ndarray) -> str:
    counts = count_statuses(status).items()
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts if count)


def build_matrix(
    work: Workspace,
    source: Source,
    layout: Layout,
    census: Census,
    chosen: np.ndarray,
    labels: np.ndarray,
    areas: np.ndarray,
    canonical: np.ndarray,
) -> Matrix:
    """The lazy matrix of the chosen columns and of the samples that hold a value."""
    samples, cells = layout.samples, layout.cells[chosen]
    rows = np.flatnonzero(census.sample_count)
    times = np.arange(samples.size)
    if source.has_originals and (dates := find_dates(samples)) is not None:
        times = spread_over(samples, day_numbers(dates))
    shared = (samples.size, rows if len(rows) < samples.size else None, labels, times)
    blocks, widths = [], [0]
    for block, own in zip(source.blocks, _raw_matrix(source, layout).split(chosen), strict=True):
        if own.any():
            is_clean = own.all() and len(rows) == samples.size and not source.has_originals
            columns = None if own.all() else own
            blocks.append(block if is_clean else work.task(clean_block, block, columns, *shared))
            widths.append(own.sum())
    return Matrix(
        blocks=blocks,
        edges=np.cumsum(widths),
        area=areas[cells],
        canonical=canonical[cells],
        groups=np.unique(labels[rows], return_inverse=True)[1],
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


def _column_units(layout: Layout, units: Mapping[str, float]) -> np.ndarray:
    return np.repeat(list(units.values()), [g.size for g in layout.grids.values()])[layout.cells]


def _variable_of_blocks(matrix: Matrix, layout: Layout) -> list[str]:
    ends = np.cumsum([grid.size for grid in layout.grids.values()])
    owners = np.searchsorted(ends, layout.cells[matrix.edges[:-1]], side="right")
    return [list(layout.grids)[owner] for owner in owners]


def _variable_scales(
    work: Workspace, matrix: Matrix, layout: Layout, *, robust: bool
) -> dict[str, float]:
    """The root of each variable's area-mean variance."""
    tasks = matrix.tasks(work, _weighted_variance, robust, each=[matrix.block_areas])
    sums = {name: np.zeros(2) for name in layout.grids}
    for name, terms in zip(
        _variable_of_blocks(matrix, layout), work.compute(tasks, "Scales"), strict=True
    ):
        sums[name] += terms
    return {
        name: float(np.sqrt(total / area)) if total else 1.0 for name, (total, area) in sums.items()
    }


def _weighted_variance(block: np.ndarray, area: np.ndarray, robust: bool) -> tuple[float, float]:
    values = winsorise(block) if robust else block.astype(np.float64)
    return area @ np.nanvar(values - np.fmax.reduce(values), axis=0, ddof=1), area.sum()


def divided(work: Workspace, matrix: Matrix, layout: Layout, units: Mapping[str, float]) -> Matrix:
    divisors = [np.float64(units[name]) for name in _variable_of_blocks(matrix, layout)]
    return replace(matrix, blocks=matrix.tasks(work, np.divide, each=[divisors]), itemsize=8)
