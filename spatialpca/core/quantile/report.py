"""From a converged point to modes, variances, maps and outlier scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import linear
from ..blocks import Matrix
from ..fit import Extra, Fit
from ..maps import robust_regression
from .cells import Arrays, Loss, deviations, residuals
from .descent import Point, Problem, principal_mixing
from .model import warn_of_unusable
from .scores import SINGLE_PRECISION_SMOOTHING, Solution, best_scores
from .start import Cells

WINSOR = 2.0  # times the start's clip, or 5 robust scales


def report(
    problem: Problem,
    point: Point,
    cells: Cells,
    noise: float,
    quantiles: np.ndarray,
    weights: np.ndarray,
    notes: dict[str, Any],
    more: dict[str, Extra],
) -> Fit:
    work, matrix, unit = problem.work, problem.matrix, cells.unit
    solution, mean = _final_scores(problem, point)
    votes = problem.votes * ~solution.unusable
    bound = np.maximum(WINSOR * cells.clip / unit, 5 * noise)
    each = [problem.fixed, point.modes.handles, matrix.split(bound)]
    tasks = matrix.tasks(work, _summarise, solution.scores, tuple(problem.loss), votes, each=each)
    kept, by_sample = work.keep_and_total(tasks, point.modes.resident_bytes, "Residuals")
    tasks = [work.task(tuple, handle) for handle in kept.handles]
    centre, loadings, variance, cell_score = matrix.gather(work, tasks, "Collecting")
    centre += unit * mean @ loadings
    scores = unit * (solution.scores - mean)
    axes = _sparse_axes if problem.threshold else _principal_axes
    pcs, patterns, added = axes(scores, loadings, matrix.area, votes)
    voters = np.flatnonzero(votes)
    regression, deviation = robust_regression(work, _mapped(problem, voters), pcs[voters])
    warn_of_unusable(solution.unusable)
    pcs[solution.unusable] = np.nan
    sample_score = np.sqrt(by_sample[0] / np.maximum(by_sample[1], 1e-300))
    about = "root mean square residual, in robust residual scales"
    extras = {
        "center": Extra(("cycle_group", "cell"), centre, "fitted centre"),
        "quantile": Extra(("quantile",), quantiles, "quantile level"),
        "weights": Extra(("sample", "quantile"), weights, "weight of the quantile level"),
        "loss": Extra(("iteration",), unit * point.losses, "mean check loss at each step"),
        "sample_outlier_score": Extra(("sample",), sample_score / noise, about),
        "cell_outlier_score": Extra(("cell",), cell_score / noise, about),
        "trimmed": Extra(("sample",), 1 - problem.votes, "1 if left out of the modes, else 0"),
        "far": Extra(
            ("cell",), cells.far, "distance from the centre at which a value counts as a gap"
        ),
        "usual_low": Extra(("cell",), cells.limits[0], "lower end of the usual values"),
        "usual_high": Extra(("cell",), cells.limits[1], "upper end of the usual values"),
    }
    if matrix.has_gaps:
        prior = _prior_maps(unit * point.scores[problem.votes > 0], loadings, point.gram)
        extras["fill_patterns"] = Extra(
            ("fill_mode", "cell"), prior, "modes at one standard deviation, for scores with gaps"
        )
    scales = {"field_scale": unit, "residual_scale": unit * noise, "gap_hold": problem.gap_hold}
    return Fit(
        eofs=patterns * np.sqrt(matrix.area),
        pcs=pcs,
        eigenvalues=pcs[voters].var(axis=0, ddof=1),
        variance_fraction=added / (added.sum() * (1 + 1e-15) + unit**2 * matrix.area @ variance),
        patterns=patterns,
        regression=regression,
        deviation=deviation,
        converged=point.converged and solution.converged,
        extras=extras | more,
        notes=notes | scales | {"corner": unit * problem.loss.corner, "steps": len(point.losses)},
    )


def _final_scores(problem: Problem, point: Point) -> tuple[Solution, np.ndarray]:
    """The scores that ``project`` will find, and their mean, which is to join the centre."""
    modes = point.modes.handles
    covariance = problem.covariance(point.scores)
    solution = best_scores(problem, modes, point.gram, covariance, point.scores)
    mean = np.average(solution.scores, axis=0, weights=problem.votes * ~solution.unusable)
    if problem.matrix.has_gaps or problem.loss.corner < SINGLE_PRECISION_SMOOTHING:
        # Here a sample's loss can be nearly flat, so go the very way that a projection goes.
        start = np.tile(mean, (len(point.scores), 1))
        solution = best_scores(problem, modes, point.gram, covariance, start, origin=mean)
    return solution, mean


def _prior_maps(scores: np.ndarray, loadings: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The covariance of the descent's scores, as maps, which hold for any signs of the modes."""
    mixing, strengths = principal_mixing(scores, gram)
    return np.sqrt(strengths / len(scores))[:, None] * mixing @ loadings


def _mapped(problem: Problem, voters: np.ndarray) -> Matrix:
    """The values behind the maps. One fill value shifts its whole month in anomalies."""
    work, matrix = problem.work, problem.matrix
    if matrix.groups.any():
        blocks = matrix.tasks(work, _within_groups, matrix.groups, each=[problem.fixed])
        matrix = replace(matrix, blocks=blocks)
    return matrix if len(voters) == matrix.n_samples else matrix.take_samples(work, voters)


def _within_groups(block: np.ndarray, fixed: Arrays, groups: np.ndarray) -> np.ndarray:
    return deviations(block, fixed[0], groups)


def _summarise(
    block: np.ndarray,
    fixed: Arrays,
    modes: Arrays,
    bound: np.ndarray,
    scores: np.ndarray,
    loss: tuple,
    votes: np.ndarray,
) -> tuple:
    """The block's centre, loadings and residual variances; and each sample's squares and area."""
    from .kernels import residual_sums

    left = residuals(block, fixed, modes, scores, Loss(*loss))
    by_cell, by_sample = np.zeros((5, block.shape[1])), np.empty((2, len(block)))
    residual_sums(left, *map(np.copy, (fixed[2], fixed[1], bound, votes)), by_cell, by_sample)
    present, squares, count, first, second = by_cell
    variance = (second - first**2 / count.clip(1)).clip(0) / (count - 1).clip(1)
    cell_score = np.sqrt(squares / present)
    offset, loadings = np.split(modes[0].astype(np.float64), [-scores.shape[1]])
    return (fixed[0] + Loss(*loss).unit * offset, loadings, variance, cell_score), by_sample


def _principal_axes(
    scores: np.ndarray, loadings: np.ndarray, area: np.ndarray, votes: np.ndarray
) -> Arrays:
    """Uncorrelated PCs and orthonormal patterns of the same fit, and the PCs' variances."""
    mixing, strengths = principal_mixing(scores[votes > 0], (loadings * area) @ loadings.T)
    return scores @ np.linalg.inv(mixing), mixing @ loadings, strengths / (votes.sum() - 1)


def _sparse_axes(
    scores: np.ndarray, loadings: np.ndarray, area: np.ndarray, votes: np.ndarray
) -> Arrays:
    """The modes as they are, strongest first, and the variance that each adds to the earlier."""
    lengths = np.sqrt(loadings**2 @ area)
    order = np.argsort(-lengths * linear.spread(scores[votes > 0]), kind="stable")
    pcs, patterns = (scores * lengths)[:, order], (loadings / lengths[:, None])[order]
    triangle = np.linalg.qr(pcs[votes > 0], mode="r")
    return pcs, patterns, (triangle @ patterns) ** 2 @ area / (votes.sum() - 1)
