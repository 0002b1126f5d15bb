"""Fits on a real scheduler and worker processes."""

import os
import signal
import sys
import warnings

import cloudpickle
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.diagnostics.plugin import WorkerPlugin
from made_up import METHODS, assert_same_modes, fit, planted, with_gaps

import spatialpca as sp


def executed(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_numpy_field_runs_on_every_worker_without_graph_warnings(method, client):
    field = planted(n=400, ny=50, nx=80)  # 13 MB
    before = executed(client)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        result = fit(method, field)
        scores = result.project(field)
    assert all(count > before[worker] for worker, count in executed(client).items())
    np.testing.assert_allclose(scores, result.pcs, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shared_disk", [False, True])
def test_a_small_budget_uses_files_only_in_a_named_folder(
    method, shared_disk, cluster, tmp_path, monkeypatch
):
    field = with_gaps(planted(n=60, ny=40, nx=60), 0.005 * shared_disk)
    expected = fit(method, field)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    scratch = tmp_path / "shared" if shared_disk else None
    with Client(cluster), sp.set_options(memory="1MB", scratch=scratch):
        result = fit(method, field.chunk(time=10))
        np.testing.assert_allclose(result.reconstruct(), expected.reconstruct(), atol=1e-3)
    assert_same_modes(result, expected)
    assert [list(path.iterdir()) for path in tmp_path.iterdir()] == [[]] * shared_disk


class DieOnce(WorkerPlugin):
    """Kills the first worker to finish so many tasks."""

    def __init__(self, after, marker):
        self.left, self.marker = after, marker

    def transition(self, key, start, finish, **details):
        self.left -= (start, finish) == ("executing", "memory")
        if self.left == 0 and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("method", METHODS)
def test_killing_a_worker_changes_nothing(method, tmp_path, monkeypatch):
    monkeypatch.setattr("spatialpca.core.work.HEAVY_BYTES", 0)  # tasks follow their blocks
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    field = planted(n=150, ny=40, nx=60)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        expected = fit(method, field)
        half = sum(executed(client).values()) // 4
        client.register_plugin(DieOnce(half, tmp_path / "killed"))
        result = fit(method, field)
    assert (tmp_path / "killed").exists()
    assert_same_modes(result, expected, 1e-12)
