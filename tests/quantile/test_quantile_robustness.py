"""What the fit resists, and what it does not depend on."""

import numpy as np
import pytest
import xarray as xr

import spatialpca as sp


@pytest.fixture
def rain(data):
    return sp.open_field(data / "cmap_western_us_monthly.nc", "precip").load()


@pytest.mark.parametrize(("noise", "most"), [("t2", 0.3), ("cauchy", 0.4), ("lognormal", 0.3)])
def test_recovers_modes_that_pca_loses(planted, sine, noise, most):
    field, modes = planted(noise)
    assert sine(sp.quantile_pca(field, 3).eofs, modes) < most
    assert sine(np.linalg.svd(field - field.mean("time"), full_matrices=False)[2][:3], modes) > 0.8


def test_costs_little_under_gaussian_noise(planted, sine):
    field, modes = planted("gaussian")
    result, plain = sp.quantile_pca(field, 3), sp.pca(field, 3)
    assert sine(result.eofs, modes) < 1.15 * sine(plain.eofs, modes)
    assert abs(result.variance_fraction.sum() - plain.variance_fraction.sum()) < 0.03


def test_white_noise_is_not_explained():
    noise = xr.DataArray(np.random.default_rng(0).standard_normal((40, 400)), dims=("time", "cell"))
    ours = sp.quantile_pca(noise, 4).variance_fraction.sum()
    assert abs(ours - sp.pca(noise, 4).variance_fraction.sum()) < 0.03


@pytest.mark.parametrize("share", [0.0, 0.15])
def test_exact_low_rank_is_recovered_from_gross_errors(planted, sine, share):
    modes, rng = planted()[1], np.random.default_rng(1)
    values = rng.standard_normal((100, 3)) * 25 @ modes
    values += (rng.random(values.shape) < share) * rng.normal(0, 30, values.shape)
    result = sp.quantile_pca(xr.DataArray(values, dims=("time", "cell")), 3)
    assert result.converged
    assert sine(result.eofs, modes) < 1e-3


def test_automatic_smoothing_follows_the_noise(planted, sine):
    field, modes = planted("bimodal")
    result = sp.quantile_pca(field, 3, smoothing="auto")
    assert sine(result.eofs, modes) < 1.1 * sine(sp.pca(field, 3).eofs, modes)
    assert sp.quantile_pca(planted("cauchy")[0], 3, smoothing="auto").parameters["smoothing"] == 0.5


def test_trimming_leaves_out_shifted_samples(planted, sine):
    field, modes = planted("gaussian")
    shifted = np.arange(100) % 10 == 0
    field[shifted] += 5 * np.random.default_rng(1).standard_normal(600)
    result = sp.quantile_pca(field, 3, trim=0.25)
    assert sine(result.eofs, modes) < 0.3
    assert sine(result.regression_maps, modes) < 0.3
    assert result["trimmed"][shifted].all()
    assert result["trimmed"].sum() <= 13
    assert result["sample_outlier_score"][shifted].min() > 3


@pytest.mark.parametrize("wild", [-999.0, 1e20])
@pytest.mark.parametrize("anomalous", [False, True])
def test_one_fill_value_moves_nothing(rain, wild, anomalous):
    spoiled = rain.copy()
    spoiled[100, 3, 4] = wild
    if anomalous:
        rain, spoiled = sp.anomalies(rain), sp.anomalies(spoiled)
    clean, result = sp.quantile_pca(rain, 3), sp.quantile_pca(spoiled, 3)
    np.testing.assert_allclose(result.eofs, clean.eofs, atol=0.01)
    np.testing.assert_allclose(result.variance_fraction, clean.variance_fraction, atol=0.003)
    np.testing.assert_allclose(result.regression_maps, clean.regression_maps, atol=0.05)
    assert result["sample_outlier_score"].values.argmax() == 100
    assert result["cell_outlier_score"].values.argmax() == 3 * 12 + 4


def test_a_fill_value_in_a_desert_moves_nothing(planted):
    field = planted()[0].astype(np.float32)
    field[:, :200], field[:, 200:300] = 0, 271.35
    clean = sp.quantile_pca(field, 3)
    field[7, 7] = 1e20
    result = sp.quantile_pca(field, 3)
    assert not clean.eofs[:, :300].any()
    np.testing.assert_allclose(result.eofs, clean.eofs, atol=1e-3)


def test_projection_resists_outliers_and_gaps(planted):
    field = planted("gaussian")[0]
    result, rng = sp.quantile_pca(field, 3), np.random.default_rng(1)
    spoiled = field + (rng.random(field.shape) < 0.05) * rng.normal(0, 40, field.shape)
    spoiled[0, 0], spoiled[1, :60] = 1e20, np.nan
    assert abs(result.project(spoiled) - result.pcs).max() < 0.2 * result.pcs.std("time").min()


