import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import spatialpca as sp


def assert_saved(expected, folder="out"):
    saved = sp.load_result(f"{folder}/eofs.nc")
    xr.testing.assert_allclose(saved.eofs, expected.eofs, atol=1e-6)
    table = pd.read_csv(f"{folder}/pcs.csv").filter(like="pc")
    np.testing.assert_allclose(table, expected.pcs.values.reshape(table.shape), atol=1e-5)
    assert Path(folder, "eofs.png").read_bytes().startswith(b"\x89PNG")


CASES = {
    "--lat -20 10 --lon -30 -5 --time 2002 2010-06 --anomalies --standardize": lambda f: sp.pca(
        sp.anomalies(f.sel(lat=slice(-20, 10), lon=slice(-30, -5), time=slice("2002", "2010-06"))),
        standardize=True,
    ),
    "--region west-african-monsoon --months DJF --how max --modes 2 --area none": lambda f: sp.pca(
        sp.seasonal(f.sel(lat=slice(0, 20), lon=slice(-20, 30)), "DJF", "max"), 2, area=None
    ),
    "--detrend --base-period 2001 2008 --rotate promax": lambda f: sp.pca(
        sp.anomalies(f, detrend=True, base_period=(2001, 2008))
    ).rotate(power=4),
    "--method kendall --modes 2 --n-nonzero 9,5 --prewhiten": lambda f: sp.kendall_pca(
        f, 2, n_nonzero=[9, 5], prewhiten=True
    ),
    "--method quantile --modes 2 --quantiles 0.5,0.9 --smoothing 1 --penalty 0.5": lambda f: (
        sp.quantile_pca(f, 2, quantiles=[0.5, 0.9], smoothing=1, penalty=0.5)
    ),
    "--dim lat --dim time --modes 2": lambda f: sp.pca(f, 2, dim=["lat", "time"]),
}


@pytest.mark.parametrize("flags", CASES)
def test_flags_give_what_python_gives(cli, rain, flags):
    done = cli("run", "rain.nc", *flags.split(), "--out", "out")
    assert (done.status, done.errors) == (0, [])
    assert_saved(CASES[flags](rain))


def test_several_files_and_variables_at_one_level(cli, rain):
    both = xr.Dataset({"a": rain, "b": rain**2})
    levels = xr.concat([both, both.roll(lon=1)], xr.DataArray([850.0, 500.0], dims="level"))
    levels.isel(time=slice(70)).to_netcdf("1.nc")
    levels.isel(time=slice(70, None)).to_netcdf("2.nc")
    flags = "2.nc 1.nc --variable a --variable b --select level=500 --modes 2 --out out"
    assert cli("run", *flags.split()).status == 0
    assert_saved(sp.pca(levels.sel(level=500), 2))


def test_bootstrap_and_pdf(cli, rain):
    assert cli("run rain.nc --modes 1 --bootstrap 9 --format pdf --out out").status == 0
    expected = sp.bootstrap(sp.pca(rain, 1), rain, 9)
    xr.testing.assert_allclose(xr.load_dataset("out/bootstrap.nc"), expected)
    assert Path("out/eofs.pdf").read_bytes().startswith(b"%PDF")


def test_own_catalog(cli, rain):
    Path("mine.yaml").write_text(
        "datasets: {wet: {source: rain.nc, description: My rain}}\nregions: {north: {lat: [0, 90]}}"
    )
    listed = cli("catalog", "--catalog", "mine.yaml").out
    assert "wet  My rain" in listed and "north  lat 0 to 90" in listed
    assert cli("run wet --catalog mine.yaml --region north --out out").status == 0
    assert_saved(sp.pca(rain.sel(lat=slice(0, 90))))
    assert "east-asia" in cli("catalog").out
    assert "  lat          -30 to 30\n" in cli("catalog", "tropics").out
    assert "Xie and Arkin" in cli("catalog", "cmap-monthly").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none.nc", "none.nc: no such file"),
        ("cmap-montly", "did you mean 'cmap-monthly'"),
        ("rain.nc --variable snow", "no variable 'snow'"),
        ("rain.nc --method svd", "'svd' is not one of"),
        ("rain.nc --mode 3", "--modes"),
        ("rain.nc --modes 0", "at least 1"),
        ("rain.nc --modes 99", "at most 48"),
        ("rain.nc --prewhiten", "--prewhiten belongs to kendall, not to pca"),
        ("rain.nc --penalty 0", "--penalty belongs to quantile"),
        ("rain.nc --method quantile --smoothing -1", "--smoothing must be from"),
        ("rain.nc --n-nonzero 3 --rotate varimax", "sparse"),
        ("rain.nc --lat 60 70", "the field covers"),
        ("rain.nc --lat 0 9 --region tropics", "give --region, or"),
        ("rain.nc --region east-asai", "did you mean 'east-asia'"),
        ("rain.nc --how max", "give --months"),
        ("rain.nc --months XYZ", "'XYZ'"),
        ("rain.nc --time 2003 2009 --base-period 2000 2005", "must lie within --time"),
        ("rain.nc --select lat=7", "lat has no '7'"),
        ("rain.nc --memory lots", "'lots'"),
        ("rain.nc --workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("rain.nc --out rain.nc/out", "Not a directory"),
        ("", "Missing argument"),
    ],
)
def test_a_mistake_is_one_line(cli, rain, arguments, message):
    done = cli("run", "--out", "out", *arguments.split())
    assert done.status != 0 and done.out == ""
    assert len(done.errors) == 1 and message in done.errors[0]
    assert not Path("out/eofs.nc").exists()


