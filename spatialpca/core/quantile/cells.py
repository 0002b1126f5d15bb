"""What the fit does to one block. Everything that is returned for samples adds over blocks.

A block's ``fixed`` arrays are its (base, far, area), and its ``modes`` are (centre offsets and
loadings stacked, the same one step earlier). Fitted numbers are in the working unit, the field's
robust scale, and are not weighted by area, so that cells without area get loadings too.
``Loss`` and ``Move`` travel as plain tuples, whose arrays a cluster is sent only once.
"""

from typing import NamedTuple

import numpy as np

from . import unseen

Arrays = tuple[np.ndarray, ...]
TINY = 1e-30
MARGIN = 2.0  # a mean stiffness understates that of the stiffest direction


class Loss(NamedTuple):
    """What defines the loss of a residual, apart from its cell."""

    groups: np.ndarray  # (n,)
    levels: np.ndarray  # (n,) the weighted mean of the quantile levels
    unit: float
    corner: float  # the paper's c, in the working unit
    restraint: float = 0.0  # against a fit that overshoots the data


class Move(NamedTuple):
    """How a step changes the loadings."""

    votes: np.ndarray  # (n,) 1 for the samples that shape the loadings, else 0
    momentum: float
    brake: float  # divides the step
    threshold: float  # of the L1 penalty
    keep_zeros: bool
    hold: tuple  # an ``unseen.Hold``; empty for a field without gaps


def step(
    block: np.ndarray,
    fixed: Arrays,
    modes: Arrays,
    scores: np.ndarray,
    metric: np.ndarray,
    loss: tuple,
    move: tuple,
) -> tuple[Arrays, tuple]:
    """Regress each cell's pseudo-data on the scores; then take the new residuals' pull on those.

    Returns the new ``modes``, and the sums of ``pulls`` with the loadings' Gram matrix and the
    inner products of the correction to the fit and the fit's motion before it. With gaps, the
    terms of ``Unseen`` follow.
    """
    loss, move = Loss(*loss), Move(*move)
    current, earlier = modes
    count, area = scores.shape[1], fixed[2]
    motion = current - earlier
    ahead = current + move.momentum * motion
    moved = _regress(block, fixed, ahead, scores, loss, move, free=current[-count:] != 0)
    root = np.linalg.cholesky(_gram(scores, move.votes) + 1e-9 * np.eye(count)).T
    voters = np.sqrt(np.bincount(loss.groups, move.votes, len(moved) - count))
    changes = np.stack([moved - ahead, motion])
    changes[:, -count:] = root.astype(moved.dtype) @ changes[:, -count:]
    changes[:, :-count] *= voters[:, None].astype(moved.dtype)
    changes = (changes * np.sqrt(area)).reshape(2, -1)
    loadings = moved[-count:].astype(np.float64)
    sums = pulls(block, fixed, (moved,), scores, metric, loss)
    lacking = unseen.measure(block, area, moved[-count:]) if move.hold else ()
    return (moved, current), (*sums, (loadings * area) @ loadings.T, changes @ changes.T, *lacking)


def pulls(
    block: np.ndarray,
    fixed: Arrays,
    modes: Arrays,
    scores: np.ndarray,
    metric: np.ndarray,
    loss: tuple,
) -> Arrays:
    """The (n, k) pull on the scores, and the (n, 3) totals of ``sum_over_cells``.

    ``metric`` is the inverse of the loadings' Gram matrix, or near it.
    """
    from .kernels import sum_over_cells

    real, loadings = modes[0].dtype, modes[0][-scores.shape[1] :]
    leverage = np.einsum("ki,ki->i", metric.astype(real) @ loadings, loadings)
    pull, totals = np.zeros(scores.shape), np.zeros((len(block), 3))
    common = _kernel_arguments(block, fixed, modes[0], scores, Loss(*loss))
    sum_over_cells(*common, fixed[2].astype(real), leverage, pull, totals)
    return pull, totals


