"""Maps are checked by their pixels: a place on the globe must have its own value's colour."""

import socket

import cartopy.crs as ccrs
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure

import spatialpca as sp
from spatialpca.plot.coastlines import shorelines

GEOGRAPHIC = ccrs.PlateCarree()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def pattern(lon, lat):
    lon, lat = np.deg2rad(lon), np.deg2rad(lat)
    return 0.6 * np.cos(lat) * np.sin(lon + 0.5) + 0.5 * np.sin(lat)


def regular(lon, lat):
    grid = xr.Dataset(coords={"lat": np.array(lat, float), "lon": np.array(lon, float)})
    return pattern(grid.lon, grid.lat)


def curvilinear(projection, x, y):
    lon, lat, _ = GEOGRAPHIC.transform_points(projection, *np.meshgrid(x, y)).T
    coords = {"lon": (("x", "y"), lon), "lat": (("x", "y"), lat)}
    return xr.DataArray(pattern(lon, lat), coords, ("x", "y"))


def shown_at(ax, lons, lats):
    """The values that the grey scale from -1 to 1 shows at places; NaN on the background."""
    for line in (*ax.lines, *ax.texts):
        line.set_visible(False)
    ax.set_facecolor("red")
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1].astype(float)
    points = np.column_stack([lons, lats]).astype(float)
    if hasattr(ax, "projection"):
        points = ax.projection.transform_points(GEOGRAPHIC, *points.T)[:, :2]
    x, y = ax.transData.transform(points).astype(int).T
    red, green = pixels[y, x, 0], pixels[y, x, 1]
    return np.where(red == green, red / 255 * 2 - 1, np.nan)


def grey_map(field, **options):
    return sp.plot_map(field, cmap=plt.get_cmap("gray"), limit=1, colorbar=False, **options)


LATS = np.arange(-88, 89, 4)
CYCLIC = regular(np.arange(0, 361, 4), LATS).where(lambda f: f.lon < 360)
POLAR_AXIS = np.linspace(-3e6, 3e6, 40)
GRIDS = {
    "global": (regular(np.arange(0, 360, 4), LATS), ccrs.Robinson, (6, 354), (-60, 60)),
    "from -180": (regular(np.arange(-178, 180, 4), LATS), ccrs.Robinson, (-174, 174), (-60, 60)),
    "cyclic column": (CYCLIC, ccrs.Robinson, (3, 357), (-30, 30)),
    "descending": (
        regular(range(60, 19, -2), range(50, 9, -2)),
        ccrs.PlateCarree,
        (22, 58),
        (12, 48),
    ),
    "dateline": (
        regular([*range(-180, -119, 4), *range(120, 180, 4)], range(-20, 21, 4)),
        ccrs.PlateCarree,
        (122, 238),
        (-18, 18),
    ),
    "greenwich": (
        regular([*range(0, 41, 4), *range(300, 360, 4)], range(0, 41, 4)),
        ccrs.PlateCarree,
        (-58, 38),
        (2, 38),
    ),
    "north": (
        regular(range(0, 360, 4), range(20, 91, 2)),
        ccrs.NorthPolarStereo,
        (0, 360),
        (25, 89),
    ),
    "south": (
        regular(range(0, 360, 4), range(-90, -39, 2)),
        ccrs.SouthPolarStereo,
        (0, 360),
        (-89, -45),
    ),
    "rotated globe": (
        curvilinear(ccrs.RotatedPole(-40, 70), np.arange(-178, 180, 4), LATS),
        ccrs.Robinson,
        (2, 358),
        (-55, 55),
    ),
    "rotated Europe": (
        curvilinear(ccrs.RotatedPole(-162, 39.25), np.arange(-28, 18), np.arange(-23, 21)),
        ccrs.PlateCarree,
        (-5, 30),
        (35, 65),
    ),
    "over the pole": (
        curvilinear(ccrs.NorthPolarStereo(), POLAR_AXIS, POLAR_AXIS),
        ccrs.NorthPolarStereo,
        (0, 360),
        (66, 90),
    ),
}


