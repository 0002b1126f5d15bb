"""Holding the fit to the centre at gaps that hide much of a pattern.

Where a sample lacks the cells that carry some mix of the modes, its score on that mix comes from
the few others, and the loss is lowest when the mix fits their noise and is huge in the gap. Such
a sample's gaps resist each mode by its share of noise. Evenly scattered gaps hide no mix more
than another, and do not resist.
"""

from typing import NamedTuple

import numpy as np

from ..gaps import gap_area
from ..linear import gap_overlap

# Stiffnesses, where that of a residual of the noise's size is 1.
HOLD = 0.04  # against a mode whose mean square equals the noise's
FIRMEST = 0.6
HARMLESS, HARMFUL = 0.15, 0.35  # hidden shares between which the hold sets in


class Unseen(NamedTuple):
    """What each sample lacks. It adds over blocks."""

    gram: np.ndarray  # (n, k, k) of the loadings at the gaps, by area
    area: np.ndarray  # (n,)

    def exposure(self, gram: np.ndarray, total_area: float) -> np.ndarray:
        """(n,) from 0 to 1, by how much more a sample lacks of some mix than of the area."""
        whitening = np.linalg.inv(_root(gram))
        worst = np.linalg.eigvalsh(whitening @ self.gram @ whitening.T)[:, -1]
        hidden = 1 - (1 - worst) / (1 - self.area / total_area).clip(1e-9)
        return np.interp(hidden, [HARMLESS, HARMFUL], [0, 1])


def measure(block: np.ndarray, area: np.ndarray, loadings: np.ndarray) -> tuple:
    """The block's term of ``Unseen``."""
    weighted = loadings * np.sqrt(area).astype(loadings.dtype)
    return gap_overlap(np.isnan(block), weighted, weighted), gap_area(block, area)


def stiffness_root(
    covariance: np.ndarray, gram: np.ndarray, corner: float, noise: float, hold: float
) -> np.ndarray:
    """The (k, k) factor on scores that scales each principal axis by the root of its stiffness.

    ``covariance`` is the scores', and ``gram`` the loadings' as a mean over the area.
    """
    root = _root(gram)
    squares, axes = np.linalg.eigh(root.T @ covariance @ root)
    share = hold * noise**2
    stiffness = min(corner / noise, 1) * share / (squares.clip(1e-100) + share / FIRMEST)
    return root @ (axes * np.sqrt(stiffness)) @ axes.T @ np.linalg.inv(root)


class Hold(NamedTuple):
    """How the gaps resist in one step. It travels as a plain tuple."""

    exposure: np.ndarray  # (n,)
    stiffness: np.ndarray  # (k, k) a gap's pull is minus the fit of ``scores @ stiffness``

    def on_scores(self, lacking: Unseen, scores: np.ndarray) -> np.ndarray:
        resisted = scores @ self.stiffness * self.exposure[:, None]
        return -np.einsum("jab,jb->ja", lacking.gram, resisted)

    def on_loadings(
        self,
        block: np.ndarray,
        scores: np.ndarray,
        votes: np.ndarray,
        leverage: np.ndarray,
        loadings: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (k, width) pull, and each cell's stiffness."""
        rows, real = np.flatnonzero(self.exposure * votes), loadings.dtype
        weights = np.isnan(block[rows]) * self.exposure[rows, None].astype(real)
        resisted = weights * ((scores[rows] @ self.stiffness).astype(real) @ loadings)
        mean = self.stiffness.trace() / len(loadings)
        return -scores[rows].T.astype(real) @ resisted, mean * leverage[rows].astype(real) @ weights


def _root(gram: np.ndarray) -> np.ndarray:
    """The ridge is for a mode that has lost all its loadings."""
    return np.linalg.cholesky(gram + (1e-9 * gram.trace() + 1e-30) * np.eye(len(gram)))
