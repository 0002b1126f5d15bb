"""The moving-block bootstrap: blocks, matching of modes, and the width of intervals."""

import numpy as np
from scipy import optimize, special

FEWEST_BLOCKS = 4


def choose_block_length(n_samples: int, persistence: float) -> int:
    """The length with least error for a variance, if the PCs are AR(1) series."""
    squared = persistence**2  # the lag-one autocorrelation of a PC's squares
    best = (2 * squared / (1 - squared**2)) ** (2 / 3) * (1.5 * n_samples) ** (1 / 3)
    return int(np.clip(np.ceil(best), 1, max(n_samples // FEWEST_BLOCKS, 1)))


def resampled_rows(n_samples: int, length: int, seed: int, resample: int) -> np.ndarray:
    """Blocks from random starts. They wrap round, so every sample is as likely as any other."""
    starts = np.random.default_rng([seed, resample]).integers(
        n_samples, size=-(-n_samples // length)
    )
    return (starts[:, None] + np.arange(length)).ravel()[:n_samples] % n_samples


def match_modes(eofs: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of ``eofs``, which of ``found`` is its partner, and the sign that aligns them."""
    cosines = eofs @ found.T
    rows, partners = optimize.linear_sum_assignment(np.abs(cosines), maximize=True)
    return partners, np.where(cosines[rows, partners] < 0, -1.0, 1.0)


def half_widths(
    n_samples: int, length: int, persistence: np.ndarray, level: float, n_resamples: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each mode, the half widths for its eigenvalue and its loadings, in bootstrap errors.

    Blocks lose the dependence that crosses their ends, so the plain errors are too small. That is
    made good as for an AR(1) series. Few blocks or resamples get Student's wider quantile. The
    error of a variance also rests on a kurtosis, which a short record gives roughly and too low.
    """
    squared, lags = persistence[:, None] ** 2, np.arange(1, n_samples)
    whole = 1 + 2 * ((1 - lags / n_samples) * squared**lags).sum(axis=1)
    within = 1 + 2 * ((1 - lags / length).clip(0) * squared**lags).sum(axis=1)
    widening = np.sqrt(whole / within / (1 - length / n_samples))
    roughness = 1 / max(1.5 * (n_samples / length - 1), 1) + 1 / (n_resamples - 1)
    kurtosis = 3 * whole / n_samples  # its relative bias, and half its relative variance

    def quantile(roughness: np.ndarray | float) -> np.ndarray:
        return special.stdtrit(np.maximum(1 / roughness, 1), (1 + level) / 2)

    for_eigenvalues = quantile(roughness + kurtosis) * np.sqrt(1 + kurtosis)
    return for_eigenvalues * widening, quantile(roughness) * widening
