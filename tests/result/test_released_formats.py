"""Results that were saved in each released format. Add files here; never change one."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import spatialpca as sp

FOLDER = Path(__file__).with_name("format1")


@pytest.mark.parametrize("name", ["pca", "kendall", "quantile", "rotated"])
def test_a_result_of_format_1_opens_whole(name, tmp_path):
    field = xr.load_dataarray(FOLDER / "synthetic_field.nc")
    saved = xr.load_dataset(FOLDER / f"{name}.nc")
    result = sp.load_result(FOLDER / f"{name}.nc")
    for variable in saved.data_vars:
        xr.testing.assert_equal(result.to_dataset()[variable], saved[variable])
    np.testing.assert_allclose(result.project(field), saved.pcs, atol=1e-3 * float(saved.pcs.std()))
    rebuilt = xr.load_dataset(FOLDER / "reconstructions.nc")[name]
    np.testing.assert_allclose(result.reconstruct(), rebuilt, atol=1e-4)
    assert result.converged
    result.save(tmp_path / "again.nc")
    xr.testing.assert_equal(sp.load_result(tmp_path / "again.nc").eofs, result.eofs)
