"""Plain definitions, and fields, for the Kendall tests."""

import numpy as np
import xarray as xr


def make_values(n, d, *, tied=False, gaps=0.0, seed=0, strengths=(0.9, 0.6, 0.4)):
    rng = np.random.default_rng(seed)
    patterns = np.cos(np.outer(np.arange(1, len(strengths) + 1), np.linspace(0, 5, d)))
    values = rng.normal(size=(n, len(strengths))) * strengths @ patterns + rng.normal(size=(n, d))
    if tied:
        values = np.round(np.maximum(np.exp(values) - 0.75, 0), 1)
    values[rng.random((n, d)) < gaps] = np.nan
    return values


def as_field(values, n_lat=1, monthly=False):
    n = len(values)
    time = xr.date_range("1980-01-01", periods=n, freq="MS") if monthly else np.arange(n)
    values = values.reshape(n, n_lat, -1)
    coords = {
        "time": time,
        "lat": np.linspace(-60, 70, n_lat),
        "lon": np.linspace(0, 120, values.shape[2]),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), name="rain")


def pair_signs(values, labels=None):
    """(pair, cell) signs over the pairs of samples in one group; NaN at gaps."""
    labels = np.zeros(len(values)) if labels is None else labels
    first, second = np.nonzero(np.triu(labels[:, None] == labels, 1))
    return np.sign(values[first] - values[second])


def tau_b(values, labels=None):
    signs = pair_signs(values, labels)
    present, signs = 1.0 - np.isnan(signs), np.nan_to_num(signs)
    untied = np.abs(signs).T @ present
    with np.errstate(invalid="ignore"):
        return signs.T @ signs / np.sqrt(untied * untied.T)


def sine_matrix(tau, field):
    weights = np.sqrt(np.repeat(np.cos(np.deg2rad(field.lat.values)), field.sizes["lon"]))
    return np.nan_to_num(np.sin(np.pi / 2 * tau)) * weights * weights[:, None]


def leading(matrix, count):
    values, vectors = np.linalg.eigh(matrix)
    vectors = vectors[:, ::-1][:, :count].T
    peaks = vectors[np.arange(count), np.abs(vectors).argmax(axis=1)]
    return values[::-1][:count], vectors * np.sign(peaks)[:, None]


def flat(result):
    return result.eofs.transpose("mode", "lat", "lon").values.reshape(result.eofs.shape[0], -1)
