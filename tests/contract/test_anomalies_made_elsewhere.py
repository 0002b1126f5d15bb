"""Anomalies that users have made, detrended, cut or thinned themselves."""

import numpy as np
import pytest
import scipy.signal
import xarray as xr
from made_up import fit, monthly_anomalies, on_grid, planted, seasonally_dry

import spatialpca as sp

ROBUST = pytest.mark.parametrize("name", ["kendall", "quantile"])


def by_scipy(field):
    return field.copy(data=scipy.signal.detrend(field.values, axis=0))


def skewed_against_a_base_period(rain):
    amounts = np.random.default_rng(0).gamma(0.4, 1, rain.shape)
    field = rain.copy(data=amounts) * (1.05 + np.cos(rain.time.dt.month * np.pi / 6))
    climate = field.sel(time=slice("1981", "2010")).groupby("time.month").mean()
    return (field.groupby("time.month") - climate).drop_vars("month")


WAYS = {
    "scipy's detrend": lambda rain: by_scipy(monthly_anomalies(rain)),
    "detrended only": lambda rain: by_scipy(rain[::12]),
    "keys dropped": lambda rain: sp.anomalies(rain, detrend=True).reset_coords(drop=True),
    "keys shifted": lambda rain: sp.anomalies(rain, detrend=True).shift(time=1),
    "detrended later": lambda rain: sp.anomalies(sp.anomalies(rain), detrend=True, cycle=None),
    "the dry month": lambda rain: sp.seasonal(sp.anomalies(rain, detrend=True), [7]),
    "skewed": skewed_against_a_base_period,
}


@ROBUST
@pytest.mark.parametrize("way", WAYS)
def test_independent_cells_have_no_mode(name, way):
    field = WAYS[way](seasonally_dry())
    result = fit(name, field, 1)
    pc = result.pcs[:, 0].dropna("time")
    assert abs(xr.corr(pc, pc.time.astype(float))) < 3.5 / np.sqrt(pc.size)
    assert pc.groupby("time.month").mean().var() < 0.15 * pc.var()
    if name == "kendall":
        assert result.eigenvalues < 2 * sp.pca(field, 1, standardize=True).eigenvalues


@ROBUST
@pytest.mark.parametrize(
    "make",
    [
        lambda noise, rise: (15 + 2 * rise + 0.3 * noise).round(1),
        lambda noise, rise: (4 + noise).round(),
        lambda noise, rise: (105 + 20 * noise).clip(0, 100),
    ],
    ids=["rounded, with a trend", "whole numbers", "often at a ceiling"],
)
def test_detrended_repeats_make_no_trend_mode(name, make):
    noise, rise = np.random.default_rng(0).standard_normal((960, 10, 12)), np.linspace(0, 1, 960)
    field = sp.anomalies(on_grid(make(noise, rise[:, None, None])), detrend=True)
    result = fit(name, field, 1)
    assert abs(np.corrcoef(result.pcs[:, 0], rise)[0, 1]) < 0.2
    assert result.variance_fraction < 0.025


def test_detrended_variables_merge_and_keep_their_own_ties():
    fields = [seasonally_dry(), seasonally_dry()[::-1].drop_vars("time").rename("snow")]
    fields = [f.assign_coords(time=fields[0].time) for f in fields]
    merged = xr.Dataset(
        {k: sp.anomalies(f, detrend=True) for k, f in zip("ab", fields, strict=True)}
    )
    together = sp.anomalies(xr.Dataset(dict(zip("ab", fields, strict=True))), detrend=True)
    np.testing.assert_array_equal(sp.kendall_pca(merged, 1).pcs, sp.kendall_pca(together, 1).pcs)


@ROBUST
def test_a_fill_value_that_shifts_its_month_does_not_reach_the_maps(name):
    field = planted(n=240)
    spoilt = field.copy()
    spoilt[100, 3, 4] = 1e20
    clean, found = (fit(name, sp.anomalies(f)).regression_maps for f in (field, spoilt))
    np.testing.assert_allclose(found, clean, atol=0.1 * float(abs(clean).max()))


def test_tau_restores_the_same_ties():
    field = by_scipy(monthly_anomalies(seasonally_dry()))
    largest = np.linalg.eigvalsh(np.sin(np.pi / 2 * sp.kendall_tau(field).values))[-1]
    assert largest == pytest.approx(
        sp.kendall_pca(field, 1, area=None).eigenvalues.item(), rel=1e-5
    )


def test_straight_lines_are_not_taken_for_dry_spells():
    lines = on_grid(np.arange(-20.0, 20)[:, None, None] * np.array([[1, -2, 3]]))
    np.testing.assert_array_equal(sp.kendall_tau(lines)[0], [1, -1, 1])


@ROBUST
@pytest.mark.parametrize("way", ["anomalies", "scipy's detrend"])
def test_a_score_does_not_depend_on_what_is_projected_with_it(name, way, tmp_path):
    rain = seasonally_dry()
    field = WAYS[way](rain) if way in WAYS else sp.anomalies(rain, detrend=True)
    fit(name, field).save(tmp_path / "eofs.nc")
    result = sp.load_result(tmp_path / "eofs.nc")
    new = field[-12:] if way in WAYS else sp.anomalies(rain[-12:], detrend=True, reference=rain)
    np.testing.assert_allclose(
        result.project(new), result.pcs[-12:], atol=1e-3 * float(result.pcs.std())
    )


@ROBUST
@pytest.mark.parametrize(
    ("freq", "cut", "cycle"),
    [
        ("D", lambda field: field[:400], "month"),
        ("D", lambda field: field.resample(time="7D").mean(), "month"),
        ("MS", lambda field: field[:18], None),
    ],
)
def test_too_few_like_samples_widen_the_groups(name, freq, cut, cycle):
    anomalies = sp.anomalies(on_grid(planted(n=1500, ny=4, nx=6).values, freq))
    field = cut(anomalies)
    result = fit(name, field, 1)
    assert result.parameters["cycle"] == cycle
    assert abs(xr.corr(result.pcs[:, 0], sp.pca(field, 1).pcs[:, 0])) > 0.85
    assert sp.kendall_tau(field).notnull().all()


def test_the_order_of_variables_does_not_decide_the_cycle():
    both = xr.Dataset({"raw": planted(), "departures": sp.anomalies(planted(seed=1))})
    assert sp.kendall_pca(both, 1).parameters["cycle"] == "month"


def test_bounds_areas_and_projections_are_not_analysed():
    rain = planted()
    extras = {
        "time_bnds": (("time", "nv"), np.ones((96, 2)).cumsum(0)),
        "crs": 0,
        "areacella": rain[0].drop_vars("time"),
    }
    assert list(sp.pca(rain.to_dataset().assign(extras), 2).eofs) == ["rain"]
