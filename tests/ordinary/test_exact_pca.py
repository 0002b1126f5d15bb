import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up import dense_modes, flat, on_grid, planted, signed, with_gaps

import spatialpca as sp
from spatialpca.core.eigen import krylov_eigenpairs
from spatialpca.core.work import Workspace


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cmap_western_us_monthly.nc", [37.13, 18.88, 7.01]),
        ("gpcp_australia_monthly.nc", [24.94, 12.30, 7.92]),
    ],
)
def test_reference_variances(data, name, expected):
    result = sp.pca(sp.anomalies(sp.open_field(data / name)), 3)
    np.testing.assert_allclose(100 * result.variance_fraction, expected, atol=0.006)


def test_the_first_pacific_mode_is_el_nino(data):
    sst = sp.open_field(data / "ersst_global_monthly.nc")
    result = sp.pca(sp.anomalies(sp.select_region(sst, lat=(-20, 20), lon=(120, 290))), 3)
    np.testing.assert_allclose(100 * result.variance_fraction, [51.41, 13.98, 8.18], atol=0.006)
    oni = pd.read_csv(data / "oni.txt", sep=r"\s+").query("1979 <= YR <= 2019").ANOM
    assert np.corrcoef(result.pcs[:, 0], oni)[0, 1] == pytest.approx(0.951, abs=0.001)


@pytest.mark.parametrize(
    "chunks", [None, {"time": 7}, {"lat": 5, "lon": 3}, {"time": 99, "lon": 9}]
)
def test_ten_modes_equal_the_eofs_package(data, chunks):
    from eofs.standard import Eof

    field = sp.anomalies(sp.open_field(data / "gpcp_australia_monthly.nc")).compute()
    weights = np.sqrt(np.cos(np.deg2rad(field.lat.values)))[:, None]
    peer = Eof(field.values.astype(float), weights=weights)
    result = sp.pca(field.chunk(chunks) if chunks else field, 10)
    np.testing.assert_allclose(
        flat(result.eofs), signed(peer.eofs(neofs=10).reshape(10, -1)), atol=1e-8
    )
    np.testing.assert_allclose(result.eigenvalues, peer.eigenvalues(10), rtol=1e-8)
    np.testing.assert_allclose(abs(result.pcs), abs(peer.pcs(npcs=10)), atol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("shape", [(40, 10, 30), (300, 5, 8), (220, 15, 20)])
def test_every_solver_equals_the_svd_of_white_noise(shape, memory, standardize):
    rng = np.random.default_rng(1)
    field = on_grid(rng.standard_normal(shape) * rng.uniform(1, 2, shape[1:]))
    values, eofs, total = dense_modes(field, 10, standardize)
    with sp.set_options(memory=memory):
        result = sp.pca(field, 10, standardize=standardize)
    np.testing.assert_allclose(result.eigenvalues, values, rtol=1e-10)
    np.testing.assert_allclose(flat(result.eofs), eofs, atol=1e-6)
    np.testing.assert_allclose(result.variance_fraction, values / total, rtol=1e-10)
    np.testing.assert_allclose(result.pcs.var("time", ddof=1), values, rtol=1e-10)


@pytest.mark.parametrize("memory", [None, "2MB"])
def test_a_dominant_annual_cycle_in_float32_kelvins_spoils_nothing(memory):
    rng = np.random.default_rng(2)
    cycle = 28.3 * np.sin(2 * np.pi * np.arange(240) / 12)[:, None, None]
    field = on_grid((280 + cycle + rng.standard_normal((240, 20, 30))).astype("float32"))
    values, eofs, total = dense_modes(field, 10)
    assert values[0] / total > 0.9974
    with sp.set_options(memory=memory):
        result = sp.pca(field.chunk(time=24), 10)
    np.testing.assert_allclose(result.eigenvalues, values, rtol=1e-9)
    np.testing.assert_allclose(flat(result.eofs), eofs, atol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_all_modes_give_the_input_back_at_the_poles_too(standardize):
    field = planted(n=20).assign_coords(lat=np.linspace(-90, 90, 9, dtype="float32"))
    result = sp.pca(field, 19, standardize=standardize)
    np.testing.assert_allclose(result.reconstruct(), field, rtol=1e-10)
    assert 1 - 1e-12 < result.variance_fraction.sum() <= 1


def test_modes_beyond_the_rank_are_refused():
    with pytest.raises(ValueError, match="at most 3"):
        sp.pca(planted(noise=0), 4)


@pytest.mark.parametrize("name", ["cmap_western_us_monthly.nc", "gpcp_australia_monthly.nc"])
def test_gaps_in_real_rain_are_refilled(data, name):
    field = sp.anomalies(sp.open_field(data / name)).compute()
    whole = sp.pca(field, 4)
    few, many = (sp.pca(with_gaps(field, share), 4) for share in (0.02, 0.2))
    assert np.abs(np.diag(sp.congruence(few, whole))).min() > 0.999
    np.testing.assert_allclose(many.eigenvalues, whole.eigenvalues, rtol=0.05)
    np.testing.assert_allclose(many.variance_fraction, whole.variance_fraction, rtol=0.07)
    np.testing.assert_allclose(many.pcs.var("time", ddof=1), many.eigenvalues, rtol=2e-3)


def test_gaps_in_a_field_of_low_rank_are_filled_with_the_truth():
    whole = planted(noise=1e-3)
    result = sp.pca(with_gaps(whole, 0.2), 3)
    assert result.converged
    xr.testing.assert_allclose(result.reconstruct(), whole, atol=0.02)


@pytest.mark.parametrize("size", [25, 150, 700])
def test_krylov_finds_the_largest_algebraic_eigenvalues(size):
    rng = np.random.default_rng(size)
    matrix = rng.standard_normal((size, size))
    matrix += matrix.T - 3 * np.ones((size, size))  # the largest in magnitude is negative
    with Workspace() as work:
        start = rng.standard_normal((size, 16))
        pairs = krylov_eigenpairs(work, matrix.__matmul__, start, 5, tolerance=1e-9)
    assert pairs.converged
    np.testing.assert_allclose(pairs.values, np.linalg.eigvalsh(matrix)[::-1][:5], rtol=1e-10)
    np.testing.assert_allclose(matrix @ pairs.vectors, pairs.vectors * pairs.values, atol=1e-7)
