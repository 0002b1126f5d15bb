"""From a converged point to modes, variances, maps and outlier scores."""

from typing import Any

import numpy as np

from .. import linear
from ..fit import Extra, Fit
from ..maps import robust_regression
from .cells import Arrays, Loss, residuals
from .descent import Point, Problem
from .scores import best_scores
from .start import ROUNDING, Cells

WINSOR = 2.0  # times the start's clip, or 5 robust scales


def report(
    problem: Problem,
    point: Point,
    cells: Cells,
    noise: float,
    quantiles: np.ndarray,
    weights: np.ndarray,
    notes: dict[str, Any],
) -> Fit:
    work, matrix, unit = problem.work, problem.matrix, cells.unit
    solution = best_scores(problem, point.modes.handles, point.gram, point.scores)
    bound = np.maximum(WINSOR * cells.clip / unit, 5 * noise)
    each = [problem.fixed, point.modes.handles, matrix.split(bound)]
    tasks = matrix.tasks(work, _summarise, solution.scores, tuple(problem.loss), each=each)
    kept, by_sample = work.keep_and_total(tasks, point.modes.resident_bytes, "Residuals")
    tasks = [work.task(tuple, handle) for handle in kept.handles]
    centre, loadings, variance, cell_score = matrix.gather(work, tasks, "Collecting")
    mean = np.average(solution.scores, axis=0, weights=problem.votes)
    centre += unit * mean @ loadings
    scores = unit * (solution.scores - mean)
    axes = _sparse_axes if problem.threshold else _principal_axes
    pcs, patterns, added = axes(scores, loadings, matrix.area, problem.votes)
    regression, deviation = robust_regression(work, matrix, pcs)
    sample_score = np.sqrt(by_sample[0] / np.maximum(by_sample[1], 1e-300))
    about = "root mean square residual, in robust residual scales"
    extras = {
        "center": Extra(("cycle_group", "cell"), centre, "fitted centre"),
        "quantile": Extra(("quantile",), quantiles, "quantile level"),
        "weights": Extra(("sample", "quantile"), weights, "weight of the quantile level"),
        "loss": Extra(("iteration",), unit * point.losses, "mean check loss at each step"),
        "sample_outlier_score": Extra(("sample",), sample_score / noise, about),
        "cell_outlier_score": Extra(("cell",), cell_score / noise, about),
        "far": Extra(("cell",), cells.far, "residual beyond which a value counts as a gap"),
        "usual_low": Extra(("cell",), cells.limits[0], "lower end of the usual values"),
        "usual_high": Extra(("cell",), cells.limits[1], "upper end of the usual values"),
    }
    scales = {"field_scale": unit, "residual_scale": unit * noise}
    return Fit(
        eofs=patterns * np.sqrt(matrix.area),
        pcs=pcs,
        eigenvalues=pcs[problem.votes > 0].var(axis=0, ddof=1),
        variance_fraction=added / (added.sum() * (1 + 1e-15) + unit**2 * matrix.area @ variance),
        patterns=patterns,
        regression=regression,
        deviation=deviation,
        converged=point.converged and solution.converged,
        extras=extras,
        notes=notes | scales | {"corner": unit * problem.loss.corner, "steps": len(point.losses)},
    )


def _summarise(
    block: np.ndarray,
    fixed: Arrays,
    modes: Arrays,
    bound: np.ndarray,
    scores: np.ndarray,
    loss: tuple,
) -> tuple:
    """The block's centre, loadings and residual variances; and each sample's squares and area."""
    left = residuals(block, fixed, modes, scores, Loss(*loss))
    present = ~np.isnan(left)
    count = np.count_nonzero(present, axis=0)
    np.copyto(left, 0, where=~present)
    squares = np.square(left.clip(-1e100, 1e100) if left.itemsize == 8 else left, dtype=np.float64)
    area = present @ fixed[2] if count.min() < len(block) else np.full(len(block), fixed[2].sum())
    by_sample = np.stack([squares @ fixed[2], area])
    cell_score = np.sqrt(squares.sum(axis=0) / count)
    bound = bound.astype(left.dtype)
    np.minimum(np.maximum(left, -bound, out=left), bound, out=left)
    sums = left.sum(axis=0, dtype=np.float64)
    variance = (np.einsum("ji,ji->i", left, left) - sums**2 / count).clip(0) / (count - 1).clip(1)
    offset, loadings = np.split(modes[0].astype(np.float64), [-scores.shape[1]])
    return (fixed[0] + Loss(*loss).unit * offset, loadings, variance, cell_score), by_sample


def _principal_axes(
    scores: np.ndarray, loadings: np.ndarray, area: np.ndarray, votes: np.ndarray
) -> Arrays:
    """Uncorrelated PCs and orthonormal patterns of the same fit, and the PCs' variances."""
    left, triangle = np.linalg.qr(scores[votes > 0])
    strengths, turn = np.linalg.eigh(triangle @ (loadings * area) @ loadings.T @ triangle.T)
    strengths, turn = strengths[::-1], turn[:, ::-1]
    if (held := np.count_nonzero(strengths > ROUNDING * strengths[0])) < len(strengths):
        raise ValueError(
            f"n_modes={len(strengths)} is more than the data hold: at most {held}, "
            "after which only outlying values are left"
        )
    mixing = turn.T @ triangle / np.sqrt(strengths)[:, None]
    return scores @ np.linalg.inv(mixing), mixing @ loadings, strengths / (len(left) - 1)


def _sparse_axes(
    scores: np.ndarray, loadings: np.ndarray, area: np.ndarray, votes: np.ndarray
) -> Arrays:
    """The modes as they are, strongest first, and the variance that each adds to the earlier."""
    lengths = np.sqrt(loadings**2 @ area)
    order = np.argsort(-lengths * linear.spread(scores[votes > 0]), kind="stable")
    pcs, patterns = (scores * lengths)[:, order], (loadings / lengths[:, None])[order]
    triangle = np.linalg.qr(pcs[votes > 0], mode="r")
    return pcs, patterns, (triangle @ patterns) ** 2 @ area / (votes.sum() - 1)
