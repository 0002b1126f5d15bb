"""The three methods on a synthetic field, beside its true modes."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure

import spatialpca as sp

from ..experiments.synthetic import rain_like
from .job import Job, analyse, draw, picture, write_analysis, write_files

LABELS = {"pca": "PCA", "kendall": "Kendall", "quantile": "Quantile"}


def run_demo(out: Path, seed: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    field, truth = rain_like(seed)
    click.echo("Synthetic rain: skewed, partly dry, with local storms and three known modes.")
    click.echo("Congruence of each fitted mode with the true one (1 is perfect):")
    columns: dict[str, Any] = {"Truth": truth}
    for method, label in LABELS.items():
        job = Job((), {"method": method, "modes": truth.sizes["mode"]})
        analysis = analyse(job, field)
        write_analysis(analysis, out / method)
        write_files(draw(job, analysis), out / method)
        columns[label] = result = analysis.result
        agreement = np.abs(np.diag(sp.congruence(result, truth)))
        click.echo(f"  {label:<9}{'  '.join(f'{value:.3f}' for value in agreement)}")
    title = "Synthetic rain (not observations): the true modes, and what each method finds"
    limit = float(f"{1.5 * float(abs(truth).max()):.1g}")  # one storm's mode would set the scale
    figure = sp.plot_comparison(columns, title=title, limit=limit, cmap="BrBG", figure=Figure())
    write_files({"demo.png": picture(figure, "png")}, out)
    click.echo(f"Wrote {out / 'demo.png'}, and each method's result in a folder beside it.")
