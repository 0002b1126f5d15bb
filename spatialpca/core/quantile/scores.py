"""Scores that minimise the loss for fixed loadings: BFGS for all samples at once."""

from typing import NamedTuple

import numpy as np

from ..work import Handle
from . import cells
from .cells import inverse
from .descent import Problem, mean_stiffness

TOLERANCE = 2e-7  # of a typical sample's fit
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
    start: np.ndarray,
    origin: np.ndarray | float = 0.0,
) -> Solution:
    """Each pass tries one point for every sample, and a sample keeps it or searches on.

    Each sample's loss is convex, so its slope alone guides the search. Unlike differences of the
    loss, that stays accurate in single precision. Gaps draw the scores weakly to ``origin``.
    """
    work, matrix, metric = problem.work, problem.matrix, inverse(gram)

    def evaluate(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        each = [problem.fixed, modes]
        tasks = matrix.tasks(work, cells.pulls, scores, metric, tuple(problem.loss), each=each)
        pull, totals = work.total(tasks, "Pass")
        missing = (1 - totals[:, 1] / len(gram) - 1e-4).clip(0)
        hold = GAP_WEIGHT * min(problem.loss.corner, 1) * missing
        return pull - hold[:, None] * ((scores - origin) @ gram), totals

    scores = start.copy()
    pull, totals = evaluate(scores)
    inverses = metric / mean_stiffness(totals)[:, None, None]
    unusable = totals.sum(axis=1) == 0
    tolerance = min(TOLERANCE, 0.01 * problem.loss.corner)
    rounding = TOLERANCE * min(problem.loss.corner / SINGLE_PRECISION_SMOOTHING, 1)
    search = _Search(len(scores))
    with work.progress.converging("Finding scores", tolerance) as report:
        for _ in range(MAX_PASSES):
            direction = np.einsum("jab,jb->ja", inverses, pull)
            step = search.length[:, None] * direction
            sizes = _lengths(scores - origin, gram)
            sizes = np.maximum(sizes, np.mean(sizes)) + 1e-100
            errors = _lengths(step, gram) / sizes
            # A search that is still lengthening its step has not arrived, however short it is.
            active = (errors > tolerance) | ((search.low > 0) & np.isinf(search.high))
            active &= _lengths(pull, metric) > rounding * sizes
            report(min(errors.max(), 1.0))
            if not active.any():
                return Solution(scores, unusable, True)
            tried, _ = evaluate(scores + step * active[:, None])
            slope = _dots(tried, direction) / np.maximum(_dots(pull, direction), 1e-300)
            keep = search.judge(slope, active)
            inverses[keep] = _updated(inverses[keep], step[keep], (pull - tried)[keep])
            scores = scores + step * keep[:, None]
            pull[keep] = tried[keep]
    return Solution(scores, unusable, False)


class _Search:
    """For each sample, a step length and the bracket about the best one."""

    def __init__(self, n_samples: int) -> None:
        self.length = np.ones(n_samples)
        self.low, self.high = np.zeros(n_samples), np.full(n_samples, np.inf)

    def judge(self, slope: np.ndarray, active: np.ndarray) -> np.ndarray:
        """Which steps to keep, given the slope at their ends as a share of that at their starts."""
        short, long = active & (slope > 0.9), active & (slope < -0.3)
        self.low[short], self.high[long] = self.length[short], self.length[long]
        retry = np.where(np.isinf(self.high), 4 * self.low, (self.low + self.high) / 2)
        first = long & (self.low == 0)
        retry[first] = self.length[first] / np.minimum(1 - slope[first], 10)
        keep = active & ~short & ~long
        self.length = np.where(short | long, retry, np.where(keep, 1.0, self.length))
        self.low[keep], self.high[keep] = 0.0, np.inf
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
