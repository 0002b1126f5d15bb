"""Peak resident memory under a 500 MB budget. With `--huge`, on a 25 GB field."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .harness import print_table
from .stores import write_store

CHUNKINGS = {
    "one map": (1, -1, -1),
    "20 maps (93 MB)": (20, -1, -1),
    "all times, 90 MB": (-1, 29, -1),
    "boxes": (100, 200, 300),
}
CALLS = {
    "pca": "result = sp.pca(field, 4)",
    "pca of anomalies": "result = sp.pca(sp.anomalies(field, detrend=True), 4)",
    "pca of seasons": "result = sp.pca(sp.seasonal(field, 'DJF'), 4)",
    "pca, project, reconstruct": (
        "result = sp.pca(field, 4); result.project(field); result.reconstruct().mean().compute()"
    ),
    "quantile_pca": "result = sp.quantile_pca(field, 4)",
    "kendall_pca, sampled": "result = sp.kendall_pca(field, 4, solver='sampled')",
}
PROGRAM = """
import re, time
import spatialpca as sp
sp.set_options(memory="500MB", progress=False)
start = time.perf_counter()
field = sp.open_field({store!r})
{call}
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.perf_counter() - start, int(peak) * 1024e-6, result.to_dataset().nbytes / 1e6)
"""


def measure(store, call):
    """Seconds, peak MB and the result's MB, in a process of its own."""
    program = PROGRAM.format(store=str(store), call=call)
    run = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE)
    return [float(figure) for figure in run.stdout.split()]


def rows(store, huge):
    if huge:
        write_store(store, 540, 2546, 4554, (1, -1, -1))
        yield ["25 GB", "one map", "pca", *measure(store, CALLS["pca"])]
        return
    for index, (chunking, chunks) in enumerate(CHUNKINGS.items()):
        write_store(store, 540, 804, 1440, chunks)
        for name in list(CALLS)[: None if index == 1 else 2]:
            yield ["2.5 GB", chunking, name, *measure(store, CALLS[name])]


def main(huge=False):
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Peak memory with a budget of 500 MB, 540 samples from Zarr",
            ["Field", "Chunks", "Call", "Seconds", "Peak MB", "Result MB"],
            rows(Path(folder, "field.zarr"), huge),
        )


if __name__ == "__main__":
    main("--huge" in sys.argv)
