import numpy as np
import pytest
import xarray as xr
from field_samples import make_field, make_polar, make_stations, no_compute
from numpy.testing import assert_allclose, assert_array_equal

import spatialpca as sp
from spatialpca.fields.align import align_to_grid
from spatialpca.fields.area import cell_areas, repeated_cells
from spatialpca.fields.axes import find_dates, find_lat_lon, find_time, tidy
from spatialpca.fields.dates import cycle_labels, follows_previous, natural_cycle


def one_map(**options):
    return make_field(1, **options).isel(time=0, drop=True)


@pytest.mark.parametrize(
    "names", [("T", "Y", "X"), ("valid_time", "latitude", "longitude"), ("n", "nav_lat", "TLONG")]
)
def test_axes_are_found_by_name_in_any_order(names):
    field = make_field().rename(dict(zip(("time", "lat", "lon"), names, strict=True))).T
    assert (find_time(field), *(a.name for a in find_lat_lon(field))) == names


def test_metadata_outranks_names():
    field = make_field().rename(lat="a", lon="b").assign_coords(latent=("a", np.arange(5.0)))
    field.a.attrs["units"], field.b.attrs["standard_name"] = "degrees_north", "longitude"
    assert [a.name for a in find_lat_lon(field)] == ["a", "b"]
    assert find_time(field.isel(time=0)) is None
    assert find_dates(field.isel(time=0)) == field.time[0]


@pytest.mark.parametrize(("scale", "attrs"), [(1e4, {}), (1, {"units": "km"})])
def test_distances_called_lat_and_lon_give_no_weights(scale, attrs):
    grid = one_map()
    grid = grid.assign_coords({d: (d, grid[d].values * scale, attrs) for d in grid.dims})
    assert find_lat_lon(grid) == (None, None)
    assert (cell_areas(grid) == 1).all()


@pytest.mark.parametrize(
    ("units", "calendar", "numbers", "expected"),
    [
        ("months since 1958-1-1 00:00:00", "standard", [0, 13], ["1958-01-01", "1959-02-01"]),
        ("months since 1960-01-01", "360", [0.5, 1.5], ["1960-01-16", "1960-02-16"]),
        ("years since 2300-7-1", "noleap", [0, 1], ["2300-07-01", "2301-07-01"]),
        ("day as %Y%m%d.%f", "standard", [20000229.5, 20000301], ["2000-02-29", "2000-03-01"]),
        ("days since 0001-01-01", "365_day", [0, 365], ["0001-01-01", "0002-01-01"]),
    ],
)
def test_undecoded_times_become_dates(units, calendar, numbers, expected):
    time = ("time", numbers, {"units": units, "calendar": calendar})
    tidied = tidy(make_field(2).assign_coords(time=time))
    assert [str(date)[:10] for date in find_dates(tidied).values] == expected
    assert tidy(tidied) is tidied


def test_an_undecodable_axis_is_still_time():
    field = make_field().assign_coords(time=("time", np.arange(48), {"units": "ages since Noah"}))
    assert find_time(tidy(field)) == "time"
    assert sp.pca(field, n_modes=2).pcs.shape == (48, 2)
    with pytest.raises(ValueError, match=r"needs dates.*ages since Noah"):
        sp.anomalies(field)


@pytest.mark.parametrize(
    ("freq", "cycle"),
    [
        ("YS", None),
        ("QS", "month"),
        ("MS", "month"),
        ("5D", "pentad"),
        ("D", "day"),
        ("6h", "hour"),
    ],
)
def test_cycle_follows_the_step(freq, cycle):
    assert natural_cycle(make_field(30, freq).time) == cycle


@pytest.mark.parametrize("calendar", [None, "noleap", "360_day", "all_leap"])
def test_labels_and_breaks_in_any_calendar(calendar):
    time = make_field(1500, "D", calendar=calendar).time
    assert_array_equal(cycle_labels(time, "day"), time.dt.month * 100 + time.dt.day)
    seasons = np.array(["DJF", "MAM", "JJA", "SON"])[cycle_labels(time, "season") - 1]
    assert_array_equal(seasons, time.dt.season)
    winters = time[time.dt.season == "DJF"]
    starts = (winters.dt.month == 12) & (winters.dt.day == 1)
    assert_array_equal(follows_previous(winters)[1:], ~starts[1:])


def test_leap_day_lengthens_the_twelfth_pentad():
    time = make_field(366, "D").time
    assert np.bincount(cycle_labels(time, "pentad"))[1:].tolist() == [5] * 11 + [6] + [5] * 61


@pytest.mark.parametrize("calendar", [None, "360_day"])
def test_partial_dates_are_inclusive(calendar):
    field = make_field(4000, "6h", calendar=calendar)
    for start, end in [("2000-02", "2001"), ("2000-02-28", "2000-03-01"), (None, "2000-01-02")]:
        assert sp.select_time(field, start, end).identical(field.sel(time=slice(start, end)))
    assert sp.select_time(field, 2001, 2001).identical(field.sel(time="2001"))
    assert sp.select_time(field, field.time[5], field.time.values[9]).sizes["time"] == 5


@pytest.mark.parametrize(
    ("period", "message"),
    [
        ((1950, 1960), "2000-01-01 to 2003-12-01"),
        ((2002, 2001), "after"),
        (("1/2/2001", None), "1991-06"),
    ],
)
def test_bad_periods(period, message):
    with pytest.raises(ValueError, match=message):
        sp.select_time(make_field(), *period)


