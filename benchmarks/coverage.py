"""How often 95% bootstrap intervals hold the truth, on AR(1) fields with known modes."""

import sys

import dask
import numpy as np
import scipy.signal
import xarray as xr

import spatialpca as sp

from .harness import print_table

VARIANCES = np.array([30.0, 10.0])
CELLS = 20
MODES = np.linalg.qr(np.random.default_rng(0).standard_normal((CELLS, 2)))[0].T
FITS = {"pca": sp.pca, "kendall": sp.kendall_pca, "quantile": sp.quantile_pca}
RUNS = {"pca": 1000, "kendall": 200, "quantile": 100}
CASES = ((0, 60), (0.5, 300), (0.8, 300))


def make_field(rng, persistence, n_samples):
    steps = rng.standard_normal((n_samples + 50, 2 + CELLS)) * np.sqrt(1 - persistence**2)
    series = scipy.signal.lfilter([1], [1, -persistence], steps, axis=0)[50:]
    values = series[:, :2] * np.sqrt(VARIANCES - 1) @ MODES + series[:, 2:]
    return xr.DataArray(values, dims=["time", "cell"])


def truth(method):
    """The eigenvalues and modes that a method tends to on a long record."""
    if method == "quantile":  # they have no closed form
        result = sp.quantile_pca(make_field(np.random.default_rng(1), 0, 100_000), 2)
        return result.eigenvalues.values, result.eofs.values
    matrix = MODES.T * (VARIANCES - 1) @ MODES + np.eye(CELLS)
    if method == "kendall":
        matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    values, vectors = np.linalg.eigh(matrix)
    return values[:-3:-1], vectors.T[:-3:-1]


def coverage(method, persistence, n_samples, runs, n_resamples=60):
    """The shares of intervals that hold the two eigenvalues, and the loadings."""
    rng, (values, modes) = np.random.default_rng([1, n_samples]), truth(method)
    values_held, loadings_held = [], []
    for run in range(runs):
        field = make_field(rng, persistence, n_samples)
        result = FITS[method](field, 2)
        found = sp.bootstrap(result, field, n_resamples, seed=run)
        signed = modes * np.sign((modes * result.eofs.values).sum(axis=1))[:, None]
        values_held.append((found.eigenvalue_low <= values) & (found.eigenvalue_high >= values))
        loadings_held.append((found.eof_low <= signed) & (found.eof_high >= signed))
    return float(np.mean(values_held)), float(np.mean(loadings_held))


def main(methods):
    sp.set_options(progress=False)
    rows = ([m, *case, RUNS[m], *coverage(m, *case, RUNS[m])] for m in methods for case in CASES)
    with dask.config.set(scheduler="synchronous"):  # such small refits would share the GIL
        print_table(
            "Coverage of 95% bootstrap intervals",
            ["Method", "AR(1) coefficient", "Samples", "Runs", "Eigenvalues", "Loadings"],
            rows,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or FITS)
