"""Arguments, convergence, checkpoints, scratch files and clusters."""

import numpy as np
import pytest
import xarray as xr

import spatialpca as sp
from spatialpca.core import files
from spatialpca.core.quantile import descent


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantiles": 0}, ValueError, "from 1 to 999; got 0"),
        ({"quantiles": 0.9}, TypeError, r"such as \[0.9\]"),
        ({"quantiles": [10, 90]}, ValueError, "between 0 and 1"),
        ({"quantiles": []}, ValueError, "1 to 999"),
        ({"quantiles": [0.5, 0.5]}, ValueError, "different"),
        ({"quantiles": 3, "weights": [1, 2]}, ValueError, "must be 3 finite numbers"),
        ({"quantiles": 2, "weights": [2, -1]}, ValueError, "none negative"),
        ({"smoothing": 0}, ValueError, "smoothing must be from"),
        ({"smoothing": float("nan")}, ValueError, "smoothing must be from"),
        ({"penalty": -1}, ValueError, "penalty must be from 0"),
        ({"penalty": "auto"}, ValueError, "'cv' or a number"),
        ({"trim": 0.6}, ValueError, "from 0 to 0.5"),
        ({"n_modes": 6}, ValueError, "at most 5"),
        ({"n_modes": 3, "penalty": "cv"}, ValueError, "needs at least 8 samples"),
    ],
)
def test_bad_arguments_are_named(planted, options, error, message):
    with pytest.raises(error, match=message):
        sp.quantile_pca(planted(n=6, d=20)[0], **options)


def test_more_modes_than_the_rank_are_refused():
    rng = np.random.default_rng(0)
    field = xr.DataArray(rng.normal(size=(40, 2)) @ rng.normal(size=(2, 90)), dims=("time", "cell"))
    with pytest.raises(ValueError, match="at most 2"):
        sp.quantile_pca(field, 3)


def test_an_unfinished_fit_warns_and_says_so(planted):
    with pytest.warns(UserWarning, match="not converged"):
        result = sp.quantile_pca(planted()[0], 3, max_steps=3)
    assert not result.converged
    assert result["loss"].size == 3


def test_a_saved_result_projects_alike(planted, tmp_path):
    field = planted()[0]
    result = sp.quantile_pca(field, 3)
    result.save(tmp_path / "modes.nc")
    loaded = sp.load_result(tmp_path / "modes.nc")
    xr.testing.assert_equal(loaded.project(field), result.project(field))
    xr.testing.assert_equal(loaded["weights"], result["weights"])


@pytest.mark.parametrize("penalty", [0, 1])
def test_a_checkpoint_saves_the_finished_steps(planted, in_blocks, tmp_path, monkeypatch, penalty):
    field, step, done = planted(d=280)[0], descent._step, []
    in_blocks()
    whole = sp.quantile_pca(field, 3, penalty=penalty)

    def interrupted(*arguments):
        done.append(True)
        if len(done) == whole.parameters["steps"] - 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(descent, "_step", interrupted)
    with sp.set_options(checkpoint=tmp_path):
        with pytest.raises(KeyboardInterrupt):
            sp.quantile_pca(field, 3, penalty=penalty)
        resumed = sp.quantile_pca(field, 3, penalty=penalty)
    assert len(done) == whole.parameters["steps"] + 1
    xr.testing.assert_allclose(resumed.to_dataset(), whole.to_dataset(), rtol=0, atol=1e-10)


def test_out_of_core_a_step_reads_each_block_once(planted, tmp_path, monkeypatch):
    field = planted(n=200, d=12_000)[0]
    whole = sp.quantile_pca(field, 3)
    read, step, nbytes, by_step = files.read_arrays, descent._step, [], []

    def counted_read(path):
        nbytes.append(path.stat().st_size)
        return read(path)

    def counted_step(*arguments):
        nbytes.clear()
        stepped = step(*arguments)
        by_step.append(sum(nbytes))
        return stepped

    monkeypatch.setattr(files, "read_arrays", counted_read)
    monkeypatch.setattr(descent, "_step", counted_step)
    with sp.set_options(memory="32MB", scratch=tmp_path):
        staged = sp.quantile_pca(field.chunk(time=20), 3)
    np.testing.assert_allclose(by_step, field.nbytes, rtol=0.01)
    np.testing.assert_allclose(staged.eofs, whole.eofs, atol=1e-9)
    assert not list(tmp_path.iterdir())


def test_a_cluster_gives_the_same_answer(planted, in_blocks, request):
    field = planted(d=280)[0]
    options = {"smoothing": "auto", "trim": 0.1, "penalty": 2, "tolerance": 1e-2}
    local = sp.quantile_pca(field, 3, **options)
    request.getfixturevalue("client")
    in_blocks()
    remote = sp.quantile_pca(field.chunk(time=50), 3, **options)
    np.testing.assert_allclose(remote.eofs, local.eofs, atol=1e-9)
    np.testing.assert_allclose(remote.project(field), local.pcs, atol=1e-4)
