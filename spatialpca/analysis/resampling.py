"""Bootstrap intervals for a result's eigenvalues and loadings."""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr

from ..core import ordinary, resampling, rotation
from ..core.blocks import Matrix
from ..core.fit import Fit
from ..core.messages import warn
from ..core.work import Workspace
from ..fields.layout import Layout
from ..result.label import stored_name
from ..result.result import Result
from ..result.significance import persistence
from ..result.stored import Stored
from ..result.transform import matrix_like, scores_of
from .common import check_count

RESAMPLES_PER_TASK = 10
COPIES_IN_A_FIT = 12
SPARE_MODES = 2  # a mode's partner in a resample may have slipped below the last one


def bootstrap(
    result: Result,
    field: xr.DataArray | xr.Dataset,
    n_resamples: int = 200,
    *,
    level: float = 0.95,
    block_length: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Intervals for eigenvalues and loadings, from refits to moving blocks of the samples.

    Parameters
    ----------
    result, field
        A result of any method, rotated or not, and the field that it was fitted to.
    level
        The share of such intervals that should hold the true value.
    block_length
        Samples in a block; by default from the PCs' autocorrelation.

    Returns
    -------
    Dataset
        ``eigenvalue``, ``eigenvalue_low`` and ``eigenvalue_high`` by mode; ``eof_low``,
        ``eof_high`` and ``significant`` (the interval excludes zero) as maps; and ``congruence``,
        the mean cosine between a mode and its partners in the resamples.
    """
    n_resamples, seed = check_count("n_resamples", n_resamples, 2), check_count("seed", seed, 0)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")
    stored = result._stored
    n_samples, lagged = len(stored.layout.rows), np.abs(persistence(stored))
    if block_length is None:
        block_length = resampling.choose_block_length(n_samples, lagged.max())
    if check_count("block_length", block_length) > n_samples // 2:
        raise ValueError(f"block_length must be from 1 to {n_samples // 2}; got {block_length}")
    with Workspace() as work:
        matrix, layout = matrix_like(work, stored, field, staged=True)
        _require_training_field(work, stored, matrix, layout)
        eofs, eigenvalues = stored.columns("eofs", layout.cells), result.eigenvalues.values
        job = _Job(stored.method, stored.parameters, block_length, seed)
        sums = _sum_over_resamples(work, matrix, job, eofs, n_resamples)
    log_mean, log_square, cosine, squares, failures = (total / n_resamples for total in sums)
    if failures:
        warn(f"{failures:.0%} of the refits have not converged")
    widths, map_widths = resampling.half_widths(n_samples, block_length, lagged, level, n_resamples)
    # On a log scale, less the bias that the resamples show.
    centre = 2 * np.log(eigenvalues.clip(1e-300)) - log_mean
    reach = widths * np.sqrt((log_square - log_mean**2).clip(0) * n_resamples / (n_resamples - 1))
    intervals = xr.Dataset(
        {
            "eigenvalue": ("mode", eigenvalues),
            "eigenvalue_low": ("mode", np.minimum(np.exp(centre - reach), eigenvalues)),
            "eigenvalue_high": ("mode", np.maximum(np.exp(centre + reach), eigenvalues)),
            "congruence": ("mode", cosine),
        },
        attrs={
            "n_resamples": n_resamples,
            "level": level,
            "block_length": block_length,
            "seed": seed,
        },
    )
    reach = map_widths[:, None] * np.sqrt(squares)
    lows, highs = (layout.to_maps(eofs + side * reach, ["mode"]) for side in (-1, 1))
    for part, maps in stored.maps("eofs").items():
        low, high = lows[part], highs[part]
        named = {"eof_low": low, "eof_high": high, "significant": (low > 1e-12) | (high < -1e-12)}
        intervals = intervals.assign({stored_name(name, part): v for name, v in named.items()})
        intervals = intervals.assign_coords(maps.coords.copy())
    return intervals


def _require_training_field(
    work: Workspace, stored: Stored, matrix: Matrix, layout: Layout
) -> None:
    if len(layout.rows) != len(stored.layout.rows):
        raise ValueError(
            f"bootstrap needs the field of the fit, with {len(stored.layout.rows)} samples; "
            f"this one has {len(layout.rows)}"
        )
    ours, theirs = (
        np.sort(s, axis=0) for s in (stored.scores, scores_of(work, stored, matrix, layout))
    )
    if np.abs(ours - theirs).mean() > 0.01 * np.abs(ours).mean():
        raise ValueError(
            "this is not the field of the fit: it does not project on the result's PCs"
        )


@dataclasses.dataclass(frozen=True)
class _Job:
    method: str
    parameters: dict[str, Any]
    block_length: int
    seed: int


def _sum_over_resamples(
    work: Workspace, matrix: Matrix, job: _Job, eofs: np.ndarray, n_resamples: int
) -> tuple:
    """A small field's resamples are tasks; a large one's are refitted in turn, in blocks."""
    if COPIES_IN_A_FIT * matrix.nbytes > work.task_budget:
        with work.progress.stage("Bootstrap") as advance:
            return _resample_terms(work, matrix, job, eofs, range(n_resamples), advance)
    joined = work.task(np.concatenate, matrix.blocks, 1)
    whole = work.keep([joined], matrix.nbytes, "Staging").handles[0]
    labels = (matrix.area, matrix.canonical, matrix.groups, matrix.follows, matrix.has_gaps)
    batches = np.array_split(np.arange(n_resamples), -(-n_resamples // RESAMPLES_PER_TASK))
    tasks = [work.task(_in_one_task, whole, labels, job, eofs, batch) for batch in batches]
    return work.total(tasks, "Bootstrap")


def _in_one_task(
    values: np.ndarray, labels: tuple, job: _Job, eofs: np.ndarray, resamples: np.ndarray
) -> tuple:
    edges = np.array([0, values.shape[1]])
    matrix = Matrix([values], edges, *labels, values.itemsize)  # type: ignore[call-arg]
    # Kendall's tiles are too large to be made all at once.
    with Workspace(in_task=True) as work, work.inline(job.method != "kendall"):
        return _resample_terms(work, matrix, job, eofs, resamples, lambda fraction: None)


def _resample_terms(
    work: Workspace, matrix: Matrix, job: _Job, eofs: np.ndarray, resamples: Any, advance: Any
) -> tuple:
    """Sums of log eigenvalues, their squares, cosines, squared changes, and failures."""
    sums: tuple = (0, 0, 0, 0, 0)
    for done, resample in enumerate(resamples, 1):
        rows = resampling.resampled_rows(matrix.n_samples, job.block_length, job.seed, resample)
        taken = matrix.take_samples(work, rows)
        taken = dataclasses.replace(taken, groups=np.unique(taken.groups, return_inverse=True)[1])
        with work.scope():
            found: Fit | rotation.Rotation = _refit(work, taken, job)
        converged = found.converged
        if turn := job.parameters.get("rotation"):
            count = turn["n_modes"]
            found = rotation.rotate(found.eofs[:count], found.eigenvalues[:count], turn["power"])
        partners, signs = resampling.match_modes(eofs, found.eofs)
        modes, logs = (
            found.eofs[partners] * signs[:, None],
            np.log(found.eigenvalues[partners].clip(1e-300)),
        )
        terms = (logs, logs**2, (modes * eofs).sum(axis=1), (modes - eofs) ** 2, not converged)
        sums = tuple(total + term for total, term in zip(sums, terms, strict=True))
        advance(done / len(resamples))
    return sums


def _refit(work: Workspace, matrix: Matrix, job: _Job) -> Fit:
    settings = job.parameters
    if job.method == "quantile":
        from ..core.quantile import fit as quantile

        names = [setting.name for setting in dataclasses.fields(quantile.Settings)]
        return quantile.fit(work, matrix, quantile.Settings(**{n: settings[n] for n in names}))
    counts, n_modes = settings["n_nonzero"], settings["n_modes"]
    if counts is None:
        n_modes = min(n_modes + SPARE_MODES, matrix.n_samples - 1, matrix.n_cells)
    if job.method == "pca":
        return ordinary.fit(
            work, matrix, n_modes, standardize=settings["standardize"], counts=counts
        )
    from ..core.kendall import fit as kendall

    options = {name: settings[name] for name in ("prewhiten", "solver", "tolerance")}
    return kendall.fit(work, matrix, n_modes, counts=counts, announce=warn, **options)
