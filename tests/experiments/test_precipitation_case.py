import numpy as np
import pandas as pd
import pytest

import spatialpca as sp
from spatialpca.cli import main
from spatialpca.experiments import precipitation


def pca_errors(training, judged, lat):
    """Area-weighted RMSE from one to four modes, by dense algebra."""
    root = np.sqrt(np.cos(np.radians(lat)))[:, None]
    root = root / np.sqrt(np.mean(root**2))
    mean = training.mean(axis=0)
    training, judged = (((x - mean) * root).reshape(len(x), -1) for x in (training, judged))
    eofs = np.linalg.svd(training, full_matrices=False)[2]
    return [np.sqrt(np.mean((judged - judged @ eofs[:k].T @ eofs[:k]) ** 2)) for k in range(1, 5)]


def test_the_papers_case_from_a_daily_archive(archive, tmp_path):
    assert main(["experiment", "precipitation", "--out", str(tmp_path / "out")]) == 0
    fetched = [path for path in archive.served if path.endswith(".nc")]
    assert len(set(fetched)) == 12 * 31  # the Augusts alone
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        f"precipitation_{place}_{kind}.png"
        for place in ("east-asia", "all")
        for kind in ("densities", "errors", "maps")
    }
    table = pd.read_csv(tmp_path / "out" / "precipitation.csv")
    assert table.groupby("region")["cells"].first().to_dict() == {"all": 625, "east-asia": 441}
    assert len(table) == 2 * 3 * 4
    assert table.notna().all(axis=None)

    box = archive.daily.sel(lat=slice(30, 50), lon=slice(120, 140))
    peak = box[box.time.dt.month == 8].values.astype(float).reshape(12, 31, 21, 21).max(axis=1)
    assert peak.max() > 100  # beyond the files' valid range
    lat, found = box.lat.values, table.query("region == 'east-asia' and method == 'pca'")
    np.testing.assert_allclose(found["training_rmse"], pca_errors(peak, peak, lat), 1e-4)
    by_year = [pca_errors(np.delete(peak, y, axis=0), peak[[y]], lat) for y in range(12)]
    np.testing.assert_allclose(found["held_out_rmse"], np.mean(np.square(by_year), 0) ** 0.5, 1e-4)


def test_another_source_region_and_season_are_named_for_what_they_are(data):
    path = data / "cmap_western_us_monthly.nc"
    report = precipitation(path, lat=(35, 45), time=(1990, 2005), months="DJF", how="mean")
    table = report.tables["precipitation"]
    assert (table["samples"] == 15).all()
    assert (table["cells"] == 4 * 12).all()
    training = table.pivot(index="n_modes", columns="method", values="training_rmse")
    assert (training["pca"] < training["quantile"]).all()  # Eckart and Young
    title = report.figures["precipitation_box_errors"].get_suptitle()
    assert title == f"{path.name}\nDJF mean, lat 35 to 45, 1991 to 2005"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "atlantis"}, "no region 'atlantis'"),
        ({"region": "tropics", "lat": (0, 10)}, "not both"),
        ({"months": "13"}, "months must be"),
        ({"time": (2008, 1997)}, "2008"),
        ({"source": "cmap-monthly", "how": "mean"}, "needs the months"),
    ],
)
def test_a_mistake_is_named_before_any_download(archive, options, message):
    with pytest.raises(ValueError, match=message):
        precipitation(**options)
    assert not archive.served


def test_too_few_years_are_refused(tmp_path):
    sp.experiments.rain_like(years=3).field.to_netcdf(tmp_path / "short.nc")
    with pytest.raises(ValueError, match=r"at least 6 samples.*got 3"):
        precipitation(tmp_path / "short.nc", months=8)


def test_a_field_too_large_to_hold_is_refused(tmp_path):
    sp.experiments.rain_like().field.to_netcdf(tmp_path / "long.nc")
    with sp.set_options(memory="4MB"), pytest.raises(MemoryError, match="choose a season"):
        precipitation(tmp_path / "long.nc")
