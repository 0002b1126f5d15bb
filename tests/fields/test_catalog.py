import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from field_samples import make_field

import spatialpca as sp
from spatialpca.fields.download import cache_path
from spatialpca.fields.yaml_file import read_yaml

PACKAGED = Path(__file__).parents[2] / "data_catalog.yaml"
MONTHLY = "Datasets/cmap/std/precip.mon.mean.nc"
DAILY = "data/global-precipitation-climatology-project-gpcp-daily/access"


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def copyfile(self, source, output):
        self.server.served.append(self.path)
        output.write(source.read(self.server.cut_at))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIALPCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SPATIALPCA_CATALOG", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path):
    """The packaged catalog's layouts, served on loopback."""
    root = tmp_path / "www"
    (root / MONTHLY).parent.mkdir(parents=True)
    make_field().rename("precip").to_netcdf(root / MONTHLY, format="NETCDF3_CLASSIC")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as running:
        running.root, running.served, running.cut_at = root, [], -1
        running.address = f"http://127.0.0.1:{running.server_port}"
        text = re.sub(r"https://[^/]+", running.address, PACKAGED.read_text())
        (tmp_path / "served.yaml").write_text(text)
        running.catalog = sp.open_catalog(tmp_path / "served.yaml")
        sources = [entry["source"] for entry in running.catalog.datasets.values()]
        assert all(source.startswith(running.address) for source in sources)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def go_offline(server):
    server.shutdown()
    server.server_close()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def write_days(server):
    field = make_field(6, "D", "2010-12-29").rename("precip")
    field[3, 0, 0] = -99999
    for i, day in enumerate(field.indexes["time"]):
        folder = server.root / DAILY / str(day.year)
        folder.mkdir(parents=True, exist_ok=True)
        field[[i]].to_netcdf(folder / f"gpcp_v01r03_daily_d{day:%Y%m%d}_c2017053{i % 2}.nc")
    return field.where(field >= 0)


def test_the_packaged_catalog():
    catalog = sp.open_catalog()
    for name in (
        "cmap-monthly",
        "cmap-monthly-enhanced",
        "cmap-pentad",
        "gpcp-monthly",
        "gpcp-daily",
    ):
        assert {"units", "citation", "terms"} <= catalog.datasets[name].keys()
    box = catalog.region("east-asia")
    assert (box["lat"], box["lon"]) == ((30, 50), (120, 140))


def test_a_file_is_downloaded_once(server):
    field = server.catalog.open("cmap-monthly", time=(2001, 2002))
    assert field.equals(make_field()[12:36])
    assert "Xie" in field.attrs["citation"]
    make_field(60).rename("precip").to_netcdf(server.root / MONTHLY)
    assert sp.open_field(f"{server.address}/{MONTHLY}").sizes["time"] == 48
    assert len(server.served) == 1
    assert server.catalog.open("cmap-monthly", refresh=True).sizes["time"] == 60


def test_only_the_days_asked_for_are_fetched_and_then_work_offline(server, cache):
    field = write_days(server)
    opened = server.catalog.open("gpcp-daily", time=("2010-12-31", "2011-01-02"))
    assert opened.equals(field[2:5])
    assert (len(files_in(cache)), len(server.served)) == (3, 5)  # with two listings
    go_offline(server)
    assert server.catalog.open("gpcp-daily", time=("2011-01-01", "2011-01-02")).equals(field[3:5])
    with pytest.raises(OSError, match=f"{server.address}/{DAILY}/2011/.*{cache}"):
        server.catalog.open("gpcp-daily", time=(2011, 2011))