def test_a_warning_is_one_line(cli, rain):
    rain[10:, 0, 0] = np.nan
    rain.to_netcdf("gaps.nc")
    done = cli("run", "gaps.nc", "--modes", 1, "--out", "out")
    assert done.status == 0
    assert len(done.errors) == 1 and done.errors[0].startswith("warning: ")


def test_labels_in_the_csv_stay_text(cli, rain):
    labels = ["=1+1", "@SUM(A1)", 'a,"b"\nc', "-x", "+y", "plain"]
    rain.rename(lat="member").assign_coords(member=labels).to_netcdf("members.nc")
    assert cli("run members.nc --dim member --modes 1 --out out").status == 0
    with Path("out/pcs.csv").open(newline="") as file:
        first = [row[0] for row in csv.reader(file)]
    assert first == ["member", "'=1+1", "'@SUM(A1)", 'a,"b"\nc', "'-x", "'+y", "plain"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "spatialpca", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--n-nonzero" in done.stdout and "click" in imported
    assert not imported & {"numpy", "xarray", "dask", "matplotlib"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_removes_scratch(tmp_path, number):
    values = np.random.default_rng(0).random((400, 20_000), "float32")
    xr.DataArray(values, dims=("time", "x"), name="v").to_netcdf(tmp_path / "big.nc")
    flags = "run big.nc --method kendall --memory 40MB --scratch scratch --out out"
    command = [sys.executable, "-m", "spatialpca", *flags.split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.glob("scratch/*/*")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        assert process.stderr.read() == f"error: stopped by {number.name}\n"
    assert process.returncode == 128 + number
    assert not any((tmp_path / "scratch").iterdir())


def test_demo_finds_the_true_modes(cli, tmp_path):
    done = cli("demo", "--out", tmp_path)
    assert done.status == 0 and "Synthetic" in done.out
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    truth = sp.experiments.rain_like().modes
    for method in ("kendall", "quantile"):
        result = sp.load_result(tmp_path / method / "eofs.nc")
        assert np.abs(np.diag(sp.congruence(result, truth))).min() > 0.9


@pytest.mark.parametrize(
    "source",
    [
        "cmap_global_climatology.nc --variable precip",
        "gpcp_global_daily_2011-06.nc",
        "cmap_western_us_monthly.nc --anomalies",
        "ersst_global_monthly.nc --anomalies",
        "gpcp_australia_monthly.nc",
        "asia_jaso_precipitation.nc",
        "gpcc_africa_monthly.nc",
        "ersst_monthly_files --variable sst",
        "era5_valid_time.nc",
        "era5_expver_dimension.nc --variable tp",
        "cesm_curvilinear_sst.nc",
        "canesm2_daily_noleap.nc --variable pr",
        "hadgem2_files/*.nc",
        "hgt_months_since.nc",
        "ahccd_stations.nc --variable pr",
    ],
)
@pytest.mark.parametrize("method", ["pca", "kendall", "quantile"])
def test_real_files_go_from_file_to_map(cli, data, tmp_path, source, method):
    name, *flags = source.split()
    done = cli("run", data / name, *flags, "--method", method, "--modes", 2, "--out", tmp_path)
    assert done.status == 0, done.errors
    result = sp.load_result(tmp_path / "eofs.nc")
    assert result.converged
    np.testing.assert_allclose(pd.read_csv(tmp_path / "pcs.csv")["pc1"], result.pcs[:, 0])
    assert (tmp_path / "eofs.png").stat().st_size > 10_000


def test_reference_values_of_cmap(cli, data, tmp_path):
    flags = ["--variable", "precip", "--modes", "3", "--anomalies"]
    done = cli("run", data / "cmap_western_us_monthly.nc", *flags, "--out", tmp_path)
    assert "37.1%, 18.9%, 7.0%" in done.out


def test_months_without_commas(cli, rain):
    done = cli("run rain.nc --months 6 7 8 --out out")
    assert done.status == 2 and "--months 6,7,8" in done.errors[0]


def test_files_of_an_earlier_run_are_kept_and_named(cli, rain):
    Path("out").mkdir()
    Path("out/bootstrap.nc").touch()
    done = cli("run rain.nc --modes 1 --out out")
    assert done.status == 0 and Path("out/bootstrap.nc").exists()
    assert "earlier run" in done.errors[0] and done.errors[0].endswith(": bootstrap.nc")


def test_an_own_catalog_lists_the_packaged_regions_too(cli, rain):
    Path("mine.yaml").write_text('datasets: {wet: {source: rain.nc, valid_min: "0.5"}}')
    assert "east-asia" in cli("catalog --catalog mine.yaml").out
    assert sp.open_catalog("mine.yaml").open("wet").min() >= 0.5
