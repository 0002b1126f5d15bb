import warnings

import numpy as np
import pytest
import xarray as xr
from kendall.reference import as_field, flat, leading, make_values, sine_matrix, tau_b
from scipy.signal import lfilter
from scipy.stats import norm, rankdata

import spatialpca as sp
from spatialpca.core.kendall import cost, exact, fit, marginals, panels
from spatialpca.core.kendall.ranks import Groups


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: (calls.append(args), function(*args))[1])
    return calls


def centred_probits(values):
    scores = norm.ppf((rankdata(values, axis=0) - 0.5) / len(values))
    return scores - scores.mean(axis=0)


@pytest.mark.parametrize(
    ("n", "d", "memory", "tiles_made"),
    [
        (40, 120, "1GB", "once"),
        (40, 900, "1GB", "once"),
        (12, 900, "3MB", "again"),
        (110, 720, "2MB", "once"),
    ],
)
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_equals_the_dense_eigendecomposition(monkeypatch, n, d, memory, tiles_made, gaps):
    values = make_values(n, d, tied=n > 12, gaps=gaps)
    field, made = as_field(values, 6), counting(monkeypatch, exact, "tile")
    with sp.set_options(memory=memory):
        result = sp.kendall_pca(field, 6)
    eigenvalues, eofs = leading(sine_matrix(tau_b(values), field), 6)
    np.testing.assert_allclose(result.eigenvalues, eigenvalues, rtol=1e-6)
    np.testing.assert_allclose(flat(result), eofs, atol=1e-5)
    assert result.converged
    pairs = sum(len(a) * (len(b) + (a is b)) / (1 + (a is b)) for a, b, *_ in made)
    assert pairs == d * (d + 1) / 2 * (1 if tiles_made == "once" else result.parameters["passes"])


def test_real_anomalies_equal_the_dense_seasonal_statistic(data):
    rain = sp.open_field(data / "cmap_western_us_monthly.nc", "precip").load()
    tau = tau_b(rain.values.reshape(len(rain), -1), rain.time.dt.month.values)
    eigenvalues, eofs = leading(sine_matrix(tau, rain), 5)
    result = sp.kendall_pca(sp.anomalies(rain), 5)
    np.testing.assert_allclose(result.eigenvalues, eigenvalues, rtol=1e-6)
    np.testing.assert_allclose(flat(result), eofs, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"prewhiten": True}, {"n_nonzero": 9}])
def test_increasing_transforms_change_nothing(options):
    values = make_values(50, 60, tied=True, gaps=0.03)
    bent = np.where(np.arange(60) % 2, values**3 * 1e-9, np.log1p(values) - 300)
    first, second = (sp.kendall_pca(as_field(v, 6), 3, **options) for v in (values, bent))
    for name in ("eofs", "pcs", "eigenvalues", "variance_fraction"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_scores_project_the_normal_scores():
    values = make_values(70, 30, tied=True)
    result, scores = sp.kendall_pca(as_field(values, 3), 3, area=None), centred_probits(values)
    pcs = scores @ flat(result).T
    np.testing.assert_allclose(result.pcs, pcs, atol=1e-10)
    np.testing.assert_allclose(result.variance_fraction, pcs.var(axis=0) / scores.var(axis=0).sum())


def test_long_records_have_thinned_marginals_and_still_project_to_their_scores():
    values = make_values(5000, 12, tied=True).astype(np.float32)
    field = as_field(values, 3)
    result = sp.kendall_pca(field, 2, area=None)
    assert result.to_dataset()["marginals"].sizes["knot"] == marginals.MOST_KNOTS
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-10)
    assert np.abs(result.pcs - centred_probits(values) @ flat(result).T).mean() < 0.01


def test_marginals_stay_small_on_a_large_grid():
    for n_groups in (1, 12):
        count = marginals.knot_count(Groups(np.arange(540) % n_groups), 1_038_240)
        assert 48 <= count * n_groups <= 64


@pytest.mark.parametrize("n", [1, 2, 3, 8, 9, 31])
def test_normal_scores_lead_back_to_the_values(n):
    values, labels = make_values(2 * n, 40, tied=True, gaps=0.2), np.arange(2 * n) % 2
    knots = marginals.find_knots(values, labels, n)
    scores = marginals.normal_scores(values, labels, knots)
    np.testing.assert_array_equal(np.isnan(scores), np.isnan(values))
    back = marginals.from_normal_scores(np.nan_to_num(scores), labels, knots)
    np.testing.assert_allclose(np.where(np.isnan(values), np.nan, back), values, atol=1e-9)


def test_values_beyond_the_record_have_bounded_scores_and_rain_stays_in_range():
    field = as_field(make_values(60, 30, tied=True), 3)
    result = sp.kendall_pca(field, 3)
    np.testing.assert_allclose(result.project(field[:1] + 1e3), result.project(field[:1] + 1e20))
    fitted = result.reconstruct()
    assert (fitted >= 0).all() and (fitted <= field.max("time")).all()
    assert np.abs(fitted - field).mean() < 0.9 * np.abs(field.median("time") - field).mean()


