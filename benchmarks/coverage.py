"""How often 95% bootstrap intervals hold the truth, on AR(1) fields with known modes."""

import sys

import numpy as np
import scipy.signal
import xarray as xr

import spatialpca as sp

from .harness import print_table

VARIANCES = np.array([30.0, 10.0])
CELLS = 20


def coverage(persistence, n_samples, runs, n_resamples=60):
    """The shares of intervals that hold the two eigenvalues, and the loadings."""
    rng = np.random.default_rng(0)
    modes = np.linalg.qr(rng.standard_normal((CELLS, 2)))[0].T
    values_held, loadings_held = [], []
    for run in range(runs):
        steps = rng.standard_normal((n_samples + 50, 2 + CELLS)) * np.sqrt(1 - persistence**2)
        series = scipy.signal.lfilter([1], [1, -persistence], steps, axis=0)[50:]
        values = series[:, :2] * np.sqrt(VARIANCES - 1) @ modes + series[:, 2:]
        field = xr.DataArray(values, dims=["time", "cell"])
        result = sp.pca(field, 2)
        found = sp.bootstrap(result, field, n_resamples, seed=run)
        truth = modes * np.sign((modes * result.eofs.values).sum(axis=1))[:, None]
        values_held.append(
            (found.eigenvalue_low <= VARIANCES) & (found.eigenvalue_high >= VARIANCES)
        )
        loadings_held.append((found.eof_low <= truth) & (found.eof_high >= truth))
    return float(np.mean(values_held)), float(np.mean(loadings_held))


def main(runs=200):
    print_table(
        f"Coverage of 95% bootstrap intervals, {runs} runs",
        ["AR(1) coefficient", "Samples", "Eigenvalues", "Loadings"],
        ([rho, n, *coverage(rho, n, runs)] for rho, n in ((0, 60), (0.5, 300), (0.8, 300))),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
