import numpy as np
import pytest
from kendall.reference import as_field, flat, make_values, sine_matrix

import spatialpca as sp
from spatialpca.core.kendall import panels, sampled, signs

N_CELLS = 2400
STRENGTHS = (1.2, 0.9, 0.6)


@pytest.fixture
def few_columns(monkeypatch):
    monkeypatch.setattr(sampled, "FIRST_COLUMNS", 64)


def rain(n=48, gaps=0.0):
    values = make_values(n, N_CELLS, tied=True, gaps=gaps, strengths=STRENGTHS)
    return as_field(values, 40, monthly=True)


def assert_close_to_exact(field, n_modes, tolerance=None, **options):
    found = sp.kendall_pca(field, n_modes, solver="sampled", tolerance=tolerance, **options)
    exact = sp.kendall_pca(field, n_modes, **options)
    assert found.parameters["columns"] < found.parameters["n_cells"] / 2
    assert found.parameters["residual"] <= (tolerance or 0.01)
    assert np.abs((found.eofs * exact.eofs).sum(found.eofs.dims[1:])).min() >= 0.995
    np.testing.assert_allclose(found.eigenvalues, exact.eigenvalues, rtol=0.01)


def test_five_modes_of_real_sst(data):
    sst = sp.open_field(data / "ersst_global_monthly.nc", "sst").load()
    assert_close_to_exact(sp.anomalies(sst), 5)


def test_five_modes_of_real_daily_rain(data):
    daily = sp.open_field(data / "gpcp_global_daily_2011-06.nc", "precip").load()
    assert_close_to_exact(daily[:, ::2, ::3], 5)


@pytest.mark.parametrize("options", [{}, {"cycle": "season"}, {"prewhiten": True}])
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_works_with_gaps_groups_and_prewhitening(options, gaps):
    assert_close_to_exact(rain(96, gaps), 3, tolerance=0.02, **options)


def test_samples_more_until_the_tolerance_is_met_and_knows_its_residual(few_columns):
    field, columns = rain(), []
    matrix = sine_matrix(sp.kendall_tau(field).values.astype(float), field)
    for tolerance in (0.1, 0.02):
        result = sp.kendall_pca(field, 3, solver="sampled", tolerance=tolerance)
        eofs, values = flat(result), result.eigenvalues.values
        true = np.linalg.norm(eofs @ matrix - values[:, None] * eofs, axis=1) / values
        assert result.parameters["residual"] == pytest.approx(true.max(), rel=0.25)
        assert result.parameters["residual"] <= tolerance
        np.testing.assert_allclose(eofs @ eofs.T, np.eye(3), atol=1e-12)
        columns.append(result.parameters["columns"])
    assert columns[0] == 64 < columns[1] < N_CELLS


def test_a_tolerance_beyond_sampling_and_a_small_grid_get_the_exact_modes(few_columns):
    for field, tolerance in ((rain(), 1e-5), (rain()[:, :5], None)):
        result = sp.kendall_pca(field, 3, solver="sampled", tolerance=tolerance)
        assert result.parameters["columns"] == result.parameters["n_cells"]
        np.testing.assert_allclose(result.eofs, sp.kendall_pca(field, 3).eofs, atol=1e-6)


def test_same_answer_for_any_chunking_order_and_budget(few_columns):
    field = rain(gaps=0.02)
    expected = flat(sp.kendall_pca(field, 3, solver="sampled", tolerance=0.03))
    np.testing.assert_array_equal(
        flat(sp.kendall_pca(field, 3, solver="sampled", tolerance=0.03)), expected
    )
    turned = field.transpose("lon", "time", "lat").chunk(lon=25, lat=15, time=10)
    with sp.set_options(memory="4MB"):
        result = sp.kendall_pca(turned, 3, solver="sampled", tolerance=0.03)
    assert result.parameters["columns"] < N_CELLS
    np.testing.assert_allclose(flat(result), expected, atol=1e-6)


def test_same_answer_on_a_cluster(few_columns, request):
    expected = sp.kendall_pca(rain(), 3, solver="sampled", tolerance=0.03)
    request.getfixturevalue("client")
    result = sp.kendall_pca(rain().chunk(lat=10), 3, solver="sampled", tolerance=0.03)
    np.testing.assert_allclose(result.eofs, expected.eofs, atol=1e-6)


def test_more_modes_than_one_block_of_vectors(few_columns):
    found = sp.kendall_pca(rain(), 12, solver="sampled", tolerance=0.08)
    assert found.parameters["columns"] < N_CELLS
    np.testing.assert_allclose(found.eigenvalues, sp.kendall_pca(rain(), 12).eigenvalues, rtol=0.03)


def test_an_interrupted_fit_repeats_no_column_or_pass(few_columns, tmp_path, monkeypatch):
    expected = sp.kendall_pca(rain(), 3, solver="sampled", tolerance=0.1)

    def interrupt(*_):
        raise KeyboardInterrupt

    with sp.set_options(checkpoint=tmp_path):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(sampled, "_residual", interrupt)
            sp.kendall_pca(rain(), 3, solver="sampled", tolerance=0.1)
        monkeypatch.setattr(panels, "tile", lambda *_: pytest.fail("a column was made again"))
        monkeypatch.setattr(signs, "multiply", lambda *_: pytest.fail("a pass was made again"))
        result = sp.kendall_pca(rain(), 3, solver="sampled", tolerance=0.1)
    np.testing.assert_array_equal(result.eofs, expected.eofs)


def test_a_doubled_sample_keeps_the_earlier_cells():
    canonical = np.random.default_rng(0).permutation(1001)
    first, second = (sampled.stratified(canonical, count, 0) for count in (48, 96))
    assert (np.count_nonzero(first), np.count_nonzero(second)) == (48, 96)
    assert first.sum() == second.sum() == 1001
    assert second[first > 0].all()
