"""The robust start: medians, scales, and the PCA of clipped values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import gaps
from ..blocks import Matrix
from ..covariance import leading_scores
from ..work import Handle, Workspace
from . import scale
from .cells import Arrays, deviations
from .descent import Point, Problem, modes_bytes, require_modes, without_group_means

CLIP = 2.5  # in each cell's robust scale
DENSITY_CLIP = 6.0
SPARE_FILL_MODES = 3
FILL_TOLERANCE = 1e-2
SCATTERED = 2e-3  # a correlation between the cells' gaps under which zeros will do


class Cells(NamedTuple):
    """What the fit knows of each cell before it starts, in the field's units."""

    unit: float  # the field's robust scale
    fixed: list[Handle]  # each block's base, far and area
    clip: np.ndarray  # (d,) the largest deviation that the start sees
    far: np.ndarray  # (d,) the largest deviation that the fit sees
    limits: np.ndarray  # (2, d) the usual range of the values


def survey_cells(work: Workspace, matrix: Matrix) -> Cells:
    nbytes = (int(matrix.groups.max()) + 7) * matrix.n_cells * 8
    surveys = work.keep(matrix.tasks(work, _survey, matrix.groups), nbytes, "Finding medians")
    tasks = [work.task(_without_base, survey) for survey in surveys.handles]
    middle, *parts = matrix.gather(work, tasks, "Finding scales")
    spread = scale.Spread(*parts)
    unit, scales = scale.settle(spread, matrix.area)
    if not unit:
        raise ValueError("the field does not vary within its seasons in any cell that has an area")
    far = scale.far_limits(spread, matrix.area, unit)
    blocks = zip(surveys.handles, matrix.split(far / unit), matrix.block_areas, strict=True)
    fixed = work.keep([work.task(_fixed, *own) for own in blocks], nbytes, "Finding scales")
    work.drop(surveys)
    limits = middle + DENSITY_CLIP * np.stack([-scales, scales])
    return Cells(unit, fixed.handles, CLIP * scales, far, limits)


def _survey(block: np.ndarray, groups: np.ndarray) -> Arrays:
    base = scale.group_medians(block, groups)
    middle = np.quantile(base, [0.15, 0.85], axis=0, method="nearest") if len(base) > 1 else base
    return base, middle, *scale.spread(deviations(block, base, groups))


def _without_base(survey: Arrays) -> Arrays:
    return survey[1:]


def _fixed(survey: Arrays, far: np.ndarray, area: np.ndarray) -> Arrays:
    return survey[0], far, area


def clipped_matrix(work: Workspace, matrix: Matrix, cells: Cells, n_modes: int) -> Matrix:
    """The lazy matrix of clipped deviations in the working unit, with its gaps roughly filled.

    Zeros in a long gap would give a mode of their own, which the steps do not get rid of.
    """
    each = [cells.fixed, matrix.split(cells.clip)]
    blocks = matrix.tasks(work, _clipped, matrix.groups, cells.unit, each=each)
    clipped = replace(matrix, blocks=blocks)
    if not matrix.has_gaps:
        return clipped
    if gaps.gap_correlation(work, matrix) < SCATTERED:
        return replace(clipped, blocks=clipped.tasks(work, _zero_at_gaps), has_gaps=False)
    return gaps.settle(work, clipped, n_modes, False, n_modes + SPARE_FILL_MODES, FILL_TOLERANCE)[0]


def _clipped(
    block: np.ndarray, fixed: Arrays, clip: np.ndarray, groups: np.ndarray, unit: float
) -> np.ndarray:
    values = deviations(block, fixed[0], groups)
    clip = clip.astype(values.dtype)
    np.minimum(np.maximum(values, -clip, out=values), clip, out=values)
    values /= unit
    if groups.any():  # skewed values have a mean that follows the calendar
        for group in np.unique(groups):
            values[groups == group] -= _present_mean(values[groups == group])
    return values


def _zero_at_gaps(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def _present_mean(values: np.ndarray) -> np.ndarray:
    mean = values.mean(axis=0)
    some = values[:, gappy := np.isnan(mean)]
    mean[gappy] = np.nansum(some, axis=0) / np.isfinite(some).sum(axis=0).clip(1)
    return mean


def start_scores(work: Workspace, clipped: Matrix, needed: int, spare: int) -> np.ndarray:
    """The leading PCs: those needed, and spare ones if the data hold them."""
    if (state := work.load_state("quantile-start")) is not None:
        return state[0]
    count = max(min(needed + spare, clipped.n_samples // 4, clipped.n_cells), needed)
    pairs = leading_scores(work, clipped, count, False, state_name="start", tolerance=1e-6)
    held = require_modes(needed, pairs.values)
    scores = pairs.vectors[:, :held] * np.sqrt(pairs.values[:held])
    work.save_state("quantile-start", (scores,))
    return scores


def start_point(
    problem: Problem, clipped: Matrix, scores: np.ndarray, n_modes: int, precise: bool
) -> Point:
    """The regression of the clipped values on the voters' leading axes among ``scores``."""
    work, votes = problem.work, problem.votes
    scores = without_group_means(scores, clipped.groups, votes)
    _, lengths, axes = np.linalg.svd(scores[votes > 0], full_matrices=False)
    require_modes(n_modes, lengths**2)
    scores = scores @ axes[:n_modes].T * (np.sqrt(votes.sum()) / lengths[:n_modes])
    weights = scores.T * votes / votes.sum()
    tasks = clipped.tasks(work, _start_modes, weights, precise, each=[problem.fixed])
    modes, gram = work.keep_and_total(tasks, modes_bytes(clipped, len(weights)), "Starting")
    return Point(scores, modes, gram, np.empty(0), np.zeros(len(scores)), np.zeros(len(scores)))


def _start_modes(clipped: np.ndarray, fixed: Arrays, weights: np.ndarray, precise: bool) -> tuple:
    real = np.float64 if precise else fixed[0].dtype
    loadings = weights.astype(real) @ clipped.astype(real, copy=False)
    stacked = np.concatenate([np.zeros(fixed[0].shape, real), loadings])
    return (stacked, stacked), (loadings * fixed[2]) @ loadings.T
