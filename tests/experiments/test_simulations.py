import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import confusion_matrix

import spatialpca as sp
from spatialpca.cli import main
from spatialpca.experiments import copula, run_experiment
from spatialpca.experiments.runs import repeat, summarise

pytestmark = pytest.mark.filterwarnings("error:one value dominates")


@pytest.fixture(scope="module")
def coca(tmp_path_factory):
    out = tmp_path_factory.mktemp("coca")
    return run_experiment("coca", out, runs=6), out


def test_rates_equal_those_of_a_confusion_matrix():
    chosen, support = np.random.default_rng(0).random((2, 100)) < 0.3
    shares = confusion_matrix(support, chosen, normalize="true")
    np.testing.assert_allclose(copula.support_rates(chosen, support), [shares[0, 1], shares[1, 0]])


def test_the_oracle_takes_each_paths_lowest_sum():
    rates = np.array([[[0, 50], [10, 10], [40, 0]], [[0, 5], [5, 0], [9, 9]]])
    assert copula.oracle_rates(rates).tolist() == [[10, 10], [0, 5]]


def test_a_summary_labels_the_mean_and_deviation_over_runs():
    values = np.random.default_rng(0).random((5, 2, 3, 2))
    table = summarise(values, {"a": ["x", "y"], "b": [1, 2, 3]}, ["p", "q"])
    row = table.set_index(["a", "b"]).loc["y", 2]
    np.testing.assert_allclose(
        row[["q", "q_sd"]], [values[:, 1, 1, 1].mean(), values[:, 1, 1, 1].std(ddof=1)]
    )


def test_coca_writes_its_tables_beside_the_papers(coca):
    _, out = coca
    names = {"coca.csv", "coca_roc.csv", "coca_rate.csv", "coca_roc.png", "coca_rate.png"}
    assert {path.name for path in out.iterdir()} == names
    table = pd.read_csv(out / "coca.csv").set_index(["rho", "scheme", "method"])
    assert len(table) == 36
    assert table.loc[("0.6", "transformed", "pearson"), "paper_fnr"] == 16.9
    assert table["paper_fpr"].notna().sum() == 20


def test_coca_shows_what_ranks_and_prewhitening_are_for(coca):
    table = coca[0].tables["coca"].set_index(["scheme", "method", "rho"]).sort_index()
    errors = (table["fpr"] + table["fnr"])["transformed"]
    assert errors["kendall", "0.0"] < 3
    assert errors["pearson"][:"0.4"].sum() > errors["kendall"][:"0.4"].sum()
    assert errors["kendall", "0.8"] > 25
    assert table.loc[("transformed", "prewhitened kendall", "0.8"), "fpr"] <= 3
    assert table.loc[("transformed", "prewhitened kendall", "0.8"), "fnr"] <= 2
    assert errors["prewhitened kendall", "mixed"] > 25


def test_roc_curves_count_every_chosen_cell_and_the_error_falls_with_n(coca):
    roc, rate = coca[0].tables["coca_roc"], coca[0].tables["coca_rate"]
    np.testing.assert_allclose(0.9 * roc["fpr"] + 0.1 * (100 - roc["fnr"]), roc["n_nonzero"])
    sine = rate.pivot(index="n", columns="dependence", values="sine")
    assert (sine.loc[1600] < sine.loc[50] / 2).all()


def test_runs_depend_on_the_seed_and_not_on_the_workers(cluster):
    here = repeat(copula._path_rates, 2, 7, "")
    with Client(cluster):
        there = repeat(copula._path_rates, 3, 7, "")
    np.testing.assert_array_equal(here, there[:2])
    assert not np.array_equal(here[0], here[1])
    assert not np.array_equal(here[:1], repeat(copula._path_rates, 1, 8, ""))


def test_the_quantile_command_tabulates_the_public_fits(tmp_path, capsys):
    assert (
        main(["experiment", "quantile", "--runs", "1", "--seed", "5", "--out", str(tmp_path)]) == 0
    )
    assert "quantile.png" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "quantile.csv").set_index(["noise", "method"])
    assert len(table) == 24

    field, modes = sp.experiments.noisy_patches((5, 0), n_samples=150)
    values, truth = field.values.reshape(150, -1), modes.values.reshape(3, -1)
    values = values - values[:100].mean(axis=0)
    eofs = np.linalg.svd(values[:100], full_matrices=False)[2][:3]
    left = values[100:] - values[100:] @ eofs.T @ eofs
    sine = np.linalg.norm(truth - truth @ eofs.T @ eofs, 2)
    found = table.loc[("gaussian", "pca"), ["subspace_error", "rmse", "mae"]]
    np.testing.assert_allclose(found, [sine, np.sqrt((left**2).mean()), abs(left).mean()], 1e-4)

    contaminated = table.loc["contaminated"]
    for measure in ("subspace_error", "signal_error"):
        assert contaminated.loc["quantile", measure] < 0.7 * contaminated.loc["pca", measure]
    assert contaminated.loc["penalized quantile", "fpr"] < 10


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cocoa", {}, "one of coca, quantile, precipitation"),
        ("coca", {"runs": 0}, "runs must be at least 1"),
        ("coca", {"runs": 10**9}, "from 1 to 10000"),
        ("quantile", {"seed": -1}, "seed must be at least 0"),
        ("coca", {"region": "tropics"}, "region is an option of precipitation"),
    ],
)
def test_bad_requests_are_refused(name, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run_experiment(name, tmp_path, **options)
