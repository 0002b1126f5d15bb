"""Removal of calendar means and a linear trend from arrays whose first axis is time.

The trend is fitted together with the means, from the departures within each calendar group, so
an annual cycle plus a straight line leaves exactly nothing.
"""

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..core.work import memory_budget
from .groups import (
    Statistic,
    Steps,
    Summary,
    add,
    float_type,
    rows_by_group,
    summaries,
    weighted_sum,
)
from .streaming import Index, Passes, block_cells, chunk_bytes, time_slices

ROUNDING = 1e-12  # of a mean in float64; smaller anomalies are those of a constant cell


class Plan(NamedTuple):
    """The calendar group and the time in years of each step."""

    field: Steps
    base: Steps  # of the reference, within the base period
    trend: Steps | None  # of the whole reference


def remove_climatology(field: Any, reference: Any, plan: Plan) -> tuple[Any, Any]:
    """The anomalies, and the field again in a form that is cheap to read beside them."""
    if not isinstance(field, da.Array) and not isinstance(reference, da.Array):
        return _in_one_pass(field, reference, plan=plan), field
    field, reference = _same_cells(field, reference)
    if not (_fits(field) and _fits(reference)):
        return _in_two_passes(field, reference, plan)
    field, reference = _same_cells(_whole_series(field), _whole_series(reference))
    cells = tuple(range(2, field.ndim + 1))
    result = da.blockwise(
        partial(_in_one_pass, plan=plan),
        *((0, *cells), field, (0, *cells), reference, (1, *cells)),
        concatenate=True,
        token="anomalies",
        meta=np.empty((0,) * field.ndim, float_type(field.dtype)),
    )
    return result, field


def _in_one_pass(field: np.ndarray, reference: np.ndarray, *, plan: Plan) -> np.ndarray:
    slope = None
    if plan.trend is not None:
        slope = _slope(_trend_terms(summaries(reference, plan.trend, Statistic(_moments))))
    totals = summaries(reference, plan.base, Statistic(_totals), slope)
    return _subtract(plan.field, field, ((group, _mean(t)) for group, t in totals), slope)


