"""Gaps, constants, wild values and anomalies of dry cells."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from made_up import (
    assert_same_modes,
    fit,
    flat,
    monthly_anomalies,
    on_grid,
    planted,
    seasonally_dry,
    with_gaps,
)

import spatialpca as sp


def alike(result, other):
    return np.abs(np.diag(sp.congruence(result, other)))


def test_scattered_gaps_and_a_missing_step_keep_every_cell(method):
    whole = planted()
    field = with_gaps(whole, 0.02)
    field[10] = np.nan
    result = fit(method, field)
    assert result.eofs.notnull().all()
    assert alike(result, fit(method, whole)).min() > 0.99
    assert np.flatnonzero(result.pcs.isnull().any("mode")).tolist() == [10]
    assert result.parameters["left_out"]["empty_samples"] == 1
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-4)
    assert (result.reconstruct() - whole).where(field.isnull()).std() < 0.8


def test_a_missing_step_is_the_same_as_none(method):
    field = planted()
    field[10] = np.nan
    expected = fit(method, field.dropna("time"))
    np.testing.assert_allclose(fit(method, field).eofs, expected.eofs, atol=1e-6)


def test_cells_with_under_half_their_samples_are_left_out(method):
    field = planted()
    field[:49, 2, 3] = field[:48, 5, 5] = np.nan
    with pytest.warns(UserWarning, match="left out 1 of 108 cells.*lat=-7.5, lon=90") as caught:
        result = fit(method, field)
    assert caught[0].filename.endswith("made_up.py")
    assert np.argwhere(result.eofs[0].isnull().values).tolist() == [[2, 3]]
    assert result.parameters["left_out"]["too_few_samples"] == 1


def test_fields_that_cannot_be_fitted(method):
    with pytest.raises(ValueError, match=r"none of the 108 cells has the 48 .* at lat="):
        fit(method, with_gaps(planted(), 0.8))
    with pytest.raises(ValueError, match="none of the 108 cells"):
        fit(method, planted() * np.nan)
    with pytest.raises(ValueError, match="does not vary"):
        fit(method, planted() * 0 + 1)
    with pytest.raises(ValueError, match="at least 2 samples"):
        fit(method, planted()[:1])
    with pytest.raises(ValueError, match=r"no time axis .*\('a', 'b'\)"):
        fit(method, xr.DataArray(np.eye(5), dims=["a", "b"]))
    field = planted()
    field[3, 0, 1], field[7, 8, 8] = np.inf, -np.inf
    with pytest.raises(ValueError, match=r"2 infinite values.*1980-04-01, lat=-30, lon=30"):
        fit(method, field.chunk(lon=5))


@pytest.mark.parametrize(
    ("name", "options", "kept"),
    [("pca", {}, 1), ("pca", {"standardize": True}, 0), ("kendall", {}, 0), ("quantile", {}, 1)],
)
def test_constant_float32_cells_make_no_mode(name, options, kept):
    field = (planted() + 270).astype("float32")
    field[:, :2], field[:, 2] = 271.35, 0
    result = fit(name, field, **options)
    assert np.abs(flat(result.eofs[:, :3])).max() < 1e-9
    assert result.correlation_maps[:, :3].isnull().all()
    assert alike(result, fit(name, field[:, 3:].reindex_like(field), **options)).min() > 0.999
    if not kept:
        assert result.parameters["left_out"]["constant"] == 36


@pytest.mark.parametrize("wild", [-999, 1e20])
def test_one_wild_value(method, wild):
    clean = planted().astype("float32")
    field = clean.copy()
    field[5, 3, 4] = wild
    if method == "pca":
        for standardize in (False, True):
            with pytest.warns(UserWarning, match="one value dominates") as caught:
                result = sp.pca(field, 3, standardize=standardize)
            assert f"{wild:g} at time=1980-06-01, lat=3.75, lon=120" in str(caught[0].message)
            assert np.isfinite(result.eofs).all()
        return
    result, expected = fit(method, field), fit(method, clean)
    assert alike(result, expected).min() > 0.999
    change = abs(result.regression_maps - expected.regression_maps).max()
    assert change < 0.05 * abs(expected.regression_maps).max()


def test_a_cyclic_column_counts_once(method):
    field = planted()
    closed = xr.concat([field, field[:, :, :1].assign_coords(lon=[360.0])], "lon")
    result, expected = fit(method, closed), fit(method, field)
    np.testing.assert_allclose(result.eofs[:, :, :-1], expected.eofs, atol=1e-6)
    np.testing.assert_allclose(result.eigenvalues, expected.eigenvalues, rtol=1e-6)
    np.testing.assert_allclose(result.project(closed), expected.pcs, atol=1e-4)


def test_areas_with_rounded_coordinates_lose_no_row(method):
    field = planted()
    area = np.cos(np.deg2rad(field.lat)) * xr.ones_like(field.lon)
    shifted = area.assign_coords(lat=area.lat + 1e-6)
    assert_same_modes(fit(method, field, area=shifted), fit(method, field, area=area), 1e-9)


def against_early_years(rain):
    climate = rain[:240].groupby("time.month").mean()
    return (rain.groupby("time.month") - climate).drop_vars("month")


@pytest.mark.parametrize("name", ["kendall", "quantile"])
@pytest.mark.parametrize(
    "subtract",
    [
        lambda rain: sp.anomalies(rain),
        lambda rain: sp.anomalies(rain, detrend=True),
        lambda rain: sp.anomalies(rain.chunk(time=100), detrend=True) * 86400,
        monthly_anomalies,
        lambda rain: monthly_anomalies(rain).drop_vars("month")[100:],
        against_early_years,
    ],
)
def test_anomalies_of_independent_dry_cells_have_no_mode(name, subtract):
    anomalies = subtract(seasonally_dry())
    result = fit(name, anomalies)
    assert result.parameters["cycle"] == "month"
    if name == "kendall":
        assert result.eigenvalues[0] < 2 * sp.pca(anomalies, 1, standardize=True).eigenvalues[0]
    pcs = result.pcs
    by_month = pcs.groupby("time.month").mean().var("month") / pcs.var("time")
    assert by_month.max() < 0.15
    assert abs(xr.corr(pcs, pcs.time.astype(float), "time")).max() < 0.25
    np.testing.assert_allclose(result.project(anomalies), pcs, atol=1e-4 * float(pcs.std()))


@pytest.mark.parametrize(
    "raw",
    [
        seasonally_dry(),
        planted(n=240) - 10.5,
        on_grid(np.random.default_rng(0).standard_normal((120, 5, 6)).round()),
        on_grid(np.random.default_rng(0).standard_normal((800, 5, 6)), freq="D"),
    ],
)
def test_a_raw_field_is_taken_as_it_is(raw):
    assert sp.kendall_pca(raw, 2).parameters["cycle"] is None


def test_daily_groupby_anomalies_are_recognised():
    rain = on_grid(np.random.default_rng(0).gamma(0.5, 2, (365 * 6, 3, 4)), freq="D")
    anomalies = rain.groupby("time.dayofyear") - rain.groupby("time.dayofyear").mean()
    assert sp.kendall_pca(anomalies, 2).parameters["cycle"] == "dayofyear"
    assert sp.kendall_pca(monthly_anomalies(rain), 2).parameters["cycle"] == "month"


def test_smoothing_detrended_anomalies_does_not_bring_old_ties_back():
    smooth = sp.anomalies(seasonally_dry(), detrend=True).rolling(time=5).mean()[4:]
    expected = sp.kendall_pca(smooth.drop_vars(smooth.attrs["tie_key"]), 2)
    np.testing.assert_allclose(sp.kendall_pca(smooth, 2).eigenvalues, expected.eigenvalues)


@pytest.mark.parametrize("how", ["mean", "sum"])
@pytest.mark.parametrize(
    "subtract", [sp.anomalies, monthly_anomalies, partial(sp.anomalies, detrend=True)]
)
@pytest.mark.parametrize(("freq", "count", "wet"), [("MS", 480, 0.1), ("D", 7305, 0.004)])
def test_leap_days_do_not_part_wholly_dry_winters(how, subtract, freq, count, wet):
    rng = np.random.default_rng(0)
    amounts = rng.gamma(0.8, 5, (count, 10, 20)) * (rng.random((count, 10, 20)) < wet)
    winters = sp.seasonal(subtract(on_grid(amounts, freq)), "DJF", how)
    assert (
        sp.kendall_pca(winters, 1).eigenvalues
        < 1.5 * sp.pca(winters, 1, standardize=True).eigenvalues
    )


@pytest.mark.parametrize("marker", [-999, 9999, 1e20])
@pytest.mark.parametrize("count", [20, 100, 1000, "a map"])
def test_many_fill_values_are_warned_of(marker, count):
    field = planted(480).astype("float32")
    if count == "a map":
        field[100] = marker
    else:
        field.values.flat[np.random.default_rng(0).choice(field.size, count)] = marker
    for given in (field, sp.anomalies(field)):
        with pytest.warns(UserWarning, match=r"one value dominates.* \d+ cells in all"):
            sp.pca(given, 3)


def test_anomalies_whose_samples_are_no_longer_months():
    field = sp.anomalies(planted())
    years = field.groupby("time.year").mean().assign_attrs(field.attrs)
    assert sp.kendall_pca(years, 2).parameters["cycle"] is None
    assert sp.kendall_pca(field, 2, dim=["lat", "lon"]).parameters["cycle"] is None
    with pytest.raises(ValueError, match="cycle=None"):
        sp.kendall_pca(field.drop_vars("time"), 2)


def test_stacked_members_and_times(method, tmp_path):
    members = sp.anomalies(xr.concat([planted(), planted(seed=1)], "member"))
    stacked = members.stack(s=["member", "time"])
    result = fit(method, stacked, dim="s")
    assert alike(result, fit(method, members, dim=["member", "time"])).min() > 0.9999
    np.testing.assert_allclose(result.project(stacked), result.pcs, atol=1e-3)
    result.save(tmp_path / "stacked.nc")
