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

    ``options`` are for `precipitation`. It draws nothing at random, so ``runs`` and ``seed``
    change only the two simulations.
    """
    if name not in EXPERIMENTS:
        raise ValueError(f"the experiment must be one of {', '.join(EXPERIMENTS)}; got {name!r}")
    if name != "precipitation":
        if options:
            raise ValueError(f"{min(options)} is an option of precipitation, not of {name}")
        options = {k: v for k, v in {"runs": runs, "seed": seed}.items() if v is not None}
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)  # before the work, which may be long
    report = EXPERIMENTS[name](**options)
    for stem, table in report.tables.items():
        table.to_csv(folder / f"{stem}.csv", index=False, float_format="%.6g")
    for stem, figure in report.figures.items():
        figure.savefig(folder / f"{stem}.png", dpi=100)
    return report
