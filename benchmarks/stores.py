"""Large synthetic fields with a slowly decaying spectrum, generated chunk by chunk."""

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

RANK = 30


def lazy_field(n, ny, nx, chunks):
    """Float32 waves and noise; ``chunks`` is a tuple over (time, lat, lon)."""
    rng = np.random.default_rng(0)
    series = (rng.standard_normal((n, RANK)) / np.sqrt(np.arange(1, RANK + 1))).astype("f4")
    rows, columns = (
        np.sin(np.outer(rng.uniform(3, 30, RANK), np.linspace(1, 2, size))).astype("f4")
        for size in (ny, nx)
    )

    def chunk(block_info):
        t, y, x = (slice(*bounds) for bounds in block_info[None]["array-location"])
        values = (series[t, None, :] * rows[:, y].T) @ columns[:, x]
        noise = np.random.default_rng(block_info[None]["chunk-location"])
        values += 3.5 * noise.random(values.shape, "f4") + 280
        return values

    shape = da.core.normalize_chunks(chunks, (n, ny, nx))
    values = da.map_blocks(chunk, chunks=shape, meta=np.empty((0, 0, 0), "f4"))
    coords = {
        "time": pd.date_range("1979", periods=n, freq="MS" if n < 2000 else "D"),
        "lat": ("lat", (np.arange(ny) + 0.5) * 180 / ny - 90, {"units": "degrees_north"}),
        "lon": ("lon", np.arange(nx) * 360 / nx, {"units": "degrees_east"}),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "tas", {"units": "K"})


def write_store(path, n, ny, nx, chunks):
    lazy_field(n, ny, nx, chunks).to_zarr(path, mode="w", consolidated=False)
    return path
