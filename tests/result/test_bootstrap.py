import numpy as np
import pytest
import scipy.signal
import xarray as xr
from made_up import METHODS, fit, monthly_anomalies, planted, with_gaps

import spatialpca as sp
from spatialpca.core.resampling import match_modes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rotated", [False, True])
def test_strong_loadings_are_significant_and_noise_is_not(method, rotated):
    field = with_gaps(planted(), 0.01 * rotated)
    field[:, :3] = 10 + np.random.default_rng(5).standard_normal((96, 3, 12))
    field[:, 0, 0] = np.nan
    field = monthly_anomalies(field)
    result = fit(method, field, 1) if not rotated else fit(method, field).rotate()
    found = sp.bootstrap(result, field, 20)
    assert (
        (found.eigenvalue_low < found.eigenvalue) & (found.eigenvalue < found.eigenvalue_high)
    ).all()
    assert found.significant[:, :3].mean() < 0.15
    assert found.significant[0, 3:].mean() > 0.25
    assert found.eof_low[:, 0, 0].isnull().all()
    np.testing.assert_allclose((found.eof_low + found.eof_high) / 2, result.eofs, atol=1e-12)


def test_the_answer_depends_on_the_seed_alone(cluster):
    from distributed import Client

    field = planted(n=60, ny=20, nx=30)
    result = sp.pca(field, 2)
    expected = sp.bootstrap(result, field, 12)
    with sp.set_options(memory="1MB"):
        xr.testing.assert_allclose(sp.bootstrap(result, field.chunk(time=9), 12), expected)
    with Client(cluster):
        xr.testing.assert_allclose(sp.bootstrap(result, field, 12), expected)
    assert not sp.bootstrap(result, field, 12, seed=1).eof_low.equals(expected.eof_low)


def test_intervals_cover_the_eigenvalue_of_a_persistent_field():
    rng = np.random.default_rng(0)
    held = []
    for run in range(60):
        steps = rng.standard_normal((350, 4)) * np.sqrt(1 - 0.7**2) * [3, 1, 1, 1]
        values = scipy.signal.lfilter([1], [1, -0.7], steps, axis=0)[50:]
        field = xr.DataArray(values, dims=["time", "cell"])
        found = sp.bootstrap(sp.pca(field, 1), field, 20, level=0.8, seed=run)
        held.append(found.eigenvalue_low[0] < 9 < found.eigenvalue_high[0])
    assert np.mean(held) == pytest.approx(0.8, abs=0.11)  # two standard errors


def test_swapped_and_flipped_modes_are_matched():
    eofs = np.eye(5)[:3]
    partners, signs = match_modes(eofs, np.eye(5)[[1, 4, 0, 2]] * [[-1], [1], [1], [-1]] + 0.1)
    assert (partners.tolist(), signs.tolist()) == ([2, 0, 3], [1, -1, -1])


def test_another_field_is_refused():
    result = sp.pca(planted(), 2)
    with pytest.raises(ValueError, match="with 96 samples; this one has 50"):
        sp.bootstrap(result, planted()[:50])
    with pytest.raises(ValueError, match="not the field of the fit"):
        sp.bootstrap(result, planted(seed=1))
