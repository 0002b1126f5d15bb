"""Varimax and promax rotation, with Kaiser normalisation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MAX_STEPS = 10_000
TOLERANCE = 1e-10
MOST_MODES_BY_MOMENTS = 24
MOMENT_ROWS = 4096


class Rotation(NamedTuple):
    """Rotated modes, largest first. Their PCs are ``pcs @ mixing``."""

    eofs: np.ndarray
    eigenvalues: np.ndarray
    mixing: np.ndarray
    converged: bool


def rotate(eofs: np.ndarray, eigenvalues: np.ndarray, power: float) -> Rotation:
    """Rotate (k, d) modes: by varimax for ``power`` 1, else on from there by promax."""
    loadings = eofs.T * np.sqrt(eigenvalues)
    lengths = np.sqrt(np.einsum("ij,ij->i", loadings, loadings))
    # Normalising would blow up the rounding error of a pole or a constant cell.
    counted = lengths > 1e-6 * lengths.max()
    rows = loadings[counted] / lengths[counted, None]
    turn, converged = _varimax(rows)
    if power != 1:
        turn = turn @ _promax(rows @ turn, power)
    rotated = turn.T @ loadings.T
    sizes = np.sqrt(np.einsum("ij,ij->i", rotated, rotated))
    order = np.argsort(-sizes, kind="stable")
    mixing = np.linalg.inv(turn).T * sizes / np.sqrt(eigenvalues)[:, None]
    return Rotation(
        rotated[order] / sizes[order, None], sizes[order] ** 2, mixing[:, order], converged
    )


def _varimax(rows: np.ndarray) -> tuple[np.ndarray, bool]:
    cubes, squares = _cube_products(rows), rows.T @ rows
    turn = np.eye(rows.shape[1])
    for _ in range(MAX_STEPS):
        linear = squares @ turn
        gradient = cubes(turn) - linear * np.einsum("ij,ij->j", turn, linear) / len(rows)
        # A pull towards the present turn stops two modes from swinging about the optimum.
        left, _, right = np.linalg.svd(gradient + turn * 0.05 * len(rows) / len(turn))
        before, turn = turn, left @ right
        if np.abs(turn - before).max() < TOLERANCE:
            return turn, True
    return turn, False


def _cube_products(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function ``turn -> rows.T @ (rows @ turn) ** 3``."""
    count = rows.shape[1]
    if count > MOST_MODES_BY_MOMENTS:
        return lambda turn: rows.T @ ((turned := rows @ turn) * turned * turned)
    # With the fourth moments summed once, a step's cost does not depend on the cells.
    moments = np.zeros((count**2, count**2))
    for start in range(0, len(rows), MOMENT_ROWS):
        part = rows[start : start + MOMENT_ROWS]
        pairs = (part[:, :, None] * part[:, None, :]).reshape(len(part), -1)
        moments += pairs.T @ pairs

    def from_moments(turn: np.ndarray) -> np.ndarray:
        partly = moments @ (turn[:, None] * turn).reshape(-1, count)
        return np.einsum("abj,bj->aj", partly.reshape(count, count, count), turn)

    return from_moments


def _promax(rows: np.ndarray, power: float) -> np.ndarray:
    target = np.sign(rows) * (np.abs(rows) / np.abs(rows).max(axis=0)) ** power
    turn = np.linalg.solve(rows.T @ rows, rows.T @ target)
    return turn * np.linalg.norm(np.linalg.inv(turn), axis=1)