@pytest.mark.parametrize(
    "lat",
    [np.linspace(90, -90, 1801, dtype="f4"), (np.arange(90) / 3).round(2), [0, 2, 4, 40, 42, 44]],
)
def test_regular_areas_are_the_cosine(lat):
    areas = cell_areas(one_map(lat=lat, lon=[350.0, 355, 0, 5]).T)
    assert areas.dims == ("lon", "lat")
    assert_array_equal(areas[0], np.cos(np.deg2rad(np.asarray(lat, float))).clip(0))


def test_gaussian_areas_are_the_quadrature_weights():
    sines, weights = np.polynomial.legendre.leggauss(64)
    areas = cell_areas(one_map(lat=np.rad2deg(np.arcsin(sines))))[:, 0]
    error = np.abs(areas / areas.sum() / (weights / 2) - 1)
    assert error[1:-1].max() < 3e-3
    assert error.max() < 1e-2  # the polar rows have a neighbour on one side only


def test_stretched_areas_are_those_of_the_bands():
    edges = np.linspace(0, 8, 60) ** 2 + np.linspace(0, 20, 60)
    areas = cell_areas(one_map(lat=(edges[1:] + edges[:-1]) / 2))[1:-1, 0]
    bands = np.diff(np.sin(np.deg2rad(edges)))[1:-1]
    assert_allclose(areas / areas.sum(), bands / bands.sum(), rtol=1e-3)


def test_projected_areas_follow_the_map_scale():
    grid, tangent = make_polar()
    assert_allclose(
        cell_areas(grid)[1:-1, 1:-1], (1 / (1 + tangent**2) ** 2)[1:-1, 1:-1], rtol=1e-3
    )


def test_rotated_areas_use_the_rotated_latitude():
    grid = one_map().rename(lat="rlat", lon="rlon")
    grid = grid.assign_coords(lat=grid * 0 + 50, lon=grid * 0)
    assert_allclose(cell_areas(grid)[:, 0], np.cos(np.deg2rad(grid.rlat)))


def test_curvilinear_areas_match_the_models_own(data):
    grid = sp.open_field(data / "cesm_curvilinear_sst.nc").isel(time=0)
    assert_allclose(cell_areas(grid), grid.TAREA / grid.TAREA.max(), rtol=1e-12)
    assert_allclose(cell_areas(grid.drop_vars("TAREA")), cell_areas(grid), rtol=1e-4)
    marked = grid.drop_vars("TAREA").assign_coords(
        TLAT=grid.TLAT.where(grid.nlon > 0, 1e20).variable
    )
    assert_allclose(cell_areas(marked)[:, 1:], cell_areas(grid)[:, 1:], rtol=1e-4)


def test_given_areas_are_matched_and_scaled():
    grid = one_map()
    area = (grid + 1).where(grid.lon > 0)
    moved = area.assign_coords(lat=area.lat + 1e-6).isel(lat=slice(None, None, -1)).T
    assert_allclose(cell_areas(grid, moved), area / area.max(), rtol=1e-6)
    assert_allclose(cell_areas(grid[1:3], grid.lat + 90)[:, 0], [2 / 3, 1])
    assert (cell_areas(make_stations()[0]) == 1).all()
    with pytest.raises(ValueError, match="not negative"):
        cell_areas(grid, -area)


def test_a_cyclic_column_is_marked():
    assert repeated_cells(one_map()) is None
    grid = one_map(lon=np.arange(-180.0, 181, 90))
    assert repeated_cells(grid)[0].values.tolist() == [False] * 4 + [True]
    lat, lon = (a.variable for a in xr.broadcast(grid.lat, grid.lon))
    flat = xr.DataArray(grid.variable, {"nav_lat": lat, "nav_lon": lon})
    assert_array_equal(repeated_cells(flat), repeated_cells(grid))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda f: f.isel(lat=slice(None, None, -1)).T,
        lambda f: f.assign_coords(lon=(f.lon + 180) % 360 - 180).sortby("lon"),
        lambda f: f.assign_coords(lat=f.lat + 1e-6, lon=(f.lon - 1e-6).astype("f4")),
        lambda f: f.rename(lat="latitude", lon="longitude"),
        lambda f: xr.concat([f, f.isel(lon=[0]).assign_coords(lon=[360.0])], "lon"),
    ],
)
def test_the_same_grid_in_disguise(disguise):
    field = make_field()
    with no_compute():
        aligned = align_to_grid(disguise(field.chunk(time=10)), field.isel(time=0))
    assert aligned.identical(field)


def test_stations_and_curvilinear_cells_are_reordered():
    stations = make_stations()
    for field in (stations, stations.drop_vars("station")):
        assert align_to_grid(field[:, [2, 0, 3, 1]], field[0]).identical(field)
        with pytest.raises(ValueError, match="different grid"):
            align_to_grid(field[:, :3], field[0])
    y, x = np.mgrid[:5, :8]
    coords = {"lat": (("j", "i"), 5.0 * y + x), "lon": (("j", "i"), 9.0 * x - y)}
    curved = xr.DataArray(make_field().values, coords, ("time", "j", "i"))
    other = curved[:, ::-1].roll(i=3, roll_coords=True).rename(j="y", i="x")
    assert align_to_grid(other, curved[0]).identical(curved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign_coords(lon=f.lon + 1), "longitude has 8 values from 1 to 316"),
        (lambda f: f[:, 1:], "latitude has 4 values"),
        (lambda f: f.mean("lon"), "no 'lon'"),
    ],
)
def test_a_different_grid_says_how(change, message):
    with pytest.raises(ValueError, match=f"field is on a different grid.*{message}"):
        align_to_grid(change(make_field()), one_map())
