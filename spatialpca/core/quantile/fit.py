"""Composite quantile PCA from start to finish."""

from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Matrix, is_small
from ..fit import Extra, Fit
from ..work import Workspace
from . import sparse, start
from .cells import Loss
from .descent import Point, Problem, descend
from .noise import best_smoothing, noise_strength, residual_scale
from .report import report
from .scores import SINGLE_PRECISION_SMOOTHING
from .trim import SPARE_PCS, regular_samples
from .weights import level_weights

LARGEST_INLINE = 1_000_000  # values; here a step takes about as long as Dask takes to schedule it
ROUGH = 1e-2  # the tolerance on the way to the final corner
ROUGH_STEPS = 10
SHRINK = 0.25  # the most that the corner shrinks at once
SMALLEST_NOISE = 1e-4  # of the field's scale, for a field that the modes fit exactly


@dataclass(frozen=True)
class Settings:
    """The checked arguments of ``quantile_pca``."""

    n_modes: int
    quantiles: list[float]
    weights: list[float] | None
    smoothing: float | str
    penalty: float | str
    trim: float
    tolerance: float
    max_steps: int


def fit(work: Workspace, matrix: Matrix, settings: Settings) -> Fit:
    small = is_small(work, matrix.n_samples * matrix.n_cells, LARGEST_INLINE)
    matrix = matrix.as_one_block(work) if small else matrix
    with work.inline(small):
        return _fit(work, matrix, settings)


def _fit(work: Workspace, matrix: Matrix, settings: Settings) -> Fit:
    cells = start.survey_cells(work, matrix)
    quantiles = np.array(settings.quantiles)
    weights = level_weights(work, matrix, quantiles, settings.weights, cells.limits, cells.unit)
    problem, point = _begin(work, matrix, cells, weights @ quantiles, settings)
    point, noise = _find_noise(problem, point, settings)
    problem, smoothing = replace(problem, noise=noise), settings.smoothing
    if isinstance(smoothing, str):
        smoothing = best_smoothing(problem, point, noise)
    point = _sharpen(problem, point, noise, smoothing, settings)
    problem = problem.at_corner(smoothing * noise)
    penalty = settings.penalty
    extras: dict[str, Extra] = {}
    if isinstance(penalty, str):
        penalty, extras = sparse.cross_validate(problem, point, noise)
    if penalty:
        problem = sparse.penalised(problem, penalty, noise)
        point = sparse.solve(problem, point, penalty, settings.tolerance, settings.max_steps)
    notes = {"smoothing": smoothing, "penalty": penalty}
    return report(problem, point, cells, noise, quantiles, weights, notes, extras)


def _begin(
    work: Workspace, matrix: Matrix, cells: start.Cells, levels: np.ndarray, settings: Settings
) -> tuple[Problem, Point]:
    clipped = start.clipped_matrix(work, matrix, cells, settings.n_modes)
    scores = start.start_scores(work, clipped, settings.n_modes, SPARE_PCS if settings.trim else 0)
    loss = Loss(matrix.groups, levels, cells.unit, corner=1.0)
    problem = Problem(work, matrix, cells.fixed, loss, regular_samples(scores, settings.trim))
    smoothing = settings.smoothing
    precise = not isinstance(smoothing, str) and smoothing < SINGLE_PRECISION_SMOOTHING
    return problem, start.start_point(problem, clipped, scores, settings.n_modes, precise)


def _find_noise(problem: Problem, point: Point, settings: Settings) -> tuple[Point, float]:
    """Shrink the corner from the field's scale to the residuals', whatever the smoothing."""
    if settings.n_modes >= min(problem.matrix.n_cells, problem.matrix.n_samples - 1):
        return point, 1.0  # the modes leave no residual to measure
    corner, stage = 1.0, 0
    while True:
        problem = replace(problem, noise=corner)
        point = _roughly(problem.at_corner(corner), point, settings, f"noise-{stage}")
        noise = max(residual_scale(problem, point), SMALLEST_NOISE)
        if noise > corner / 2:
            return point, noise
        corner, stage = noise, stage + 1


def _sharpen(
    problem: Problem, point: Point, noise: float, smoothing: float, settings: Settings
) -> Point:
    """Shrink the corner from one residual scale to ``smoothing`` of it, and converge there."""
    width, stage = SHRINK, 0
    while width > smoothing:
        point = _roughly(problem.at_corner(width * noise), point, settings, f"corner-{stage}")
        width, stage = width * SHRINK, stage + 1
    steps = settings.max_steps - len(point.losses)
    problem = replace(problem, noise_strength=noise_strength(problem, noise))
    return descend(problem.at_corner(smoothing * noise), point, settings.tolerance, steps, "final")


def _roughly(problem: Problem, point: Point, settings: Settings, name: str) -> Point:
    steps = min(ROUGH_STEPS, settings.max_steps - len(point.losses))
    return descend(problem, point, ROUGH * problem.loss.corner**0.5, steps, name)
