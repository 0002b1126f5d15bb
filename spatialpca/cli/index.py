"""The static page that shows a batch."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import Literal, NamedTuple

import jinja2

from .. import __version__
from .job_file import Planned


class Report(NamedTuple):
    """How a job ended. ``summary`` gives the modes' variance, or the cause of a failure."""

    planned: Planned
    status: Literal["done", "skipped", "failed", "not run"]
    summary: str = ""
    warnings: Sequence[str] = ()


def tally(reports: Sequence[Report]) -> str:
    counts = Counter(report.status for report in reports)
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def index_page(reports: Sequence[Report]) -> str:
    sections: dict[str, list[Report]] = {}
    for report in reports:
        if report.status in ("done", "skipped"):
            names = report.planned.names
            title = ", ".join(names[axis] for axis in ("source", "region") if axis in names)
            sections.setdefault(title, []).append(report)
    unfinished = [report for report in reports if report.status in ("failed", "not run")]
    text = (files(__package__) / "index.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(text, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return template.render(
        sections=sections, unfinished=unfinished, tally=tally(reports), version=__version__
    )
