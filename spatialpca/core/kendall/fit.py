"""Kendall PCA: the modes of W sin(pi/2 tau) W, with scores and maps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import linear
from ..blocks import Matrix
from ..eigen import Eigenpairs, dense_eigenpairs
from ..fit import Extra, Fit
from ..maps import regress, winsorise
from ..sparse import Problem, sparse_modes
from ..work import Workspace
from . import cost, exact, sampled
from .columns import multiply_by_columns
from .marginals import find_knots, knot_count, normal_scores
from .model import partial_scores
from .panels import Ranked, panel_edges, rank_eofs, rank_matrix
from .ranks import Groups
from .whiten import prewhitened

LARGEST_DENSE = 700  # cells; up to here the whole matrix is formed
SPARE_GUIDES = 3
LONG_SECONDS = 60.0
Notes = dict[str, Any]


def fit(
    work: Workspace,
    matrix: Matrix,
    n_modes: int,
    *,
    counts: Sequence[int] | None,
    prewhiten: bool,
    solver: str,
    tolerance: float | None,
    announce: Callable[[str], None],
) -> Fit:
    """``announce`` is told of a long exact fit before it starts."""
    notes: Notes = {}
    with work.scope():  # the ranks and tiles go before the maps are made
        if counts is None:
            options = (prewhiten, solver, tolerance, announce, notes)
            pairs = _dense_modes(work, matrix, n_modes, *options)
        else:
            problem = sparse_problem(work, matrix, n_modes, prewhiten, notes)
            modes = sparse_modes(problem, counts, matrix.canonical)
            pairs = Eigenpairs(modes.values, modes.vectors.T, converged=modes.converged)
            del problem
    return _with_scores(work, matrix, pairs, notes, is_sparse=counts is not None)


def _dense_modes(
    work: Workspace,
    matrix: Matrix,
    n_modes: int,
    prewhiten: bool,
    solver: str,
    tolerance: float | None,
    announce: Callable[[str], None],
    notes: Notes,
) -> Eigenpairs:
    edges = _edges(work, matrix)
    plan = partial(_plan, work, matrix, edges, n_modes, announce)
    if solver == "sampled" and sampled.saves_work(matrix.n_cells, sampled.FIRST_COLUMNS, n_modes):
        nbytes = sampled.BYTES_PER_VECTOR_ENTRY * sampled.block_size(n_modes) * matrix.n_cells
        cost.require_vectors_fit(nbytes, matrix, n_modes)
        ranked = _rank(work, matrix, edges, prewhiten, notes)
        found = sampled.eigenpairs(work, ranked, n_modes, tolerance or sampled.TOLERANCE)
        if found is None:
            advice = "sampling cannot meet the tolerance with less; a larger one may"
            found = _exact(work, ranked, n_modes, None, plan(advice)), matrix.n_cells
        pairs, notes["columns"] = found
    else:
        keeps_tiles = plan(cost.ADVICE)
        ranked = _rank(work, matrix, edges, prewhiten, notes)
        pairs = _exact(work, ranked, n_modes, tolerance if solver == "exact" else None, keeps_tiles)
        notes["columns"] = matrix.n_cells
    notes |= {"residual": pairs.residual, "passes": pairs.passes}
    return pairs


def sparse_problem(
    work: Workspace, matrix: Matrix, n_modes: int, prewhiten: bool, notes: Notes | None = None
) -> Problem:
    """W R W as the sparse solver takes it."""
    ranked = _rank(work, matrix, _edges(work, matrix), prewhiten, {} if notes is None else notes)
    count = min(n_modes + SPARE_GUIDES, ranked.n_cells)
    if ranked.n_cells <= LARGEST_DENSE:
        whole = exact.whole_matrix(work, ranked)
        return Problem.of(whole, dense_eigenpairs(whole, count).vectors.T)
    multiply = multiply_by_columns(partial(ranked.columns, work), ranked.n_cells, work.budget // 4)
    return Problem(multiply, partial(ranked.among, work), rank_eofs(work, ranked, count).T)


def _edges(work: Workspace, matrix: Matrix) -> np.ndarray:
    return panel_edges(Groups(matrix.groups), matrix.n_cells, work.slots, work.task_budget)


def _plan(
    work: Workspace,
    matrix: Matrix,
    edges: np.ndarray,
    n_modes: int,
    announce: Callable[[str], None],
    advice: str,
) -> bool:
    """Whether the tiles are kept."""
    plan = cost.plan_exact(work, matrix, edges, n_modes, advice)
    if plan.seconds > LONG_SECONDS:
        announce(f"{plan.describe(matrix, work.slots)}; {advice}")
    return plan.keeps_tiles


def _rank(
    work: Workspace, matrix: Matrix, edges: np.ndarray, prewhiten: bool, notes: Notes
) -> Ranked:
    if prewhiten:
        matrix, notes["persistence"] = prewhitened(work, matrix)
    return rank_matrix(work, matrix, edges)


def _exact(
    work: Workspace, ranked: Ranked, n_modes: int, tolerance: float | None, keeps_tiles: bool
) -> Eigenpairs:
    if ranked.n_cells <= LARGEST_DENSE:
        return dense_eigenpairs(exact.whole_matrix(work, ranked), n_modes)
    return exact.eigenpairs(work, ranked, n_modes, tolerance or exact.TOLERANCE, keeps_tiles)


def _with_scores(
    work: Workspace, matrix: Matrix, pairs: Eigenpairs, notes: Notes, *, is_sparse: bool
) -> Fit:
    eofs = np.ascontiguousarray(pairs.vectors.T)
    shared = (matrix.groups, knot_count(Groups(matrix.groups), matrix.n_cells))
    tasks = matrix.tasks(work, _scores, *shared, each=[matrix.block_areas, matrix.split(eofs)])
    pcs = linear.solve_scores(work.total(tasks, "Scores"))
    tasks = matrix.tasks(work, _maps, pcs, *shared)
    patterns, spread, regression, deviation, knots = matrix.gather(work, tasks, "Making maps")
    held = pcs.var(axis=0, ddof=1)
    if is_sparse:
        slopes = np.atleast_2d(np.cov(pcs.T)) / linear.spread(pcs)[:, None] @ patterns
        held = linear.added_variance(pcs, slopes, matrix.area)
    return Fit(
        eofs=eofs,
        pcs=pcs,
        eigenvalues=pairs.values,
        variance_fraction=held / max(matrix.area @ spread**2, held.sum() * (1 + 1e-15), 1e-300),
        patterns=patterns,
        regression=regression,
        deviation=deviation,
        converged=pairs.converged,
        extras={"marginals": Extra(("cycle_group", "knot", "cell"), knots, "order statistics")},
        notes=notes,
    )


def _scores(
    block: np.ndarray, area: np.ndarray, eofs: np.ndarray, labels: np.ndarray, count: int
) -> tuple:
    return partial_scores(block, find_knots(block, labels, count), area, eofs, labels)


def _maps(block: np.ndarray, pcs: np.ndarray, labels: np.ndarray, count: int) -> tuple:
    knots = find_knots(block, labels, count)
    slopes, spread = regress(normal_scores(block, labels, knots), pcs)
    of_values = regress(winsorise(_centred(block, labels, knots)), pcs)
    return linear.least_squares_patterns(pcs, slopes), spread, *of_values, knots


def _centred(block: np.ndarray, labels: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Less each group's median, as one fill value shifts its whole month in anomalies."""
    if len(knots) == 1:
        return block
    middles = np.count_nonzero(knots == knots, axis=1, keepdims=True) // 2
    return block - np.take_along_axis(knots, middles, axis=1)[labels, 0]
