import numpy as np
import pytest
from scipy import stats

import spatialpca as sp
from spatialpca.experiments import NOISES, noisy_patches, nonparanormal, rain_like


def lagged_correlation(values, lag):
    return stats.pearsonr(values[lag:], values[:-lag], axis=0).statistic


@pytest.mark.parametrize("dependence", [{}, {"rho": 0.6}, {"m": 2}])
def test_the_covariance_is_the_papers_whatever_the_dependence(dependence):
    field, modes = nonparanormal(1, n_samples=30_000, **dependence)
    expected = np.eye(100)
    expected[:10, :10] += 4 / 10
    expected[10:20, 10:20] += 1 / 10
    np.testing.assert_allclose(np.cov(field.values.T), expected, atol=0.05)
    np.testing.assert_allclose(modes.values @ expected, [[5], [2]] * modes.values, atol=1e-12)


def test_dependence_in_time():
    rho = np.linspace(0, 0.9, 100)
    values = nonparanormal(2, n_samples=20_000, rho=rho).field.values
    np.testing.assert_allclose(lagged_correlation(values, 1), rho, atol=0.03)
    values = nonparanormal(2, n_samples=20_000, m=2).field.values
    by_lag = [lagged_correlation(values, lag).mean() for lag in (1, 2, 3)]
    np.testing.assert_allclose(by_lag, [2 / 3, 1 / 3, 0], atol=0.01)


def test_the_five_transforms_keep_the_ranks_and_so_the_kendall_path():
    plain, bent = (nonparanormal(3, rho=0.4, transformed=flag).field for flag in (False, True))
    z = plain.values[:, 95:].T
    expected = [
        z[0],
        np.sign(z[1]) * abs(z[1]) ** 0.5,
        z[2] ** 3,
        stats.norm.cdf(z[3]),
        np.e ** z[4],
    ]
    np.testing.assert_allclose(bent.values[:, 95:].T, expected)
    for prewhiten in (False, True):
        paths = [sp.sparse_path(f, [5, 10, 30], prewhiten=prewhiten).eofs for f in (plain, bent)]
        np.testing.assert_array_equal(*paths)


@pytest.mark.parametrize("noise", NOISES)
def test_patches_are_the_modes_under_every_noise(noise):
    field, modes = noisy_patches(0, noise=noise, n_samples=3000)
    ranks = field.copy(data=stats.rankdata(field, axis=0))
    assert (sp.congruence(sp.pca(ranks, 3), modes).values.diagonal() > 0.97).all()
    signal = noisy_patches(0, noise=noise, n_samples=3000, noise_scale=0).field
    assert np.linalg.matrix_rank(signal.values.reshape(3000, -1)) == 3
    assert stats.spearmanr(signal[:, 4, 4], field[:, 4, 4]).statistic > 0.5


def test_rain_is_skewed_partly_dry_labelled_and_seeded():
    field, modes = rain_like(4, years=10)
    assert float((rain_like(4, years=200).field == 0).mean()) == pytest.approx(0.3, abs=0.015)
    assert stats.skew(field.values, axis=None) > 2
    assert "synthetic" in field.attrs["source"]
    np.testing.assert_allclose(sp.congruence(modes, modes), np.eye(3), atol=1e-12)
    assert field.identical(rain_like(4, years=10).field)
    assert not field.equals(rain_like(5, years=10).field)


def test_only_the_storms_hide_the_rains_modes_from_pca():
    def worst(fit, **options):
        field, modes = rain_like(**options)
        return abs(sp.congruence(fit(field, 3), modes).values.diagonal()).min()

    assert worst(sp.pca, storm_fraction=0) > 0.95
    assert worst(sp.pca) < 0.5
    assert worst(sp.kendall_pca) > 0.95
    assert worst(sp.quantile_pca) > 0.9


@pytest.mark.parametrize(
    ("generator", "options", "message"),
    [
        (nonparanormal, {"rho": 1.0}, "between -1 and 1; got 1.0"),
        (nonparanormal, {"rho": [0.1, 0.2]}, "one number or 100"),
        (nonparanormal, {"rho": 0.5, "m": 2}, "not both"),
        (noisy_patches, {"noise": "pink"}, "gaussian, heavy-tailed"),
        (rain_like, {"dry_fraction": 30}, "dry_fraction"),
    ],
)
def test_bad_arguments_are_named(generator, options, message):
    with pytest.raises(ValueError, match=message):
        generator(**options)
