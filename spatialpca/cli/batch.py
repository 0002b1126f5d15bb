"""Running the jobs of a job file."""

import hashlib
import json
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
import dask
from dask.system import CPU_COUNT
from distributed import get_client

from .. import __version__
from ..core.work import Workspace
from ..fields.axes import find_time
from ..fields.catalog import Catalog
from .helpers import Helpers, load_libraries
from .index import Report, index_page
from .job import (
    OPTIONAL_FILES,
    Field,
    Job,
    open_source,
    select,
    summarise,
    write_analysis,
    write_files,
)
from .job_file import Planned
from .messages import one_line, say
from .outcome import Outcome, produce
from .reading import read_once

RECORD = "job.json"  # written last, so it stands for a finished job
STALE = (RECORD, "eofs.png", *OPTIONAL_FILES)  # once a new result is written
# A job within these limits runs whole in one process, beside others; a larger one gets all cores.
SMALL_BYTES, SMALL_KENDALL_CELLS = 64_000_000, 10_000
JOBS_PER_HELPER, BYTES_PER_HELPER = 6, 1_000_000_000  # for a process to be worth starting

Part = tuple[Field, list[Planned], list[str]]  # data, the jobs on it, and warnings so far


def run_batch(jobs: list[Planned], catalog: Catalog, out: Path, helpers: Helpers) -> list[Report]:
    """Run what is not up to date, and write the index, even if interrupted."""
    out.mkdir(parents=True, exist_ok=True)
    batch = _Batch(jobs, out, helpers)
    try:
        for parts in batch.open_sources(jobs, catalog):
            with Workspace() as work:
                batch.run_source(work, parts)
    finally:
        write_files({"index.html": index_page(list(batch.reports.values())).encode()}, out)
    return list(batch.reports.values())


