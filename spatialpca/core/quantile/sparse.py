"""The L1 penalty on the loadings of unit-variance scores, and its choice by cross-validation."""

from dataclasses import replace

import numpy as np

from ..fit import Extra
from .cells import Arrays
from .descent import Point, Problem, descend, modes_bytes, principal_mixing

CANDIDATES = np.array([0.0, 1.0, 2.0, 2.5, 3.0, 3.5, 4.5, 6.0])
FOLDS = 4
FOLD_TOLERANCE = 1e-3
FOLD_STEPS = 40


def penalised(problem: Problem, penalty: float, noise: float) -> Problem:
    """The problem in which a pull of under ``penalty`` standard errors cannot move a zero."""
    corner = problem.loss.corner
    usual_pull = corner * noise / np.hypot(corner, noise)
    return replace(problem, threshold=float(penalty * usual_pull * np.sqrt(problem.votes.sum())))


def solve(
    problem: Problem, plain: Point, penalty: float, tolerance: float, max_steps: int
) -> Point:
    """The penalised fit, from the principal axes of the plain one, which it takes over."""
    point = _principal(problem, plain)
    problem.work.drop(plain.modes)
    point = descend(problem, point, tolerance, max_steps, "penalised")
    if (held := np.count_nonzero(point.gram.diagonal())) < len(point.gram):
        raise ValueError(
            f"penalty={penalty:g} leaves only {held} of {len(point.gram)} modes any loading; "
            "lower it (1 to 4 is usual), ask for fewer modes, or use penalty='cv'"
        )
    return point


def cross_validate(problem: Problem, plain: Point, noise: float) -> tuple[float, dict[str, Extra]]:
    """The penalty whose cells best predict held-out samples, and the losses of all candidates."""
    work, folds = problem.work, _folds(problem)
    if len(np.unique(folds[folds >= 0])) < FOLDS or problem.votes.sum() < 2 * len(plain.gram) + 2:
        raise ValueError(
            f"penalty='cv' needs at least {max(FOLDS, 2 * len(plain.gram) + 2)} samples, "
            f"with two or more in each season; got {np.count_nonzero(folds >= 0)}"
        )
    losses = np.zeros(len(CANDIDATES))
    with work.progress.stage("Choosing the penalty") as advance:
        for fold in range(FOLDS):
            if (state := work.load_state(f"fold-{fold}")) is None:
                state = (_held_out_losses(problem, plain, noise, folds == fold),)
                work.save_state(f"fold-{fold}", state)
            losses += state[0]
            advance((fold + 1) / FOLDS)
    losses *= problem.loss.unit / (np.count_nonzero(folds >= 0) * problem.matrix.area.sum())
    return float(CANDIDATES[np.nanargmin(losses)]), {
        "candidate_penalty": Extra(("candidate_penalty",), CANDIDATES.copy(), "penalty tried"),
        "cv_loss": Extra(("candidate_penalty",), losses, "mean check loss of held-out samples"),
    }


def _folds(problem: Problem) -> np.ndarray:
    """Stretches of each group's voters, since neighbours in time are alike; -1 for no fold."""
    folds = np.full(len(problem.votes), -1)
    for group in np.unique(problem.loss.groups):
        rows = np.flatnonzero((problem.loss.groups == group) & (problem.votes > 0))
        if len(rows) > 1:
            folds[rows] = (
                np.arange(len(rows)) * FOLDS // len(rows) + group * (len(rows) < FOLDS)
            ) % FOLDS
    return folds


def _held_out_losses(problem: Problem, plain: Point, noise: float, held: np.ndarray) -> np.ndarray:
    """The held samples' loss for each candidate; NaN from the first that leaves a mode empty.

    Each candidate's cells are refitted without the penalty before they are judged. Judged as
    shrunk, the best penalty is the one that shrinks little, and it keeps many false cells.
    """
    work, problem = problem.work, replace(problem, votes=problem.votes * ~held)
    losses = np.full(len(CANDIDATES), np.nan)
    dense = descend(problem, _principal(problem, plain), FOLD_TOLERANCE, FOLD_STEPS)
    losses[0] = dense.sample_losses[held].sum()
    point = _principal(problem, dense)
    work.drop(dense.modes)
    for index, penalty in enumerate(CANDIDATES[1:], 1):
        point = descend(penalised(problem, penalty, noise), point, FOLD_TOLERANCE, FOLD_STEPS)
        if not point.gram.diagonal().all():
            break
        copy = _mixed(problem, point, np.eye(len(point.gram)))
        refitted = descend(replace(problem, keep_zeros=True), copy, FOLD_TOLERANCE, FOLD_STEPS)
        losses[index] = refitted.sample_losses[held].sum()
        work.drop(refitted.modes)
    work.drop(point.modes)
    return losses


def _principal(problem: Problem, point: Point) -> Point:
    """A copy of the point on its principal axes, with scores of unit variance."""
    mixing, strengths = principal_mixing(point.scores[problem.votes > 0], point.gram)
    return _mixed(problem, point, mixing * np.sqrt(strengths / problem.votes.sum())[:, None])


def _mixed(problem: Problem, point: Point, mixing: np.ndarray) -> Point:
    work = problem.work
    tasks = [work.task(_mix, modes, mixing) for modes in point.modes.handles]
    return point._replace(
        scores=point.scores @ np.linalg.inv(mixing),
        modes=work.keep(tasks, modes_bytes(problem.matrix, len(mixing)), "Turning"),
        gram=mixing @ point.gram @ mixing.T,
    )


def _mix(modes: Arrays, mixing: np.ndarray) -> Arrays:
    stacked = modes[0].copy()
    stacked[-len(mixing) :] = mixing @ stacked[-len(mixing) :]
    return stacked, stacked
