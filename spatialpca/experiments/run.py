"""Running an experiment by name and writing its files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .copula import coca
from .noise import quantile
from .rain import precipitation
from .runs import Report

EXPERIMENTS: dict[str, Callable[..., Report]] = {
    "coca": coca,
    "quantile": quantile,
    "precipitation": precipitation,
}


def run_experiment(
    name: str,
    out: str | os.PathLike[str],
    *,
    runs: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> Report:
    """Run `coca`, `quantile` or `precipitation`, and write its CSV and PNG files to ``out``.

    ``runs`` and ``seed`` are for the two simulations, and ``options`` for `precipitation`.
    """
    if name not in EXPERIMENTS:
        raise ValueError(f"the experiment must be one of {', '.join(EXPERIMENTS)}; got {name!r}")
    repeats = {
        key: value for key, value in {"runs": runs, "seed": seed}.items() if value is not None
    }
    if name == "precipitation" and repeats:
        raise ValueError(
            f"{min(repeats)} is for the simulations; precipitation draws nothing at random"
        )
    if name != "precipitation" and options:
        raise ValueError(f"{min(options)} is an option of precipitation, not of {name}")
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)  # before the work, which may be long
    report = EXPERIMENTS[name](**repeats, **options)
    for stem, table in report.tables.items():
        table.to_csv(folder / f"{stem}.csv", index=False, float_format="%.6g")
    for stem, figure in report.figures.items():
        figure.savefig(folder / f"{stem}.png", dpi=100)
    return report
