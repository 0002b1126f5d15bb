"""Every public function on a usual field and on one ten times as large, with peak memory."""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import spatialpca as sp

from .harness import best_time, print_table
from .stores import lazy_field

SHAPES = [(420, 60, 130), (420, 190, 410)]


def calls(folder, shape):
    lazy_field(*shape, (60, -1, -1)).to_netcdf(path := folder / f"{shape[1]}.nc")
    field = sp.open_field(path).compute()
    anom, trended = sp.anomalies(field), sp.anomalies(field, detrend=True)
    gappy = anom.where(np.random.default_rng(0).random(anom.shape, "f4") > 0.05)
    plain, robust = sp.pca(anom, 10), sp.quantile_pca(anom, 4)
    ranks = sp.kendall_pca(anom, 4, solver="sampled")
    return {
        "open_field, and read it": lambda: sp.open_field(path).compute(),
        "select_region": lambda: sp.select_region(field, lat=(-40, 40), lon=(-80, 40)),
        "seasonal": lambda: sp.seasonal(field, "DJF"),
        "anomalies, detrended": lambda: sp.anomalies(field, detrend=True),
        "pca, 10 modes": lambda: sp.pca(anom, 10),
        "pca, 5% gaps": lambda: sp.pca(gappy, 4),
        "pca, 50 nonzero": lambda: sp.pca(anom, 4, n_nonzero=50),
        "kendall_pca, sampled": lambda: sp.kendall_pca(anom, 4, solver="sampled"),
        "kendall_pca, 50 nonzero": lambda: sp.kendall_pca(anom, 4, n_nonzero=50),
        "quantile_pca": lambda: sp.quantile_pca(anom, 4),
        "quantile_pca, detrended": lambda: sp.quantile_pca(trended, 4),
        "quantile_pca, 5% gaps": lambda: sp.quantile_pca(gappy, 4),
        "sparse_path": lambda: sp.sparse_path(anom, [10, 30, 100]),
        "project (pca)": lambda: plain.project(anom),
        "project (kendall)": lambda: ranks.project(anom),
        "project (quantile)": lambda: robust.project(anom),
        "reconstruct (pca)": lambda: plain.reconstruct().compute(),
        "reconstruct (kendall)": lambda: ranks.reconstruct().compute(),
        "rotate, north_test, congruence": lambda: (
            sp.congruence(plain.rotate(power=4), plain),
            plain.north_test(),
        ),
        "bootstrap of pca, 20 resamples": lambda: sp.bootstrap(plain, anom, 20),
        "reconstruction_error of pca": lambda: sp.reconstruction_error(anom, methods="pca"),
        "save, load_result": lambda: (plain.save(path := folder / "r.nc"), sp.load_result(path)),
        "plot 4 modes, to PNG": lambda: robust.plot().savefig(folder / "r.png"),
    }


def resident_mb(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def measure(call, repeats):
    """Seconds, and the rise in resident memory (Linux)."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_mb("VmRSS")
    return [best_time(call, repeats), float(round(resident_mb("VmHWM") - before))]


def main(wanted=""):
    sp.set_options(progress=False)
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (calls(Path(folder), shape) for shape in SHAPES)
        sizes = [f"{n} x {ny * nx:,}, s" for n, ny, nx in SHAPES]
        print_table(
            "Every function, on a field in memory",
            ["Call", sizes[0], "Added MB", sizes[1], "Added MB"],
            (
                [n, *measure(small[n], 2), *measure(large[n], 1)]
                for n in small
                if re.search(wanted, n)
            ),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
