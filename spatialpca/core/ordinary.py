"""Exact PCA of the area-weighted covariance or correlation matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import gaps, linear
from .blocks import Matrix
from .covariance import centred_strips, leading_scores, sparse_problem, weighted
from .eigen import Eigenpairs
from .fit import Extra, Fit, Model
from .sparse import sparse_modes
from .work import Workspace


def fit(
    work: Workspace,
    matrix: Matrix,
    n_modes: int,
    *,
    standardize: bool,
    counts: Sequence[int] | None = None,
    gram: np.ndarray | None = None,
) -> Fit:
    """``gram`` is the sum of ``covariance.gram`` over the blocks, if it is already known."""
    if matrix.has_gaps:
        return _fit_with_gaps(work, matrix, n_modes, standardize, counts)
    if counts is not None:
        return _fit_sparse(work, matrix, counts, standardize)
    pairs = leading_scores(work, matrix, n_modes, standardize, gram=gram, state_name="scores")
    return _from_scores(work, matrix, pairs, standardize)


def _from_scores(work: Workspace, matrix: Matrix, pairs: Eigenpairs, standardize: bool) -> Fit:
    """The maps that go with eigenvectors over the samples."""
    unit_pcs = pairs.vectors * np.sqrt(matrix.n_samples - 1)
    regression, mean, deviation = _regress(work, matrix, unit_pcs)
    scale = _divisor(deviation) if standardize else 1.0
    total = matrix.area @ (deviation / scale) ** 2
    eofs = regression * (np.sqrt(matrix.area) / scale)
    spread = np.sqrt(np.einsum("ij,ij->i", eofs, eofs)).clip(1e-300)
    eofs /= spread[:, None]
    if spread[-1] < 1e-6 * spread[0]:  # modes at the level of rounding lose their right angles
        basis, triangle = np.linalg.qr(eofs.T)
        eofs = (basis * np.where(triangle.diagonal() < 0, -1, 1)).T
    return Fit(
        eofs=eofs,
        pcs=unit_pcs * spread,
        eigenvalues=spread**2,
        variance_fraction=_shares(spread**2, total),
        patterns=regression / spread[:, None],
        regression=regression,
        deviation=deviation,
        converged=pairs.converged,
        extras=_centre_and_scale(mean, deviation, standardize),
        notes={"residual": pairs.residual, "passes": pairs.passes},
    )


def _fit_sparse(work: Workspace, matrix: Matrix, counts: Sequence[int], standardize: bool) -> Fit:
    problem = sparse_problem(work, matrix, len(counts), standardize)
    modes = sparse_modes(problem, counts, matrix.canonical)
    each = [matrix.block_areas, matrix.split(modes.vectors)]
    pcs = work.total(matrix.tasks(work, _scores, standardize, each=each), "Scores")
    regression, mean, deviation = _regress(work, matrix, pcs / linear.spread(pcs))
    weight = matrix.area / _divisor(deviation) ** 2 if standardize else matrix.area
    added = linear.added_variance(pcs, regression, weight)
    return Fit(
        eofs=modes.vectors,
        pcs=pcs,
        eigenvalues=modes.values,
        variance_fraction=_shares(added, weight @ deviation**2),
        patterns=linear.least_squares_patterns(pcs, regression),
        regression=regression,
        deviation=deviation,
        converged=modes.converged,
        extras=_centre_and_scale(mean, deviation, standardize),
    )


def _fit_with_gaps(
    work: Workspace, matrix: Matrix, n_modes: int, standardize: bool, counts: Sequence[int] | None
) -> Fit:
    filling = gaps.refill(work, matrix, n_modes, standardize)
    whole = fit(work, filling.matrix, n_modes, standardize=standardize, counts=counts)
    basis = _from_scores(work, filling.matrix, filling.pairs, standardize).eofs
    extras = whole.extras | {
        "fill_eofs": Extra(("fill_mode", "cell"), basis, "modes from which gaps are filled"),
        "fill_ridge": Extra(("fill_mode",), filling.ridge, "shrinkage of each of those modes"),
    }
    model = {"eofs": whole.eofs} | {name: extra.values for name, extra in extras.items()}
    # Filled values lack the noise, so the whole variance is that of the observed ones.
    weight = matrix.area / model.get("scale", 1.0) ** 2
    total = max(weight @ filling.observed_variance, weight @ whole.deviation**2)
    return replace(
        whole,
        pcs=project(work, matrix, model, {}),
        variance_fraction=whole.variance_fraction * (weight @ whole.deviation**2) / total,
        converged=whole.converged and filling.pairs.converged,
        extras=extras,
        notes=whole.notes
        | {
            "refill_steps": filling.pairs.passes,
            "refill_residual": filling.pairs.residual,
            "refill_converged": filling.pairs.converged,
        },
    )


def project(
    work: Workspace, matrix: Matrix, model: Model, parameters: dict[str, Any]
) -> np.ndarray:
    """(n, k) scores of new samples, on the cells of the fit. ``parameters`` are the result's."""
    factor = np.sqrt(matrix.area) / model.get("scale", 1.0)
    arrays = [model["center"], factor, model["eofs"]]
    if "fill_eofs" in model:
        arrays.append(model["fill_eofs"])
    tasks = matrix.tasks(work, _partial_scores, each=[matrix.split(array) for array in arrays])
    terms = work.total(tasks, "Projecting")
    return linear.solve_scores(terms, model.get("fill_ridge", linear.DEFAULT_RIDGE))


def restore(fitted: np.ndarray, groups: np.ndarray, model: Model) -> np.ndarray:
    """Field values from ``pcs @ patterns``, (n, width), with the model cut to the same cells."""
    return fitted + model["center"]


def _regress(work: Workspace, matrix: Matrix, unit_pcs: np.ndarray) -> list[np.ndarray]:
    return matrix.gather(work, matrix.tasks(work, _regress_block, unit_pcs), "Making maps")


def _regress_block(block: np.ndarray, unit_pcs: np.ndarray) -> tuple[np.ndarray, ...]:
    terms, freedom = np.empty((unit_pcs.shape[1] + 2, block.shape[1])), len(block) - 1
    for cells, centred, mean in centred_strips(block):
        terms[:-2, cells], terms[-2, cells] = unit_pcs.T @ centred / freedom, mean
        terms[-1, cells] = np.sqrt(np.einsum("ij,ij->j", centred, centred) / freedom)
    return terms[:-2], terms[-2], terms[-1]


def _scores(block: np.ndarray, area: np.ndarray, eofs: np.ndarray, standardize: bool) -> np.ndarray:
    return weighted(block, area, standardize) @ eofs.T


def _partial_scores(
    block: np.ndarray, mean: np.ndarray, factor: np.ndarray, *modes: np.ndarray
) -> tuple:
    values = block - mean
    values *= factor
    return linear.partial_scores(values, *modes)


def _divisor(deviation: np.ndarray) -> np.ndarray:
    return np.where(deviation > 0, deviation, np.inf)  # a cell may be constant in a resample


def _shares(variances: np.ndarray, total: float) -> np.ndarray:
    # Rounding must not take the sum of all modes above 1.
    return variances / max(total, variances.sum() * (1 + 1e-15), 1e-300)


def _centre_and_scale(mean: np.ndarray, deviation: np.ndarray, standardize: bool) -> dict:
    extras = {"center": Extra(("cell",), mean, "mean over the samples")}
    if standardize:
        extras["scale"] = Extra(
            ("cell",), _divisor(deviation), "standard deviation over the samples"
        )
    return extras
