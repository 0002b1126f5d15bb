"""Small synthetic fields for the tests of this folder."""

import dask
import numpy as np
import xarray as xr

LAT = np.arange(-60.0, 61, 30)
LON = np.arange(0.0, 360, 45)


def make_field(periods=48, freq="MS", start="2000", calendar=None, lat=LAT, lon=LON, dtype="f4"):
    options = {"calendar": calendar, "use_cftime": True} if calendar else {}
    time = xr.date_range(start, periods=periods, freq=freq, **options)
    values = np.random.default_rng(0).gamma(2, size=(periods, len(lat), len(lon))).astype(dtype)
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(values, coords, name="rain", attrs={"units": "mm/day"})


def make_stations():
    coords = {
        "time": xr.date_range("2000", periods=24, freq="MS"),
        "station": ["Seoul", "Lima", "Cork", "Oslo"],
        "lat": ("station", [37.6, -12.0, 51.9, 59.9]),
        "lon": ("station", [127.0, -77.0, -8.5, 10.8]),
    }
    return xr.DataArray(np.arange(96.0).reshape(24, 4), coords, ("time", "station"), name="rain")


def make_polar():
    """A polar stereographic grid that has a grid mapping, but no latitude or longitude."""
    mapping = {
        "grid_mapping_name": "polar_stereographic",
        "straight_vertical_longitude_from_pole": 0.0,
        "latitude_of_projection_origin": 90.0,
        "scale_factor_at_projection_origin": 1.0,
        "earth_radius": 6_371_000.0,
    }
    axis = np.arange(-4000.0, 4001, 200)
    coords = {d: (d, axis, {"units": "km"}) for d in "yx"} | {"crs": ((), 0, mapping)}
    grid = xr.DataArray(np.ones((axis.size, axis.size)), coords, ("y", "x"))
    return grid, np.hypot(grid.y, grid.x) / (2 * 6371)  # the tangent of half the colatitude


def no_compute():
    def refuse(*args, **kwargs):
        raise AssertionError("computed a lazy field")

    return dask.config.set(scheduler=refuse)
