"""The penalised fit."""

import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import SparsePCA

import spatialpca as sp


def patches(strengths, n=100, d=300):
    """A field in t(2) noise whose modes each cover 30 cells, and those cells."""
    rng = np.random.default_rng(0)
    support = np.arange(d) // 30 == np.arange(len(strengths))[:, None]
    values = rng.standard_normal((n, len(strengths))) * strengths @ support
    return xr.DataArray(values + rng.standard_t(2, (n, d)), dims=("time", "cell")), support


def test_cross_validation_finds_the_support_better_than_sparse_pca():
    field, support = patches([1.2])
    result = sp.quantile_pca(field, 1, penalty="cv")
    wrong = ((result.eofs.values != 0) != support).sum()
    peers = [SparsePCA(1, alpha=alpha, random_state=0).fit(field.values) for alpha in (2, 5, 8)]
    assert wrong <= 3 < min(((peer.components_ != 0) != support).sum() for peer in peers)
    assert result.parameters["penalty"] == result["cv_loss"].idxmin()
    assert result.is_sparse


def test_cross_validation_keeps_a_dense_mode_dense(planted):
    result = sp.quantile_pca(planted(d=200)[0], 3, penalty="cv")
    assert (result.eofs != 0).mean() > 0.7


def test_modes_of_like_strength_are_told_apart():
    field, support = patches([2.0, 1.9, 1.8])
    result = sp.quantile_pca(field, 3, penalty=3.5)
    found = result.eofs.values != 0
    assert (found[np.argsort(found.argmax(axis=1))] != support).sum() <= 2
    np.testing.assert_allclose((result.eofs**2).sum("cell"), 1)
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-4)


def test_the_penalty_is_free_of_units_and_blocks(in_blocks):
    field = patches([2.0, 1.0])[0]
    result = sp.quantile_pca(field, 2, penalty=2)
    in_blocks()
    other = sp.quantile_pca(field * 1e-9, 2, penalty=2)
    np.testing.assert_array_equal(other.eofs == 0, result.eofs == 0)
    np.testing.assert_allclose(other.eofs, result.eofs, atol=1e-8)


def test_under_least_squares_the_loadings_are_soft_thresholded_slopes():
    field = patches([1.5])[0].clip(-6, 6)
    result = sp.quantile_pca(field, 1, quantiles=1, smoothing=1000, penalty=2, tolerance=1e-8)
    slopes = result.pcs.values[:, 0] / np.linalg.norm(result.pcs) @ field.values
    cut = 2 * result.parameters["residual_scale"]
    shrunk = slopes - slopes.clip(-cut, cut)
    np.testing.assert_allclose(result.eofs[0], shrunk / np.linalg.norm(shrunk), atol=1e-6)


def test_more_penalty_leaves_fewer_cells_until_it_is_refused():
    field = patches([1.5])[0]
    counts = [int((sp.quantile_pca(field, 1, penalty=p).eofs != 0).sum()) for p in (0, 0.5, 2, 4)]
    assert 300 == counts[0] > counts[1] > counts[2] > counts[3]
    with pytest.raises(ValueError, match="penalty=50 leaves only 0 of 1 modes"):
        sp.quantile_pca(field, 1, penalty=50)
