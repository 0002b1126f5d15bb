"""Refilling where a region is missing for a stretch of time, or in every winter."""

import numpy as np
import pytest

import spatialpca as sp
from spatialpca.core import gaps


@pytest.fixture
def rain(data):
    return sp.anomalies(sp.open_field(data / "cmap_western_us_monthly.nc")).compute()


def without_early_north(field):
    return field.where((field.time >= field.time[250]) | (field.lat < 40))


def without_winter_north(field, lat=40):
    return field.where(~field.time.dt.month.isin([12, 1, 2, 3]) | (field.lat < lat))


@pytest.mark.parametrize("cut", [without_early_north, without_winter_north])
def test_the_refill_converges_near_the_whole_fields_modes(rain, cut):
    result, whole = sp.pca(cut(rain), 3), sp.pca(rain, 3)
    assert result.converged
    assert result.parameters["refill_steps"] < 100
    assert np.abs(np.diag(sp.congruence(result, whole))).min() > 0.94
    np.testing.assert_allclose(result.eigenvalues, whole.eigenvalues, rtol=0.2)


def test_the_refill_stops_near_its_limit(rain, monkeypatch):
    field = without_early_north(rain)
    result = sp.pca(field, 3)
    monkeypatch.setattr(gaps, "TOLERANCE", 1e-7)
    limit = sp.pca(field, 3)
    assert limit.converged
    np.testing.assert_allclose(result.eigenvalues, limit.eigenvalues, rtol=5e-3)


def test_units_and_chunks_do_not_matter(rain, monkeypatch):
    field = without_early_north(rain).astype(np.float64)
    whole = sp.pca(field, 3)
    monkeypatch.setattr("spatialpca.core.blocks.LARGEST_BLOCK_VALUES", 20_000)
    other = sp.pca((field * 1e-9).chunk(time=200), 3)
    assert abs(other.eofs - whole.eofs).max() < 1e-8


def test_a_season_missing_beside_a_monsoon_makes_no_mode(data):
    field = sp.open_field(data / "gpcc_africa_monthly.nc")[-400:, ::2, ::2]
    field = sp.anomalies(field.compute())
    result = sp.pca(without_winter_north(field, lat=0), 3)
    np.testing.assert_allclose(result.eigenvalues, sp.pca(field, 3).eigenvalues, rtol=0.15)


def test_an_unsettled_refill_is_named_as_the_cause(rain, monkeypatch):
    monkeypatch.setattr(gaps, "MAX_STEPS", 3)
    with pytest.warns(UserWarning, match="filling of its gaps had not settled after 3 steps"):
        result = sp.pca(without_early_north(rain), 3)
    assert not result.converged
    assert not result.parameters["refill_converged"]
    assert result.parameters["refill_residual"] > gaps.TOLERANCE
