"""Sparse eigenvectors by the truncated power method, from several starts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Multiply = Callable[[np.ndarray], np.ndarray]
"""From (b, d) rows, mostly zero, to their products with a symmetric d x d matrix."""

STEADY_STEPS = 2  # a start is judged once its support has stood for this long
MAX_SEARCH_STEPS = 50
MAX_STEPS = 2000
TOLERANCE = 1e-8
STEP_VALUES = 2_500_000  # cells x rows, which bounds the memory of a step
START_VALUES = 200_000  # cells x starts; large grids get fewer
LARGE_GRID = 5000  # cells; here steps are cheaper in a neighbourhood than over the whole
NEIGHBOURS = 6  # for each nonzero loading
SMALLEST_NEIGHBOURHOOD, LARGEST_NEIGHBOURHOOD = 200, 1500
MAX_LOCAL_STEPS = 300


class SparseModes(NamedTuple):
    vectors: np.ndarray  # (k, d)
    values: np.ndarray  # (k,), each v' A v
    converged: bool


class Problem(NamedTuple):
    """A symmetric d x d matrix A, as the solver needs it."""

    multiply: Multiply
    among: Callable[[np.ndarray], np.ndarray] | None  # A's rows and columns at some cells
    guides: np.ndarray  # (g, d) rough leading eigenvectors, a few more than the modes wanted

    @staticmethod
    def of(matrix: np.ndarray, guides: np.ndarray) -> "Problem":
        return Problem(lambda rows: rows @ matrix, None, guides)


def sparse_modes(problem: Problem, counts: Sequence[int], canonical: np.ndarray) -> SparseModes:
    """One mode for each of ``counts``, with so many nonzero loadings.

    ``canonical`` is ``Matrix.canonical``.
    """
    vectors, converged = np.empty((0, len(canonical))), True
    for count in counts:
        found = sparse_path(_deflated(problem, vectors), [count], canonical)
        vectors, converged = np.vstack([vectors, found.vectors]), converged and found.converged
    values = np.einsum("ij,ij->i", vectors, problem.multiply(vectors))
    return SparseModes(vectors, values, converged)


def _deflated(problem: Problem, modes: np.ndarray) -> Problem:
    """Projecting out the span of the earlier modes keeps the supports small."""
    if not len(modes):
        return problem
    support = np.flatnonzero(modes.any(axis=0))
    basis = np.linalg.qr(modes[:, support].T)[0].T

    def rest(rows: np.ndarray, places: np.ndarray = support) -> np.ndarray:
        rows[:, places] -= (rows[:, places] @ basis.T) @ basis
        return rows

    def among(cells: np.ndarray) -> np.ndarray:
        assert problem.among is not None
        both = np.union1d(cells, support)
        places, own = np.searchsorted(both, support), np.searchsorted(both, cells)
        return rest(rest(problem.among(both), places).T, places)[np.ix_(own, own)]

    def multiply(rows: np.ndarray) -> np.ndarray:
        return rest(problem.multiply(rest(rows.copy())))

    is_local = problem.among is not None and len(support) <= LARGEST_NEIGHBOURHOOD
    return Problem(multiply, among if is_local else None, rest(problem.guides.copy()))


def sparse_path(problem: Problem, counts: Sequence[int], canonical: np.ndarray) -> SparseModes:
    """The leading mode for each of ``counts``."""
    order, sizes = np.argsort(canonical), np.array(counts)
    starts, batch = _starts(problem, order), max(STEP_VALUES // len(order), 1)
    vectors, values = np.zeros((len(sizes), len(order))), np.full(len(sizes), -np.inf)
    for trials in _batches(len(sizes) * len(starts), batch):
        owners, which = np.divmod(trials, len(starts))
        rows, reached = _search(problem, starts[which].astype(np.float64), sizes[owners], order)
        for owner, row, value in zip(owners, rows, reached, strict=True):
            if value > values[owner]:
                vectors[owner], values[owner] = row, value
    converged = True
    for some in _batches(len(sizes), batch):
        found = _converge(problem.multiply, vectors[some], sizes[some], order, MAX_STEPS)
        vectors[some], values[some], converged = *found[:2], converged and found.converged
    return SparseModes(vectors, values, converged)


def _batches(count: int, size: int) -> list[np.ndarray]:
    return np.split(np.arange(count), range(size, count, size))


def _starts(problem: Problem, order: np.ndarray) -> np.ndarray:
    """The guides, and the matrix's columns at the cells where they peak."""
    n_cells = len(order)
    wanted = int(np.clip(START_VALUES // n_cells, 8, 32))
    guides = problem.guides[: max(wanted // 4, len(problem.guides) - 3)]
    # In single precision, as rounding must not reorder equals.
    peaks = [
        np.argsort(-np.abs(g[order], dtype=np.float32), kind="stable")[:wanted] for g in guides
    ]
    distinct = list(dict.fromkeys(np.transpose(peaks).ravel().tolist()))
    cells = order[distinct[: max(wanted - len(guides), 2)]]
    starts = np.zeros((len(guides) + len(cells), n_cells), np.float32)
    for some in _batches(len(cells), max(STEP_VALUES // n_cells, 1)):
        units = np.zeros((len(some), n_cells))
        units[np.arange(len(some)), cells[some]] = 1
        starts[len(guides) + some] = _unit(problem.multiply(units))
    starts[: len(guides)] = [guide / (np.abs(guide).max() + 1e-300) for guide in guides]
    return starts


def _search(
    problem: Problem, starts: np.ndarray, counts: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Step from each start until its support stands. Returns the rows and their values."""
    rows = _step_from(problem, starts, counts, order)
    values, steady = np.zeros(len(rows)), np.zeros(len(rows), int)
    for _ in range(MAX_SEARCH_STEPS):
        active = np.flatnonzero(steady < STEADY_STEPS)
        if not len(active):
            break
        before = rows[active]
        products = problem.multiply(before)
        values[active] = np.einsum("ij,ij->i", before, products)
        after = _step_from(problem, products, counts[active], order, before)
        same = ((after == 0) == (before == 0)).all(axis=1)
        rows[active], steady[active] = after, (steady[active] + 1) * same
    return rows, values


def _step_from(
    problem: Problem,
    products: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    before: np.ndarray | None = None,
) -> np.ndarray:
    """The truncated products. On a large grid, each goes on among the cells where it is largest.

    On a smooth field a support drifts for dozens of steps, and each would need new columns.
    """
    rows = _truncate(products, counts, order)
    if len(order) < LARGE_GRID or problem.among is None:
        return rows
    for index, (row, count) in enumerate(zip(rows, counts, strict=True)):
        stands = before is not None and np.array_equal(row == 0, before[index] == 0)
        if stands or 2 * count > LARGEST_NEIGHBOURHOOD:
            continue
        size = np.clip([NEIGHBOURS * count], SMALLEST_NEIGHBOURHOOD, LARGEST_NEIGHBOURHOOD)
        cells = order[_truncate(products[[index]], size, order)[0, order] != 0]
        if len(cells) > count:
            local, within = problem.among(cells), np.arange(len(cells))
            found = _converge(
                local.__rmatmul__, row[None, cells], count[None], within, MAX_LOCAL_STEPS
            )
            row[cells] = found.vectors[0]
    return rows


def _converge(
    multiply: Multiply, rows: np.ndarray, counts: np.ndarray, order: np.ndarray, max_steps: int
) -> SparseModes:
    values, active = np.zeros(len(rows)), np.arange(len(rows))
    for _ in range(max_steps):
        before = rows[active]
        products = multiply(before)
        values[active] = np.einsum("ij,ij->i", before, products)
        rows[active] = after = _truncate(products, counts[active], order)
        active = active[np.abs(after - before).max(axis=1) > TOLERANCE]
        if not len(active):
            break
    return SparseModes(rows, values, not len(active))


def _unit(rows: np.ndarray) -> np.ndarray:
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-300
    return rows


def _truncate(rows: np.ndarray, counts: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Keep each row's largest entries, the first in ``order`` among equals, at unit length."""
    sizes = np.abs(rows)
    smallest = np.sort(sizes, axis=1)[np.arange(len(rows)), -counts][:, None]
    chosen = sizes >= smallest
    for row in np.flatnonzero(np.count_nonzero(chosen, axis=1) > counts):
        chosen[row, order[np.argsort(-sizes[row, order], kind="stable")[counts[row] :]]] = False
    return _unit(rows * chosen)
