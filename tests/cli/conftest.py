from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from spatialpca.cli import main


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: some words, then arguments that may hold spaces."""

    def run(words, *arguments):
        status = main([*words.split(), *map(str, arguments)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, errors=err.splitlines())

    return run


@pytest.fixture
def rain(tmp_path, monkeypatch):
    """Twelve years of a monthly field, which is also rain.nc in the working folder."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(144, 3)) @ rng.normal(size=(3, 48)) + rng.gamma(2, size=(144, 48))
    coords = {
        "time": xr.date_range("2000", periods=144, freq="MS"),
        "lat": np.arange(-25.0, 26, 10),
        "lon": np.arange(-35.0, 36, 10),
    }
    field = xr.DataArray(values.reshape(144, 6, 8), coords, name="rain", attrs={"units": "mm"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPATIALPCA_CATALOG", raising=False)
    field.to_netcdf("rain.nc")
    return field
