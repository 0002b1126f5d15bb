import dask
import numpy as np
import pytest
import xarray as xr
from kendall.reference import as_field, make_values, tau_b
from scipy.stats import kendalltau

import spatialpca as sp
from spatialpca.core.kendall import lazy, panels

ROUNDING = 6e-8  # of float32


def refuse(*_, **__):
    raise AssertionError("computed")


def own_anomalies(field):
    return field.groupby("time.month") - field.groupby("time.month").mean()


def test_equals_scipy_on_tied_real_rain(data):
    rain = sp.open_field(data / "gpcp_global_daily_2011-06.nc", "precip")[:, 60:90:6, 0:48:6]
    series = rain.values.reshape(30, -1).T
    expected = np.array([[kendalltau(a, b)[0] for b in series] for a in series])
    assert (series == 0).mean() > 0.4
    np.testing.assert_allclose(sp.kendall_tau(rain), expected, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("chunks", [None, {"time": 7}, {"lon": 5, "lat": 2}])
@pytest.mark.parametrize("n_lon", [10, 11, 16, 17])
def test_tiles_join_in_c_order_for_any_chunking(monkeypatch, chunks, n_lon):
    monkeypatch.setattr(panels, "WIDEST", 16)
    values = make_values(20, 3 * n_lon, tied=True, gaps=0.1)
    values[:, 4], values[:, 20] = np.nan, 271.35
    field = as_field(values, 3)
    tau = sp.kendall_tau(field.chunk(chunks) if chunks else field)
    assert max(tau.chunks[0]) == 16
    np.testing.assert_allclose(tau, tau_b(values), rtol=0, atol=ROUNDING)


def test_cells_are_labelled_in_the_order_of_the_fields_dimensions():
    field = as_field(make_values(20, 12), 3).transpose("lon", "time", "lat")
    entry = sp.kendall_tau(field).isel(cell=5, other_cell=9)
    assert (entry.lon, entry.lat) == (field.lon[1], field.lat[2])
    pair = field.sel(lat=entry.lat, lon=entry.lon), field[3, :, 0]
    assert (entry.other_lon, entry.other_lat) == (pair[1].lon, pair[1].lat)
    assert float(entry) == pytest.approx(kendalltau(*pair)[0], abs=ROUNDING)


@pytest.mark.parametrize("name", ["cell", "other_cell", "station"])
def test_any_name_of_a_space_dimension_will_do(name):
    values = make_values(20, 12)
    flat = xr.DataArray(values, {name: list("abcdefghijkl")}, ("time", name))
    square = xr.DataArray(values.reshape(20, 3, 4), dims=("time", name, "level"))
    for field in (flat, square):
        np.testing.assert_allclose(sp.kendall_tau(field), tau_b(values), atol=ROUNDING)


def test_nothing_is_computed_until_asked_and_each_tile_once(monkeypatch):
    monkeypatch.setattr(panels, "WIDEST", 16)
    made, tile = [], lazy.tile
    monkeypatch.setattr(lazy, "tile", lambda *args: (made.append(1), tile(*args))[1])
    field = own_anomalies(as_field(make_values(48, 64, tied=True), 4, monthly=True)).chunk(time=12)
    field = field.assign_coords(month=field.month.compute())
    with dask.config.set(scheduler=refuse):
        tau = sp.kendall_tau(field)
    assert not made
    tau.compute()
    assert len(made) == 4 * 5 // 2


def test_anomalies_are_compared_by_month_and_a_raw_field_as_it_is():
    values, months = make_values(72, 20, tied=True), np.arange(72) % 12
    field = as_field(values, 2, monthly=True)
    own = own_anomalies(field).drop_vars("month")
    for seasonal in (
        sp.kendall_tau(sp.anomalies(field)),
        sp.kendall_tau(own),
        sp.kendall_tau(field, cycle="month"),
    ):
        np.testing.assert_allclose(seasonal, tau_b(values, months), atol=ROUNDING)
    np.testing.assert_allclose(sp.kendall_tau(field), tau_b(values), atol=ROUNDING)
    every_pair = tau_b(own.values.reshape(72, -1))
    np.testing.assert_allclose(sp.kendall_tau(own, cycle=None), every_pair, atol=ROUNDING)


def test_dry_samples_stay_tied_after_detrending():
    values = np.random.default_rng(0).gamma(2, size=(240, 40))
    values[np.random.default_rng(1).random(values.shape) < 0.7] = 0
    detrended = sp.anomalies(as_field(values, 4, monthly=True), detrend=True)
    tau = sp.kendall_tau(detrended).values
    assert np.abs(tau - tau_b(values, np.arange(240) % 12)).max() < 0.05
    top = sp.kendall_pca(detrended, 1, area=None).eigenvalues.item()
    assert np.linalg.eigvalsh(np.sin(np.pi / 2 * tau))[-1] == pytest.approx(top, rel=1e-5)


def test_later_changes_to_the_field_do_not_reach_the_matrix():
    values = make_values(20, 6)
    expected, tau = tau_b(values), sp.kendall_tau(as_field(values))
    values[:] = 0
    np.testing.assert_allclose(tau, expected, atol=ROUNDING)


def test_on_a_cluster(client, monkeypatch):
    monkeypatch.setattr(panels, "WIDEST", 32)
    values = make_values(48, 70, tied=True, gaps=0.05)
    field = own_anomalies(as_field(values, 7, monthly=True)).chunk(time=12)
    expected = tau_b(values, np.arange(48) % 12)
    np.testing.assert_allclose(sp.kendall_tau(field), expected, atol=ROUNDING)


def test_bad_input_is_named():
    values = make_values(20, 6)
    with pytest.raises(TypeError, match="DataArray; got ndarray"):
        sp.kendall_tau(values)
    with pytest.raises(ValueError, match="cycle must be"):
        sp.kendall_tau(as_field(values), cycle="week")
    values[3, 4] = np.inf
    with pytest.raises(ValueError, match=r"infinite .* sample 3 of cell 4"):
        sp.kendall_tau(as_field(values)).compute()
