"""Prewhitening: normal scores less one AR(1) coefficient that all cells share."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ..blocks import Matrix
from ..work import Workspace
from .ranks import Groups, gap_mark, rank

LARGEST_PERSISTENCE = 0.999
DECIMALS = 6  # of the coefficient, so that the order of a sum cannot reorder any ranks


def prewhitened(work: Workspace, matrix: Matrix) -> tuple[Matrix, float]:
    """The lazy matrix of innovations, and the pooled coefficient."""
    if np.bincount(matrix.groups[matrix.follows]).max(initial=0) < 2:
        raise ValueError(
            "prewhiten=True needs two comparable samples that each follow another by one time "
            f"step; of the {matrix.n_samples} samples, {matrix.follows.sum()} follow another"
        )
    shared = (matrix.groups, matrix.follows)
    tasks = matrix.tasks(work, _lagged_sums, *shared, each=[matrix.block_areas])
    products, squares = work.total(tasks, "Persistence")
    ratio = products / squares if squares > 0 else 0.0
    persistence = round(float(np.clip(ratio, -LARGEST_PERSISTENCE, LARGEST_PERSISTENCE)), DECIMALS)
    blocks = matrix.tasks(work, _innovations, *shared, persistence)
    # After a break there is nothing to subtract. Compared with innovations, those samples' ties
    # would differ alike in every cell, so they are compared only with each other.
    groups = np.unique(2 * matrix.groups + matrix.follows, return_inverse=True)[1]
    return replace(matrix, blocks=blocks, groups=groups, itemsize=8), persistence


def _scores(block: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Centred normal scores from every sample's rank; the stored marginals may be thinned."""
    ranks, order = rank(block, labels), np.argsort(labels, kind="stable")
    scores = np.empty(block.shape)
    for group in Groups(labels).slices():
        present = ranks[:, group] != gap_mark(ranks)
        count = present.sum(axis=1, keepdims=True).clip(1)
        probits = ndtri((ranks[:, group] * present + count) / (2 * count))
        probits -= probits.sum(axis=1, keepdims=True) / count
        scores[order[group]] = np.where(present, probits, np.nan).T
    return scores


def _lagged_sums(
    block: np.ndarray, area: np.ndarray, labels: np.ndarray, follows: np.ndarray
) -> np.ndarray:
    scores, later = _scores(block, labels), np.flatnonzero(follows)
    now, before = scores[later], scores[later - 1]
    return np.array([np.nansum(t, axis=0) @ area for t in (now * before, (now**2 + before**2) / 2)])


def _innovations(
    block: np.ndarray, labels: np.ndarray, follows: np.ndarray, persistence: float
) -> np.ndarray:
    scores, later = _scores(block, labels), np.flatnonzero(follows)
    scores[later] -= persistence * scores[later - 1]
    return scores
