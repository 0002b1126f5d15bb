import netCDF4
import numpy as np
import pytest
import xarray as xr
from field_samples import make_field, make_stations, no_compute
from numpy.testing import assert_allclose, assert_array_equal

import spatialpca as sp

REAL = {
    "ahccd_stations.nc": "pr",
    "asia_jaso_precipitation.nc": "prate",
    "canesm2_daily_noleap.nc": "pr",
    "cesm_curvilinear_sst.nc": "SST",
    "cmap_global_climatology.nc": "precip",
    "era5_valid_time.nc": "tp",
    "gpcc_africa_monthly.nc": "precip",
    "gpcp_ncei_one_day.nc": "precip",
    "hgt_months_since.nc": "HGT",
}


def write_parts(folder, parts, **options):
    for index, part in enumerate(parts):
        part.to_netcdf(folder / f"part{index}.nc", **options)
    return folder / "part*.nc"


@pytest.mark.parametrize("name", REAL)
def test_real_files_open_with_their_values_and_save_again(data, tmp_path, name):
    with no_compute():
        field = sp.open_field(data / name, REAL[name])
    plain = xr.load_dataset(data / name, decode_times=False)[REAL[name]]
    assert field.chunks
    assert set(field.coords) == set(plain.coords)
    assert_array_equal(field, plain)
    field.to_netcdf(tmp_path / "again.nc")
    assert sp.open_field(tmp_path / "again.nc").equals(field)


def test_a_file_a_month_each_with_its_own_units(data):
    paths = sorted((data / "ersst_monthly_files").iterdir())
    field = sp.open_field(paths[::-1], "sst")
    assert field.dims == ("time", "lat", "lon")
    assert_array_equal(field.time, xr.date_range("1997", periods=24, freq="MS"))
    assert_array_equal(field[13], xr.load_dataset(paths[13]).sst.squeeze())
    assert sp.open_field(paths[0].parent, ["sst", "ssta"]).sst.equals(field)


def test_overlapping_files(data):
    with pytest.warns(UserWarning, match="2099-12-16 occurs twice"):
        field = sp.open_field(data / "hadgem2_files" / "*.nc")
    assert field.sizes["time"] == 294 * 12 + 1
    assert field.indexes["time"].is_unique


def test_era5_versions_become_one_series(data):
    field = sp.open_field(data / "era5_expver_dimension.nc", "tp")
    assert_array_equal(field, xr.load_dataset(data / "era5_expver_dimension.nc").tp.max("expver"))
    assert field.units == "m"


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("attrs", [{}, {"units": "seconds since 1900-01-01", "axis": "T"}])
def test_a_dummy_index_beside_the_dates(tmp_path, steps, attrs):
    field = make_field(12)
    nemo = field.rename(time="time_counter").assign_coords(
        time_centered=("time_counter", field.time.values),
        time_counter=("time_counter", np.arange(12) % steps, attrs),
    )
    opened = sp.open_field(
        write_parts(tmp_path, (nemo[i : i + steps] for i in range(0, 12, steps)))
    )
    assert_array_equal(opened.time_counter, field.time)
    assert_array_equal(opened, field)


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_each_file_is_unpacked_in_its_own_way(tmp_path, memory):
    field = make_field(1000, "D").T
    for index, scale in enumerate([0.001, 0.002]):
        packing = {"dtype": "i2", "scale_factor": scale, "add_offset": index, "_FillValue": -32767}
        part = field[..., 500 * index : 500 * index + 500]
        part.to_netcdf(tmp_path / f"{index}.nc", encoding={"rain": packing})
    with sp.set_options(memory=memory):
        opened = sp.open_field(tmp_path)
    assert_allclose(opened, field, atol=1.1e-3)
    assert_allclose(opened[[3, 1], 2, ::-7], field[[3, 1], 2, ::-7], atol=1.1e-3)
    assert "scale_factor" not in opened.encoding


def test_missing_values_are_masked_and_extremes_kept(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 2), file.createDimension("x", 2)
        marked, unwritten = (file.createVariable(name, "f4", ("time", "x")) for name in "ab")
        marked[:] = [[1e20, 90], [1, 2]]
        marked.setncatts({"missing_value": 1e20, "valid_range": [0.0, 70.0]})
        unwritten[0] = [1, 2]
    opened = sp.open_field(tmp_path / "a.nc", ["a", "b"])
    assert_array_equal(opened.a, [[np.nan, 90], [1, 2]])
    assert_array_equal(opened.b, [[1, 2], [np.nan, np.nan]])


