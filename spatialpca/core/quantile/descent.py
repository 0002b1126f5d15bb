"""The pseudo-data iteration: alternating least squares, with momentum."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..blocks import Matrix
from ..work import Handle, Kept, Workspace
from . import cells, unseen
from .cells import Loss, Move, inverse

STRONGEST_MOMENTUM = 0.95
RESTRAINT = 0.5
NOISE_SLACK = 30.0
ROUNDING = 1e-11  # an eigenvalue below this share of the first is rounding error
WEAKEST = 3e-5  # of the first mode; single precision cannot resolve steps of a weaker one


@dataclass(frozen=True)
class Problem:
    """What a descent minimises. ``fixed`` holds each block's arrays of that name."""

    work: Workspace
    matrix: Matrix
    fixed: list[Handle]
    loss: Loss
    votes: np.ndarray
    threshold: float = 0.0
    keep_zeros: bool = False
    noise_strength: float = 0.0  # the sum of squares under which a mode is white noise
    noise: float = 1.0  # the scale of the residuals, as far as it is known
    gap_hold: float = unseen.HOLD

    def at_corner(self, corner: float) -> "Problem":
        return replace(self, loss=self.loss._replace(corner=corner))

    def covariance(self, scores: np.ndarray) -> np.ndarray:
        """Of centred scores, over the voters."""
        return (scores.T * self.votes) @ scores / self.votes.sum()

    def gap_root(self, covariance: np.ndarray, gram: np.ndarray) -> np.ndarray:
        mean_gram = gram / self.matrix.area.sum()
        return unseen.stiffness_root(
            covariance, mean_gram, self.loss.corner, self.noise, self.gap_hold
        )


class Point(NamedTuple):
    """A fit in the working unit. Its loadings stay with the blocks."""

    scores: np.ndarray  # (n, k)
    modes: Kept
    gram: np.ndarray  # (k, k) of the loadings, by area
    losses: np.ndarray  # the mean check loss at each step so far
    sample_losses: np.ndarray  # (n,) summed over the cells by area, at the last step
    exposure: np.ndarray  # (n,) of each sample to its gaps, at the last step
    converged: bool = False


class Pace(NamedTuple):
    steps: int = 0
    run: int = 0  # steps since the momentum was last dropped
    brake: float = 1.0
    error: float = np.inf

    @property
    def momentum(self) -> float:
        return min(self.run / (self.run + 3), STRONGEST_MOMENTUM)


def descend(
    problem: Problem, start: Point, tolerance: float, max_steps: int, name: str | None = None
) -> Point:
    """Step until a step changes the fit by under ``tolerance`` of its size.

    Takes over the start's ``modes``. ``name`` is that of the state in a checkpoint.
    """
    work = problem.work
    point, earlier, pace = _resume(problem, start, name) or (start, start.scores, Pace())
    with work.progress.converging("Quantile fit", tolerance) as report:
        while pace.error > tolerance and pace.steps < max_steps:
            stepped, pace = _step(problem, point, earlier, pace)
            work.drop(point.modes)
            point, earlier = stepped, point.scores
            _save(problem, point, earlier, pace, name)
            report(pace.error)
    return point._replace(converged=bool(pace.error <= tolerance))


def _step(problem: Problem, point: Point, earlier: np.ndarray, pace: Pace) -> tuple[Point, Pace]:
    work, matrix, votes = problem.work, problem.matrix, problem.votes
    motion = point.scores - earlier
    ahead = point.scores + pace.momentum * motion
    hold: tuple = ()
    if matrix.has_gaps:
        root = problem.gap_root(problem.covariance(ahead), point.gram)
        hold = (point.exposure, root @ root)
    move = Move(votes, pace.momentum, pace.brake, problem.threshold, problem.keep_zeros, hold)
    restrained = problem.loss._replace(restraint=RESTRAINT * min(problem.loss.corner, 1))
    shared = (ahead, inverse(point.gram), tuple(restrained), tuple(move))
    tasks = matrix.tasks(work, cells.step, *shared, each=[problem.fixed, point.modes.handles])
    modes, sums = work.keep_and_total(tasks, modes_bytes(matrix, len(point.gram)), "Step")
    pull, totals, gram, products, *at_gaps = sums
    exposure = point.exposure
    if hold:
        lacking = unseen.Unseen(*at_gaps)
        exposure = lacking.exposure(gram, matrix.area.sum())
        held = unseen.Hold(exposure, hold[1]).on_scores(lacking, ahead)
        # The centres feel no hold, so nothing would balance its mean, and the steps would drift.
        pull = pull + without_group_means(held, problem.loss.groups, votes)
    change = _score_change(problem, ahead, pull, totals, gram) / pace.brake
    changes = np.stack([change, motion]) * votes[:, None]
    products = products + np.einsum("ajk,bjk->ab", changes @ gram, changes)
    scores = ahead + change
    if problem.threshold:
        scores /= np.sqrt(votes @ scores**2 / votes.sum())
    error = _error(problem, ahead, changes[0], gram, products[0, 0])
    loss = votes @ totals[:, 2] / (votes.sum() * matrix.area.sum())
    stepped = Point(scores, modes, gram, np.append(point.losses, loss), totals[:, 2], exposure)
    return stepped, _next(pace, products, error)


