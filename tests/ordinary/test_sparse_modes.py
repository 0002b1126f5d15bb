from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from made_up import assert_same_modes, fit, flat, on_grid, planted
from scipy.ndimage import gaussian_filter

import spatialpca as sp
from spatialpca.core import sparse


def two_patches(n=200, d=100, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, d))
    values[:, :10] += 1.2 * rng.standard_normal((n, 1))
    values[:, 10:16] += rng.standard_normal((n, 1))
    return xr.DataArray(values, dims=["time", "cell"])


@pytest.mark.parametrize("seed", range(5))
def test_the_mode_is_near_the_best_of_every_support(seed):
    field = planted(n=30, ny=3, nx=4, seed=seed, noise=1)
    correlations = np.corrcoef(field.values.reshape(30, 12).T)
    supports = combinations(range(12), 4)
    best = max(np.linalg.eigvalsh(correlations[np.ix_(s, s)])[-1] for s in supports)
    result = sp.pca(field, 1, n_nonzero=4, standardize=True, area=None)
    assert 0.98 * best < result.eigenvalues[0] < best * (1 + 1e-12)


def test_each_mode_has_its_own_support():
    field = two_patches()
    result = sp.pca(field, 2, n_nonzero=[10, 6], standardize=True)
    assert [np.flatnonzero(mode).tolist() for mode in result.eofs] == [
        [*range(10)],
        [*range(10, 16)],
    ]
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-10)
    np.testing.assert_allclose(result.pcs.var("time", ddof=1), result.eigenvalues)


def test_every_cell_gives_the_dense_modes():
    assert_same_modes(sp.pca(planted(), 3, n_nonzero=108), sp.pca(planted(), 3))


def test_columns_alone_give_the_same_modes_as_the_whole_matrix():
    field = planted(ny=15, nx=20)
    with sp.set_options(memory="1MB"):
        result = sp.pca(field.chunk(lat=4, lon=7), 2, n_nonzero=12)
    assert_same_modes(result, sp.pca(field, 2, n_nonzero=12))


@pytest.mark.parametrize(("method", "function"), [("pca", "pca"), ("kendall", "kendall_pca")])
def test_the_path_holds_each_single_fit(method, function):
    field = planted()
    path = sp.sparse_path(field, [30, 3, 10], method=method)
    for count in (3, 10, 30):
        single = getattr(sp, function)(field, 1, n_nonzero=count)
        np.testing.assert_allclose(path.eofs.sel(n_nonzero=count), single.eofs[0], atol=1e-6)


@pytest.mark.parametrize("method", ["pca", "kendall"])
def test_cross_validation_finds_the_size_of_the_patch(method):
    counts = [2, 5, 10, 20, 50, 100]
    assert [sp.choose_n_nonzero(two_patches(seed=s), counts, method=method) for s in (0, 1)] == [
        10,
        10,
    ]


@pytest.mark.parametrize("method", ["pca", "kendall"])
def test_steps_in_a_neighbourhood_end_at_fixed_points_of_the_whole_matrix(method, monkeypatch):
    noise = np.random.default_rng(0).standard_normal((60, 30, 40))
    field = on_grid(gaussian_filter(noise, (0, 2, 2), mode="wrap"))
    plain = fit(method, field, 2, n_nonzero=15, area=None)
    monkeypatch.setattr(sparse, "LARGE_GRID", 0)
    result = fit(method, field, 2, n_nonzero=15, area=None)
    matrix = np.cov(field.values.reshape(60, -1).T)
    if method == "kendall":
        matrix = np.sin(np.pi / 2 * sp.kendall_tau(field).values.astype(float))
    for mode in flat(result.eofs):
        product = matrix @ mode
        product[np.argsort(np.abs(product))[:-15]] = 0
        np.testing.assert_allclose(product / np.linalg.norm(product), mode, atol=1e-5)
        rest = np.eye(len(mode)) - np.outer(mode, mode)
        matrix = rest @ matrix @ rest
    np.testing.assert_allclose(result.eigenvalues, plain.eigenvalues, rtol=0.01)
    turned = field.transpose("lon", "lat", "time").chunk(lon=9, lat=11)
    assert_same_modes(fit(method, turned, 2, n_nonzero=15, area=None), result)


def test_bad_counts_are_named():
    for counts, message in [(0, "at least 1"), (109, "108 usable"), ([3, 3, 3], "one count or 2")]:
        with pytest.raises(ValueError, match=message):
            sp.pca(planted(), 2, n_nonzero=counts)


def test_more_sparse_modes_than_varying_cells_are_refused():
    field = two_patches()
    with pytest.raises(ValueError, match="at most 3"):
        sp.pca(field.where(field.cell < 3, 1), 5, n_nonzero=2)
