"""Finding whole outlying samples, which a loss on single values cannot resist."""

import numpy as np
from scipy.special import chdtri

from .cells import inverse

SPARE_PCS = 3  # room for the patterns along which such samples lie
DIRECTIONS = 250
FALSE_ALARMS = 1e-3  # among Gaussian samples
CONCENTRATION_STEPS = 20


def regular_samples(scores: np.ndarray, trim: float) -> np.ndarray:
    """(n,) 0 for at most the fraction ``trim`` of samples that lie far from the others, else 1.

    The distance is from the most compact subset of the PCs, as in the minimum covariance
    determinant estimator, whose search starts from the least outlying samples.
    """
    n_samples, count = scores.shape
    size = max(n_samples - int(trim * n_samples), 2 * count + 1)
    if size >= n_samples:
        return np.ones(n_samples)
    distances = _outlyingness(scores)
    for _ in range(CONCENTRATION_STEPS):
        distances = _distances(scores, distances <= np.sort(distances)[size - 1])
    # The compact subset understates the spread, so measure again from all that pass.
    for _ in range(2):
        cutoff = np.median(distances) * chdtri(count, FALSE_ALARMS) / chdtri(count, 0.5)
        regular = distances <= max(cutoff, np.sort(distances)[size - 1])
        distances = _distances(scores, regular)
    return regular.astype(np.float64)


def _outlyingness(scores: np.ndarray) -> np.ndarray:
    """The largest robust z-score along the axes and towards the farthest samples."""
    centred = (scores - np.median(scores, axis=0)) / scores.std(axis=0)
    farthest = np.argsort(-np.linalg.norm(centred, axis=1))[:DIRECTIONS]
    along = np.hstack([centred, centred @ centred[farthest].T])
    along = np.abs(along - np.median(along, axis=0))
    return np.max(along / (np.median(along, axis=0) + 1e-12), axis=1)


def _distances(scores: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Squared Mahalanobis distances from the subset, up to a factor."""
    centred = scores - scores[subset].mean(axis=0)
    return np.einsum("jk,jk->j", centred @ inverse(centred[subset].T @ centred[subset]), centred)
