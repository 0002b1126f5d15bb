"""Running one job of a batch, in any process, without letting it stop the others."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..core.options import set_options
from .job import Analysis, Field, Job, analyse, draw
from .messages import cause_of, one_line

# Warning filters, options and Matplotlib's state all belong to a whole process.
_one_at_a_time = threading.Lock()


@dataclass
class Outcome:
    """What a job made before it ended. A fit is kept even if its figure fails."""

    analysis: Analysis | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Take down the warnings and the error of a step."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                yield
            except Exception as error:
                self.error = one_line(cause_of(error))
        self.warnings = list(
            dict.fromkeys([*self.warnings, *(one_line(w.message) for w in caught)])
        )


def produce(job: Job, options: dict[str, Any], data: Field) -> Outcome:
    outcome = Outcome()
    with _one_at_a_time, set_options(**options), outcome.noting():
        outcome.analysis = analyse(job, data)
        outcome.pictures = draw(job, outcome.analysis)
    return outcome
