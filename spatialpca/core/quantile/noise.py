"""The scale of the residuals, and the smoothing that suits their distribution."""

import numpy as np

from . import scale
from .cells import Arrays, Loss, deviations, residuals
from .descent import Point, Problem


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
    left *= deviations(block, fixed[0], loss[0]) != 0
    return tuple(scale.spread(left if votes.all() else left[votes > 0]))
