"""The command that reruns the papers' experiments."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .paths import catalog_option, out_option
from .resources import resource_options
from .settings import setting_option

SIMULATIONS = ("coca", "quantile")


def _simulations_on_processes(command: Callable[..., None]) -> Callable[..., None]:
    """A simulation's small fits hold the GIL, so by default it gets a process for each core."""

    @functools.wraps(command)
    def with_workers(**given: Any) -> None:
        if given["name"] in SIMULATIONS and not given["scheduler"] and not given["workers"]:
            from dask.system import CPU_COUNT

            workers = min(CPU_COUNT, given["runs"] or CPU_COUNT)
            given["workers"] = workers if workers > 1 else None
        command(**given)

    return with_workers


@click.command(short_help="Rerun an experiment of the two papers.")
@click.argument("name", type=click.Choice([*SIMULATIONS, "precipitation"]), metavar="NAME")
@out_option(required=True)
@click.option("--runs", type=click.IntRange(min=1), metavar="N", help="[coca 1000, quantile 100]")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Of a simulation [0].")
@click.option("--source", help="A catalog name, path or glob [gpcp-daily].")
@catalog_option
@click.option("--variable", metavar="NAME", help="The source's variable.")
@setting_option("region", help="A region of the catalog, or all.")
@setting_option("lat")
@setting_option("lon")
@setting_option("time")
@setting_option("months")
@setting_option("how", help="The season's statistic [max].")
@_simulations_on_processes
@resource_options
def experiment(name: str, out: Path, **given: Any) -> None:
    """Run the experiment NAME, and write CSV tables and PNG figures.

    \b
      coca           Han and Liu's simulation of sparse modes in dependent data
      quantile       four methods under six kinds of noise
      precipitation  Lim and Oh's August maxima, or another source, region and season

    The options from --source to --how belong to precipitation.
    """
    from ..experiments.run import run_experiment

    options = {key: value for key, value in given.items() if value is not None}
    report = run_experiment(name, out, **options)
    main = next(iter(report.tables.values()))
    brief = main[[column for column in main if not column.endswith("_sd")]]
    click.echo(brief.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
    names = [*(f"{stem}.csv" for stem in report.tables), *(f"{s}.png" for s in report.figures)]
    click.echo(f"Wrote {', '.join(names)} in {out}")
