import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up import fit, monthly_anomalies, planted

import spatialpca as sp

CHANGES = {
    "flipped latitude": lambda field: field[:, ::-1],
    "other longitudes": lambda f: f.assign_coords(lon=(f.lon + 180) % 360 - 180).sortby("lon"),
    "rounded coordinates": lambda field: field.assign_coords(lat=field.lat + 1e-6),
    "transposed and lazy": lambda field: field.transpose("lon", "lat", "time").chunk(lon=5),
    "a Dataset": lambda field: field.to_dataset(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_untidy_field_gets_the_same_scores_under_its_own_dates(method, change):
    field = planted()
    result = fit(method, field)
    later = field[:24].assign_coords(time=pd.date_range("2050", periods=24, freq="MS"))
    scores = result.project(CHANGES[change](later))
    np.testing.assert_allclose(scores, result.pcs[:24], atol=1e-4)
    np.testing.assert_array_equal(scores.time, later.time)


def test_a_single_map_of_anomalies(method):
    field = monthly_anomalies(planted())
    result = fit(method, field)
    scores = result.project(field[7])
    assert (scores.dims, scores.time) == (("mode",), field.time[7])
    np.testing.assert_allclose(scores, result.pcs[7], atol=1e-4)
    np.testing.assert_allclose(result.reconstruct(pcs=scores), result.reconstruct()[7], atol=1e-3)


def test_a_new_gap_barely_moves_the_scores(method):
    field = planted()
    result = fit(method, field)
    holed = field.copy()
    holed[:, :3] = np.nan
    assert ((result.project(holed) - result.pcs).std("time") < 0.15 * result.pcs.std("time")).all()


def test_a_different_grid_is_an_error(method):
    field = planted()
    result = fit(method, field)
    for other in (field[:, 1:], field.assign_coords(lon=field.lon + 1), field[:, 0]):
        with pytest.raises(ValueError, match="different grid"):
            result.project(other)


def test_a_month_that_the_fit_never_saw_is_an_error():
    field = monthly_anomalies(planted(n=240))
    result = sp.kendall_pca(field.sel(time=field.time.dt.month < 4), 2)
    with pytest.raises(ValueError, match="by month, and had none like time=1980-04-01"):
        result.project(field)


def test_a_dataset_needs_the_fitted_variables():
    result = sp.pca(xr.Dataset({"a": planted(), "b": planted(seed=1)}), 2)
    with pytest.raises(ValueError, match=r"\['a', 'b'\]"):
        result.project(planted())
