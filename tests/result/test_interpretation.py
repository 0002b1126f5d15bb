import numpy as np
import pytest
import scipy.signal
import xarray as xr
from made_up import METHODS, fit, flat, on_grid, planted, signed

import spatialpca as sp


@pytest.mark.parametrize("power", [1, 2, 4])
@pytest.mark.parametrize("count", [2, 6, 26])
def test_rotation_matches_xeofs(data, power, count):
    import xeofs

    field = sp.anomalies(sp.open_field(data / "gpcp_australia_monthly.nc")).compute().astype(float)
    model = xeofs.single.EOF(n_modes=count, use_coslat=True, solver="full").fit(field, "time")
    peer = xeofs.single.EOFRotator(n_modes=count, power=power, rtol=1e-13, max_iter=50000).fit(
        model
    )
    result = sp.pca(field, 30).rotate(count, power)
    assert result.converged
    assert np.abs(np.diag(sp.congruence(result, peer.components()))).min() > 0.999
    np.testing.assert_allclose(result.eigenvalues, peer.explained_variance(), rtol=2e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("power", [1, 3])
def test_a_rotated_result_projects_reconstructs_and_saves(method, power, tmp_path):
    field = planted()
    fitted = fit(method, field, 4)
    fitted.rotate(3, power).save(tmp_path / "rotated.nc")
    result = sp.load_result(tmp_path / "rotated.nc")
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-4)
    np.testing.assert_allclose(result.reconstruct(), fitted.reconstruct(3), atol=1e-6)
    np.testing.assert_allclose(result.variance_fraction.sum(), fitted.variance_fraction[:3].sum())
    np.testing.assert_allclose(
        result.correlation_maps, xr.corr(result.pcs, field, "time"), atol=0.04
    )
    eofs = flat(result.eofs)
    np.testing.assert_allclose((eofs**2).sum(axis=1), 1)
    np.testing.assert_array_equal(eofs, signed(eofs))
    assert (np.diff(result.eigenvalues) < 0).all()


@pytest.mark.parametrize(
    "make", [lambda f: sp.pca(f, 3).rotate(power=4), lambda f: sp.pca(f, 3, n_nonzero=40)]
)
def test_oblique_and_sparse_shares_are_what_each_mode_adds(make):
    field = planted()
    result = make(field)
    weights = np.cos(np.deg2rad(field.lat))
    left = [
        ((field - result.reconstruct(count)).var("time") * weights).sum() for count in (1, 2, 3)
    ]
    explained = 1 - np.array(left) / float((field.var("time") * weights).sum())
    np.testing.assert_allclose(result.variance_fraction.cumsum(), explained, rtol=1e-9)


def test_tools_say_where_they_have_no_meaning():
    sparse, rotated = sp.pca(planted(), 2, n_nonzero=9), sp.pca(planted(), 2).rotate()
    for call, message in [
        (sparse.rotate, "zeros"),
        (rotated.rotate, "already rotated"),
        (sparse.north_test, "sparse modes"),
        (rotated.north_test, "rotated modes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_north_errors_and_groups():
    rng = np.random.default_rng(0)
    series, maps = (np.linalg.qr(rng.standard_normal((size, 4)))[0] for size in (200, 30))
    values = (series * np.sqrt([10, 5, 4.8, 1])) @ maps.T
    north = sp.pca(on_grid(values.reshape(200, 5, 6)), 4, area=None).north_test(n_effective=200)
    np.testing.assert_allclose(north.error, north.eigenvalue * 0.1)
    assert north.group.values.tolist() == [1, 2, 2, 3]


def test_north_errors_match_the_spread_of_persistent_eigenvalues():
    rng = np.random.default_rng(1)
    tests = []
    for _ in range(150):
        values = scipy.signal.lfilter([1], [1, -0.7], rng.standard_normal((400, 2, 2)), axis=0)
        tests.append(sp.pca(on_grid(values * [[5, 1], [1, 1]]), 1).north_test())
    runs = xr.concat(tests, "run")
    assert float(runs.error.mean() / runs.eigenvalue.std()) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rotated", [False, True])
def test_orienting(method, rotated):
    field = planted()
    result = fit(method, field).rotate() if rotated else fit(method, field)
    at_point = result.orient(lat=16, lon=-61)
    assert (at_point.regression_maps.sel(lat=15, lon=300) > 0).all()
    box = result.orient(lat=(-30, 0), lon=(-30, 30)).regression_maps[:, :3, [11, 0, 1]]
    assert ((box * np.cos(np.deg2rad(box.lat))).sum(["lat", "lon"]) > 0).all()
    flipped = result.orient(2, index=-result.pcs.sel(mode=2)[20:50])
    np.testing.assert_array_equal(flipped.pcs, result.pcs * [1, -1, 1])
    np.testing.assert_allclose(flipped.project(field), flipped.pcs, atol=1e-4)
    np.testing.assert_allclose(flipped.reconstruct(), result.reconstruct())
    assert flipped.parameters["flipped_modes"] == [2]
    with pytest.raises(ValueError, match="either a place"):
        result.orient()


def test_unit_pcs_and_local_variance():
    field = planted()
    result = sp.pca(field, 3)
    np.testing.assert_allclose(result.unit_pcs.std("time", ddof=1), 1)
    share = result.reconstruct().var("time") / field.var("time")
    np.testing.assert_allclose(result.explained_variance_maps.sum("mode"), share)


def test_congruence_and_angles():
    result = sp.pca(planted(), 3)
    np.testing.assert_allclose(
        sp.congruence(result, sp.pca(planted()[:, ::-1], 3)), np.eye(3), atol=1e-9
    )
    assert sp.subspace_angles(result, result.rotate()).max() < 1e-4
    eofs = result.eofs.drop_vars("mode")
    tilted = xr.concat([eofs[0], eofs[1] * np.cos(np.pi / 6) + eofs[2] * np.sin(np.pi / 6)], "mode")
    np.testing.assert_allclose(sp.subspace_angles(result, tilted), [30, 0], atol=1e-4)


def test_orienting_by_an_index_matches_its_dates():
    result = sp.pca(planted(), 1)
    index = -result.pcs.sel(mode=1).to_series()
    mid_month = index.shift(14, "D")
    text = index.set_axis(index.index.strftime("%Y-%m"))
    noleap = index.to_xarray().convert_calendar("noleap").rename(time="T")
    forms = (index[::-1], index[12:], mid_month, index.to_period("M"), text[::-1], noleap)
    for form in (*forms, mid_month.to_xarray(), index.reset_index(drop=True)):
        assert result.orient(index=form).parameters["flipped_modes"] == [1]
    with pytest.raises(ValueError, match="shares 0 dates"):
        result.orient(index=index.shift(200, "MS"))
    winters = sp.pca(sp.seasonal(planted(), "DJF"), 1)
    index = -winters.pcs.sel(mode=1).to_series()
    by_year = index.set_axis(index.index.year)[1:]
    assert winters.orient(index=by_year).parameters["flipped_modes"] == [1]


def test_orienting_at_a_point_outside_the_field():
    result = sp.pca(planted()[:, :, :4], 1)
    result.orient(lat=65, lon=100)
    with pytest.raises(ValueError, match="outside the field"):
        result.orient(lat=0, lon=-120)


@pytest.mark.filterwarnings("error")
def test_projecting_other_units():
    field = planted()
    result = sp.pca(field, 1)
    result.project(field.assign_attrs(units="mm day-1"))
    with pytest.warns(UserWarning, match="'kg m-2 s-1', but the fit was in 'mm/day'"):
        result.project(field.assign_attrs(units="kg m-2 s-1"))
