"""Two single-thread worker processes against one, with the tasks and traffic of a fit."""

import sys
import warnings

from distributed import Client, LocalCluster, wait

import spatialpca as sp

from .harness import best_time, print_table
from .stores import lazy_field

FITS = {
    "kendall_pca, 540 x 20,736": (sp.kendall_pca, (540, 144, 144)),
    "quantile_pca, 540 x 518,400": (sp.quantile_pca, (540, 720, 720)),
    "quantile_pca, 540 x 1,036,800": (sp.quantile_pca, (540, 720, 1440)),
    "pca, 540 x 518,400": (sp.pca, (540, 720, 720)),
}


def counters(client):
    def count(dask_worker):
        return dask_worker.state.executed_count, dask_worker.transfer_outgoing_bytes_total

    return [sum(column) for column in zip(*client.run(count).values(), strict=True)]


def measure(function, shape, workers):
    """Seconds, tasks, and MB passed between workers, with the field already on them."""
    options = {"threads_per_worker": 1, "memory_limit": "9GB", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        function(lazy_field(540, 40, 72, (-1, 10, -1)), 4)  # loads the kernels
        field = lazy_field(*shape, (-1, 18, -1)).persist()
        wait(field.data)
        before = counters(client)
        seconds = best_time(lambda: function(field, 4), 2)
        tasks, nbytes = ((b - a) / 2 for a, b in zip(before, counters(client), strict=True))
    return seconds, tasks, nbytes / 1e6


def rows(wanted):
    for name, (function, shape) in FITS.items():
        if not name.startswith(wanted):
            continue
        one, (two, *load) = measure(function, shape, 1)[0], measure(function, shape, 2)
        yield [name, one, two, one / two, *load]


def main(wanted=""):
    warnings.filterwarnings("ignore", "the exact Kendall fit")
    sp.set_options(progress=False)
    header = ["Fit", "One worker, s", "Two, s", "Ratio", "Tasks", "MB between workers"]
    print_table("On a cluster of processes", header, rows(wanted))


if __name__ == "__main__":
    main(*sys.argv[1:])
