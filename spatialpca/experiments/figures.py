"""The experiments' charts, each drawn from its table."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..plot.page import literal

STYLES: dict[str, dict] = {
    "pearson": {"color": "#555555", "linestyle": "--"},
    "pca": {"color": "#555555", "linestyle": "--"},
    "kendall": {"color": "#0072B2"},
    "prewhitened kendall": {"color": "#009E73"},
    "quantile": {"color": "#D55E00"},
    "penalized quantile": {"color": "#E6B800"},
}


def roc_curves(roc: pd.DataFrame) -> Figure:
    """Han and Liu's Figure 1: a row for each scheme and a column for each rho."""
    title = "Support recovery along the sparse path (simulated; n = d = 100)"
    figure, axes = _grid(2, roc["rho"].nunique(), title, size=(1.9, 2.3), share=True)
    for row, (scheme, of_scheme) in zip(axes, roc.groupby("scheme", sort=False), strict=True):
        for ax, (rho, case) in zip(row, of_scheme.groupby("rho", sort=False), strict=True):
            for method, path in case.groupby("method", sort=False):
                ax.plot(path["fpr"], 100 - path["fnr"], label=method, **STYLES[str(method)])
            ax.set_title(f"rho = {rho}", fontsize="medium")
        row[0].set_ylabel(f"{scheme}\ntrue positive rate (%)")
    for ax in axes[-1]:
        ax.set_xlabel("false positive rate (%)")
    return _with_legend(figure)


def error_against_n(rate: pd.DataFrame) -> Figure:
    figure, axes = _grid(1, 1, "Error of the sparse Kendall mode (simulated)", size=(6, 4.2))
    ax = axes[0, 0]
    for dependence, case in rate.groupby("dependence", sort=False):
        ax.loglog(case["n"], case["sine"], "o-", label=dependence)
    ax.loglog(case["n"], case["root_log_d_over_n"], "k:", label=r"$\sqrt{\log d\,/\,n}$")
    ax.set_xticks(case["n"], case["n"])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="samples, n", ylabel="sine of the angle to the true mode")
    return _with_legend(figure, columns=3)


def under_noise(table: pd.DataFrame) -> Figure:
    """Bars of the mean, with one standard deviation over runs."""
    measures = {
        "subspace_error": "subspace error\n(sine of the largest angle)",
        "signal_error": "reconstruction error\n(relative to signal)",
        "support_found": "true cells among\nthe strongest (%)",
    }
    title = "Three planted modes under six kinds of noise (simulated)"
    figure, axes = _grid(len(measures), 1, title, size=(8, 2.2))
    for ax, (measure, label) in zip(axes[:, 0], measures.items(), strict=True):
        for place, (method, rows) in enumerate(table.groupby("method", sort=False)):
            x, colour = np.arange(len(rows)) + 0.2 * (place - 1.5), STYLES[str(method)]["color"]
            spread = rows[f"{measure}_sd"].fillna(0)
            ax.bar(x, rows[measure], 0.2, yerr=spread, color=colour, label=method)
        ax.set_xticks(range(len(rows)), rows["noise"])
        ax.set(ylabel=label, ylim=(0, None))
    return _with_legend(figure)


def densities(samples: dict[str, np.ndarray], label: str, title: str) -> Figure:
    """Lim and Oh's Figure 1: the distribution over cells of each of a few maps."""
    from scipy.stats import gaussian_kde

    figure, axes = _grid(1, len(samples), title, size=(2.4, 2.8))
    pooled = np.concatenate(list(samples.values()))
    x = np.linspace(pooled.min(), np.quantile(pooled, 0.998), 200)
    for ax, (name, values) in zip(axes[0], samples.items(), strict=True):
        ax.hist(values, x[::8], weights=_heights(values, x[8] - x[0]), color="#BBD5E8")
        if np.ptp(values) > 0:
            ax.plot(x, gaussian_kde(values)(x), color="#0072B2")
        ax.set(title=literal(name), xlabel=literal(label))
    axes[0, 0].set_ylabel("density")
    return figure


def _heights(values: np.ndarray, width: float) -> np.ndarray:
    """Weights for a density that counts the values beyond the last bin too."""
    return np.full(len(values), 1 / (len(values) * (width or 1)))


def reconstruction_errors(table: pd.DataFrame, units: str, title: str) -> Figure:
    """Lim and Oh's Figure 2, with held-out samples and absolute errors beside it."""
    panels = {
        "training_rmse": "RMSE, training",
        "held_out_rmse": "RMSE, held out",
        "training_mae": "MAE, training",
        "held_out_mae": "MAE, held out",
    }
    figure, axes = _grid(1, len(panels), title, size=(2.4, 3.2))
    for ax, (column, name) in zip(axes[0], panels.items(), strict=True):
        for method, rows in table.groupby("method", sort=False):
            ax.plot(rows["n_modes"], rows[column], marker="o", label=method, **STYLES[str(method)])
        ax.set(title=name, xlabel="modes", xticks=rows["n_modes"])
    axes[0, 0].set_ylabel(literal(units))
    return _with_legend(figure)


def _grid(
    rows: int, columns: int, title: str, size: tuple[float, float], share: bool = False
) -> tuple[Figure, np.ndarray]:
    figure = Figure((columns * size[0], rows * size[1]), layout="constrained")
    figure.suptitle(literal(title), wrap=True)
    return figure, figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share)


def _with_legend(figure: Figure, columns: int = 4) -> Figure:
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=columns, frameon=False)
    return figure