def test_projection_follows_a_sample_far_stronger_than_any_seen(planted):
    result = sp.quantile_pca(planted("gaussian")[0], 3)
    strong = 10 * result.pcs[:5]
    np.testing.assert_allclose(result.project(result.reconstruct(pcs=strong)), strong, rtol=2e-3)


def test_a_whole_map_of_fill_values_is_a_missing_sample(planted):
    field = planted("gaussian")[0]
    clean = sp.quantile_pca(field[1:], 3)
    field[0] = -999
    with pytest.warns(UserWarning, match="1 of 100 samples get no scores"):
        result = sp.quantile_pca(field, 3)
    with pytest.warns(UserWarning, match="1 of 100 samples get no scores"):
        np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-4)
    np.testing.assert_allclose(result.eofs, clean.eofs, atol=1e-3)
    np.testing.assert_allclose(result.variance_fraction, clean.variance_fraction, atol=1e-3)


def test_gaps_are_filled_and_a_nearly_empty_sample_is_harmless(planted, sine):
    field, modes = planted("gaussian")
    gaps = np.random.default_rng(1).random(field.shape) < 0.2
    gaps[0] = np.arange(600) > 1
    gappy = field.where(~gaps)
    result = sp.quantile_pca(gappy, 3)
    assert result.converged
    assert sine(result.eofs, modes) < 0.3
    assert (field - result.reconstruct()).values[1:][gaps[1:]].std() < 1.06  # the noise's is 1
    np.testing.assert_allclose(result.project(gappy), result.pcs, atol=2e-3)


@pytest.mark.parametrize("how", ["anomalies", "detrended", "groupby"])
def test_no_pc_follows_the_calendar(how):
    rng = np.random.default_rng(0)
    time = xr.date_range("1980-01-01", periods=360, freq="MS")
    wet = 0.45 + 0.4 * np.cos(2 * np.pi * time.month.values / 12)[:, None]
    values = (rng.random((360, 200)) < wet) * rng.gamma(0.8, 5, (360, 200))
    rain = xr.DataArray(values, {"time": time}, ("time", "cell"))
    if how == "groupby":
        field = rain.groupby("time.month") - rain.groupby("time.month").mean()
    else:
        field = sp.anomalies(rain, detrend=how == "detrended")
    result = sp.quantile_pca(field, 3)
    pcs = result.pcs
    assert (pcs.groupby("time.month").mean().var("month") < 0.05 * pcs.var("time")).all()
    assert (abs(xr.corr(pcs, xr.DataArray(np.arange(360), dims="time"), "time")) < 0.3).all()
    assert result.variance_fraction[0] < 0.03


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-9)])
def test_units_order_and_blocks_do_not_matter(rain, in_blocks, dtype, tolerance):
    field = sp.anomalies(rain).astype(dtype)
    whole = sp.quantile_pca(field, 3)
    others = [sp.quantile_pca(f, 3) for f in (field * 1e-9, field.transpose("lon", "time", "lat"))]
    in_blocks()
    others.append(sp.quantile_pca(field.chunk(time=200, lon=5), 3))
    for other in others:
        assert abs(other.eofs - whole.eofs).max() < tolerance
        assert abs(other["weights"] - whole["weights"]).max() < 10 * tolerance
    assert abs(whole.project(field) - whole.pcs).max() < 1e-5 * whole.pcs.std()


def test_cells_without_area_are_fitted_but_have_no_say(planted):
    field = planted("gaussian")[0]
    area = xr.DataArray(np.arange(600) >= 50, dims="cell").astype(float)
    result = sp.quantile_pca(field, 3, area=area)
    np.testing.assert_allclose(
        result.eofs[:, 50:], sp.quantile_pca(field[:, 50:], 3).eofs, atol=1e-8
    )
    assert (field - result.reconstruct())[:, :50].std() < 1.02


REAL_FILES = [
    ("cmap_global_climatology.nc", "precip"),
    ("gpcp_global_daily_2011-06.nc", "precip"),
    ("gpcp_australia_monthly.nc", "precip"),
    ("asia_jaso_precipitation.nc", "prate"),
    ("gpcc_africa_monthly.nc", "precip"),
    ("ersst_global_monthly.nc", "sst"),
    ("era5_valid_time.nc", "tp"),
    ("era5_expver_dimension.nc", "tp"),
    ("cesm_curvilinear_sst.nc", "SST"),
    ("canesm2_daily_noleap.nc", "pr"),
    ("ahccd_stations.nc", "pr"),
    ("hgt_months_since.nc", "HGT"),
]


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(("name", "variable"), REAL_FILES)
def test_real_files_converge(data, name, variable):
    field = sp.open_field(data / name, variable).load()
    result = sp.quantile_pca(field, 2 if "stations" in name else 4)
    assert result.converged
    assert abs(result.project(field) - result.pcs).max() < 1e-4 * result.pcs.std()