@pytest.mark.parametrize("name", GRIDS)
def test_each_place_has_its_own_value(name):
    field, projection, lons, lats = GRIDS[name]
    ax = grey_map(field)
    assert type(ax.projection) is projection
    lon, lat = (a.ravel() for a in np.meshgrid(np.linspace(*lons, 41), np.linspace(*lats, 9)))
    np.testing.assert_allclose(shown_at(ax, lon, lat), pattern(lon, lat), atol=0.06)


def test_a_region_across_the_dateline_has_no_band_round_the_globe():
    ax = grey_map(GRIDS["dateline"][0])
    assert np.ptp(ax.get_xlim()) == pytest.approx(124)
    assert "180°" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    "projection",
    [None, GEOGRAPHIC, ccrs.Mollweide(), ccrs.Orthographic(180, 0), ccrs.Robinson(150)],
    ids=lambda projection: type(projection).__name__,
)
def test_own_axes_in_any_projection(projection):
    ax = plt.figure(figsize=(10, 5)).add_subplot(projection=projection)
    assert grey_map(GRIDS["dateline"][0], ax=ax) is ax
    lon, lat = np.array([130, 160, 178.5, 181.5, 200, 230]), np.array([-15, 5, 0, 0, 10, 15])
    np.testing.assert_allclose(shown_at(ax, lon, lat), pattern(lon, lat), atol=0.06)
    if projection is GEOGRAPHIC:
        assert np.isnan(shown_at(ax, [0, 60, -60], [0, 0, 0])).all()


def test_own_extent_is_kept():
    ax = plt.figure().add_subplot(projection=GEOGRAPHIC)
    ax.set_extent([10, 50, 0, 30], GEOGRAPHIC)
    sp.plot_map(GRIDS["global"][0], ax=ax)
    np.testing.assert_allclose(ax.get_extent(), [10, 50, 0, 30])


def test_rows_that_were_cut_out_stay_empty():
    ax = grey_map(regular(range(0, 41, 2), [*range(-30, -19, 2), *range(20, 31, 2)]))
    shown = shown_at(ax, [20] * 5, [-24, -15, 0, 15, 24])
    np.testing.assert_allclose(shown[[0, 4]], pattern(20, np.array([-24, 24])), atol=0.03)
    assert np.isnan(shown[1:4]).all()


def test_stations_are_dots_at_their_places():
    lon, lat = np.array([175.0, -170, 160]), np.array([-40.0, -14, -9])
    coords = {"lon": ("site", lon), "lat": ("site", lat)}
    ax = grey_map(xr.DataArray(pattern(lon, lat), coords, "site"))
    assert np.ptp(ax.get_xlim()) < 50
    np.testing.assert_allclose(shown_at(ax, lon, lat), pattern(lon, lat), atol=0.01)


def test_cells_beside_ones_without_a_position_are_still_shown():
    field = GRIDS["rotated Europe"][0].copy(deep=True)
    for values in (field.values, field.lon.values, field.lat.values):
        values[10:14, 10:14] = np.nan
    mesh, dots = grey_map(field).collections
    assert isinstance(mesh, QuadMesh) and isinstance(dots, PathCollection)
    assert mesh.get_array().count() + dots.get_array().count() == field.count()


@pytest.mark.parametrize("resolution", "cli")
def test_shorelines_have_no_seams(resolution):
    points = shorelines(resolution)
    steps = np.abs(np.diff(points, axis=0))
    assert np.nanmin(points[:, 1]) > -86
    assert not ((np.abs(points[1:, 0]) == 180) & (steps[:, 0] == 0) & (steps[:, 1] > 0)).any()
    assert np.nanmax(steps[:, 0]) < 60
    assert np.nanmin(np.hypot(*(points - [20.0, -34.83]).T)) < 0.3  # Cape Agulhas


def test_coastlines_need_no_network_and_never_cross_the_map(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", None)
    ax = sp.plot_map(GRIDS["global"][0], ax=Figure().add_subplot(projection=ccrs.Robinson(180)))
    (coast,) = (line for line in ax.lines if line.get_gid() == "coastlines")
    assert len(coast.get_xdata()) > 2000
    assert np.nanmax(np.abs(np.diff(coast.get_xdata()))) < 0.1 * np.ptp(ax.get_xlim())
