import numpy as np
import pytest
import xarray as xr

from spatialpca.core.quantile import fit

NOISES = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "t2": lambda rng, shape: rng.standard_t(2, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.25, shape),
    "bimodal": lambda rng, shape: rng.choice([-1.5, 1.5], shape) + rng.normal(0, 0.5, shape),
}


@pytest.fixture
def planted():
    """Makes a (time, cell) field of three modes in noise, and returns it with the modes."""

    def make(noise="t2", n=100, d=600, seed=0):
        rng = np.random.default_rng(seed)
        modes = np.linalg.qr(rng.standard_normal((d, 3)))[0].T
        signal = rng.standard_normal((n, 3)) * [1, 0.7, 0.5] * np.sqrt(d) @ modes
        return xr.DataArray(signal + NOISES[noise](rng, (n, d)), dims=("time", "cell")), modes

    return make


@pytest.fixture
def sine():
    """The sine of the largest angle between two sets of modes."""
    from scipy.linalg import subspace_angles

    def between(first, second):
        flat = [np.nan_to_num(np.reshape(np.asarray(m), (len(m), -1))).T for m in (first, second)]
        return np.sin(subspace_angles(*flat).max())

    return between


@pytest.fixture
def in_blocks(monkeypatch):
    """Once called, even small fields are cut into many blocks and go through Dask."""

    def switch():
        monkeypatch.setattr(fit, "LARGEST_INLINE", 0)
        monkeypatch.setattr("spatialpca.core.blocks.LARGEST_BLOCK_VALUES", 14_000)

    return switch
