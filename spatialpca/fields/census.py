"""What a field's cells hold, and which of them can be used."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..core.blocks import Matrix
from ..core.messages import warn
from ..core.survey import survey
from ..core.work import Workspace
from .layout import Layout, describe
from .source import Source

STATUSES = ("used", "masked", "too_few_samples", "constant", "repeated", "no_area")
USED, MASKED, TOO_FEW, CONSTANT, REPEATED, NO_AREA = range(len(STATUSES))
FEWEST_SAMPLES = 2
Alongside = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Census(NamedTuple):
    """What the raw blocks hold, by cell in the blocks' order, and by sample."""

    cell_count: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sample_count: np.ndarray
    alongside: np.ndarray | None


def take_census(
    work: Workspace,
    source: Source,
    layout: Layout,
    areas: np.ndarray,
    alongside: Alongside | None = None,
) -> Census:
    """Survey the raw blocks, and refuse infinite values."""
    n_samples = layout.samples.size
    surveys = [work.task(survey, block, n_samples) for block in source.blocks]
    sums = []
    if alongside is not None:
        pairs = zip(source.blocks, source.cells, strict=True)
        sums = [
            work.sum_task([work.task(alongside, block, areas[cells]) for block, cells in pairs])
        ]
    values = work.compute([*sums, *surveys], "Reading")
    counts, lows, highs, by_sample = zip(*values[len(sums) :], strict=True)
    count, low, high = map(np.concatenate, (counts, lows, highs))
    census = Census(count, low, high, reduce(np.add, by_sample), values[0] if sums else None)
    infinite = np.flatnonzero(np.isinf(census.low) | np.isinf(census.high))
    if len(infinite):
        raw = raw_matrix(source, layout)
        found = work.total(raw.tasks(work, _count_infinite, n_samples), "Checking")
        first = infinite[[layout.cells[infinite].argmin()]]
        row = np.isinf(raw.columns(work, first)).argmax()
        raise ValueError(
            f"the field has {found} infinite value{'s' * (found > 1)}, as at "
            f"{describe(layout.samples, row)}, {layout.describe_cell(layout.cells[first[0]])}; "
            "set them to NaN to treat them as gaps"
        )
    return census


def _count_infinite(block: np.ndarray, n_samples: int) -> int:
    return int(np.isinf(block[:n_samples]).sum())


def raw_matrix(source: Source, layout: Layout) -> Matrix:
    cells, nothing = layout.cells, np.zeros(layout.samples.size, int)
    return Matrix(source.blocks, source.edges, cells, cells, nothing, nothing, True, 4)


def screen(
    status: np.ndarray, layout: Layout, census: Census, n_rows: int, drop_constant: bool
) -> None:
    """Mark in ``status`` the cells that hold too little."""
    if layout.samples.size < FEWEST_SAMPLES:
        raise ValueError(f"modes need at least {FEWEST_SAMPLES} samples; the field has one")
    needed = max(-(-n_rows // 2), FEWEST_SAMPLES)
    if census.cell_count.max() < needed:
        best = layout.cells[census.cell_count == census.cell_count.max()].min()
        raise ValueError(
            f"none of the {layout.size} cells has the {needed} of {layout.samples.size} samples "
            f"that it needs; the most is {census.cell_count.max()}, at {layout.describe_cell(best)}"
        )
    unusable = {
        TOO_FEW: census.cell_count < needed,
        CONSTANT: drop_constant & (census.high == census.low),
    }
    status[layout.cells[census.cell_count == 0]] = MASKED
    for reason, cells in unusable.items():
        status[layout.cells[cells & (status[layout.cells] == USED)]] = reason
    for reason, cause in ((TOO_FEW, "have under half of their samples"), (NO_AREA, "have no area")):
        if len(cells := np.flatnonzero(status == reason)):
            warn(
                f"left out {len(cells)} of {layout.size} cells that {cause}, "
                f"as at {layout.describe_cell(cells[0])}"
            )
    if not (census.high > census.low)[status[layout.cells] == USED].any():
        raise ValueError(
            f"the field does not vary: each of its {layout.size} cells is constant or unusable"
        )


def count_statuses(status: np.ndarray) -> dict[str, int]:
    return {name: int(np.count_nonzero(status == code)) for code, name in enumerate(STATUSES)}


def tally(status: np.ndarray) -> str:
    counts = count_statuses(status).items()
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts if count)
