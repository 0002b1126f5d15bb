"""Sparse eigenvectors by the truncated power method, from several starts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Multiply = Callable[[np.ndarray], np.ndarray]
"""From (b, d) rows, mostly zero, to their products with a symmetric d x d matrix."""

STEADY_STEPS = 2  # a start is judged once its support has stood for this long
MAX_SEARCH_STEPS = 50
MAX_STEPS = 2000
TOLERANCE = 1e-8
STEP_VALUES = 4_000_000  # cells x rows, which bounds the memory of a step
START_VALUES = 200_000  # cells x starts; large grids get fewer
CACHE_BYTES = 1_000_000_000


class SparseModes(NamedTuple):
    vectors: np.ndarray  # (k, d)
    values: np.ndarray  # (k,), each v' A v
    converged: bool


def sparse_modes(
    multiply: Multiply, guides: np.ndarray, counts: Sequence[int], canonical: np.ndarray
) -> SparseModes:
    """One mode for each of ``counts``, with so many nonzero loadings.

    ``guides`` (g, d) are rough leading eigenvectors, from which the starts are made; a few more
    than the modes wanted. ``canonical`` is ``Matrix.canonical``.
    """
    vectors, converged = np.empty((0, guides.shape[1])), True
    for count in counts:
        # Deflation projects out the span of the earlier modes, which keeps the supports small.
        earlier = np.linalg.qr(vectors.T)[0].T * vectors.any(axis=0)

        def rest(rows: np.ndarray, earlier: np.ndarray = earlier) -> np.ndarray:
            return rows - (rows @ earlier.T) @ earlier if len(earlier) else rows

        def deflated(rows: np.ndarray, rest: Multiply = rest) -> np.ndarray:
            return rest(multiply(rest(rows)))

        found = sparse_path(deflated, rest(guides), [count], canonical)
        vectors, converged = np.vstack([vectors, found.vectors]), converged and found.converged
    return SparseModes(vectors, np.einsum("ij,ij->i", vectors, multiply(vectors)), converged)


def sparse_path(
    multiply: Multiply, guides: np.ndarray, counts: Sequence[int], canonical: np.ndarray
) -> SparseModes:
    """The leading mode for each of ``counts``."""
    order = np.argsort(canonical)
    starts = _starts(multiply, guides, order)
    batch = max(STEP_VALUES // starts.size, 1)
    found = [
        _best_of(multiply, starts, np.array(counts[first : first + batch]), order)
        for first in range(0, len(counts), batch)
    ]
    vectors, values, converged = zip(*found, strict=True)
    return SparseModes(np.concatenate(vectors), np.concatenate(values), all(converged))


def _starts(multiply: Multiply, guides: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The guides, and the matrix's columns at the cells where they peak."""
    n_cells = len(order)
    wanted = int(np.clip(START_VALUES // n_cells, 8, 32))
    guides = guides[: max(wanted // 4, len(guides) - 3)]
    strength = np.abs(guides[:, order]).astype(np.float32)  # rounding must not reorder equals
    peaks = np.argsort(-strength, axis=1, kind="stable")[:, :wanted].T.ravel()
    peaks = order[list(dict.fromkeys(peaks.tolist()))[: max(wanted - len(guides), 2)]]
    units = np.zeros((len(peaks), n_cells))
    units[np.arange(len(peaks)), peaks] = 1
    return np.vstack([guides, multiply(units)])


def _best_of(
    multiply: Multiply, starts: np.ndarray, counts: np.ndarray, order: np.ndarray
) -> SparseModes:
    every_count = np.repeat(counts, len(starts))
    rows = _truncate(np.tile(starts, (len(counts), 1)), every_count, order)
    values, steady = np.zeros(len(rows)), np.zeros(len(rows), int)
    for _ in range(MAX_SEARCH_STEPS):
        active = np.flatnonzero(steady < STEADY_STEPS)
        if not len(active):
            break
        before = rows[active]
        after, values[active] = _step(multiply, before, every_count[active], order)
        same = ((after == 0) == (before == 0)).all(axis=1)
        rows[active], steady[active] = after, (steady[active] + 1) * same
    winners = values.reshape(len(counts), -1).argmax(axis=1) + len(starts) * np.arange(len(counts))
    rows, values, active = rows[winners], values[winners], np.arange(len(counts))
    for _ in range(MAX_STEPS):
        after, values[active] = _step(multiply, rows[active], counts[active], order)
        moving = np.abs(after - rows[active]).max(axis=1) > TOLERANCE
        rows[active], active = after, active[moving]
        if not len(active):
            break
    return SparseModes(rows, values, not len(active))


def _step(
    multiply: Multiply, rows: np.ndarray, counts: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    products = multiply(rows)
    return _truncate(products, counts, order), np.einsum("ij,ij->i", rows, products)


def _truncate(rows: np.ndarray, counts: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Keep each row's largest entries, the first in ``order`` among equals, at unit length."""
    sizes = np.abs(rows)
    smallest = np.sort(sizes, axis=1)[np.arange(len(rows)), -counts][:, None]
    chosen = sizes >= smallest
    for row in np.flatnonzero(np.count_nonzero(chosen, axis=1) > counts):
        chosen[row, order[np.argsort(-sizes[row, order], kind="stable")[counts[row] :]]] = False
    rows = rows * chosen
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-300
    return rows


def multiply_by_columns(
    columns: Callable[[np.ndarray], np.ndarray], n_cells: int, budget: int, fewest: int = 0
) -> Multiply:
    """A product that asks only for the (d, len(cells)) columns on the support, and reuses them.

    Where asking has a fixed cost, ``fewest`` columns are asked for at once: the missing ones, and
    those of the cells that came nearest to the support in the last product.
    """
    capacity = int(np.clip(min(budget, CACHE_BYTES) // (8 * n_cells), 4, n_cells))
    held = np.empty((capacity, n_cells))
    slot_of, cell_in = np.full(n_cells + 1, -1), np.full(capacity, n_cells)
    last_use, nearness = np.zeros(capacity), np.zeros(n_cells)

    def fetch(cells: np.ndarray) -> None:
        last_use[slot_of[cells][slot_of[cells] >= 0]] = now = last_use.max() + 1
        if not len(new := cells[slot_of[cells] < 0]):
            return
        if (spare := min(fewest, capacity - len(cells)) - len(new)) > 0:
            nearness[new] = 0
            likely = np.argpartition(-nearness * (slot_of[:-1] < 0), spare)[:spare]
            new = np.union1d(new, likely[slot_of[likely] < 0])
        slots = np.argsort(last_use, kind="stable")[: len(new)]
        slot_of[cell_in[slots]] = -1
        slot_of[new], cell_in[slots], last_use[slots] = slots, new, now
        for part in np.array_split(np.arange(len(new)), -(-len(new) * 4 // capacity)):
            if len(part):
                held[slots[part]] = columns(new[part]).T

    def multiply(rows: np.ndarray) -> np.ndarray:
        from scipy.sparse import csr_array

        support = np.flatnonzero(rows.any(axis=0))
        support = support[np.argsort(slot_of[support] < 0, kind="stable")]  # held ones first
        products = np.zeros(rows.shape)
        for batch in np.array_split(support, -(-len(support) // capacity) or 1):
            fetch(batch)
            weights = np.zeros((len(rows), capacity))
            weights[:, slot_of[batch]] = rows[:, batch]
            products += csr_array(weights) @ held
        if fewest:
            sizes = np.abs(products)
            nearness[:] = (sizes / (sizes.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
        return products

    return multiply