def _present(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with zeros in their gaps, and where they are present.

    An infinity counts as a gap here, so that it stays where it is for the fit to name.
    """
    present = np.isfinite(values)
    if present.all():
        return values, np.ones(len(values), dtype=bool)
    return np.where(present, values, 0), present


def _totals(values: np.ndarray, years: np.ndarray, slope: np.ndarray | None) -> Summary:
    values, present = _present(values)
    total = values.sum(axis=0, dtype=np.float64)
    if slope is not None:
        total -= slope * weighted_sum(years, present)
    return present.sum(axis=0, dtype=np.int32), total


def _mean(totals: Summary) -> np.ndarray:
    count, total = totals
    return total / np.where(count > 0, count, np.nan)


def _moments(values: np.ndarray, years: np.ndarray) -> Summary:
    values, present = _present(values)
    return (
        present.sum(axis=0, dtype=np.int32),
        values.sum(axis=0, dtype=np.float64),
        weighted_sum(years, values),
        weighted_sum(years, present),
        weighted_sum(years**2, present),
    )


def _trend_terms(moments: Iterable[tuple[int, Summary]]) -> Summary:
    """Sums of time by value and of time squared, each about its group's mean."""

    def centred(count: Any, x: Any, tx: Any, t: Any, tt: Any) -> Summary:
        mean_time = t / np.maximum(count, 1)
        return tx - mean_time * x, tt - mean_time * t

    return reduce(add, (centred(*summary) for _, summary in moments))


def _slope(*terms: Summary) -> np.ndarray:
    covariance, spread = reduce(add, terms)
    return covariance / np.where(spread > 1e-9, spread, np.inf)


def _subtract(
    steps: Steps, block: np.ndarray, means: Iterable[tuple[int, Any]], slope: np.ndarray | None
) -> np.ndarray:
    result = np.empty_like(block, dtype=float_type(block.dtype))
    batches = rows_by_group(block, steps.groups)
    is_exact = slope is None and result.dtype == np.float32  # float64 sums those without error
    for group, mean in means:
        for rows in batches.get(group, ()):
            anomalies = np.subtract(block[rows], mean, dtype=np.float64)
            if slope is not None:
                anomalies -= np.multiply.outer(steps.numbers[rows], slope)
            if not is_exact:
                anomalies[np.abs(anomalies) < ROUNDING * np.abs(mean)] = 0
            result[rows] = anomalies
    return result


def _same_cells(field: Any, reference: Any) -> tuple[da.Array, da.Array]:
    """Both as Dask arrays, cut into the same blocks of cells."""
    if field is reference:
        return field, field
    field, reference = (
        a if isinstance(a, da.Array) else da.from_array(a, chunks=-1) for a in (field, reference)
    )
    cuts = {
        axis: tuple(np.diff(np.union1d(np.cumsum(a), np.cumsum(b)), prepend=0).tolist())
        for axis, (a, b) in enumerate(zip(field.chunks, reference.chunks, strict=True))
        if axis > 0
    }
    return field.rechunk(cuts), reference.rechunk(cuts)


def _fits(array: da.Array) -> bool:
    """Whether a task can have all times of a block of cells."""
    series_bytes = len(array) * block_cells(array) * array.itemsize
    return array.numblocks[0] == 1 or series_bytes <= memory_budget() // 8


def _whole_series(array: da.Array) -> da.Array:
    if array.numblocks[0] == 1:
        return array
    # Only the first axis of cells is cut, which keeps the pieces few and contiguous.
    chunks: dict[int, Any] = {0: -1}
    pieces = -(-len(array) * block_cells(array) * array.itemsize // chunk_bytes())
    if array.ndim > 1:
        parts = (np.array_split(range(size), min(pieces, size)) for size in array.chunks[1])
        chunks[1] = tuple(len(part) for split in parts for part in split)
    return array.rechunk(chunks, method="tasks")


def _in_two_passes(field: da.Array, reference: da.Array, plan: Plan) -> tuple[da.Array, da.Array]:
    passes = Passes("climatology", field, reference, plan)
    base = plan.base.only(plan.field.groups)
    cohorts = _cohorts(reference, base, 12)
    pieces = _pieces(field, plan.field.groups, cohorts)
    values, anomalies = {}, {}
    for place in np.ndindex(field.numblocks[1:]):
        slope = None if plan.trend is None else _slope_task(passes, reference, place, plan.trend)
        means: dict[int, Any] = {}
        for groups in cohorts:
            sums = passes.summarise(reference, place, base.only(groups), Statistic(_totals), slope)
            means |= dict.fromkeys(groups.tolist(), passes.task(_means, sums))
        for i, (chunk, rows, own_rows) in enumerate(pieces):
            steps = plan.field.part(rows)
            needed = dict.fromkeys(means[group] for group in steps.groups.tolist())
            block = passes.task(_after, passes.read(field, (chunk, *place)), own_rows, *needed)
            values[i, *place] = block
            anomalies[i, *place] = passes.task(_subtract_means, block, steps, slope, *needed)
    chunks = (tuple(rows.stop - rows.start for _, rows, _ in pieces), *field.chunks[1:])
    return (
        passes.array("anomalies", anomalies, chunks, float_type(field.dtype)),
        passes.array("tie_key", values, chunks, field.dtype),
    )


def _pieces(
    field: da.Array, groups: np.ndarray, cohorts: list[np.ndarray]
) -> list[tuple[int, slice, slice]]:
    """The result's chunks in time: each one's source chunk, and its rows in the field and there.

    Where the climatology is too large to hold, a chunk needs only one cohort's part of it.
    """
    is_large = 8 * sum(map(len, cohorts)) * block_cells(field) > memory_budget() // 2
    cohort = np.searchsorted([c[-1] for c in cohorts], groups) * is_large
    pieces = []
    for chunk, rows in enumerate(time_slices(field)):
        cuts = np.flatnonzero(np.diff(cohort[rows], prepend=-1, append=-1)).tolist()
        for start, stop in pairwise(cuts):
            pieces.append((chunk, slice(rows.start + start, rows.start + stop), slice(start, stop)))
    return pieces


def _cohorts(array: da.Array, steps: Steps, bytes_per_value: int) -> list[np.ndarray]:
    """Runs of calendar groups that are summed together: a daily climatology can itself be large.

    A chunk is read once for each run that it touches, so a run is at least half a chunk long.
    """
    groups = np.unique(steps.groups[steps.groups >= 0])
    fitting = memory_budget() // 8 // (bytes_per_value * block_cells(array))
    length = max(fitting, int(array.chunksize[0]) // 2, 1)
    return np.array_split(groups, -(-groups.size // length))


def _slope_task(passes: Passes, array: da.Array, place: Index, steps: Steps) -> Any:
    terms = (
        passes.task(_terms_of, passes.summarise(array, place, steps.only(g), Statistic(_moments)))
        for g in _cohorts(array, steps, 36)
    )
    return passes.task(_slope, reduce(partial(passes.task, add), terms))


def _terms_of(moments: Mapping[int, Summary]) -> Summary:
    return _trend_terms(moments.items())


def _means(totals: Mapping[int, Summary]) -> dict[int, np.ndarray]:
    return {group: _mean(total) for group, total in totals.items()}


def _after(block: np.ndarray, rows: slice, *awaited: Any) -> np.ndarray:
    """Holds back the reading of a chunk until its climatology is there."""
    return block if rows.stop - rows.start == len(block) else block[rows].copy()


def _subtract_means(block: np.ndarray, steps: Steps, slope: Any, *means: Mapping) -> np.ndarray:
    return _subtract(steps, block, (pair for part in means for pair in part.items()), slope)
