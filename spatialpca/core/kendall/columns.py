"""Products of mostly zero vectors with a symmetric matrix that is known by its columns."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from ..sparse import Multiply

CACHE_BYTES = 1_000_000_000


def multiply_by_columns(
    columns: Callable[[np.ndarray], np.ndarray], n_cells: int, budget: int
) -> Multiply:
    """A product that asks only for the (d, len(cells)) columns on the support, and reuses them."""
    capacity = int(np.clip(min(budget, CACHE_BYTES) // (8 * n_cells), 4, n_cells))
    held = np.empty((capacity, n_cells))
    slot_of, cell_in = np.full(n_cells + 1, -1), np.full(capacity, n_cells)
    last_use = np.zeros(capacity)

    def fetch(cells: np.ndarray) -> None:
        last_use[slot_of[cells][slot_of[cells] >= 0]] = now = last_use.max() + 1
        if not len(new := cells[slot_of[cells] < 0]):
            return
        slots = np.argsort(last_use, kind="stable")[: len(new)]
        slot_of[cell_in[slots]] = -1
        slot_of[new], cell_in[slots], last_use[slots] = slots, new, now
        for part in np.array_split(np.arange(len(new)), -(-len(new) * 4 // capacity)):
            if len(part):
                held[slots[part]] = columns(new[part]).T

    def multiply(rows: np.ndarray) -> np.ndarray:
        support = np.flatnonzero(rows.any(axis=0))
        support = support[np.argsort(slot_of[support] < 0, kind="stable")]  # held ones first
        products = np.zeros(rows.shape)
        for batch in np.array_split(support, -(-len(support) // capacity) or 1):
            fetch(batch)
            weights = np.zeros((len(rows), capacity))
            weights[:, slot_of[batch]] = rows[:, batch]
            products += csr_array(weights) @ held
        return products

    return multiply
