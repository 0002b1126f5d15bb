"""The flags that say where and within what limits a command runs."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

_FOLDER = click.Path(file_okay=False)
_OPTIONS = (
    click.option("--memory", metavar="SIZE", help="Budget for each process, such as 4GB."),
    click.option("--scratch", type=_FOLDER, help="Folder for what does not fit the budget."),
    click.option("--checkpoint", type=_FOLDER, help="Folder from which a killed fit resumes."),
    click.option("--no-progress", is_flag=True, help="Show no progress bars."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Run on a local cluster of N processes, not on threads.",
    ),
)


def resource_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which then runs under them and never sees their values."""

    @functools.wraps(command)
    def within_resources(**arguments: Any) -> None:
        names = ("memory", "scratch", "checkpoint", "no_progress", "scheduler", "workers")
        with _resources(*(arguments.pop(name) for name in names)):
            command(**arguments)

    decorated: Callable[..., None] = within_resources
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


@contextmanager
def _resources(
    memory: str | None,
    scratch: str | None,
    checkpoint: str | None,
    no_progress: bool,
    scheduler: str | None,
    workers: int | None,
) -> Iterator[None]:
    if scheduler is not None and workers is not None:
        raise ValueError("give --scheduler or --workers, not both")
    from ..core.options import set_options

    with ExitStack() as stack:
        stack.enter_context(
            set_options(
                memory=memory, scratch=scratch, checkpoint=checkpoint, progress=not no_progress
            )
        )
        if scheduler is not None or workers is not None:
            from distributed import Client

            cluster = scheduler or stack.enter_context(_local_cluster(workers, scratch))
            stack.enter_context(Client(cluster))
        yield


def _local_cluster(workers: int | None, scratch: str | None) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=scratch,
        silence_logs=logging.ERROR,
    )
