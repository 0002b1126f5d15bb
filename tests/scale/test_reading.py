"""How often a source is read, and what is left on disk."""

import weakref

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from made_up import METHODS, assert_same_modes, fit, planted, with_gaps

import spatialpca as sp
from spatialpca.core import files, staging


class Watched:
    """An array that counts how often each value is read."""

    def __init__(self, values, fail=None):
        self.values, self.fail = values, fail
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim
        self.reads = np.zeros(values.shape, int)

    def __getitem__(self, key):
        self.reads[key] += 1
        if self.fail and self.reads.mean() > 0.7:
            raise self.fail
        return self.values[key]


def watched(field, chunks, fail=None):
    source = Watched(field.values, fail)
    lazy = da.from_array(source, chunks, name=False, meta=np.empty((0, 0, 0)))
    return source, field.copy(data=lazy)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("chunks", [(4, -1, -1), (-1, 3, 20)])
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_a_source_is_read_once_or_by_pca_twice(method, memory, chunks, gaps):
    source, field = watched(with_gaps(planted(n=60, ny=30, nx=40), gaps), chunks)
    with sp.set_options(memory=memory):
        fit(method, field)
    assert source.reads.min() == source.reads.max() <= (2 if method == "pca" and memory else 1)


def test_the_large_chunks_behind_a_season_of_anomalies_are_known():
    field = planted(n=240, ny=30, nx=40).chunk(time=24)
    with sp.set_options(memory="1MB"):
        small = sp.seasonal(sp.anomalies(field), "JJA")[:, :5]
    assert staging.chunk_nbytes(staging.largest_chunks(small.data)) == field[:24].nbytes


def test_kendall_holds_no_more_of_its_scratch_than_the_budget(monkeypatch):
    read, sizes, held = files.read_arrays, [], []

    def watched_read(path):
        array = read(path)
        sizes.append(array.nbytes)
        weakref.finalize(array, sizes.remove, array.nbytes)
        held.append(sum(sizes))
        return array

    monkeypatch.setattr(files, "read_arrays", watched_read)
    field = planted(n=400, ny=40, nx=50).chunk(time=5)
    with sp.set_options(memory="1MB"):
        sp.kendall_pca(field, 1, tolerance=1e-2)
    assert 0 < max(held) < 1e6


def test_pca_of_space_chunks_needs_no_scratch(tmp_path):
    field = planted(n=60, ny=30, nx=40)
    with sp.set_options(memory="1MB", scratch=tmp_path / "never made"):
        assert_same_modes(sp.pca(field.chunk(lat=3), 3), sp.pca(field, 3))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_scratch_is_removed_after_a_failure(failure, tmp_path):
    _, field = watched(planted(n=60, ny=30, nx=40), (4, -1, -1), failure)
    with sp.set_options(memory="1MB", scratch=tmp_path / "s"), pytest.raises(failure):
        sp.pca(field, 3)
    assert not list((tmp_path / "s").iterdir())


def test_a_chunk_that_cannot_fit_is_refused_unread():
    source, field = watched(planted(n=60, ny=30, nx=40), -1)
    with sp.set_options(memory="1MB"), pytest.raises(MemoryError, match=r"0\.6 MB .* 1\.0 MB"):
        sp.pca(field, 3)
    assert not source.reads.any()


def test_a_field_beyond_the_disk_is_refused_before_the_work(tmp_path):
    field = xr.DataArray(da.zeros((10**6, 10**7), chunks=(10**4, 10**3)), dims=["time", "cell"])
    with sp.set_options(scratch=tmp_path), pytest.raises(OSError, match=r"needs 72.*TiB of disk"):
        sp.pca(field, 2)


def test_a_disk_that_fills_up_is_named(tmp_path, monkeypatch):
    opened = files.Path.open
    monkeypatch.setattr(files.Path, "open", lambda _, *mode: opened(files.Path("/dev/full"), *mode))
    with pytest.raises(OSError, match=r"disk that holds .* is full.*scratch"):
        files.write_arrays(np.zeros(10_000), tmp_path / "values")


@pytest.mark.parametrize("memory", ["lots", "10kB", -5])
def test_a_bad_budget_is_refused(memory):
    with pytest.raises(ValueError, match="at least 1MB"):
        sp.set_options(memory=memory)


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="'memroy'; use memory"):
        sp.set_options(memroy="1GB")
