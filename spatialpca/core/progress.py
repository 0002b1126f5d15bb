"""One progress bar at a time, shown only once work has proved long."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 2.0
LOG_SECONDS = 60.0
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


class _Bar:
    def __init__(self, label: str, enabled: bool) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.label = label
        self.interval = 0.2 if watched else LOG_SECONDS
        self.started = time.time()
        self.due = self.started + max(QUIET_SECONDS, self.interval) if enabled else math.inf
        self.fraction = 0.0
        self.shown: Any = None

    def advance(self, fraction: float, detail: str = "") -> None:
        self.fraction = min(max(fraction, self.fraction), 1.0)
        if time.time() < self.due:
            return
        self.due = time.time() + self.interval
        if self.shown is None:
            from tqdm import tqdm

            self.shown = tqdm(desc=self.label, total=1.0, bar_format=BAR_FORMAT, leave=False)
            self.shown.start_t = self.started
        self.shown.n = self.fraction
        self.shown.set_postfix_str(detail)


class Progress:
    """Stages of work. A stage within another reports at the end of the outer one's bar."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._bar: _Bar | None = None

    @contextmanager
    def stage(self, label: str) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the fraction done."""
        if (outer := self._bar) is not None:
            started = time.time()

            def advance_within(fraction: float) -> None:
                left = (time.time() - started) * (1 / max(fraction, 1e-9) - 1)
                outer.advance(outer.fraction, f"{label} {fraction:.0%}, {left:.0f} s left")

            yield advance_within
            return
        bar = self._bar = _Bar(label, self._enabled)
        try:
            yield bar.advance
        finally:
            self._bar = None
            if bar.shown is not None:
                bar.shown.close()

    @contextmanager
    def converging(self, label: str, tolerance: float) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes each step's error, which should fall geometrically."""
        first = 0.0
        with self.stage(label) as advance:

            def report(error: float) -> None:
                nonlocal first
                if tolerance < error < math.inf:
                    first = max(first, error)
                    advance(math.log(first / error) / math.log(first / tolerance))

            yield report
