"""Regions that are missing for a stretch of time, or in every winter."""

import numpy as np
import pytest
import xarray as xr

import spatialpca as sp


@pytest.fixture
def rain(data):
    return sp.anomalies(sp.open_field(data / "cmap_western_us_monthly.nc")).compute()


def without_early_north(field):
    return field.where((field.time >= field.time[250]) | (field.lat < 40))


def without_winter_north(field):
    return field.where(~field.time.dt.month.isin([12, 1, 2, 3]) | (field.lat < 40))


def error_at_gaps(guess, truth, gappy):
    return float(((guess - truth).where(gappy.isnull()) ** 2).mean() ** 0.5)


@pytest.mark.parametrize("cut", [without_early_north, without_winter_north])
def test_a_missing_region_does_not_inflate_the_modes(rain, cut):
    gappy = cut(rain)
    result, whole = sp.quantile_pca(gappy, 3), sp.quantile_pca(rain, 3)
    assert result.converged
    assert np.abs(np.diag(sp.congruence(result, whole))).min() > 0.92
    np.testing.assert_allclose(result.eigenvalues, whole.eigenvalues, rtol=0.2)
    assert error_at_gaps(result.reconstruct(), rain, gappy) < error_at_gaps(0, rain, gappy)
    assert abs(result.project(gappy) - result.pcs).max() < 1e-4 * result.pcs.std()
    assert (whole.project(gappy) - whole.pcs).std() < 0.5 * whole.pcs.std()


def test_a_dominant_mode_is_carried_across_a_missing_region(rain):
    cycle = np.cos(2 * np.pi * rain.time.dt.month / 12) * (rain.lat - 20)
    field = (rain + cycle).drop_attrs(deep=False)
    gappy = without_early_north(field)
    result = sp.quantile_pca(gappy, 2)
    np.testing.assert_allclose(result.eigenvalues, sp.quantile_pca(field, 2).eigenvalues, rtol=0.3)
    assert error_at_gaps(result.reconstruct(), field, gappy) < 0.1 * cycle.std()


def test_anomalies_masked_afterwards_are_known_without_their_attributes(rain):
    assert sp.quantile_pca(without_early_north(rain).drop_attrs(), 1).parameters["cycle"] == "month"


def test_units_and_blocks_do_not_matter(rain, in_blocks):
    gappy = without_early_north(rain).astype(np.float64)
    whole = sp.quantile_pca(gappy, 3, tolerance=1e-3)
    in_blocks()
    other = sp.quantile_pca((gappy * 1e-9).chunk(time=200), 3, tolerance=1e-3)
    assert abs(other.eofs - whole.eofs).max() < 1e-8


@pytest.mark.parametrize("options", [{}, {"penalty": 2}, {"trim": 0.1}])
def test_a_saved_and_flipped_result_projects_to_its_pcs(rain, tmp_path, options):
    gappy = without_early_north(rain)
    sp.quantile_pca(gappy, 3, **options).save(tmp_path / "modes.nc")
    result = sp.load_result(tmp_path / "modes.nc")
    result = result.orient(2, index=-result.pcs.sel(mode=2, drop=True))
    assert result.converged
    xr.testing.assert_allclose(result.project(gappy), result.pcs, atol=1e-4)
