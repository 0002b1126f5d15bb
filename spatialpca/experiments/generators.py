"""The simulations' data: labelled fields with their true modes."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..analysis.common import check_count
from .synthetic import SYNTHETIC, Planted, true_modes

Seed = int | Sequence[int]

COCA_CELLS = 100
COCA_SUPPORT = 10
COCA_EIGENVALUES = np.array([5.0, 2.0])  # all later ones are 1
MARGINS = (
    lambda z: z,
    lambda z: np.sign(z) * np.sqrt(np.abs(z)),
    lambda z: z**3,
    ndtr,
    np.exp,
)

NOISES = ("gaussian", "heavy-tailed", "skewed", "bimodal", "contaminated", "dry")
GRID_SIDE = 20
PATCHES = (np.s_[2:8, 2:8], np.s_[11:17, 4:10], np.s_[6:12, 12:18])
PATCH_DEVIATIONS = np.array([9.0, 7.0, 5.0])


def nonparanormal(
    seed: Seed = 0,
    *,
    n_samples: int = 100,
    rho: ArrayLike = 0.0,
    m: int = 0,
    transformed: bool = False,
) -> Planted:
    """The data of Han and Liu (2013), section 5: 100 cells, two modes of ten cells each.

    Parameters
    ----------
    rho
        The AR(1) coefficient in time: one for all cells, as in the paper, or one for each.
    m
        For m-dependent data, add each draw to the `m` before it. Not together with `rho`.
    transformed
        Bend the cells by the paper's five increasing functions in turn (its scheme 2).
    """
    n_samples, m = check_count("n_samples", n_samples), check_count("m", m, lowest=0)
    rho = np.asarray(rho, dtype=float)
    if rho.shape not in ((), (COCA_CELLS,)):
        raise ValueError(f"rho must be one number or {COCA_CELLS}, one a cell; got {rho.size}")
    if not (np.abs(rho) < 1).all():
        raise ValueError(f"rho must lie between -1 and 1; got {rho.flat[np.abs(rho).argmax()]}")
    if m and rho.any():
        raise ValueError(f"give either m or rho, not both; got m={m} and a nonzero rho")

    modes = true_modes(np.eye(2, 10).repeat(COCA_SUPPORT, axis=1), {"cell": np.arange(COCA_CELLS)})
    draws = np.random.default_rng(seed).standard_normal((n_samples + m, COCA_CELLS))
    draws += (draws @ modes.values.T * (np.sqrt(COCA_EIGENVALUES) - 1)) @ modes.values
    values = sum(draws[lag : lag + n_samples] for lag in range(m + 1)) / np.sqrt(m + 1)
    values[1:] *= np.sqrt(1 - rho**2)
    for step in range(1, n_samples):
        values[step] += rho * values[step - 1]
    if transformed:
        for first, margin in enumerate(MARGINS):
            values[:, first :: len(MARGINS)] = margin(values[:, first :: len(MARGINS)])
    return _planted(values, modes)


def noisy_patches(
    seed: Seed = 0, *, noise: str = "gaussian", n_samples: int = 100, noise_scale: float = 1.0
) -> Planted:
    """Three modes, each even over its own 6 x 6 patch of a 20 x 20 grid, under one of `NOISES`.

    Even, separate patches are eigenvectors of the covariance and of the correlation matrix
    alike, so all methods have the same target. ``noise_scale=0`` gives the signal alone.
    """
    n_samples = check_count("n_samples", n_samples)
    if noise not in NOISES:
        raise ValueError(f"noise must be one of {', '.join(NOISES)}; got {noise!r}")
    patterns = np.zeros((len(PATCHES), GRID_SIDE, GRID_SIDE))
    for pattern, patch in zip(patterns, PATCHES, strict=True):
        pattern[patch] = 1
    modes = true_modes(patterns, {"row": np.arange(GRID_SIDE), "column": np.arange(GRID_SIDE)})
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((n_samples, len(PATCHES))) * PATCH_DEVIATIONS
    values = np.tensordot(scores, modes.values, axes=1)
    values += noise_scale * _draw_noise(noise, values.shape, rng)
    return _planted(np.maximum(values, 0) if noise == "dry" else values, modes)


def _draw_noise(noise: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    normal = rng.standard_normal(shape)
    match noise:
        case "heavy-tailed":
            return rng.standard_t(2, shape)
        case "skewed":
            return np.exp(1.25 * normal)
        case "bimodal":
            return 0.5 * normal + rng.choice([-1.5, 1.5], shape)
        case "contaminated":
            return normal + rng.normal(0, 30, shape) * (rng.random(shape) < 0.1)
    return normal


def _planted(values: np.ndarray, modes: xr.DataArray) -> Planted:
    space = modes.dims[1:]
    field = xr.DataArray(
        values,
        coords={"time": np.arange(len(values)), **{dim: modes[dim].variable for dim in space}},
        dims=("time", *space),
        name="value",
        attrs={"long_name": "simulated value", "source": SYNTHETIC},
    )
    return Planted(field, modes)
