"""Small seeded fields, and dense references to hold results against."""

import numpy as np
import pandas as pd
import xarray as xr

import spatialpca as sp

METHODS = {"pca": "pca", "kendall": "kendall_pca", "quantile": "quantile_pca"}


def fit(method, field, n_modes=3, **options):
    return getattr(sp, METHODS[method])(field, n_modes=n_modes, **options)


def on_grid(values, freq="MS"):
    n, ny, nx = values.shape
    coords = {
        "time": pd.date_range("1980-01-01", periods=n, freq=freq),
        "lat": ("lat", np.linspace(-30, 60, ny), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(nx) * 360 / nx, {"units": "degrees_east"}),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "rain", {"units": "mm/day"})


def planted(n=96, ny=9, nx=12, seed=0, noise=0.5):
    """Three well-separated modes, noise, and a mean."""
    rng = np.random.default_rng(seed)
    series = np.linalg.qr(rng.standard_normal((n, 3)))[0] * np.sqrt(n) * [1.5, 1.0, 0.6]
    values = series @ rng.standard_normal((3, ny * nx)) + noise * rng.standard_normal((n, ny * nx))
    return on_grid((values + 10 + rng.random(ny * nx)).reshape(n, ny, nx))


def with_gaps(field, share, seed=0):
    return field.where(np.random.default_rng(seed).random(field.shape) > share)


def monthly_anomalies(field):
    return field.groupby("time.month") - field.groupby("time.month").mean()


def dense_modes(field, count, standardize=False):
    """Eigenvalues, (count, cells) EOFs and the total variance, by SVD."""
    values = field.transpose("time", "lat", "lon").values.astype(float)
    values = values - values.mean(axis=0)
    if standardize:
        values /= values.std(axis=0, ddof=1)
    values *= np.sqrt(np.cos(np.deg2rad(field.lat.values.astype(float))).clip(0))[:, None]
    values = np.nan_to_num(values).reshape(len(values), -1)
    _, singular, eofs = np.linalg.svd(values, full_matrices=False)
    variances = singular**2 / (len(values) - 1)
    return variances[:count], signed(eofs[:count]), variances.sum()


def signed(eofs):
    return eofs * np.sign(eofs[np.arange(len(eofs)), np.abs(eofs).argmax(axis=1)])[:, None]


def flat(maps):
    return np.nan_to_num(maps.values.reshape(len(maps), -1))


def assert_same_modes(result, expected, tolerance=1e-5, eigenvalues=True):
    eofs = result.eofs.transpose(*expected.eofs.dims)
    np.testing.assert_allclose(eofs, expected.eofs, atol=tolerance)
    np.testing.assert_allclose(result.variance_fraction, expected.variance_fraction, rtol=tolerance)
    if eigenvalues:
        np.testing.assert_allclose(result.eigenvalues, expected.eigenvalues, rtol=tolerance)
        scale = float(abs(expected.pcs).max())
        np.testing.assert_allclose(result.pcs, expected.pcs, atol=10 * tolerance * scale)


def seasonally_dry():
    rng = np.random.default_rng(3)
    wet_chance = 0.35 + 0.33 * np.cos(2 * np.pi * np.arange(480) / 12)[:, None, None]
    amounts = rng.gamma(0.8, 10 * wet_chance, (480, 10, 20))
    return on_grid((amounts * (rng.random(amounts.shape) < wet_chance)).astype("float32"))
