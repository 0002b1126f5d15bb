"""From a field's values to scores and back, through the stored marginals."""

from typing import Any

import numpy as np

from .. import linear
from ..blocks import Matrix
from ..fit import Model
from ..work import Workspace
from .marginals import from_normal_scores, normal_scores


def project(
    work: Workspace, matrix: Matrix, model: Model, parameters: dict[str, Any]
) -> np.ndarray:
    """(n, k) scores of new samples, on the cells of the fit."""
    each = [matrix.split(model["marginals"]), matrix.block_areas, matrix.split(model["eofs"])]
    tasks = matrix.tasks(work, partial_scores, matrix.groups, each=each)
    return linear.solve_scores(work.total(tasks, "Projecting"))


def restore(fitted: np.ndarray, groups: np.ndarray, model: Model) -> np.ndarray:
    """Field values from ``pcs @ patterns``, (n, width), with the model cut to the same cells."""
    return from_normal_scores(fitted, groups, model["marginals"])


def partial_scores(
    block: np.ndarray, knots: np.ndarray, area: np.ndarray, eofs: np.ndarray, labels: np.ndarray
) -> tuple:
    scores = normal_scores(block, labels, knots)
    scores *= np.sqrt(area)
    return linear.partial_scores(scores, eofs)