@pytest.mark.parametrize("n_files", [1, 3])
def test_means_dated_by_their_end_keep_their_month(tmp_path, n_files):
    edges = np.cumsum([0.0, 31, 28, 31])
    time = ("time", edges[1:], {"units": "days since 1-1-1", "calendar": "noleap", "bounds": "tb"})
    dataset = make_field(3).assign_coords(time=time).to_dataset()
    dataset["tb"] = ("time", "two"), np.column_stack([edges[:-1], edges[1:]])
    parts = (dataset.isel(time=rows) for rows in np.split(np.arange(3), n_files))
    assert sp.open_field(write_parts(tmp_path, parts)).time.dt.month.values.tolist() == [1, 2, 3]


def test_undeclared_positions_and_areas_become_coordinates(tmp_path):
    field = make_field()
    lat, lon = (a.values for a in xr.broadcast(field.lat, field.lon))
    variables = {"nav_lat": lat, "nav_lon": lon, "size": lon + 1}
    dataset = xr.Dataset({name: (("y", "x"), values) for name, values in variables.items()})
    dataset["tos"] = ("time", "y", "x"), field.values, {"cell_measures": "area: size"}
    dataset.assign_coords(time=field.time).to_netcdf(tmp_path / "a.nc")
    assert set(sp.open_field(tmp_path / "a.nc").coords) == {"time", *variables}


@pytest.mark.parametrize(
    "split",
    [
        lambda f: [f[2:], f[:2].isel(lat=slice(None, None, -1)).T],
        lambda f: [f[i] for i in (3, 1, 0, 2)],
        lambda f: [f[:2], (f[2:] * 2).rename("other"), f[2:]],
    ],
)
def test_files_that_are_not_alike(tmp_path, split):
    field = make_field(4)
    assert sp.open_field(write_parts(tmp_path, split(field)), "rain").equals(field)


def test_files_on_both_sides_of_2262(tmp_path):
    field = make_field(4, "YS", "2260", "standard")
    opened = sp.open_field(write_parts(tmp_path, [field[:2], field[2:]]))
    assert opened.time.dt.year.values.tolist() == [2260, 2261, 2262, 2263]


def test_undated_files_keep_their_natural_order(tmp_path):
    field = make_field(24).drop_vars("time")
    assert sp.open_field(write_parts(tmp_path, (field[i : i + 2] for i in range(0, 24, 2)))).equals(
        field
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (make_field(), "48 dates occur more than once"),
        (make_field(start="2004", lat=[0.0, 1]), "part1.nc is on a different grid"),
        (make_field(start="2004").assign_attrs(units="m"), "part1.nc is in 'm'"),
        (make_field(start="2004", calendar="360_day"), "calendar"),
    ],
)
def test_files_that_do_not_belong_together(tmp_path, second, message):
    with pytest.raises(ValueError, match=message):
        sp.open_field(write_parts(tmp_path, [make_field(), second]))


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize("share", [0, 0.01, 0.8])
def test_a_truncated_file_is_named(tmp_path, kind, share):
    parts = [make_field(), make_field(start="2004")]
    pattern = write_parts(tmp_path, parts, format=kind, engine="netcdf4")
    path = tmp_path / "part1.nc"
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    for source in (path, pattern):
        with pytest.raises(OSError, match=r"part1.nc is truncated[^\n]*$"):
            sp.open_field(source, "rain")


def test_mistakes_name_the_file_and_the_cause(tmp_path):
    xr.Dataset({"rain": make_field(), "snow": make_field()}).to_netcdf(tmp_path / "a[1].nc")
    with pytest.raises(ValueError, match=r"a\[1\].nc has several variables.*rain, snow"):
        sp.open_field(tmp_path / "a[1].nc")
    with pytest.raises(ValueError, match=r"no variable 'Rain'; did you mean 'rain'"):
        sp.open_field(tmp_path, "Rain")
    with pytest.raises(FileNotFoundError, match=r"b\*.nc: no file matches"):
        sp.open_field(tmp_path / "b*.nc")
    (tmp_path / "b.zarr").mkdir()
    (tmp_path / "b.zarr" / "zarr.json").write_text("{")
    with pytest.raises(OSError, match=r"b.zarr cannot be read as a Zarr store"):
        sp.open_field(tmp_path / "b.zarr")


@pytest.mark.parametrize("stored", [(1, 40, 90), (30, 8, 9), None])
def test_chunks_are_multiples_of_the_stored_ones(tmp_path, stored):
    field = make_field(300, lat=np.arange(40.0), lon=np.arange(90.0))
    path = tmp_path / ("a.zarr" if stored else "a.nc")
    if stored:
        field.to_zarr(path, encoding={"rain": {"chunks": stored}}, zarr_format=2)
    else:
        field.to_netcdf(path)
    with sp.set_options(memory="16MB"):
        opened = sp.open_field(path)
    assert 0.5e6 < 4 * np.prod(opened.data.chunksize) <= 1e6
    assert not np.mod(opened.data.chunksize, stored or 1).any()
    assert opened.equals(field)


