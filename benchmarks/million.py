"""The sampled Kendall solver on 540 x 1,038,240 cells from Zarr, beside the exact one's time.

`python -m benchmarks.million ROWS` takes fewer than the 721 rows of 1,440 cells. In full it needs
about 11 GB of temporary disk.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.system
import numpy as np

import spatialpca as sp

from .harness import best_time, print_table
from .stores import lazy_field

SAMPLES, COLUMNS, TIMED_ROWS = 540, 1440, 5
PROGRAM = """
import json, re, sys, time
import spatialpca as sp
sp.set_options(memory="2GB")
start = time.perf_counter()
result = sp.kendall_pca(sp.open_field(sys.argv[1]), 5, solver="sampled")
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024e-6
notes = [result.parameters[name] for name in ("columns", "passes", "residual")]
print(json.dumps([seconds, peak, result.to_dataset().nbytes / 1e6, *notes]))
"""


def rain(rows):
    """Skewed, about 40% dry, rounded, and chunked by time as archives are."""
    field = lazy_field(SAMPLES, rows, COLUMNS, (6, -1, -1))
    return (np.exp((field - 281.45) / 2) - 1).clip(min=0).round(2).rename("precip")


def exact_seconds(n_cells):
    """From a whole exact fit of a few rows, as if all tiles stayed in memory."""
    strip = rain(TIMED_ROWS).load()
    sp.kendall_pca(strip[:, :1], 5)  # compiles
    return best_time(lambda: sp.kendall_pca(strip, 5), 1) * (n_cells / strip[0].size) ** 2


def main(rows=721):
    n_cells = rows * COLUMNS
    hours = exact_seconds(n_cells) / 3600
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "rain.zarr")
        rain(rows).to_zarr(store, consolidated=False)
        run = subprocess.run(
            [sys.executable, "-c", PROGRAM, store], check=True, stdout=subprocess.PIPE
        )
    print_table(
        f"Five modes of {SAMPLES} x {n_cells:,} from Zarr, on {dask.system.CPU_COUNT} cores "
        "with a budget of 2 GB",
        [
            *("Sampled, seconds", "Peak MB", "Result MB", "Columns", "Passes", "Residual"),
            *("Exact, hours (extrapolated)", "Exact, GB of tiles"),
        ],
        [[*json.loads(run.stdout), hours, 2 * n_cells**2 / 1e9]],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
