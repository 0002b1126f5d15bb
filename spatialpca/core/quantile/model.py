"""Projecting on a finished fit, and the way back to the field."""

import warnings
from typing import Any

import numpy as np

from ..blocks import Matrix
from ..fit import Model
from ..work import Workspace
from .cells import Arrays, Loss
from .descent import Problem, modes_bytes
from .scores import SINGLE_PRECISION_SMOOTHING, best_scores
from .weights import level_weights


def project(
    work: Workspace, matrix: Matrix, model: Model, parameters: dict[str, Any]
) -> np.ndarray:
    """(n, k) scores that minimise the fit's own loss on new samples."""
    unit, quantiles = parameters["field_scale"], np.array(parameters["quantiles"])
    limits = np.stack([model["usual_low"], model["usual_high"]])
    weights = level_weights(work, matrix, quantiles, parameters["weights"], limits, unit)
    loss = Loss(matrix.groups, weights @ quantiles, unit, parameters["corner"] / unit)
    patterns = model["patterns"]
    # Loadings of the size of the values keep every product near 1, in any units.
    size = np.sqrt(matrix.area.sum())
    precise = parameters["smoothing"] < SINGLE_PRECISION_SMOOTHING
    maps = (model["center"], model["far"] / unit, matrix.area, patterns * size)
    tasks = matrix.tasks(work, _block_model, unit, precise, each=[*map(matrix.split, maps)])
    nbytes = modes_bytes(matrix, len(patterns))
    kept = work.keep(tasks, nbytes, "Projecting")
    modes = [work.task(_stacked, handle) for handle in kept.handles]
    noise = parameters["residual_scale"] / unit
    hold = parameters.get("gap_hold", 0.0)  # a saved fit that had none projects as it was fitted
    votes = np.ones(matrix.n_samples)
    problem = Problem(work, matrix, kept.handles, loss, votes, noise=noise, gap_hold=hold)
    gram = (patterns * matrix.area) @ patterns.T * size**2
    covariance = _score_covariance(model, matrix.area) / (size * unit) ** 2
    start = np.zeros((matrix.n_samples, len(patterns)))
    solution = best_scores(problem, modes, gram, covariance, start)
    if not solution.converged:
        warnings.warn("the projection has not converged; its scores are near ones", stacklevel=4)
    warn_of_unusable(solution.unusable)
    return np.where(solution.unusable[:, None], np.nan, solution.scores * size * unit)


def _score_covariance(model: Model, area: np.ndarray) -> np.ndarray:
    """That by which the fit's own gaps were held, if it had any; else the PCs' variances."""
    if "fill_patterns" not in model:
        return np.diag(model["eigenvalues"])
    weighted = model["patterns"] * area
    scores = np.linalg.solve(weighted @ model["patterns"].T, weighted @ model["fill_patterns"].T)
    return scores @ scores.T


def warn_of_unusable(unusable: np.ndarray) -> None:
    if unusable.any():
        warnings.warn(
            f"{unusable.sum()} of {len(unusable)} samples get no scores: all their values lie far "
            "outside the fitted field's range, as fill values or other units would",
            stacklevel=5,
        )


def restore(fitted: np.ndarray, groups: np.ndarray, model: Model) -> np.ndarray:
    """Field values from ``pcs @ patterns``, (n, width), with the model cut to the same cells."""
    return fitted + model["center"][groups]


def _block_model(
    block: np.ndarray,
    centre: np.ndarray,
    far: np.ndarray,
    area: np.ndarray,
    loadings: np.ndarray,
    unit: float,
    precise: bool,
) -> Arrays:
    real = np.float64 if precise else block.dtype
    base = centre.astype(real)
    return base, far, area, np.concatenate([(centre - base) / unit, loadings]).astype(real)


def _stacked(arrays: Arrays) -> Arrays:
    return arrays[3:]
