import numpy as np
import pytest
import xarray as xr
from field_samples import make_field, make_polar, make_stations, no_compute
from numpy.testing import assert_array_equal

import spatialpca as sp

EAST, CENTRED = np.arange(0.0, 360, 10), np.arange(-180.0, 180, 10)


@pytest.mark.parametrize(
    ("grid", "bounds", "first", "last"),
    [
        (EAST, (-80, 40), -80, 40),
        (EAST, (280, 40), -80, 40),
        (EAST, (-130, -100), 230, 260),
        (EAST, (-180, 180), -180, 170),
        (EAST, (0, 360), 0, 350),
        (CENTRED, (120, -70), 120, 290),
        (CENTRED, (120, 290), 120, 290),
        (CENTRED[::-1], (-20, 20), -20, 20),
        (np.roll(EAST, 7), (100, 330), 100, 330),
        (np.arange(0.0, 361, 10), (-20, 20), -20, 20),
    ],
)
def test_longitude_runs_eastwards_on_one_axis(grid, bounds, first, last):
    field = make_field(2, lon=grid)
    field = (0 * field + field.lon % 360).chunk(lon=10)
    with no_compute():
        region = sp.select_region(field, lon=bounds)
    assert_array_equal(region.lon, np.arange(first, last + 1, 10))
    assert_array_equal(region[0, 0], region.lon % 360)


def test_bounds_are_inclusive_in_float32_and_either_order():
    field = make_field(2, lat=np.arange(500, 299, -1).astype("f4") / 10)
    assert sp.select_region(field, lat=(30.1, 30.7)).sizes["lat"] == 7
    assert sp.select_region(field, lat=(30.7, 30.1)).sizes["lat"] == 7


def test_real_untidy_grid(data):
    field = sp.open_field(data / "gpcc_africa_monthly.nc")
    neat = field.assign_coords(lon=(field.lon + 180) % 360 - 180).sortby(["lat", "lon"])
    region = sp.select_region(field, lat=(1.25, 18.75), lon=(-16.25, 20))
    assert region.sortby("lat").equals(neat.sel(lat=slice(1.25, 18.75), lon=slice(-16.25, 20)))
    with pytest.raises(ValueError, match=r"lat -38.75 to 38.75, lon 336.25 to 58.75"):
        sp.select_region(field, "east-asia")


def test_named_region(data):
    field = sp.open_field(data / "asia_jaso_precipitation.nc")
    assert sp.select_region(field, "east-asia").equals(
        field.sel(Y=slice(30, 50), X=slice(120, 140))
    )
    with pytest.raises(ValueError, match="did you mean 'east-asia'"):
        sp.select_region(field, "East Asia")


def test_curvilinear_box_and_mask(data):
    field = sp.open_field(data / "cesm_curvilinear_sst.nc").load()
    inside = (field.TLAT >= -5) & (field.TLONG >= 255) & (field.TLONG <= 270)
    region = sp.select_region(field, lat=(-5, 5), lon=(-105, -90))
    assert region.equals(field.where(inside, drop=True))
    assert sp.select_region(field, inside).identical(region)


def test_projected_box():
    grid, tangent = make_polar()
    region = sp.select_region(grid, lat=(70, 90))
    assert region.count() == (tangent <= np.tan(np.deg2rad(10))).sum()
    assert set(region.coords) == set(grid.coords)


def test_stations():
    stations = make_stations()
    assert sp.select_region(stations, lon=(120, 355)).identical(stations[:, :3])
    assert sp.select_region(stations, (stations.lat > 0)[::-1]).identical(stations[:, [0, 2, 3]])


def test_a_mask_across_the_seam_in_another_convention():
    field, other = make_field(lon=EAST), make_field(lon=CENTRED)
    mask = (abs(other.lon) + abs(other.lat) <= 40).expand_dims(region=[7])
    region = sp.select_region(field, mask)
    assert_array_equal(region.lon, np.arange(-40, 41, 10))
    expected = field.sel(lat=region.lat, lon=region.lon.values % 360).values
    assert_array_equal(region, np.where(abs(region.lat) + abs(region.lon) <= 40, expected, np.nan))
    assert region.units == "mm/day"


def test_cells_between_two_patches_stay_as_gaps():
    field = make_field(lon=EAST)
    region = sp.select_region(field, field.lon.isin([100, 130]))
    assert region[0, 0].notnull().values.tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "either"),
        ({"lat": (120, 140)}, ValueError, "-90 to 90"),
        ({"lat": 30}, ValueError, "two numbers"),
        ({"lat": (1, 2)}, ValueError, "covers lat -60 to 60, lon 0 to 315"),
        ({"region": make_field()[0]}, TypeError, "boolean"),
        ({"region": make_field()[0] < 0}, ValueError, "false in every cell"),
        ({"region": xr.DataArray(np.ones((2, 2), bool))}, ValueError, "dimensions"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        sp.select_region(make_field(), **options)
