"""Four methods under six kinds of noise. Lim and Oh give no design, so this one is ours."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

import spatialpca as sp

from . import figures
from .copula import support_rates
from .generators import NOISES, Seed, noisy_patches
from .runs import Report, repeat, summarise

N_TRAINING, N_HELD_OUT = 100, 50
PENALTY = 3.0  # in standard errors: the usual bar, and the same for every noise
METHODS: dict[str, Callable[..., sp.Result]] = {
    "pca": sp.pca,
    "kendall": sp.kendall_pca,
    "quantile": sp.quantile_pca,
    "penalized quantile": partial(sp.quantile_pca, penalty=PENALTY),
}
MEASURES = ["subspace_error", "signal_error", "rmse", "mae", "support_found", "fpr", "fnr"]


def quantile(runs: int = 100, seed: int = 0) -> Report:
    """Subspace error, reconstruction error and support recovery on `noisy_patches`."""
    values = repeat(_one_run, runs, seed, "Fits under noise")
    table = summarise(values, {"noise": NOISES, "method": list(METHODS)}, MEASURES)
    return Report({"quantile": table}, {"quantile": figures.under_noise(table)})


def _one_run(seed: Seed) -> np.ndarray:
    values = []
    for noise in NOISES:
        draw = partial(noisy_patches, seed, noise=noise, n_samples=N_TRAINING + N_HELD_OUT)
        (field, modes), signal = draw(), draw(noise_scale=0).field
        for fit in METHODS.values():
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "one value dominates")  # here, by design
                result = fit(field[:N_TRAINING], n_modes=len(modes))
            values.append(_measure(result, modes, field[N_TRAINING:], signal[N_TRAINING:]))
    return np.array(values)


def _measure(
    result: sp.Result, modes: xr.DataArray, held_out: xr.DataArray, signal: xr.DataArray
) -> list[float]:
    residuals = result.residuals(held_out).values
    # By variances over time, as the centre of skewed noise is no error of the modes.
    missed = (held_out.values - residuals - signal.values).var(axis=0).sum()
    support = modes.values.any(axis=0).ravel()
    strength = np.linalg.norm(result.eofs.values, axis=0).ravel()
    strongest = np.argsort(-strength, kind="stable")[: support.sum()]
    return [
        np.sin(np.radians(sp.subspace_angles(result, modes).values[0])),
        np.sqrt(missed / signal.values.var(axis=0).sum()),
        np.sqrt(np.mean(residuals**2)),
        np.mean(np.abs(residuals)),
        100 * np.mean(support[strongest] & (strength[strongest] > 0)),
        *100 * support_rates(strength > 0, support),
    ]
