import numpy as np
import pytest
import xarray as xr
from made_up import METHODS, fit, monthly_anomalies, planted

import spatialpca as sp


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["eofs.nc", "eofs.zarr"])
def test_a_saved_result_opens_whole(method, name, tmp_path):
    field = monthly_anomalies(planted()).convert_calendar("noleap")
    result = fit(method, field)
    fit(method, field, 1).save(tmp_path / name)
    result.save(tmp_path / name)
    loaded = sp.load_result(tmp_path / name)
    xr.testing.assert_identical(loaded.to_dataset(), result.to_dataset())
    xr.testing.assert_allclose(loaded.project(field), result.project(field))
    xr.testing.assert_identical(loaded.reconstruct(2), result.reconstruct(2))
    with xr.open_dataset(tmp_path / name) as plain:
        xr.testing.assert_equal(plain.eofs, result.eofs)
        assert plain.attrs["spatialpca_format"] == 1
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("units", ["", "[m]", "days", "seconds since 2000-01-01"])
def test_no_encoding_or_odd_attribute_is_inherited(units, tmp_path):
    field = planted().assign_attrs(units=units, flag=True, nothing=None)
    field.encoding = {"dtype": "int16", "scale_factor": 100.0, "_FillValue": -1}
    field.lat.attrs |= {"bounds": "lat_bnds", "checked": True}
    result = sp.pca(field, 2)
    result.eofs.to_netcdf(tmp_path / "maps.nc")
    xr.testing.assert_identical(xr.load_dataarray(tmp_path / "maps.nc"), result.eofs)
    result.save(tmp_path / "eofs.nc")
    xr.testing.assert_identical(
        sp.load_result(tmp_path / "eofs.nc").to_dataset(), result.to_dataset()
    )


def test_stacked_cells_and_named_stations_survive(tmp_path):
    stacked = planted().stack(cell=["lat", "lon"])
    named = xr.DataArray(
        stacked.values[:, :3], {"site": ["Amos", "Yaoundé", "=1"]}, ["time", "site"]
    )
    for field in (stacked, named):
        result = sp.pca(field, 2)
        for name in ("eofs.nc", "eofs.zarr"):
            result.save(tmp_path / name)
            loaded = sp.load_result(tmp_path / name)
            xr.testing.assert_identical(loaded.eofs, result.eofs)
            np.testing.assert_allclose(loaded.project(field), result.pcs, atol=1e-10)
    assert set(result.to_dataset().coords) == {"mode", "site", "cycle_group"}


@pytest.mark.parametrize("name", ["eofs.nc", "eofs.zarr"])
def test_a_failed_save_leaves_the_earlier_file(name, tmp_path):
    good = sp.pca(planted(), 2)
    good.save(tmp_path / name)
    unwritable = planted().assign_coords(tag=("lat", np.array([object()] * 9)))
    with pytest.raises((ValueError, TypeError)):
        sp.pca(unwritable, 1).save(tmp_path / name)
    xr.testing.assert_identical(sp.load_result(tmp_path / name).eofs, good.eofs)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    planted().to_zarr(tmp_path / "rain.zarr", zarr_format=2)
    with pytest.raises(FileExistsError, match="holds no result"):
        sp.pca(planted(), 2).save(tmp_path / "rain.zarr")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "rain.zarr").rain, planted())


def test_other_files_are_refused_by_name(tmp_path):
    planted().to_netcdf(tmp_path / "rain.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "rain.nc").read_bytes()[:500])
    sp.pca(planted(), 2).to_dataset().assign_attrs(spatialpca_format=9).to_netcdf(
        tmp_path / "new.nc"
    )
    for name, message in [
        ("rain.nc", "not a spatialpca result"),
        ("cut.nc", "cannot read"),
        ("new.nc", "format 9"),
        ("absent.nc", "no result at"),
    ]:
        with pytest.raises((OSError, ValueError), match=message) as caught:
            sp.load_result(tmp_path / name)
        assert name in str(caught.value)


def test_lead_times_and_a_second_open_handle(tmp_path):
    field = (
        planted(n=24)
        .rename(time="lead")
        .assign_coords(
            lead=np.arange(24).astype("m8[D]").astype("m8[ns]"), row=("lat", list("abcdefghi"))
        )
    )
    result = sp.pca(field, 2, dim="lead")
    result.save(tmp_path / "eofs.nc")
    with xr.open_dataset(tmp_path / "eofs.nc"):
        for _ in range(3):
            xr.testing.assert_identical(sp.load_result(tmp_path / "eofs.nc").pcs, result.pcs)


def test_pandas_labels_are_saved_as_plain_ones(tmp_path):
    field = planted().groupby_bins("lat", [-60, 0, 30, 70]).mean()
    sp.pca(field.assign_coords(time=field.indexes["time"].to_period()), 2).save(tmp_path / "r.nc")
    loaded = sp.load_result(tmp_path / "r.nc")
    assert loaded.eofs.lat_bins.values.tolist() == ["(-60, 0]", "(0, 30]", "(30, 70]"]
    np.testing.assert_array_equal(loaded.pcs.time, field.time)
