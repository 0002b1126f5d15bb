"""Kendall's tau beside R's pcaPP::cor.fk, and whole Kendall fits."""

import os
import subprocess
import tempfile
from pathlib import Path

import dask
import numba
import numpy as np
import xarray as xr
from numba.extending import intrinsic

import spatialpca as sp
from spatialpca.core.kendall import lanes, tau
from spatialpca.core.kendall.ranks import Groups, rank

from .harness import best_time, print_table
from .memory import measure

FLOORS = {12: 200, 100: 100, 540: 30, 2000: 12, 16_000: 12}
SAMPLES = (12, 30, 100, 250, 540, 1000, 2000, 5000, 16_000)
COR_FK = """
arguments <- commandArgs(TRUE)
x <- matrix(readBin(arguments[1], "double", 1e7), as.integer(arguments[2]))
cat(min(replicate(2, system.time(pcaPP::cor.fk(x), gcFirst = FALSE)[["elapsed"]])))
"""


def make_field(n, d, *, tied, gaps=0.0):
    """Monthly fields with five modes. The tied one is 40% dry, and rounded to 0.1."""
    rng = np.random.default_rng(0)
    patterns = np.cos(np.outer(np.arange(1, 6), np.linspace(0, 9, d))) / np.arange(2, 7)[:, None]
    values = np.exp(rng.standard_normal((n, 5)) @ patterns + rng.standard_normal((n, d)))
    if tied:
        values = np.round(3 * np.maximum(values - np.quantile(values, 0.4), 0), 1)
    values[rng.random((n, d)) < gaps] = np.nan
    return xr.DataArray(values, {"time": np.arange(n)}, ("time", "station"))


def per_pair(seconds, n_cells):
    return seconds * 1e9 / (n_cells * (n_cells - 1) / 2)


def ours(field):
    sp.kendall_tau(field[:, :200]).compute()  # compiles
    return per_pair(best_time(lambda: sp.kendall_tau(field).values, 2), field.shape[1])


def cor_fk(field):
    n_cells = int(np.sqrt(4e8 / (5000 + 80 * len(field))))  # about 0.2 s
    with tempfile.NamedTemporaryFile() as file:
        field.values[:, :n_cells].T.tofile(file.name)
        command = ["Rscript", "-e", COR_FK.replace("\n", ";")[1:], file.name, str(len(field))]
        seconds = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return per_pair(float(seconds), n_cells)


def kernel_rows():
    for n in SAMPLES:
        n_cells = int(np.sqrt(3e8 / tau.rough_nanoseconds(Groups(np.zeros(n)))).clip(160, 5000))
        for tied in (True, False):
            field = make_field(n, n_cells, tied=tied)
            whole, peer = ours(field), cor_fk(field)
            gappy = ours(make_field(n, n_cells, tied=tied, gaps=0.05))
            kind, floor = ("tied", FLOORS.get(n, "")) if tied else ("continuous", "")
            yield [f"{n:,}", f"{n_cells:,}", kind, whole, peer, peer / whole, floor, gappy / whole]


@intrinsic
def _popcount(_, word):
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@numba.njit
def _count_bits(words, repeats):
    total = 0
    for _ in range(repeats):
        for index in range(words.size):
            total += _popcount(words[index])
    return total


def popcount_rows():
    """The processor's rate is that of a loop which only counts words in its first-level cache."""
    words, repeats = lanes.aligned((3072,), np.int64), 200_000
    peak = 64 * words.size * repeats / best_time(lambda: _count_bits(words, repeats)) / 1e9
    for n in (100, 540, 1000):
        for tied in (True, False):
            labels, side = np.zeros(n, int), 1008
            ranks, groups = rank(make_field(n, 2 * side, tied=tied).values, labels), Groups(labels)
            sides = (ranks[:side], ranks[side:], groups, tau.Form.TAU)
            seconds = best_time(lambda sides=sides: tau.tile(*sides), 2)
            rate = (1 + tied) * groups.n_pairs * side**2 / seconds / 1e9
            yield [n, "tied" if tied else "continuous", rate, peak, f"{rate / peak:.0%}"]


def fit_rows():
    rain = make_field(540, 10_368, tied=True)
    monthly = rain.assign_coords(time=xr.date_range("1979", periods=540, freq="MS"))
    for name, field in (("tied, raw", rain), ("tied, anomalies", sp.anomalies(monthly).load())):
        sp.kendall_pca(field[:, :800], 4)  # compiles
        with dask.config.set(num_workers=1):
            tiles = best_time(lambda field=field: sp.kendall_tau(field).persist(), 1)
            one = best_time(lambda field=field: sp.kendall_pca(field, 4), 1)
        with dask.config.set(num_workers=2):
            two = best_time(lambda field=field: sp.kendall_pca(field, 4), 1)
        yield [name, tiles, one, one / tiles, two, one / two]


def gpcp_rows(path):
    for solver in ("exact", "sampled"):
        yield [solver, *measure(path, f"result = sp.kendall_pca(field, 4, solver={solver!r})")]


def main():
    with sp.set_options(progress=False):
        with dask.config.set(num_workers=1):
            print_table(
                "kendall_tau on one thread, nanoseconds per pair of cells",
                ["Samples", "Cells", "Data", "Ours", "cor.fk", "Times", "Floor", "5% gaps / whole"],
                kernel_rows(),
            )
        print_table(
            "Bits counted per nanosecond in a whole tile, packing included",
            ["Samples", "Data", "Tile", "Processor", "Share"],
            popcount_rows(),
        )
        print_table(
            "kendall_pca of 540 x 10,368, four modes, seconds",
            ["Data", "Tau tiles", "Fit, 1 core", "Fit / tiles", "Fit, 2 cores", "Speed-up"],
            fit_rows(),
        )
    if folder := os.environ.get("SPATIALPCA_TEST_DATA"):
        print_table(
            "kendall_pca of daily GPCP, 30 x 64,800, four modes, default budget",
            ["Solver", "Seconds", "Peak MB", "Result MB"],
            gpcp_rows(Path(folder, "gpcp_global_daily_2011-06.nc")),
        )


if __name__ == "__main__":
    main()
