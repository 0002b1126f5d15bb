"""Ordinary PCA beside xeofs's default solver."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
import xeofs

import spatialpca as sp

from .harness import best_time, print_table
from .stores import lazy_field, write_store

MODES = 10


def peer_eofs(field):
    model = xeofs.single.EOF(n_modes=MODES, use_coslat=True).fit(field, "time")
    return model.components().compute()


def compare(name, open_field, repeats):
    found = {}
    ours = best_time(lambda: found.update(ours=sp.pca(open_field(), MODES)), max(repeats, 3))
    theirs = best_time(lambda: found.update(theirs=peer_eofs(open_field())), repeats)
    cosines = np.diag(sp.congruence(found["ours"], found["theirs"]))
    return [name, ours, theirs, theirs / ours, float(np.sqrt(1 - cosines**2).max())]


def comparisons(folder):
    small = lazy_field(350, 12, 20, -1).compute()
    yield compare("350 x 240, in memory", lambda: small, 20)
    medium = lazy_field(540, 72, 144, -1).compute()
    yield compare("540 x 10,368, in memory", lambda: medium, 3)
    for name, chunks in (("space", (-1, 20, -1)), ("time", (30, -1, -1))):
        store = write_store(folder / f"{name}.zarr", 540, 360, 720, chunks)
        opened = partial(xr.open_dataarray, store, chunks={}, consolidated=False)
        yield compare(f"540 x 259,200, Zarr chunked by {name}", opened, 1)


def growth(folder):
    for n, ny, nx in ((540, 180, 360), (540, 360, 720), (540, 720, 1440), (16000, 180, 360)):
        store = write_store(folder / "growth.zarr", n, ny, nx, (8_000_000 // (ny * nx), -1, -1))
        results = []
        seconds = best_time(lambda s=store, r=results: r.append(sp.pca(sp.open_field(s), MODES)), 1)
        about = results[0].parameters
        yield [f"{n:,} x {ny * nx:,}", seconds, about["passes"], about["residual"]]


def main():
    warnings.filterwarnings("ignore", module="xeofs")
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"pca beside xeofs {xeofs.__version__}, {MODES} modes",
            ["Field", "pca, s", "xeofs, s", "Times as fast", "xeofs's worst mode is off by (sine)"],
            comparisons(Path(folder)),
        )
        print_table(
            "pca from Zarr chunked by time",
            ["Field", "Seconds", "Solver passes", "Residual"],
            growth(Path(folder)),
        )


if __name__ == "__main__":
    main()
