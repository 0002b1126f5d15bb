"""Opening, anomalies and seasons beside plain xarray (with flox), and memory on a large field."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import spatialpca as sp

from .harness import best_time, print_table

LARGE = {"daily": ((9650, 180, 360), "D", 120), "monthly": ((600, 720, 1440), "MS", 7)}
LARGE_STEPS = {
    "anomalies": sp.anomalies,
    "seasonal": lambda field: sp.seasonal(field, "DJF"),
}


def labelled(values, freq):
    steps, rows, columns = values.shape
    coords = {
        "time": xr.date_range("1980", periods=steps, freq=freq),
        "lat": np.linspace(-89, 89, rows),
        "lon": np.linspace(0, 360, columns, endpoint=False),
    }
    return xr.DataArray(values, coords, name="rain")


def noise(shape, freq):
    return labelled(np.random.default_rng(0).random(shape, dtype="f4"), freq)


def compare(label, ours, theirs, repeats=3):
    own, peer = best_time(ours), best_time(theirs, repeats)
    return label, own, peer, peer / own


def opening_rows():
    field = noise((500, 72, 144), "MS")
    with tempfile.TemporaryDirectory() as folder:
        for step in range(500):
            field[[step]].to_netcdf(Path(folder, f"{step:03}.nc"))
        pattern = f"{folder}/*.nc"
        yield compare(
            "open 500 files", lambda: sp.open_field(pattern), lambda: xr.open_mfdataset(pattern), 1
        )
        yield compare(
            "open and read them",
            lambda: sp.open_field(pattern).load(),
            lambda: xr.open_mfdataset(pattern).load(),
            1,
        )


def grouped_anomalies(field, key):
    return (field.groupby(key) - field.groupby(key).mean()).compute()


def detrended(field):
    anomalies = grouped_anomalies(field, "time.month")
    line = anomalies.polyfit("time", 1).polyfit_coefficients
    return anomalies - xr.polyval(anomalies.time, line)


def winters(field):
    means = field.resample(time="QS-DEC").mean()
    return means[means.time.dt.month == 12].compute()


def step_rows():
    monthly, daily = noise((540, 180, 360), "MS"), noise((7305, 45, 90), "D")
    fields = {
        "monthly 350 x 240": (noise((350, 12, 20), "MS"), "time.month"),
        "monthly 540 x 64,800": (monthly, "time.month"),
        "monthly 540 x 64,800, Dask by year": (monthly.chunk(time=12), "time.month"),
        "daily 7,305 x 4,050": (daily, "time.dayofyear"),
        "daily 7,305 x 4,050, Dask by year": (daily.chunk(time=365), "time.dayofyear"),
    }
    for name, (field, key) in fields.items():
        yield compare(
            f"anomalies, {name}",
            lambda field=field: sp.anomalies(field).compute(),
            lambda field=field, key=key: grouped_anomalies(field, key),
            2,
        )
        yield compare(
            f"DJF means, {name}",
            lambda field=field: sp.seasonal(field, "DJF").compute(),
            lambda field=field: winters(field),
            2,
        )
    yield compare(
        "detrended anomalies, monthly 540 x 64,800",
        lambda: sp.anomalies(monthly, detrend=True),
        lambda: detrended(monthly),
        1,
    )


def stream(record, step):
    """Seconds and peak MB for a 2.5 GB field whose chunks are generated, not read."""
    shape, freq, length = LARGE[record]
    values = da.random.default_rng(0).random(shape, chunks=(length, -1, -1), dtype="f4")
    start = time.perf_counter()
    with sp.set_options(memory="500MB"):
        LARGE_STEPS[step](labelled(values, freq)).data.max().compute(num_workers=2)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def memory_rows():
    for record in LARGE:
        for step in LARGE_STEPS:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                yield f"{step}, {record}", *process.submit(stream, record, step).result()


def main():
    # First, since a new process starts with its parent's peak.
    title = "A 2.5 GB field chunked by time, with a 500 MB budget"
    print_table(title, ["step", "seconds", "peak MB"], memory_rows())
    header = ["step", "spatialpca, s", "xarray, s", "ratio"]
    print_table("Opening files", header, opening_rows())
    print_table("Anomalies and seasons", header, step_rows())


if __name__ == "__main__":
    main()