def test_downloads_in_a_terminal(server, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    days = write_days(server)
    assert server.catalog.open("cmap-monthly").equals(make_field())
    assert server.catalog.open("gpcp-daily", time=(2010, 2011)).equals(days)


def test_days_that_the_archive_lacks(server):
    write_days(server)
    next(server.root.rglob("*d20110101*")).unlink()
    with pytest.warns(UserWarning, match="lacks 1 files.*d20110101"):
        assert server.catalog.open("gpcp-daily", time=(2009, 2011)).sizes["time"] == 5
    with pytest.raises(FileNotFoundError, match="no file for 2005"):
        server.catalog.open("gpcp-daily", time=(2005, 2005))
    with pytest.raises(ValueError, match="outside the record, 1996-10-01"):
        server.catalog.open("gpcp-daily", time=(1980, 1990))


@pytest.mark.parametrize("fault", ["interrupted", "page", "short", "absent", "offline"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, cache, fault):
    served, address = server.root / MONTHLY, f"{server.address}/{MONTHLY}"
    whole = served.read_bytes()
    if fault == "interrupted":
        server.cut_at = 3000
    elif fault == "offline":
        go_offline(server)
    elif fault == "absent":
        served.unlink()
    else:
        served.write_bytes(b"<html>Down for maintenance</html>" if fault == "page" else whole[:-8])
    with pytest.raises(OSError, match=f"^cannot download {address} .* {cache_path(address)}$"):
        server.catalog.open("cmap-monthly")
    assert not files_in(cache)
    cache_path(address).write_bytes(whole)
    assert server.catalog.open("cmap-monthly").equals(make_field())


def test_an_address_cannot_lead_out_of_the_cache(cache):
    assert cache_path("http://127.0.0.1/../%2e%2e/../a.nc").resolve().is_relative_to(cache)


def test_a_remote_zarr_store_is_read_in_place(server, cache):
    store = server.root / "Pangeo/pangeo-forge/gpcp-feedstock/gpcp.zarr"
    make_field().rename("precip").to_zarr(store, zarr_format=2)
    assert server.catalog.open("gpcp-daily-zarr").equals(make_field())
    assert not files_in(cache)
    go_offline(server)
    with pytest.raises(OSError, match=r"gpcp.zarr cannot be read"):
        server.catalog.open("gpcp-daily-zarr")


def test_a_users_catalog_is_relative_to_itself(tmp_path, monkeypatch):
    folder, field = tmp_path / "my [data]", make_field().drop_attrs()
    folder.mkdir()
    for year, part in field.groupby("time.year"):
        xr.Dataset({"a": part, "b": -part}).to_netcdf(folder / f"rain{year}.nc")
    (folder / "mine.yaml").write_text(
        "datasets:\n  1998:\n    source: rain{year}.nc\n    variable: a\n    units: mm\n"
        "regions:\n  home: {lon: [040, 090]}\n"
    )
    monkeypatch.setenv("SPATIALPCA_CATALOG", str(folder / "mine.yaml"))
    catalog = sp.open_catalog()
    assert catalog.open("1998").identical(field.rename("a").assign_attrs(units="mm"))
    assert catalog.open("1998", ["a", "b"]).b.equals(-field)
    assert sp.select_region(field, "home").lon.values.tolist() == [45, 90]
    assert np.all(sp.select_region(field, "east-asia").lon == 135)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset: {}", "unknown key 'dataset'; did you mean 'datasets'"),
        ("datasets: {a: {sorce: x}}", "dataset 'a': unknown key 'sorce'; did you mean 'source'"),
        ("datasets: {a: {units: mm}}", "dataset 'a': the key 'source' is missing"),
        ("datasets: {a: {source: 3}}", "dataset 'a': source must be text or a list; got 3"),
        ("datasets: {a: {source: '{yaer}.nc'}}", "did you mean 'year'"),
        ("datasets: {a: {source: x, start: soon}}", "dataset 'a': start takes dates"),
        ("datasets: [a]", "datasets must be a mapping"),
        ("regions: {a: {lat: [30N, 50N]}}", "region 'a': lat must be two numbers"),
        ("regions: {a: {lat: [120, 140]}}", "region 'a': lat must be from -90 to 90"),
        ("regions:\n  a: {lat: [0, 1]}\n  a: {lat: [0, 2]}", "line 3.*'a' appears twice"),
        ("regions:\n\ta: 1", "line 2.*tab"),
        ("regions: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("regions:\xa0x\n  a: 1", "line 1 has a no-break space"),
        ("", "got nothing"),
    ],
)
def test_mistakes_name_the_file_and_the_entry(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=f"mine.yaml.*{message}[^\n]*$"):
        sp.open_catalog(tmp_path / "mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text("no: [08, 010, 1e-3, 2001-02-30, Niño]\r\n", encoding)
    assert read_yaml(tmp_path / "a.yaml") == {"no": [8, 10, 0.001, "2001-02-30", "Niño"]}