@pytest.mark.parametrize("d", [90, 900])
def test_sparse_modes_find_planted_patches_from_a_few_columns(monkeypatch, d):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100, d))
    values[:, 10:22] += 1.5 * rng.normal(size=(100, 1))
    values[:, 40:48] += 1.2 * rng.normal(size=(100, 1))
    field, made = as_field(np.exp(values), 1), counting(monkeypatch, panels, "tile")
    result = sp.kendall_pca(field, 2, n_nonzero=[12, 8], area=None)
    matrix = np.sin(np.pi / 2 * tau_b(values))
    for mode, value, patch in zip(
        flat(result), result.eigenvalues, [slice(10, 22), slice(40, 48)], strict=True
    ):
        assert np.flatnonzero(mode).tolist() == list(range(d))[patch]
        eigenvalue, eof = leading(matrix[patch, patch], 1)
        np.testing.assert_allclose(mode[patch], eof[0], atol=1e-5)
        assert value == pytest.approx(eigenvalue[0], rel=1e-6)
    assert sum(len(a) * len(b) for a, b, *_ in made) < d * d / 2


def persistent(values, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], values, axis=0)[50:]


def test_prewhitening_is_tau_of_the_innovations_within_unbroken_runs():
    values = np.exp(persistent(make_values(290, 30), 0.7))
    field = as_field(values, 3, monthly=True)
    summers = field.sel(time=field.time.dt.month.isin([6, 7, 8, 9]))
    result = sp.kendall_pca(summers, 3, prewhiten=True)
    persistence, follows = result.parameters["persistence"], summers.time.dt.month.values > 6
    scores = centred_probits(summers.values.reshape(len(summers), -1))
    now, before = scores[follows], scores[np.roll(follows, -1)]
    area = np.repeat(np.cos(np.deg2rad(field.lat.values)), 10)
    pooled = 2 * (now * before * area).sum() / ((now**2 + before**2) * area).sum()
    assert persistence == pytest.approx(pooled, abs=1e-6)
    innovations = scores - persistence * follows[:, None] * np.roll(scores, 1, axis=0)
    _, eofs = leading(sine_matrix(tau_b(innovations, follows), field), 3)
    np.testing.assert_allclose(flat(result), eofs, atol=1e-5)


def test_prewhitening_recovers_a_support_that_persistence_hides():
    missed = {False: 0, True: 0}
    for seed in range(8):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(150, 100))
        values[:, :10] += np.sqrt(0.4) * rng.normal(size=(150, 1))
        for prewhiten in missed:
            field = as_field(persistent(values, 0.8) ** 3)
            result = sp.kendall_pca(field, 1, n_nonzero=10, prewhiten=prewhiten)
            missed[prewhiten] += np.count_nonzero(flat(result)[0, :10] == 0)
    assert missed[True] <= 4 and missed[False] >= 20


def test_prewhitening_dry_seasons_makes_no_false_mode():
    rng = np.random.default_rng(0)
    values = np.maximum(persistent(rng.normal(size=(770, 200)), 0.3) - 0.7, 0)
    field = as_field(values, 1, monthly=True)
    winters = field.sel(time=field.time.dt.month.isin([12, 1, 2]))
    top = sp.kendall_pca(winters, 1, prewhiten=True).eigenvalues.item()
    assert top < 2 * sp.pca(winters, 1, standardize=True).eigenvalues.item()


def test_a_long_fit_says_so_before_it_ranks(monkeypatch):
    monkeypatch.setattr(fit, "rank_matrix", None)
    field = as_field(np.random.default_rng(0).random((12, 600_000), np.float32), 600)
    message = (
        r"12 samples x 600,000 cells should take about \d+ (minutes|hours).* no scratch.*sampled"
    )
    with pytest.raises(UserWarning, match=message), warnings.catch_warnings(action="error"):
        sp.kendall_pca(field, 2)


def test_a_fit_without_room_is_refused_with_the_sizes(monkeypatch):
    monkeypatch.setattr(fit, "rank_matrix", None)
    monkeypatch.setattr(cost, "_free_in", lambda _: 5_000_000)
    message = r"2,000 cells .* 10 MB of scratch .* only 5 MB is free.*sampled"
    with sp.set_options(memory="8MB"), pytest.raises(MemoryError, match=message):
        sp.kendall_pca(as_field(make_values(120, 2000), 20), 2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"solver": "fast"}, ValueError, "'exact' or 'sampled'; got 'fast'"),
        ({"tolerance": 0}, ValueError, "from 1e-06 to 0.5; got 0"),
        ({"tolerance": np.nan}, ValueError, "got nan"),
        ({"tolerance": "low"}, TypeError, "a number"),
        ({"n_nonzero": 13}, ValueError, "12 usable cells"),
        ({"prewhiten": True, "dim": ["lat", "time"]}, ValueError, "0 follow another"),
    ],
)
def test_bad_options_are_named(options, error, message):
    field = as_field(make_values(20, 12), 3)
    if "dim" in options:
        field = xr.DataArray(field.values.reshape(1, 20, 12), dims=field.dims)
    with pytest.raises(error, match=message):
        sp.kendall_pca(field, 2, **options)


@pytest.mark.parametrize("d", [30, 900])
def test_copies_of_two_series_hold_two_modes(d):
    field = as_field(np.tile(make_values(20, 2), d // 2), 3)
    assert sp.kendall_pca(field, 2).converged
    with pytest.raises(ValueError, match=r"n_modes=3 .* at most 2"):
        sp.kendall_pca(field, 3)
