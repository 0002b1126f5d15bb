"""The steps that the fitting functions share."""

import json
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import __version__
from ..core.blocks import Matrix
from ..core.fit import Fit
from ..core.messages import warn
from ..core.work import Workspace
from ..fields.prepare import Prepared
from ..result.label import label_fit
from ..result.result import Result


def check_count(name: str, value: Any, lowest: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}")
    if value < lowest:
        raise ValueError(f"{name} must be at least {lowest}; got {value}")
    return int(value)


def check_n_nonzero(n_nonzero: int | Sequence[int] | None, n_modes: int) -> list[int] | None:
    """One count for each mode, or None for dense modes."""
    if n_nonzero is None:
        return None
    counts: Any = n_nonzero if np.ndim(n_nonzero) else [n_nonzero] * n_modes
    if len(counts) != n_modes:
        raise ValueError(f"n_nonzero must be one count or {n_modes}, one a mode; got {len(counts)}")
    return [check_count("n_nonzero", count) for count in counts]


def check_limits(matrix: Matrix, n_modes: int, counts: Sequence[int] | None = None) -> None:
    """Refuse more modes, or more nonzero loadings, than the data hold."""
    limit = min(matrix.n_samples - 1, matrix.n_cells)
    if n_modes > limit:
        raise ValueError(
            f"n_modes={n_modes} is more than the data hold: at most {limit}, "
            f"from {matrix.n_samples} samples of {matrix.n_cells} usable cells"
        )
    if counts is not None and max(counts) > matrix.n_cells:
        raise ValueError(f"n_nonzero={max(counts)} is more than the {matrix.n_cells} usable cells")


def open_checkpoint(work: Workspace, matrix: Matrix, method: str, settings: dict[str, Any]) -> None:
    """With a checkpoint folder set, use the part of it for exactly these data and settings."""
    if work.options.checkpoint is not None:
        resources = (work.budget, work.slots)  # they decide the sizes of tiles and bases
        text = json.dumps([__version__, method, settings, resources], sort_keys=True)
        work.open_checkpoint(matrix.fingerprint(work, text))


def finish(method: str, settings: dict[str, Any], prepared: Prepared, fit: Fit) -> Result:
    """Label a fit. ``settings`` are the caller's arguments, as JSON values."""
    if not fit.converged:
        warn(f"the {method} fit has not converged{_cause(fit)}; its result says so in `converged`")
    return Result(label_fit(method, settings, prepared, fit))


def _cause(fit: Fit) -> str:
    if fit.notes.get("refill_converged", True):
        return ""
    return (
        f", because the filling of its gaps had not settled after {fit.notes['refill_steps']} "
        "steps (leaving out the cells or samples with the most gaps will help)"
    )