class _Batch:
    def __init__(self, jobs: list[Planned], out: Path, helpers: Helpers) -> None:
        self.out, self.helpers = out, helpers
        self.reports = {planned.folder: Report(planned, "not run") for planned in jobs}
        self._running: list[tuple[Future, Planned, str, list[str]]] = []

    def open_sources(self, jobs: list[Planned], catalog: Catalog) -> list[list[Part]]:
        """Each source's distinct selections. All are opened first, so mistakes show at once."""
        sources = []
        for of_source in _grouped(jobs):
            parts = []
            for of_field in _grouped(of_source, "variable", "time"):
                opening = Outcome()
                with opening.noting():
                    field = open_source(of_field[0].job, catalog)
                for of_part in _grouped(of_field, "select", "lat", "lon"):
                    outcome = Outcome(error=opening.error)
                    if outcome.error is None:
                        with outcome.noting():
                            parts.append((select(of_part[0].job, field), of_part, opening.warnings))
                    if outcome.error is not None:
                        self._fail(of_part, outcome.error, opening.warnings)
            sources.append(parts)
        return [parts for parts in sources if parts]

    def run_source(self, work: Workspace, parts: list[Part]) -> None:
        reading = Outcome()
        with reading.noting():
            kept = read_once(work, [field for field, _, _ in parts])
        if reading.error is not None:
            for _, jobs, warned in parts:
                self._fail(jobs, reading.error, warned)
            return
        for (field, digest), (_, jobs, warned) in zip(kept, parts, strict=True):
            for planned in jobs:
                self._start(work, planned, field, _fingerprint(planned.job, digest), warned)
                self._collect(wait=False)
        self._collect(wait=True)

    def _start(
        self, work: Workspace, planned: Planned, field: Field, fingerprint: str, warned: list[str]
    ) -> None:
        if (record := self._valid_record(planned, fingerprint)) is not None:
            self._report(Report(planned, "skipped", record["summary"], record["warnings"]))
            return
        load_libraries()
        options = vars(work.options)
        elsewhere = partial(produce, planned.job, options | {"progress": False})
        future = None
        if _is_small(planned.job, field) and work.on_cluster:
            future = get_client().compute(dask.delayed(elsewhere, pure=False)(field))
        elif _is_small(planned.job, field) and not dask.is_dask_collection(field):
            left = sum(report.status == "not run" for report in self.reports.values())
            affordable = min(CPU_COUNT - 1, work.budget // BYTES_PER_HELPER)
            self.helpers.grow_to(min(affordable, left // JOBS_PER_HELPER))
            future = self.helpers.offer(elsewhere, field)
        if future is None:
            self._finish(planned, fingerprint, warned, produce(planned.job, options, field))
        else:
            self._running.append((future, planned, fingerprint, warned))

    def _collect(self, wait: bool) -> None:
        """Write what has finished elsewhere, in order. Only this process touches the output."""
        while self._running and (wait or self._running[0][0].done()):
            future, planned, fingerprint, warned = self._running.pop(0)
            outcome = Outcome()
            with outcome.noting():  # its process may have died
                outcome = future.result()
            self._finish(planned, fingerprint, warned, outcome)

    def _finish(
        self, planned: Planned, fingerprint: str, warned: list[str], outcome: Outcome
    ) -> None:
        folder, warnings, summary = self.out / planned.folder, warned + outcome.warnings, ""
        if outcome.analysis is not None:
            summary = summarise(outcome.analysis.result)
            with outcome.noting():
                for name in STALE:
                    (folder / name).unlink(missing_ok=True)
                write_analysis(outcome.analysis, folder)
                write_files(outcome.pictures, folder)
                if outcome.error is None:
                    record = {"fingerprint": fingerprint, "summary": summary, "warnings": warnings}
                    about = vars(planned.job) | record | {"sizes": self._sizes(planned)}
                    write_files({RECORD: json.dumps(about, indent=1).encode()}, folder)
        if outcome.error is None:
            self._report(Report(planned, "done", summary, warnings))
        else:
            self._fail([planned], outcome.error, warnings)

    def _sizes(self, planned: Planned) -> dict[str, int]:
        folder = self.out / planned.folder
        return {name: (folder / name).stat().st_size for name in planned.job.file_names}

    def _valid_record(self, planned: Planned, fingerprint: str) -> dict[str, Any] | None:
        with suppress(OSError, ValueError, KeyError, TypeError):  # missing or damaged
            record = json.loads((self.out / planned.folder / RECORD).read_bytes())
            if record["fingerprint"] == fingerprint and record["sizes"] == self._sizes(planned):
                return record
        return None

    def _fail(self, jobs: list[Planned], error: str, warnings: list[str]) -> None:
        for planned in jobs:
            self._report(Report(planned, "failed", error, warnings))

    def _report(self, report: Report) -> None:
        name = report.planned.folder
        self.reports[name] = report
        for warning in report.warnings if report.status != "skipped" else ():
            say("warning", f"{name}: {warning}")
        if report.status == "failed":
            say("error", f"{name}: {report.summary}")
        else:
            click.echo(one_line(f"{report.status} {name}: {report.summary}"))


def _grouped(jobs: list[Planned], *names: str) -> list[list[Planned]]:
    """The jobs that share a source and these settings."""
    groups = defaultdict(list)
    for planned in jobs:
        groups[planned.job.source, *map(planned.job.settings.get, names)].append(planned)
    return list(groups.values())


def _fingerprint(job: Job, data_digest: str) -> str:
    """The source counts by its content, so a moved or touched file changes nothing."""
    text = json.dumps([__version__, data_digest, job.settings, job.title], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _is_small(job: Job, field: Field) -> bool:
    if field.nbytes * job.settings.get("bootstrap", 1) > SMALL_BYTES:
        return False
    cells = field.nbytes / 4 / field.sizes.get(find_time(field), 1)
    return job.settings["method"] != "kendall" or cells <= SMALL_KENDALL_CELLS
