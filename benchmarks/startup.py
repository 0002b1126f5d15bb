"""Imports and commands in new processes, before and after the kernels are compiled."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .harness import best_time, print_table
from .stores import lazy_field


def rows(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    lazy_field(350, 12, 20, -1).to_netcdf(folder / "small.nc")
    commands = {
        "import xarray, dask.array": ["-c", "import xarray, dask.array"],
        "import spatialpca": ["-c", "import spatialpca"],
        "from spatialpca import pca": ["-c", "from spatialpca import pca"],
    }
    run = "run small.nc --anomalies --out out --method"
    for words in ("--help", "catalog", f"{run} pca", f"{run} kendall", f"{run} quantile"):
        commands[f"spatialpca {words}"] = ["-m", "spatialpca", *words.split()]
    commands["spatialpca demo"] = ["-m", "spatialpca", "demo", "--out", "out"]
    for name, arguments in commands.items():
        options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
        call = partial(subprocess.run, [sys.executable, *arguments], **options)
        yield [f"`{name.replace(' --out out', '')}`", best_time(call, 1), best_time(call, 3)]


def main():
    with tempfile.TemporaryDirectory() as folder:
        header = ["Command (350 x 240 values)", "First time, s", "Afterwards, s"]
        print_table("Start-up", header, rows(Path(folder)))


if __name__ == "__main__":
    main()