def _score_change(
    problem: Problem, scores: np.ndarray, pull: np.ndarray, totals: np.ndarray, gram: np.ndarray
) -> np.ndarray:
    """The least-squares change of each sample's scores, lengthened by its own stiffness."""
    votes, groups = problem.votes, problem.loss.groups
    stiffness = np.minimum(cells.MARGIN * mean_stiffness(totals), 1)
    if problem.threshold:
        # The scores keep their variance, or they would grow to escape the penalty.
        held = votes @ (pull * scores) / (votes @ scores**2)
        pull = pull - votes[:, None] * held * scores
        gram = gram + np.diag(held.clip(0)) / np.median(stiffness)
    change = pull @ inverse(gram) / stiffness[:, None]
    return without_group_means(change, groups, votes)


def _error(
    problem: Problem, scores: np.ndarray, change: np.ndarray, gram: np.ndarray, correction: float
) -> float:
    """The size of a step, whose sum of squares is ``correction``, relative to the fit's.

    The fit counts as if its modes were as weak as their harmonic mean, so that a dominant annual
    cycle does not excuse the others. Modes of white noise have no direction to settle in, and
    would wander for hundreds of steps: they need only be slow, while the others have settled.
    """
    sizes, axes = np.linalg.eigh(gram)
    root = axes * np.sqrt(sizes.clip(0))
    strengths, turn = np.linalg.eigh(root.T @ (scores.T * problem.votes) @ scores @ root)
    strengths = strengths.clip(WEAKEST * strengths.max() + 1e-100)
    error = np.sqrt(correction * np.sum(1 / strengths)) / len(strengths)
    distinct = strengths > problem.noise_strength
    if distinct.all():
        return float(error)
    own = np.sum((change @ root @ turn) ** 2, axis=0) / strengths
    return float(max(error / NOISE_SLACK, np.sqrt(own[distinct].max(initial=0))))


def _next(pace: Pace, products: np.ndarray, error: float) -> Pace:
    """Drop the momentum when a step turns back, and brake when it does so without any."""
    along, motion = products[1]
    turns = pace.steps > 0 and along < -pace.momentum * motion
    swings = pace.steps > 0 and along < -(0.8 + pace.momentum) * motion
    brake = pace.brake * 1.3 if swings else pace.brake
    return Pace(pace.steps + 1, 0 if turns else pace.run + 1, brake, error)


def mean_stiffness(totals: np.ndarray) -> np.ndarray:
    """Each sample's stiffness, as a mean over the cells that it has."""
    stiffness, present = totals[:, 0], totals[:, 1]
    return np.divide(stiffness, present, out=np.ones(len(totals)), where=stiffness > 0)


def without_group_means(scores: np.ndarray, groups: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """What the scores of a group share belongs to its centre."""
    sums = np.zeros((groups.max() + 1, scores.shape[1]))
    np.add.at(sums, groups, scores * votes[:, None])
    return scores - (sums / np.bincount(groups, votes).clip(1)[:, None])[groups]


def principal_mixing(scores: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that turns loadings into the fit's principal axes, and their sums of squares."""
    triangle = np.linalg.qr(scores).R
    strengths, turn = np.linalg.eigh(triangle @ gram @ triangle.T)
    require_modes(len(gram), strengths)
    return (turn.T @ triangle / np.sqrt(strengths)[:, None])[::-1], strengths[::-1]


def require_modes(needed: int, eigenvalues: np.ndarray) -> int:
    """How many of the eigenvalues are more than rounding error."""
    held = int(np.count_nonzero(eigenvalues > ROUNDING * eigenvalues.max()))
    if held < needed:
        raise ValueError(
            f"n_modes={needed} is more than the data hold: at most {held}, "
            "after which no variance is left but that of outlying values"
        )
    return held


def modes_bytes(matrix: Matrix, n_modes: int) -> int:
    return 2 * (int(matrix.groups.max()) + 1 + n_modes) * matrix.n_cells * matrix.itemsize


def _save(
    problem: Problem, point: Point, earlier: np.ndarray, pace: Pace, name: str | None
) -> None:
    work = problem.work
    if name is not None and work.checkpointing:
        tasks = [work.task(tuple, handle) for handle in point.modes.handles]
        modes = problem.matrix.gather(work, tasks, "Saving")
        small = (
            point.scores,
            point.gram,
            point.losses,
            point.sample_losses,
            point.exposure,
            earlier,
            np.array(pace),
        )
        work.save_state(name, (*small, *modes))


def _resume(
    problem: Problem, start: Point, name: str | None
) -> tuple[Point, np.ndarray, Pace] | None:
    work, matrix = problem.work, problem.matrix
    if (state := work.load_state(name)) is None:
        return None
    scores, gram, losses, sample_losses, exposure, earlier, (steps, run, brake, error), *modes = (
        state
    )
    work.drop(start.modes)
    tasks = [work.task(tuple, pair) for pair in zip(*map(matrix.split, modes), strict=True)]
    kept = work.keep(tasks, modes_bytes(matrix, len(gram)), "Resuming")
    pace = Pace(int(steps), int(run), float(brake), float(error))
    return Point(scores, kept, gram, losses, sample_losses, exposure), earlier, pace
