"""Scores that minimise the loss for fixed loadings: BFGS for all samples at once."""

from typing import NamedTuple

import numpy as np

from ..work import Handle
from . import cells, unseen
from .cells import Arrays, inverse
from .descent import Problem, mean_stiffness

TOLERANCE = 2e-7  # of a typical sample's fit
PATIENCE = 50
MAX_PASSES = 500
SINGLE_PRECISION_SMOOTHING = 0.01  # a sharper corner is lost in the rounding of float32
GAP_WEIGHT = 1e-3  # with which a gap holds the fit to the centre, lest a few values decide it


class Solution(NamedTuple):
    scores: np.ndarray
    unusable: np.ndarray  # (n,) whether all of a sample's values are too far out to count
    converged: bool


def best_scores(
    problem: Problem,
    modes: list[Handle],
    gram: np.ndarray,
    covariance: np.ndarray,
    start: np.ndarray,
    origin: np.ndarray | float = 0.0,
) -> Solution:
    """Each pass tries one point for every sample, and a sample keeps it or searches on.

    Each sample's loss is convex, so its slope alone guides the search. Unlike differences of the
    loss, that stays accurate in single precision. Gaps draw the scores to ``origin``, the more
    along the axes in which the fitted scores' ``covariance`` is small.
    """
    metric, scores, rows = inverse(gram), start.copy(), np.arange(len(start))
    ridges = _ridges(problem, modes, gram, covariance)
    pull, totals = _pulls(problem, modes, gram, ridges, rows, scores, origin)
    unusable = totals.sum(axis=1) == 0
    inverses = metric / mean_stiffness(totals)[:, None, None]
    tolerance = min(TOLERANCE, 0.01 * problem.loss.corner)
    rounding = TOLERANCE * min(problem.loss.corner / SINGLE_PRECISION_SMOOTHING, 1)
    search = _Search(len(scores))
    with problem.work.progress.converging("Finding scores", tolerance) as report:
        for done in range(MAX_PASSES):
            step = search.length[rows, None] * np.einsum("jab,jb->ja", inverses[rows], pull[rows])
            sizes = _lengths(scores - origin, gram)
            sizes = np.maximum(sizes[rows], sizes.mean()) + 1e-100
            errors = _lengths(step, gram) / sizes
            report(min(errors.max(), 1.0))
            active = (errors > tolerance) | search.is_lengthening(rows)
            if done >= PATIENCE:  # on a flat loss, rounding error alone keeps the steps long
                active &= _lengths(pull[rows], metric) > rounding * sizes
            rows, step = rows[active], step[active]
            if not len(rows):
                break
            tried, _ = _pulls(problem, modes, gram, ridges, rows, scores[rows] + step, origin)
            keep = search.judge(rows, _dots(tried, step) / _dots(pull[rows], step).clip(1e-300))
            moved, step, tried = rows[keep], step[keep], tried[keep]
            inverses[moved] = _updated(inverses[moved], step, pull[moved] - tried)
            scores[moved] += step
            pull[moved] = tried
    return Solution(scores, unusable, converged=not len(rows))


def _ridges(
    problem: Problem, modes: list[Handle], gram: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """(n, k, k) the stiffness with which each sample's gaps hold its scores."""
    work, matrix = problem.work, problem.matrix
    if not matrix.has_gaps:
        return np.zeros((matrix.n_samples, *gram.shape))
    tasks = matrix.tasks(work, _unseen, len(gram), each=[problem.fixed, modes])
    lacking = unseen.Unseen(*work.total(tasks, "Measuring gaps"))
    root = problem.gap_root(covariance, gram)
    return lacking.exposure(gram, matrix.area.sum())[:, None, None] * (root @ lacking.gram @ root.T)


def _unseen(block: np.ndarray, fixed: Arrays, modes: Arrays, count: int) -> tuple:
    return unseen.measure(block, fixed[2], modes[0][-count:])


def _pulls(
    problem: Problem,
    modes: list[Handle],
    gram: np.ndarray,
    ridges: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    origin: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """The pull on the ``scores`` of some samples, and their totals."""
    work, matrix, loss = problem.work, problem.matrix, problem.loss
    if len(rows) < matrix.n_samples:
        matrix = matrix.take_samples(work, rows)
        loss = loss._replace(groups=loss.groups[rows], levels=loss.levels[rows])
    each = [problem.fixed, modes]
    tasks = matrix.tasks(work, cells.pulls, scores, inverse(gram), tuple(loss), each=each)
    pull, totals = work.total(tasks, "Pass")
    missing = (1 - totals[:, 1] / len(gram) - 1e-4).clip(0)
    hold = GAP_WEIGHT * min(loss.corner, 1) * missing
    pull = pull - np.einsum("jab,jb->ja", ridges[rows], scores - origin)
    return pull - hold[:, None] * ((scores - origin) @ gram), totals


class _Search:
    """For each sample, a step length and the bracket about the best one."""

    def __init__(self, n_samples: int) -> None:
        self.length = np.ones(n_samples)
        self.low, self.high = np.zeros(n_samples), np.full(n_samples, np.inf)

    def is_lengthening(self, rows: np.ndarray) -> np.ndarray:
        """Such a search has not arrived, however short its step is."""
        return (self.low[rows] > 0) & np.isinf(self.high[rows])

    def judge(self, rows: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """Which steps to keep, given the slope at their ends as a share of that at their starts."""
        short, long, length = slope > 0.9, slope < -0.3, self.length[rows]
        keep = ~short & ~long
        low = np.where(keep, 0.0, np.where(short, length, self.low[rows]))
        high = np.where(keep, np.inf, np.where(long, length, self.high[rows]))
        retry = np.where(np.isinf(high), 4 * low, (low + high) / 2)
        retry = np.where(low == 0, length / (1 - slope).clip(1, 10), retry)
        self.low[rows], self.high[rows], self.length[rows] = low, high, np.where(keep, 1.0, retry)
        return keep


def _updated(inverses: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update of each inverse Hessian."""
    scaled = step / _dots(step, change)[:, None]
    mapped = np.einsum("jab,jb->ja", inverses, change)
    cross = scaled[:, :, None] * mapped[:, None, :]
    own = step + scaled * _dots(change, mapped)[:, None]
    return inverses - cross - cross.transpose(0, 2, 1) + scaled[:, :, None] * own[:, None, :]


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("jk,jk->j", first, second)


def _lengths(scores: np.ndarray, gram: np.ndarray) -> np.ndarray:
    return np.sqrt(_dots(scores @ gram, scores).clip(0))
