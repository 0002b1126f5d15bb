"""The leading sparse mode over many sizes of support, and the choice among them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import xarray as xr

from ..core import covariance, gaps, sparse
from ..core.blocks import Matrix
from ..core.work import Workspace
from ..fields.area import Area
from ..fields.prepare import Prepared, prepare
from ..fields.source import Dim
from ..result.label import fresh_coordinates, peak_signs, stored_name
from .common import check_count, check_limits

DEFAULT_COUNTS = 16
LARGEST_DEFAULT_COUNT = 2000
Problem = Callable[[Workspace, Matrix], sparse.Problem]


def sparse_path(
    field: xr.DataArray | xr.Dataset,
    n_nonzero: Sequence[int] | None = None,
    *,
    method: str = "kendall",
    standardize: bool = False,
    prewhiten: bool = False,
    folds: int | None = None,
    cycle: str | None = "auto",
    dim: Dim = None,
    area: Area = "auto",
) -> xr.Dataset:
    """The leading sparse mode for each count in ``n_nonzero``.

    Parameters
    ----------
    n_nonzero
        The counts; by default 16 that rise geometrically to 2,000 or to every cell.
    method
        ``"kendall"``, which takes ``prewhiten`` and ``cycle``, or ``"pca"``, with ``standardize``.
    folds
        Also cross-validate, holding out in turn each of this many unbroken blocks of samples.

    Returns
    -------
    Dataset
        ``eofs`` (n_nonzero, *space) and ``eigenvalue``. With ``folds``, also ``held_out``
        (fold, n_nonzero): the variance of a block along the mode fitted without it.
    """
    problem = _problem(method, standardize, prewhiten)
    with Workspace() as work:
        is_ranked = method == "kendall"
        prepared = prepare(
            work,
            field,
            dim=dim,
            area=area,
            cycle=cycle if is_ranked else None,
            drop_constant=is_ranked or standardize,
            balance=None if is_ranked else "variance",
        )
        matrix = prepared.matrix
        counts = _counts(n_nonzero, matrix.n_cells)
        check_limits(matrix, 1, counts)
        blocks = [] if folds is None else _blocks_of_time(matrix.n_samples, folds)
        if matrix.has_gaps and not is_ranked:
            matrix = gaps.refill(work, matrix, 1, standardize).matrix
        found = sparse.sparse_path(problem(work, matrix), counts, matrix.canonical)
        held_out = [_held_out(work, matrix, problem, counts, rows) for rows in blocks]
    path = _label(prepared, counts, found)
    return path.assign(held_out=(("fold", "n_nonzero"), held_out)) if blocks else path


def choose_n_nonzero(
    field: xr.DataArray | xr.Dataset,
    n_nonzero: Sequence[int] | None = None,
    *,
    folds: int = 5,
    **options: object,
) -> int:
    """The count whose leading mode holds most variance in held-out blocks of time.

    It takes the options of `sparse_path`.
    """
    path = sparse_path(field, n_nonzero, folds=folds, **options)  # type: ignore[arg-type]
    return int(path["held_out"].mean("fold").idxmax())


def _problem(method: str, standardize: bool, prewhiten: bool) -> Problem:
    if method == "kendall" and not standardize:
        from ..core.kendall.fit import sparse_problem  # loads Numba

        return partial(sparse_problem, n_modes=1, prewhiten=prewhiten)
    if method == "pca" and not prewhiten:
        return partial(covariance.sparse_problem, n_modes=1, standardize=standardize)
    raise ValueError(
        "method must be 'kendall', which takes prewhiten, or 'pca', which takes standardize; "
        f"got {method!r} with {standardize=} and {prewhiten=}"
    )


def _counts(n_nonzero: Sequence[int] | None, n_cells: int) -> list[int]:
    if n_nonzero is None:
        spaced = np.geomspace(1, min(n_cells, LARGEST_DEFAULT_COUNT), DEFAULT_COUNTS)
        return np.unique(spaced.round().astype(int)).tolist()
    if not np.size(n_nonzero):
        raise ValueError("n_nonzero must hold at least one count")
    return sorted({check_count("n_nonzero", count) for count in np.atleast_1d(n_nonzero)})


def _blocks_of_time(n_samples: int, folds: int) -> list[np.ndarray]:
    if check_count("folds", folds, 2) > n_samples // 3:
        raise ValueError(f"folds={folds} leaves under 3 of the {n_samples} samples in a block")
    return np.array_split(np.arange(n_samples), folds)


def _held_out(
    work: Workspace, matrix: Matrix, problem: Problem, counts: list[int], rows: np.ndarray
) -> np.ndarray:
    training = matrix.take_samples(work, np.delete(np.arange(matrix.n_samples), rows))
    with work.scope():
        modes = sparse.sparse_path(problem(work, training), counts, matrix.canonical).vectors
        multiply = problem(work, matrix.take_samples(work, rows)).multiply
        return np.einsum("ij,ij->i", modes, multiply(modes))


def _label(prepared: Prepared, counts: list[int], found: sparse.SparseModes) -> xr.Dataset:
    layout = prepared.layout
    eofs = found.vectors * peak_signs(found.vectors, prepared.matrix.canonical)[:, None]
    maps = {stored_name("eofs", p): m for p, m in layout.to_maps(eofs, ["n_nonzero"]).items()}
    path = xr.Dataset({**maps, "eigenvalue": ("n_nonzero", found.values)}, {"n_nonzero": counts})
    for grid in layout.grids.values():
        path = path.assign_coords(fresh_coordinates(grid))
    return path