def test_a_rewritten_file_is_read_anew_on_a_cluster(tmp_path, client):
    field, held = make_field(), []
    for factor in (1, 2):
        pattern = write_parts(tmp_path, [factor * field[:9], factor * field[9:]])
        held.append(sp.open_field(pattern).persist())
        assert_array_equal(held[-1], factor * field)
    assert_array_equal(sp.open_field(tmp_path / "part0.nc"), 2 * field[:9])


def test_text_in_a_file_that_is_also_open_elsewhere(tmp_path):
    stations = make_stations()
    pattern = write_parts(tmp_path, [stations[:12], stations[12:]])
    with xr.open_dataset(tmp_path / "part0.nc"):
        for _ in range(4):
            assert sp.open_field(pattern).equals(stations)
            assert sp.open_field(tmp_path / "part0.nc").equals(stations[:12])


def test_saved_detrended_anomalies_open_lazily(tmp_path):
    saved = sp.anomalies(make_field(), detrend=True)
    saved.to_netcdf(tmp_path / "a.nc")
    opened = sp.open_field(tmp_path / "a.nc")
    assert opened[opened.attrs["tie_key"]].chunks == opened.chunks
    assert opened.identical(saved)


def test_positions_repeated_at_every_step(tmp_path):
    field, dims = make_field(), ("Time", "south_north", "west_east")
    lat, lon = (a.broadcast_like(field).values for a in (field.lat, field.lon))
    coords = {"XLAT": (dims, lat), "XLONG": (dims, lon), "XTIME": ("Time", field.time.values)}
    wrf = xr.DataArray(field.values, coords, dims, name="T2")
    for source in (wrf, sp.open_field(write_parts(tmp_path, [wrf[:20], wrf[20:]]))):
        region = sp.select_region(source, lat=(0, 60))
        assert_array_equal(region.XLAT, lat[0, 2:])
        assert_array_equal(region, field[:, 2:])


@pytest.mark.parametrize(
    ("freq", "shift", "start"), [("MS", 14 * 24, 22), ("MS", 27 * 24, 40), ("D", 12, 40)]
)
def test_overlapping_files_with_other_stamps(tmp_path, freq, shift, start):
    field = make_field(96, freq)
    later = field[start:].assign_coords(time=field.time[start:] + np.timedelta64(shift, "h"))
    with pytest.warns(UserWarning, match="occurs twice"):
        assert_array_equal(sp.open_field(write_parts(tmp_path, [field[:60], later])), field)


def test_half_months_are_not_repeats(tmp_path):
    field = make_field(96, "SMS")
    assert_array_equal(sp.open_field(write_parts(tmp_path, [field[:40], field[40:]])), field)


def test_files_must_hold_the_same_level_in_the_same_units(tmp_path):
    field = make_field().assign_coords(level=850)
    first, second = field[:24], field[24:]
    respelled = second.assign_attrs(units="mm day-1")
    for part in (respelled, respelled.T):
        assert_array_equal(sp.open_field(write_parts(tmp_path, [first, part])), field)
    (tmp_path / "other").mkdir()
    with pytest.raises(ValueError, match=r"has level 500, but .* 850"):
        sp.open_field(write_parts(tmp_path / "other", [first, second.assign_coords(level=500)]))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_a_missing_value_given_as_text(tmp_path, dtype):
    field = make_field(dtype=dtype).assign_attrs(missing_value="-999")
    field[3, 1, 1] = -999
    field.to_netcdf(tmp_path / "a.nc", encoding={"rain": {"_FillValue": None}})
    assert_array_equal(sp.open_field(tmp_path / "a.nc"), field.where(field != -999))


@pytest.mark.filterwarnings("error:the field has lost")
@pytest.mark.parametrize("calendar", [None, "noleap"])
@pytest.mark.parametrize("options", [{}, {"decode_coords": "all"}, {"decode_times": False}])
def test_end_stamps_opened_with_xarray(tmp_path, calendar, options):
    field, edges = make_field(calendar=calendar), make_field(49, calendar=calendar).time.values
    file = field.assign_coords(time=("time", edges[1:], {"bounds": "edges"})).to_dataset()
    file["edges"] = ("time", "nb"), np.stack([edges[:-1], edges[1:]], axis=1)
    file.to_netcdf(tmp_path / "a.nc", encoding={"time": {"units": "days since 2000-01-01"}})
    dataset = xr.load_dataset(tmp_path / "a.nc", **options)
    summers = sp.seasonal(sp.select_region(dataset, lat=(-90, 90)), "JJA")
    assert_allclose(summers.rain, sp.seasonal(field, "JJA"))
    assert_array_equal(sp.anomalies(dataset).time.dt.month, field.time.dt.month)
    with pytest.warns(UserWarning, match="lost its time bounds"):
        sp.seasonal(dataset.rain, "JJA")
