"""The held-out comparison of the methods."""

import numpy as np
import pytest
import xarray as xr

import spatialpca as sp


def test_held_out_samples_equal_dense_algebra(planted):
    field = planted("gaussian", n=40, d=60)[0].assign_attrs(units="mm")
    area = np.linspace(0.2, 1, 60)
    table = sp.reconstruction_error(
        field, 2, methods="pca", folds=4, level=0.8, area=xr.DataArray(area, dims="cell")
    )
    left = np.empty((2, 40, 60))
    for rows in np.split(np.arange(40), 4):
        train = np.delete(field.values, rows, axis=0)
        modes = np.linalg.svd((train - train.mean(axis=0)) * np.sqrt(area))[2]
        held = (field.values[rows] - train.mean(axis=0)) * np.sqrt(area)
        for k in (1, 2):
            left[k - 1, rows] = (held - held @ modes[:k].T @ modes[:k]) / np.sqrt(area)

    def mean(values):
        return np.average(values.mean(axis=1), axis=1, weights=area)

    np.testing.assert_allclose(table.rmse.sel(analysis="pca"), np.sqrt(mean(left**2)))
    np.testing.assert_allclose(table.mae.sel(analysis="pca"), mean(np.abs(left)))
    np.testing.assert_allclose(table.check_loss[0], mean(left * (0.8 - (left < 0))))
    assert table.rmse.attrs["units"] == "mm"


def test_held_out_values_show_the_true_rank(planted):
    field = planted("t2", n=60, d=150)[0]
    table = sp.reconstruction_error(field, 4, methods=["quantile"], holdout="values", folds=4)
    assert table.mae.idxmin("n_modes").item() == 3


def test_on_the_training_data_pca_has_the_least_rmse_but_not_mae(planted):
    field = planted("gaussian", n=40, d=100)[0]
    field[:, 0] = 3.0  # the Kendall fit leaves this cell out
    table = sp.reconstruction_error(field, 3, holdout=None)
    assert table.rmse.shape == (3, 3)
    assert (table.rmse.idxmin("analysis") == "pca").all()
    assert (table.mae.sel(analysis="quantile") < table.mae.sel(analysis="pca")).all()


@pytest.mark.parametrize("holdout", ["samples", "values"])
def test_chunks_and_order_do_not_matter(planted, holdout):
    field = xr.DataArray(planted(n=30, d=60)[0].values.reshape(30, 6, 10), dims=("time", "y", "x"))
    options = {"methods": "quantile", "holdout": holdout, "folds": 3}
    other = sp.reconstruction_error(field.transpose("x", "time", "y").chunk(time=16), 1, **options)
    xr.testing.assert_allclose(other, sp.reconstruction_error(field, 1, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["svd"]}, "some of pca, kendall, quantile"),
        ({"holdout": "cells"}, "'samples', 'values' or None"),
        ({"folds": 11}, "to the 10 samples"),
        ({"options": {"smoothing": 1}}, "keyed by the methods"),
    ],
)
def test_bad_arguments_are_named(planted, options, message):
    with pytest.raises(ValueError, match=message):
        sp.reconstruction_error(planted(n=10, d=20)[0], 2, **options)