def residuals(
    block: np.ndarray, fixed: Arrays, modes: Arrays, scores: np.ndarray, loss: Loss
) -> np.ndarray:
    """(n, width) in the working unit."""
    count, real = scores.shape[1], modes[0].dtype
    left = deviations(block, fixed[0], loss.groups).astype(real, copy=False)
    with np.errstate(over="ignore"):
        left /= loss.unit
    left -= by_sample(modes[0][:-count], loss.groups)
    left -= scores.astype(real) @ modes[0][-count:]
    return left


def deviations(block: np.ndarray, base: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return block - by_sample(base, groups)


def inverse(gram: np.ndarray) -> np.ndarray:
    """The ridge is for a mode that has lost all its loadings."""
    return np.linalg.inv(gram + (1e-13 * gram.trace() + TINY) * np.eye(len(gram)))


def by_sample(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A row for each group, made to broadcast against the block."""
    return rows if len(rows) == 1 else rows[groups]


def _regress(
    block: np.ndarray,
    fixed: Arrays,
    stacked: np.ndarray,
    scores: np.ndarray,
    loss: Loss,
    move: Move,
    free: np.ndarray,
) -> np.ndarray:
    from .kernels import sum_over_samples

    real, count = stacked.dtype, scores.shape[1]
    gram = _gram(scores, move.votes)
    unmixing = inverse(gram)
    leverage = np.einsum("jk,jk->j", scores @ unmixing, scores) / count
    pull = np.zeros_like(stacked)
    stiffness = np.zeros((len(stacked) - count + 1, block.shape[1]), real)
    sum_over_samples(
        *_kernel_arguments(block, fixed, stacked, scores, loss),
        move.votes.astype(real),
        leverage.astype(real),
        *(pull[-count:], stiffness[-1], pull[:-count], stiffness[:-1]),
    )
    if move.hold:
        hold = unseen.Hold(*move.hold)
        held, firmness = hold.on_loadings(block, scores, move.votes, leverage, stacked[-count:])
        pull[-count:] += held
        stiffness[-1] += firmness
    # Pseudo-data assume a stiffness of 1, under which a cell that is wetter than most would creep.
    most = np.append(np.bincount(loss.groups, move.votes, len(stiffness) - 1), 1).astype(real)
    stiffness = move.brake * np.minimum(MARGIN * stiffness, most[:, None]) + TINY
    moved = stacked.copy()
    moved[:-count] += pull[:-count] / stiffness[:-1]
    pull = pull[-count:] / stiffness[-1]
    if move.threshold or move.keep_zeros:
        cut = move.threshold / stiffness[-1]
        _shrink(moved[-count:], pull, gram.astype(real), cut, free if move.keep_zeros else None)
    else:
        moved[-count:] += unmixing.astype(real) @ pull
    return moved


def _shrink(
    loadings: np.ndarray,
    pull: np.ndarray,
    gram: np.ndarray,
    cut: np.ndarray,
    free: np.ndarray | None,
) -> None:
    """One sweep of coordinate descent on each cell's lasso, in place."""
    for k, mode in enumerate(loadings):
        target = mode * gram[k, k] + pull[k]
        shrunk = (target - np.clip(target, -cut, cut)) / gram[k, k]
        if free is not None:
            shrunk *= free[k]
        pull -= gram[:, k, None] * (shrunk - mode)
        mode[:] = shrunk


def _gram(scores: np.ndarray, votes: np.ndarray) -> np.ndarray:
    return (scores.T * votes) @ scores


def _kernel_arguments(
    block: np.ndarray, fixed: Arrays, stacked: np.ndarray, scores: np.ndarray, loss: Loss
) -> tuple:
    """Small arrays are copied, since Numba would compile anew for read-only or strided ones."""
    real, count = stacked.dtype, scores.shape[1]
    return (
        block,
        loss.groups.astype(np.intp),
        fixed[0].astype(real, order="C"),
        stacked[:-count].copy(),
        fixed[1].astype(real),
        scores.astype(real, order="C"),
        stacked[-count:].copy(),
        loss.levels.astype(real),
        real.type(1 / loss.unit),
        real.type(loss.corner),
        real.type(loss.restraint),
    )
