"""Han and Liu's simulation: sparse modes of dependent, non-Gaussian data."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import spatialpca as sp

from . import figures
from .generators import COCA_CELLS, Seed, nonparanormal
from .runs import Report, repeat, summarise

# Not 1: every single cell of a correlation matrix is an equally good mode.
COUNTS = np.array([*range(2, 16), 17, 20, 23, 26, 30, 35, 40, 50, 60, 80, 100])
PERSISTENCES = {str(rho): rho for rho in (0.0, 0.2, 0.4, 0.6, 0.8)} | {
    "mixed": np.where(np.arange(COCA_CELLS) < 80, 0.0, 0.95)
}
SCHEMES = ("gaussian", "transformed")
METHODS = ("pearson", "kendall", "prewhitened kendall")

# The paper's Table 1: FPR, its standard deviation, FNR and its standard deviation, in percent.
_PAPER_KENDALL = [
    (1.2, 0.52, 0.0, 0.00),
    (1.3, 0.69, 0.0, 0.00),
    (2.7, 1.06, 0.0, 0.20),
    (8.0, 1.92, 1.7, 1.39),
    (18.8, 4.17, 18.7, 5.52),
]
PAPER = {
    ("gaussian", "pearson"): [
        (1.1, 0.80, 0.0, 0.00),
        (1.8, 0.89, 0.0, 0.14),
        (4.4, 1.30, 0.2, 0.47),
        (10.3, 2.19, 2.8, 1.77),
        (20.2, 4.30, 20.8, 5.87),
    ],
    ("transformed", "pearson"): [
        (17.2, 3.60, 7.3, 3.72),
        (17.4, 3.42, 7.6, 3.66),
        (18.5, 3.56, 10.5, 4.52),
        (20.8, 4.40, 16.9, 5.70),
        (24.4, 4.93, 27.7, 6.38),
    ],
    ("gaussian", "kendall"): _PAPER_KENDALL,
    ("transformed", "kendall"): _PAPER_KENDALL,
}

SAMPLE_SIZES = (50, 100, 200, 400, 800, 1600)
DEPENDENCES: dict[str, dict] = {
    "independent": {},
    "m = 2": {"m": 2},
    "m = 5": {"m": 5},
    "AR(1), rho = 0.4": {"rho": 0.4},
    "AR(1), rho = 0.8": {"rho": 0.8},
}
RATE_COUNT = 20  # the theorems' R0: a bound on the support, not its size
RUNS_PER_RATE_RUN = 20


def coca(runs: int = 1000, seed: int = 0) -> Report:
    """Section 5 of Han and Liu (2013), with prewhitening, mixed persistence and the rate in n.

    The tables are ``coca`` (oracle rates in percent, beside the paper's), ``coca_roc`` and
    ``coca_rate``. The last has one run for every twenty of the others.
    """
    rates = 100 * repeat(_path_rates, runs, seed, "Sparse paths")
    levels = {"rho": list(PERSISTENCES), "scheme": SCHEMES, "method": METHODS}
    oracle = summarise(oracle_rates(rates), levels, ["fpr", "fnr"])
    roc = summarise(rates, levels | {"n_nonzero": COUNTS}, ["fpr", "fnr"])

    errors = repeat(_errors_against_n, -(-runs // RUNS_PER_RATE_RUN), seed, "Error against n")
    rate = summarise(errors, {"dependence": list(DEPENDENCES), "n": SAMPLE_SIZES}, ["sine"])
    rate["root_log_d_over_n"] = np.sqrt(np.log(COCA_CELLS) / rate["n"])
    return Report(
        {"coca": oracle.merge(_paper_table(), how="left"), "coca_roc": roc, "coca_rate": rate},
        {"coca_roc": figures.roc_curves(roc), "coca_rate": figures.error_against_n(rate)},
    )


def support_rates(chosen: np.ndarray, support: np.ndarray) -> np.ndarray:
    """(..., 2) false positive and false negative rates of (..., cell) boolean selections."""
    return np.stack([chosen[..., ~support].mean(-1), (~chosen[..., support]).mean(-1)], axis=-1)


def oracle_rates(rates: np.ndarray) -> np.ndarray:
    """From (..., count, 2) rates, each path's pair with the lowest sum; of equals, the first."""
    best = rates.sum(axis=-1).round(9).argmin(axis=-1)
    return np.take_along_axis(rates, best[..., None, None], axis=-2)[..., 0, :]


def _path_rates(seed: Seed) -> np.ndarray:
    """(rho, scheme, method, count, 2) rates of one run."""
    rates = []
    for rho in PERSISTENCES.values():
        gaussian, modes = nonparanormal(seed, rho=rho)
        bent = nonparanormal(seed, rho=rho, transformed=True).field
        # The schemes have the same ranks, so one Kendall fit serves both.
        ranked = [_supports(bent, method="kendall", prewhiten=flag) for flag in (False, True)]
        chosen = [
            [_supports(field, method="pca", standardize=True), *ranked]
            for field in (gaussian, bent)
        ]
        rates.append(support_rates(np.array(chosen), modes.values[0] != 0))
    return np.array(rates)


def _supports(field: xr.DataArray, **options: Any) -> np.ndarray:
    return sp.sparse_path(field, n_nonzero=COUNTS.tolist(), **options)["eofs"].values != 0


def _errors_against_n(seed: Seed) -> np.ndarray:
    cosines = []
    for dependence in DEPENDENCES.values():
        for n_samples in SAMPLE_SIZES:
            field, modes = nonparanormal(seed, n_samples=n_samples, transformed=True, **dependence)
            found = sp.sparse_path(field, n_nonzero=[RATE_COUNT], method="kendall")["eofs"]
            cosines.append(found.values[0] @ modes.values[0])
    return np.sqrt(1 - np.square(cosines))


def _paper_table() -> pd.DataFrame:
    names = ["rho", "scheme", "method", "paper_fpr", "paper_fpr_sd", "paper_fnr", "paper_fnr_sd"]
    rows = [
        (rho, *case, *printed)
        for case, column in PAPER.items()
        for rho, printed in zip(PERSISTENCES, column, strict=False)
    ]
    return pd.DataFrame(rows, columns=names)
