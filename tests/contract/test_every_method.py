"""What holds for every method, on NumPy, on Dask and on a cluster."""

import gc
import weakref

import dask
import numpy as np
import pytest
import xarray as xr
from made_up import assert_same_modes, fit, flat, planted, signed, with_gaps

import spatialpca as sp


@pytest.fixture(params=["numpy", "dask", "cluster"])
def field(request):
    field = planted()
    field[:, 0, :] = field[:, 4, 5] = np.nan  # land, with one whole row
    if request.param == "cluster":
        request.getfixturevalue("client")
    return field if request.param == "numpy" else field.chunk(time=25, lat=4, lon=7)


def test_the_contract(method, field, tmp_path):
    result = fit(method, field)
    assert result.converged
    assert result.eofs.dims == ("mode", "lat", "lon")
    assert result.pcs.dims == ("time", "mode")
    assert list(result.eofs.mode) == [1, 2, 3]
    np.testing.assert_array_equal(result.eofs[0].isnull(), field[0].isnull())
    eofs = flat(result.eofs)
    np.testing.assert_allclose(eofs @ eofs.T, np.eye(3), atol=1e-6)
    np.testing.assert_array_equal(eofs, signed(eofs))
    assert (result.variance_fraction > 0).all()
    assert 0.6 < result.variance_fraction.sum() <= 1
    assert (np.diff(result.eigenvalues) < 0).all()
    assert result.parameters["left_out"]["masked"] == 13

    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-5)
    rebuilt = result.reconstruct()
    assert (rebuilt.dims, rebuilt.name, rebuilt.units) == (field.dims, "rain", "mm/day")
    assert (rebuilt - field).std() < 0.65 < (result.reconstruct(n_modes=1) - field).std()
    np.testing.assert_allclose(result.residuals(field), field - rebuilt, atol=1e-4)

    loaded = field.compute()
    assert result.regression_maps.units == "mm/day"
    correlations = xr.corr(result.pcs, loaded, "time")
    np.testing.assert_allclose(result.correlation_maps, correlations, atol=0.04)
    slopes = correlations * loaded.std("time", ddof=1)
    np.testing.assert_allclose(result.regression_maps, slopes, atol=0.03 * float(abs(slopes).max()))

    with dask.config.set(scheduler="synchronous"):
        assert_same_modes(result, fit(method, loaded))
    result.save(tmp_path / "eofs.nc")
    xr.testing.assert_identical(
        sp.load_result(tmp_path / "eofs.nc").to_dataset(), result.to_dataset()
    )


@pytest.mark.parametrize("chunks", [{"time": 1}, {"lon": 1}, {"time": 50, "lat": 2, "lon": 30}])
@pytest.mark.parametrize("gaps", [0, 0.03])
def test_many_blocks_in_scratch_give_the_same_answer(method, chunks, gaps, tmp_path):
    field = with_gaps(planted(n=60, ny=30, nx=40), gaps)
    expected = fit(method, field)
    with sp.set_options(memory="1MB", scratch=tmp_path):
        result = fit(method, field.chunk(chunks))
        lazy = result.reconstruct()
        assert lazy.chunks is not None
        np.testing.assert_allclose(result.project(field.chunk(chunks)), result.pcs, atol=1e-4)
    assert_same_modes(result, expected)
    np.testing.assert_allclose(lazy, result.reconstruct(), rtol=1e-10)
    assert not list(tmp_path.iterdir())


def test_dimension_order_does_not_matter(method):
    field = planted()
    result = fit(method, field.transpose("lon", "time", "lat"))
    assert result.eofs.dims == ("mode", "lon", "lat")
    assert_same_modes(result, fit(method, field))


@pytest.mark.parametrize(
    ("name", "options"),
    [("pca", {}), ("pca", {"standardize": True}), ("kendall", {}), ("quantile", {})],
)
def test_units_do_not_matter(name, options):
    field = planted()
    result, expected = fit(name, field * 1e-9, **options), fit(name, field, **options)
    assert_same_modes(result, expected, eigenvalues=False)
    np.testing.assert_allclose(result.regression_maps * 1e9, expected.regression_maps, atol=1e-4)


