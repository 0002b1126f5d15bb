"""Scores as weighted sums over cells, with gaps filled from the modes."""

import numpy as np

FILL_MODES = 24
DEFAULT_RIDGE = 0.01  # keeps the fill of a nearly empty sample small


def partial_scores(values: np.ndarray, eofs: np.ndarray, basis: np.ndarray | None = None) -> tuple:
    """One block's terms for ``solve_scores``; sum them over the blocks.

    ``values`` is (n, width), centred and area-weighted, NaN at gaps. Gaps are filled from
    ``basis`` (r, width), by default the leading ``eofs`` (k, width).
    """
    basis = eofs[:FILL_MODES] if basis is None else basis
    both = np.concatenate([eofs, basis])
    gaps = np.isnan(values)
    overlap: np.ndarray | float = 0.0
    if gaps.any():
        values = np.where(gaps, 0.0, values)
        overlap = gap_overlap(gaps, both, basis)
    return values @ both.T, overlap, basis @ basis.T


def gap_overlap(gaps: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, a, b) products of two sets of maps, (a, width) and (b, width), at each sample's gaps."""
    rows, cells = np.flatnonzero(gaps.any(axis=1)), gaps.any(axis=0)
    missing = gaps[rows].compress(cells, axis=1).astype(first.dtype)
    first = first.compress(cells, axis=1)
    overlap = np.zeros((len(gaps), len(first), len(second)))
    for index, mode in enumerate(second.compress(cells, axis=1)):
        overlap[rows, :, index] = missing @ (first * mode).T
    return overlap


def solve_scores(terms: tuple, ridge: np.ndarray | float = DEFAULT_RIDGE) -> np.ndarray:
    """(n, k) scores, with each sample's gaps filled by a ridge fit to its other cells."""
    sums, overlap, gram = terms
    count = sums.shape[1] - len(gram)
    if np.ndim(overlap) == 0:
        return sums[:, :count]
    observed = gram + np.eye(len(gram)) * ridge - overlap[:, count:]
    fill = np.linalg.solve(observed, sums[:, count:, None])
    return sums[:, :count] + (overlap[:, :count] @ fill)[..., 0]


def added_variance(pcs: np.ndarray, regression: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The variance that each PC explains beyond the earlier ones, summed over weighted cells.

    ``regression`` (k, d) is each cell's covariance with the PCs at unit variance.
    """
    unmixing = np.linalg.pinv(correlation_root(pcs), rcond=1e-7)
    return np.einsum("ij,jk,ik->i", unmixing, (regression * weight) @ regression.T, unmixing)


def least_squares_patterns(pcs: np.ndarray, regression: np.ndarray) -> np.ndarray:
    """(k, d) coefficients of all PCs together, from the cells' covariances with each."""
    unmixing = np.linalg.pinv(correlation_root(pcs), rcond=1e-7)
    return (unmixing.T @ unmixing / spread(pcs)[:, None]) @ regression


def truncation(pcs: np.ndarray, count: int) -> np.ndarray:
    """(count, k) weights on all patterns that give those of the first PCs alone.

    Where PCs are correlated, the first ones also stand for their part of the others.
    """
    centred, weights = pcs - pcs.mean(axis=0), np.eye(count, pcs.shape[1])
    weights[:, count:] = np.linalg.lstsq(centred[:, :count], centred[:, count:])[0]
    return weights


def spread(pcs: np.ndarray) -> np.ndarray:
    """Standard deviations that are safe to divide by."""
    return np.maximum(pcs.std(axis=0, ddof=1), 1e-300)


def correlation_root(pcs: np.ndarray) -> np.ndarray:
    """A lower triangle L with L L' the PCs' correlations."""
    unit = (pcs - pcs.mean(axis=0)) / spread(pcs) / np.sqrt(len(pcs) - 1)
    return np.linalg.qr(unit)[1].T
