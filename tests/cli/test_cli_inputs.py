"""Untidy files give every method the tidy field's answer, through the command line too."""

import numpy as np
import pytest
import xarray as xr
from made_up import METHODS, fit, flat, planted, with_gaps

import spatialpca as sp


def renamed_axes(field):
    return field.rename(time="T", lat="Y", lon="X").transpose("X", "T", "Y")


def far_future_360_day(field):
    dates = xr.date_range("2400", periods=96, freq="MS", calendar="360_day")
    return field.assign_coords(time=dates)


def months_since(field):
    return field.assign_coords(time=("time", np.arange(96.0), {"units": "months since 1-1-1"}))


def undecodable_time(field):
    return field.assign_coords(time=("time", np.arange(96), {"units": "steps since spin-up"}))


def dummy_index(field):
    dated = field.assign_coords(time_centered=("time", field.time.values), time=np.zeros(96))
    return dated.rename(time="time_counter")


def two_versions(field):
    is_final = field.time < field.time[80]
    halves = xr.concat([field.where(is_final), field.where(~is_final)], "expver")
    return halves.assign_coords(expver=[1, 5])


def packed(field):
    field = field.assign_attrs(valid_range=np.array([0.0, 11.0]))
    field.encoding = {"dtype": "int32", "scale_factor": 1e-6, "missing_value": -9, "_FillValue": -9}
    return field


def cyclic_column(field):
    return xr.concat([field, field[:, :, :1].assign_coords(lon=[360.0])], "lon")


def shuffled_axes(field):
    return field.assign_coords(lon=(field.lon + 180) % 360 - 180)[:, ::-1].roll(
        lon=5, roll_coords=True
    )


def curvilinear(field):
    lat, lon = xr.broadcast(field.lat, field.lon)
    coords = {
        "TLAT": (("j", "i"), lat.values, field.lat.attrs),
        "TLONG": (("j", "i"), lon.values, field.lon.attrs),
        "TAREA": (("j", "i"), 1e14 * np.cos(np.deg2rad(lat.values))),
    }
    return xr.DataArray(field.values, coords | {"time": field.time}, ("time", "j", "i"), "rain")


def overlapping_files_with_a_level(field):
    field = field.expand_dims(lev=[0.0], axis=1)
    return [field[40:], field[:41]]


def tiny_units(field):
    return field * 1e-9


UNTIDY = [
    renamed_axes,
    far_future_360_day,
    months_since,
    undecodable_time,
    dummy_index,
    two_versions,
    packed,
    cyclic_column,
    shuffled_axes,
    curvilinear,
    overlapping_files_with_a_level,
    tiny_units,
]


def run(cli, folder, parts, method, flags=""):
    for index, part in enumerate(parts if isinstance(parts, list) else [parts]):
        part.to_netcdf(folder / f"part{index}.nc")
    done = cli(f"run --method {method} --modes 2 {flags}", folder / "part*.nc", "--out", folder)
    assert done.status == 0, done.errors
    return sp.load_result(folder / "eofs.nc"), done.errors


def assert_same_series(result, expected):
    ours, theirs = (r.unit_pcs.values.reshape(-1, 2) for r in (result, expected))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
    np.testing.assert_allclose(result.variance_fraction, expected.variance_fraction, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("untidy", UNTIDY)
def test_an_untidy_file(cli, tmp_path, method, untidy):
    field = with_gaps(planted(), 0.02)
    result, _ = run(cli, tmp_path, untidy(field), method)
    assert_same_series(result, fit(method, field, 2))


@pytest.mark.parametrize("method", METHODS)
def test_metres_give_no_cosine_weights(cli, tmp_path, method):
    field = planted()
    metres = field.assign_coords(lat=np.arange(9) * 5e4, lon=np.arange(12) * 5e4)
    assert_same_series(run(cli, tmp_path, metres, method)[0], fit(method, field, 2, area=None))


@pytest.mark.parametrize("method", METHODS)
def test_winters_across_greenwich(cli, tmp_path, method):
    field = planted(n=360)
    box = field.sel(lat=slice(-7.5, 60), lon=[300, 330, 0, 30])[11:-1]
    box = box.sel(time=box.time.dt.month.isin([12, 1, 2]))
    days = box.time.dt.days_in_month
    winters = (box * days).coarsen(time=3).sum() / days.coarsen(time=3).sum()
    flags = "--lat -7.5 60 --lon -80 40 --months DJF"
    result, _ = run(cli, tmp_path, shuffled_axes(field), method, flags)
    assert result.pcs.time.dt.year.values.tolist() == list(range(1981, 2010))
    assert result.eofs.lon.values.tolist() == [-60, -30, 0, 30]
    unweighted = winters.assign_coords(lon=[-60, -30, 0, 30])
    assert_same_series(result, fit(method, unweighted, 2))


@pytest.mark.parametrize("method", METHODS)
def test_members_and_time(cli, tmp_path, method):
    field = planted()
    members = xr.concat([field[:48], field[48:].assign_coords(time=field.time[:48])], "member")
    result, _ = run(cli, tmp_path, members, method, "--dim member --dim time")
    assert_same_series(result, fit(method, field, 2))


@pytest.mark.parametrize("method", METHODS)
def test_an_undeclared_fill_value(cli, tmp_path, method):
    field = planted()
    field[5, 3, 4] = -999
    result, errors = run(cli, tmp_path, field, method)
    if method == "pca":
        assert len(errors) == 1 and "-999 at time=1980-06-01" in errors[0]
    else:
        np.testing.assert_allclose(
            flat(result.eofs), flat(fit(method, planted(), 2).eofs), atol=0.02
        )
