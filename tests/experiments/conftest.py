import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

CATALOG = """
datasets:
  cmap-monthly:
    description: Generated monthly rain
    source: {address}/precip.mon.mean.nc
  gpcp-daily:
    description: Generated daily rain
    source: {address}/{{year}}/gpcp_v01r03_daily_d{{year}}{{month}}{{day}}_c*.nc
    start: 1996-10-01
    variable: precip
    valid_min: 0
"""


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        self.server.served.append(self.path)


def generated_rain(time, lat, lon):
    """Partly dry, with a northern and a southern regime that last a month."""
    rng = np.random.default_rng(0)
    month = np.unique(time.to_period("M"), return_inverse=True)[1]
    shapes = np.stack([np.linspace(0, 2, len(lat)), np.linspace(1, 0, len(lat))])
    latent = (rng.standard_normal((len(time), 2))[month] @ shapes)[:, :, None]
    latent = latent + rng.standard_normal((len(time), len(lat), len(lon)))
    values = 8 * latent.clip(0) ** 1.5
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(values.astype("f4"), coords, name="precip", attrs={"units": "mm/day"})


def write_day(day, root):
    """One file as NCEI writes it, whose valid range real maxima exceed."""
    date = pd.Timestamp(day.time.values)
    folder = root / str(date.year)
    folder.mkdir(exist_ok=True)
    path = folder / f"gpcp_v01r03_daily_d{date:%Y%m%d}_c201705{date.day:02}.nc"
    axes = {
        "time": ([(date - pd.Timestamp("1970")).days], "days since 1970-01-01 00:00:00 0:00"),
        "latitude": (day.lat.values, "degrees_north"),
        "longitude": (day.lon.values, "degrees_east"),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("nv", 2)
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "f4", name)
            axis.setncatts({"units": units, "standard_name": name, "bounds": f"{name}_bounds"})
            axis[:] = values
            file.createVariable(axis.bounds, "f4", (name, "nv"))[:] = np.add.outer(values, [0, 1])
        precip = file.createVariable("precip", "f4", tuple(axes))
        precip[:] = day.values[None]
        precip.setncatts({"units": "mm/day", "missing_value": np.float32(-9999)})
        precip.valid_range = np.float32([0, 100])


@pytest.fixture(scope="session")
def rain_server(tmp_path_factory):
    """Generated records on loopback, on small grids: CMAP's file and NCEI's daily archive."""
    root = tmp_path_factory.mktemp("archive")
    days = pd.date_range("1997", "2008-12-31")
    days = days[(days.month == 8) | (days.is_year_start)]
    days = days.append(pd.date_range("2011-06-01", periods=30))
    daily = generated_rain(days, np.arange(28.0, 53), np.arange(118.0, 143))
    for day in daily:
        write_day(day, root)
    months = pd.date_range("1979", periods=180, freq="MS")
    monthly = generated_rain(months, np.arange(58.75, 20, -2.5), np.arange(221.25, 270, 2.5))
    monthly.to_netcdf(root / "precip.mon.mean.nc")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.daily, server.served, server.catalog = daily, [], root / "catalog.yaml"
        server.catalog.write_text(CATALOG.format(address=f"http://127.0.0.1:{server.server_port}"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def archive(rain_server, tmp_path, monkeypatch):
    """The server as the default catalog, with an empty cache."""
    monkeypatch.setenv("SPATIALPCA_CATALOG", str(rain_server.catalog))
    monkeypatch.setenv("SPATIALPCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    rain_server.served.clear()
    return rain_server
