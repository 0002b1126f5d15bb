"""The scale of the residuals, and the smoothing that suits their distribution."""

import numpy as np

from . import scale
from .cells import Arrays, Loss, by_sample, residuals
from .descent import Point, Problem

OVERFIT = 2.5  # this loss fits noise with stronger modes than least squares does
SMOOTHINGS = np.array([0.5, 0.75, 1.0, 1.5, 2.0, 3.0])


def residual_scale(problem: Problem, point: Point) -> float:
    """The robust scale of the residuals over all cells, in the working unit."""
    work, matrix = problem.work, problem.matrix
    shared = (point.scores, tuple(problem.loss), problem.votes)
    tasks = matrix.tasks(work, _spread, *shared, each=[problem.fixed, point.modes.handles])
    return scale.settle(scale.Spread(*matrix.gather(work, tasks, "Residuals")), matrix.area)[0]


def _spread(
    block: np.ndarray,
    fixed: Arrays,
    modes: Arrays,
    scores: np.ndarray,
    loss: tuple,
    votes: np.ndarray,
) -> Arrays:
    left = residuals(block, fixed, modes, scores, Loss(*loss))
    # A dry value's residual shows how far the modes leak, not how noisy the rain is.
    left *= block != by_sample(fixed[0], loss[0])
    return tuple(scale.spread(left if votes.all() else left[votes > 0], trace=0.0))


def noise_strength(problem: Problem, noise: float) -> float:
    """A sum of squares that a mode fitted to white noise stays under (Marchenko and Pastur)."""
    area = problem.matrix.area
    edge = np.sqrt(area.sum()) + np.sqrt(problem.votes.sum() * (area @ area) / area.sum())
    return float(OVERFIT * (noise * edge) ** 2)


def best_smoothing(problem: Problem, point: Point, noise: float) -> float:
    """The smoothing with the least asymptotic variance, E[psi^2] / E[psi']^2, on the residuals."""
    shared = (point.scores, tuple(problem.loss), problem.votes, noise * SMOOTHINGS)
    each = [problem.fixed, point.modes.handles]
    tasks = problem.matrix.tasks(problem.work, _psi_moments, *shared, each=each)
    squares, slopes = problem.work.total(tasks, "Choosing the smoothing")
    return float(SMOOTHINGS[np.argmax(slopes**2 / (squares + 1e-300))])


def _psi_moments(
    block: np.ndarray,
    fixed: Arrays,
    modes: Arrays,
    scores: np.ndarray,
    loss: tuple,
    votes: np.ndarray,
    corners: np.ndarray,
) -> np.ndarray:
    named = Loss(*loss)
    left = residuals(block, fixed, modes, scores, named)
    slope = np.where(left > 0, named.levels[:, None], 1 - named.levels[:, None])
    slope *= (block != by_sample(fixed[0], named.groups)) & ~np.isnan(left)
    size = np.abs(left, out=left)
    squares = [votes @ (slope * np.fmin(size, corner)) ** 2 @ fixed[2] for corner in corners]
    return np.array([squares, [votes @ (slope * (size < corner)) @ fixed[2] for corner in corners]])
