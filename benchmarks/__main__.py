"""Rerun the benchmarks: `python -m benchmarks`, or `python -m benchmarks kendall quantile`."""

import subprocess
import sys

USUAL = ["ordinary", "kendall", "quantile", "fields", "batch", "cluster", "startup", "tour"]
LONG = ["memory", "million", "coverage"]

names = sys.argv[1:] or USUAL
if unknown := sorted(set(names) - {*USUAL, *LONG, "all"}):
    sys.exit(f"no benchmark {unknown[0]!r}; use all, {', '.join(USUAL + LONG)}")
for name in USUAL + LONG if "all" in names else names:
    # A process each, so that none inherits another's threads or memory.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