def test_a_result_is_immutable_and_lets_its_input_go(method):
    values = planted().values.copy()
    field = planted().copy(data=values)
    result = fit(method, field)
    before = result.to_dataset()
    for name in ("eofs", "pcs", "eigenvalues", "regression_maps", "correlation_maps"):
        array = getattr(result, name)
        array *= 0
        array.attrs["units"] = "changed"
        with pytest.raises(AttributeError):
            setattr(result, name, array)
    result.parameters["left_out"].clear()
    field.lat.attrs["units"] = "changed"
    xr.testing.assert_identical(result.to_dataset(), before)
    assert result.parameters["left_out"]["masked"] == 0
    watched = weakref.ref(values)
    del field, values
    gc.collect()
    assert watched() is None


def test_a_fit_leaves_its_input_as_it_was(method):
    field = with_gaps(planted(), 0.02)
    before = field.copy(deep=True)
    fit(method, field).project(field)
    xr.testing.assert_identical(field, before)


def test_members_and_time_as_samples_with_levels_as_space(method):
    series = planted()
    levels = xr.concat([series, 2 * planted(seed=1)], "level").assign_coords(level=[850, 500])
    members = xr.concat(
        [levels[:, :48], levels[:, 48:].assign_coords(time=series.time[:48])], "run"
    )
    result = fit(method, members.chunk(run=1, time=20), dim=["time", "run"])
    expected = fit(method, levels)
    assert result.pcs.dims == ("run", "time", "mode")
    assert result.eofs.dims == ("mode", "level", "lat", "lon")
    np.testing.assert_allclose(result.eofs, expected.eofs, atol=1e-5)
    np.testing.assert_allclose(result.pcs.values.reshape(96, 3), expected.pcs, atol=1e-3)
    np.testing.assert_allclose(result.project(members), result.pcs, atol=1e-4)
    assert result.reconstruct().sizes == members.sizes


def test_several_variables_are_analysed_on_one_scale(method, tmp_path):
    rain = planted()
    wind = planted(ny=5, nx=6, noise=0.7).rename(lat="y", lon="x").assign_attrs(units="m/s")
    fields = xr.Dataset({"rain": rain, "wind": wind})
    result = fit(method, fields)
    rescaled = fit(method, xr.Dataset({"wind": wind * 1e6, "rain": rain * 1e-5}))
    xr.testing.assert_allclose(result.eofs, rescaled.eofs, atol=1e-5)
    assert result.eofs.wind.dims == ("mode", "y", "x")
    assert result.regression_maps.wind.units == "m/s"
    np.testing.assert_allclose(
        rescaled.regression_maps.wind / 1e6, result.regression_maps.wind, atol=1e-4
    )
    result.save(tmp_path / "both.nc")
    loaded = sp.load_result(tmp_path / "both.nc")
    np.testing.assert_allclose(loaded.project(fields), result.pcs, atol=1e-4)
    errors = (loaded.reconstruct() - fields).std()
    assert errors.rain < 0.65
    assert errors.wind < 0.85
    np.testing.assert_allclose(
        loaded.rotate().reconstruct().wind, result.reconstruct().wind, atol=1e-6
    )


def test_areas_weigh_as_repeated_cells_do(method):
    field = planted().stack(cell=["lat", "lon"]).drop_vars(["cell", "lat", "lon"])
    counts = np.arange(108) % 2 + 1
    result = fit(method, field, area=xr.DataArray(counts * 1e9, dims="cell"))
    repeated = fit(method, field.isel(cell=np.repeat(np.arange(108), counts)))
    for mode in (1, 2, 3):
        match = xr.corr(result.pcs.sel(mode=mode), repeated.pcs.sel(mode=mode))
        assert abs(match) > 0.9999
    np.testing.assert_allclose(result.eigenvalues * 2, repeated.eigenvalues, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_modes": 96}, ValueError, "at most 95"),
        ({"n_modes": 0}, ValueError, "at least 1"),
        ({"n_modes": 2.5}, TypeError, "whole number"),
        ({"dim": "year"}, ValueError, "'time', 'lat', 'lon'"),
        ({"dim": ["time", "lat", "lon"]}, ValueError, "no dimension for space"),
        ({"area": "cos"}, ValueError, "'auto', None or a DataArray"),
    ],
)
def test_bad_arguments_are_named(method, options, error, message):
    with pytest.raises(error, match=message):
        fit(method, planted(), **options)
