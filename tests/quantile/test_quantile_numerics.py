"""The fit against the paper's formulas and independent optimisers."""

import numpy as np
import pytest
import xarray as xr
from scipy import optimize, sparse, stats

import spatialpca as sp
from spatialpca.core.quantile import cells


def modified_check(u, tau, c):
    """The paper's loss."""
    slope = np.where(u < 0, 1 - tau, tau)
    return slope * np.where(np.abs(u) < c, 0.5 * u**2 / c, np.abs(u) - 0.5 * c)


def composite_loss(result, left, corner, area=1.0):
    """Each sample's loss, summed over the levels one by one."""
    weights = result["weights"]
    return sum(
        weights.sel(quantile=tau).values * np.nansum(area * modified_check(left, tau, corner), 1)
        for tau in weights["quantile"].values
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pulls_equal_dense_algebra(dtype):
    rng = np.random.default_rng(0)
    n, d, corner = 37, 700, 0.4  # neither fills its last tile
    block = (280 + 2 * rng.standard_normal((n, d))).astype(dtype)
    block[rng.random((n, d)) < 0.1] = np.nan
    block[3, 5] = 1e20
    groups, levels, area = np.arange(n) % 2, rng.uniform(0.1, 0.9, n), rng.random(d)
    base, stacked = np.full((2, d), 280, dtype), rng.normal(0, 0.3, (5, d)).astype(dtype)
    scores = rng.standard_normal((n, 3))
    loss = cells.Loss(groups, levels, 2.0, corner)
    fixed = (base, np.full(d, 50.0), area)
    pull, totals = cells.pulls(block, fixed, (stacked,), scores, np.eye(3), loss)
    left = (block.astype(float) - 280) / 2 - stacked[groups] - scores @ stacked[2:]
    left = np.where(np.abs(left) < 50, left, 0)
    slope = np.where(left > 0, levels[:, None], 1 - levels[:, None])
    expected = 2 * slope * left.clip(-corner, corner) * area @ stacked[2:].T
    tolerance = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(pull, expected, atol=tolerance)
    np.testing.assert_allclose(totals[:, 2], slope * np.abs(left) @ area, rtol=tolerance)


@pytest.mark.parametrize("quantiles", [19, [0.8]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_reach_the_linear_program(planted, quantiles, dtype):
    field = planted(n=30, d=120)[0].astype(dtype)
    area = xr.DataArray(np.linspace(0.2, 1, 120), dims="cell")
    result = sp.quantile_pca(field, 3, quantiles=quantiles, smoothing=1e-6, area=area)
    assert result.converged
    levels = result["weights"].values @ result["weights"]["quantile"].values
    reached = composite_loss(result, (field - result.reconstruct()).values, 1e-300, area.values)
    constraints = sparse.hstack([result["patterns"].values.T, sparse.eye(120), -sparse.eye(120)])
    bounds = [(None, None)] * 3 + [(0, None)] * 240
    best = [
        optimize.linprog(
            np.r_[0, 0, 0, tau * area, (1 - tau) * area], A_eq=constraints, b_eq=row, bounds=bounds
        ).fun
        for tau, row in zip(levels, field.values - result["center"].values, strict=True)
    ]
    np.testing.assert_allclose(reached, best, rtol=1e-5)


def test_no_optimiser_improves_the_whole_fit(planted):
    field = planted("lognormal", n=40, d=80)[0]
    field = field.where(np.random.default_rng(1).random(field.shape) > 0.05)
    result = sp.quantile_pca(field, 3, tolerance=1e-7)
    corner = result.parameters["corner"]
    levels = (result["weights"].values @ result["weights"]["quantile"].values)[:, None]

    def loss_and_gradient(flat):
        centre, loadings, scores = flat[:80], flat[80:320].reshape(3, 80), flat[320:].reshape(40, 3)
        left = np.nan_to_num(field.values - centre - scores @ loadings)
        psi = np.where(left < 0, 1 - levels, levels) * (left / corner).clip(-1, 1)
        gradient = np.r_[psi.sum(axis=0), (scores.T @ psi).ravel(), (psi @ loadings.T).ravel()]
        return modified_check(left, levels, corner).sum(), -gradient

    start = np.concatenate([result[name].values.ravel() for name in ("center", "patterns", "pcs")])
    ours = composite_loss(result, (field - result.reconstruct()).values, corner).sum()
    assert optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").fun > ours * (
        1 - 1e-7
    )


def test_loss_history_ends_at_the_check_loss_of_the_fit(planted):
    field = planted("gaussian")[0] * 7
    result = sp.quantile_pca(field, 3)
    loss = result["loss"].values
    expected = composite_loss(result, result.residuals(field).values, 1e-300).sum() / field.size
    assert len(loss) == result.parameters["steps"]
    assert loss[-1] == pytest.approx(expected, rel=1e-5)
    assert loss[-1] < loss[0]


def test_weights_equal_a_direct_kernel_density():
    rng = np.random.default_rng(0)
    values = rng.gamma(np.linspace(3, 6, 20)[:, None], size=(20, 3000))
    area = rng.uniform(0.5, 1, 3000)
    field = xr.DataArray(values, dims=("time", "cell"))
    weights = sp.quantile_pca(field, 1, area=xr.DataArray(area, dims="cell"))["weights"]
    np.testing.assert_allclose(weights["quantile"], np.arange(1, 20) / 20)
    for row, found in zip(values[::5], weights.values[::5], strict=True):
        density = stats.gaussian_kde(row, lambda kde: 0.9 * kde.neff**-0.2, weights=area)
        grid = np.linspace(-3, 30, 400)
        below = [density.integrate_box_1d(-np.inf, x) for x in grid]
        expected = density(np.interp(weights["quantile"], below, grid))
        np.testing.assert_allclose(found, expected / expected.sum(), rtol=0.02)


def test_weights_of_dry_samples():
    values = np.random.default_rng(0).gamma(0.8, size=(40, 500))
    values[0], values[1, 50:] = 0, 0
    weights = sp.quantile_pca(xr.DataArray(values, dims=("time", "cell")), 2)["weights"].values
    assert (weights > 0).all()
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    np.testing.assert_allclose(weights[0], weights[0, ::-1], atol=1e-3)
    assert weights[1, -1] < 0.1 * weights[1, 8]


def test_given_weights_act_through_their_mean_level(planted):
    field = planted()[0]
    mixed = sp.quantile_pca(field, 3, quantiles=[0.9, 0.5], weights=[1, 3])
    np.testing.assert_allclose(mixed["weights"].sel(quantile=0.5), 0.75)
    np.testing.assert_allclose(
        mixed.eofs, sp.quantile_pca(field, 3, quantiles=[0.6]).eofs, atol=1e-9
    )


def test_a_high_level_finds_the_mode_of_the_wet_tail(sine):
    rng = np.random.default_rng(0)
    pattern = np.r_[np.ones(150), np.zeros(150)]
    amount = 1 + 6 * rng.random((200, 1)) * pattern
    rain = xr.DataArray(amount * (rng.random((200, 300)) < 0.3), dims=("time", "cell"))
    result = sp.quantile_pca(rain, 1, quantiles=[0.9], smoothing=0.05)
    assert sine(result.eofs, [pattern]) < 0.1
    fitted = result.reconstruct().values
    assert np.median(fitted[:, :150] / amount[:, :150]) == pytest.approx(1, abs=0.05)


def test_wide_smoothing_at_the_median_is_ordinary_pca(planted):
    field = planted("gaussian")[0]
    result = sp.quantile_pca(field, 3, quantiles=1, smoothing=100, tolerance=1e-8)
    plain = sp.pca(field, 3)
    np.testing.assert_allclose(result.eofs, plain.eofs, atol=1e-6)
    np.testing.assert_allclose(result.eigenvalues, plain.eigenvalues, rtol=1e-6)
    np.testing.assert_allclose(result.variance_fraction, plain.variance_fraction, rtol=1e-4)
