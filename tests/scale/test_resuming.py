"""A fit that is killed resumes from its checkpoint."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import assert_same_modes, fit, planted

import spatialpca as sp
from spatialpca.core import files

KILLED_FIT = """
import os, signal, sys
import spatialpca as sp
from made_up import fit, planted
from spatialpca.core import files

method, folder, left = sys.argv[1], sys.argv[2], [int(sys.argv[3])]
write = files.write_arrays

def write_then_die(value, path):
    write(value, path)
    left[0] -= str(path).startswith(folder)
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)

files.write_arrays = write_then_die
sp.set_options(memory="4MB", checkpoint=folder, scratch=os.path.dirname(folder))
fit(method, planted(n=300, ny=30, nx=40, noise=3))
"""


@pytest.mark.parametrize("method", ["pca", "kendall", "quantile"])
def test_a_killed_fit_resumes_only_for_the_same_data_and_settings(method, tmp_path, monkeypatch):
    folder, written, write = tmp_path / "checkpoint", [], files.write_arrays
    monkeypatch.setattr(files, "write_arrays", lambda v, p: (written.append(p), write(v, p))[1])

    def counted(field, n_modes=3):
        written.clear()
        with sp.set_options(memory="4MB", checkpoint=folder):
            result = fit(method, field, n_modes)
        return result, sum(folder in path.parents for path in written)

    field = planted(n=300, ny=30, nx=40, noise=3)
    nudged = field.copy()
    nudged[5, 5, 5] += 1e-9
    expected, every_write = counted(field)
    others = [counted(nudged)[1], counted(field, 2)[1]]
    assert not list(folder.iterdir())

    half = every_write // 2
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", KILLED_FIT, method, str(folder), str(half)]
    assert subprocess.run(command, env=environment).returncode == -signal.SIGKILL

    assert [counted(nudged)[1], counted(field, 2)[1]] == others
    result, writes = counted(field)
    assert 0 < writes <= every_write - half
    assert_same_modes(result, expected, 1e-9)
    assert not list(folder.iterdir())
