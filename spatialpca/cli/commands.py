"""The commands. Each imports what it needs when it runs, so that ``--help`` answers at once."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from .. import __version__
from .experiment import experiment
from .messages import brief_warnings, cause_of, one_line, say, unwinding_on_signals
from .paths import catalog_option, out_option
from .resources import resource_options
from .settings import flag_of, setting_options


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="spatialpca")
@click.option("--traceback", is_flag=True, help="Show where an error arose.")
@click.pass_obj
def commands(shared: dict[str, bool], traceback: bool) -> None:
    """EOF maps from gridded climate fields: ordinary, Kendall's tau and composite quantile PCA."""
    shared["traceback"] = traceback


@commands.command(short_help="Analyse one field.")
@click.argument("source", nargs=-1, required=True)
@out_option(required=True)
@catalog_option
@setting_options
@resource_options
def run(source: tuple[str, ...], out: Path, catalog: str | None, **given: Any) -> None:
    """Analyse one field, and write eofs.nc, eofs.png and pcs.csv.

    SOURCE is one or more netCDF files, a glob, a Zarr store or a name from the catalog. The steps
    run in the order of the options below; defaults are in brackets.
    """
    from ..fields.catalog import open_catalog
    from . import job

    _refuse_stray_numbers(source)
    entries = open_catalog(catalog)
    wanted = job.Job(source, job.check_settings(given, entries, flag_of))
    field = job.select(wanted, job.open_source(wanted, entries))
    out.mkdir(parents=True, exist_ok=True)  # before the fit, which may be long
    analysis = job.analyse(wanted, field)
    job.write_analysis(analysis, out)
    job.write_files(job.draw(wanted, analysis), out)
    click.echo(f"{job.summarise(analysis.result)}; wrote {', '.join(wanted.file_names)} in {out}")
    others = [name for name in job.OPTIONAL_FILES if name not in wanted.file_names]
    if left := [name for name in others if (out / name).exists()]:
        say("warning", f"left from an earlier run in {out}, and not of this one: {', '.join(left)}")


def _refuse_stray_numbers(source: tuple[str, ...]) -> None:
    """After ``--months 6 7 8``, the 7 and the 8 arrive as sources."""
    for word in source if len(source) > 1 else ():
        if word.replace(".", "", 1).isdecimal() and not Path(word).exists():
            raise click.UsageError(
                f"{word} is neither a file nor an option's value; "
                "join several values with commas, as in --months 6,7,8"
            )


@commands.command(short_help="Run sources x regions x seasons x methods.")
@click.argument("jobs", type=click.Path(dir_okay=False, path_type=Path))
@out_option(required=True)
@catalog_option
@resource_options
def batch(jobs: Path, out: Path, catalog: str | None) -> None:
    """Run every combination in the YAML file JOBS, and write index.html to show them.

    A rerun skips the jobs whose input and settings are unchanged. For example:

    \b
      sources: [cmap-monthly, gpcp-monthly]
      regions: [east-asia]
      seasons: [DJF, JJA]
      methods: [pca, kendall]
      modes: 3
    """
    from .helpers import Helpers

    with closing(Helpers()) as helpers:
        if _has_idle_core() and not (out / "index.html").exists():  # a rerun may have no work
            helpers.grow_to(1)  # it loads its libraries while this process does
        from .batch import run_batch
        from .index import tally
        from .job_file import read_jobs

        reports = run_batch(*read_jobs(jobs, catalog), out, helpers)
    click.echo(f"{tally(reports)}; see {out / 'index.html'}")
    if any(report.status == "failed" for report in reports):
        raise click.exceptions.Exit(1)


def _has_idle_core() -> bool:
    from dask.system import CPU_COUNT

    flags = click.get_current_context().params
    return CPU_COUNT > 1 and not any(flags[name] for name in ("scheduler", "workers", "memory"))


@commands.command(short_help="Try the three methods on synthetic rain.")
@out_option(default="spatialpca-demo", show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the synthetic field.")
@resource_options
def demo(out: Path, seed: int) -> None:
    """Run the three methods on synthetic rain, and draw their maps beside the true modes."""
    from .demo import run_demo

    run_demo(out, seed)


@commands.command("catalog", short_help="List the datasets and regions that have names.")
@click.argument("name", required=False)
@catalog_option
def list_catalog(name: str | None, catalog: str | None) -> None:
    """List the catalog's datasets and regions, or show all that it says of NAME."""
    from ..fields.catalog import open_catalog
    from ..fields.yaml_file import suggestion

    opened = open_catalog(catalog)
    regions = opened.all_regions()
    entries = regions | opened.datasets
    if name is None:
        _list("Datasets", {name: _summary(entry) for name, entry in opened.datasets.items()})
        _list("Regions", {name: _summary(entry) for name, entry in opened.regions.items()})
        if others := [name for name in regions if name not in opened.regions]:
            _list("Packaged regions", {name: _summary(regions[name]) for name in others})
    elif name in entries:
        _list(name, {key: _as_text(key, value) for key, value in entries[name].items()})
    else:
        raise ValueError(f"{opened.path} has no entry {name!r}; {suggestion(name, entries)}")


def _summary(entry: dict[str, Any]) -> str:
    bounds = [f"{key} {_as_text(key, entry[key])}" for key in ("lat", "lon") if key in entry]
    return "; ".join(bounds + [str(entry[key]) for key in ("description", "units") if key in entry])


def _as_text(key: str, value: Any) -> str:
    return "{:g} to {:g}".format(*value) if key in ("lat", "lon") else str(value)


def _list(title: str, rows: dict[str, str]) -> None:
    click.echo(f"{one_line(title)}:{'' if rows else ' none'}")
    width = max(map(len, rows), default=0)
    for name, text in rows.items():
        click.echo(f"  {one_line(name):<{width}}  {one_line(text)}".rstrip())


commands.add_command(experiment)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a failure, 2 for wrong usage."""
    shared = {"traceback": False}
    try:
        with unwinding_on_signals(), brief_warnings():
            return commands.main(arguments, "spatialpca", standalone_mode=False, obj=shared) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except Exception as error:
        if shared["traceback"]:
            raise
        say("error", cause_of(error))
        return getattr(error, "exit_code", 1)
