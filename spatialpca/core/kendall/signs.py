"""The product of T, the Gram matrix of the cells' unit sign vectors, at a cost linear in the cells.

With S the (pair of samples, cell) matrix of signs, T V = S' (S V), and S is never formed. The signs
of four pairs make one of 81 codes. Going forward, a cell adds its row of V to its code's entry in
a table; going back, it reads its code's entry. Either takes one vector addition for four pairs.
"""

from itertools import product
from typing import Any

import numpy as np

from ..compiled import kernel
from ..work import Workspace
from .lanes import aligned, vector_addition
from .panels import Ranked
from .ranks import Groups, census, gap_mark
from .vectors import Vectors

WIDTH = 16  # vectors in a product
DIGITS = 4  # pairs of samples in a code
TABLES = 4  # used in turn, so that neighbours with one code do not wait for each other
STEP = DIGITS * TABLES
SIGNS = np.array(list(product((-1, 0, 1), repeat=DIGITS)), np.float32)
CODES = len(SIGNS)
MOST_PAIRS = 1 << 18  # in one round, whose sums go to every panel
_add_row = vector_addition(WIDTH)


def multiply(work: Workspace, ranked: Ranked, vectors: Vectors) -> Vectors:
    """T W times vectors whose number is a multiple of WIDTH."""
    groups = ranked.groups
    size = int(np.clip(work.task_budget // (16 * 4 * WIDTH), STEP, MOST_PAIRS))
    products = None
    for first, start in product(range(0, vectors.count, WIDTH), range(0, groups.n_pairs, size)):
        span = (groups, start, start + size)
        own = zip(ranked.panels, vectors.parts, ranked.panel_weights, strict=True)
        sums = work.total([work.task(forward, *panel, first, *span) for panel in own], "Signs")
        earlier = [None] * len(ranked.panels) if products is None else products.parts
        tasks = [
            work.task(_add_backward, *panel, vectors.count, first, sums, *span)
            for panel in zip(earlier, ranked.panels, strict=True)
        ]
        products, used = vectors.like(tasks, vectors.count, "Signs"), products
        if used is not None:
            used.drop()
    assert products is not None
    return products


def _add_backward(
    earlier: np.ndarray | None, ranks: np.ndarray, count: int, first: int, *arguments: Any
) -> np.ndarray:
    products = np.zeros((len(ranks), count), np.float32) if earlier is None else earlier.copy()
    products[:, first : first + WIDTH] += backward(ranks, *arguments)
    return products


def forward(
    ranks: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    first: int,
    groups: Groups,
    start: int,
    stop: int,
) -> np.ndarray:
    """A panel's term of S W V, for a range of pairs and the WIDTH vectors from `first`."""
    pairs = groups.pairs(start, stop, STEP)
    scaled, sums = (
        aligned((len(ranks), WIDTH), np.float32),
        aligned((len(pairs), WIDTH), np.float32),
    )
    scaled[:] = vectors[:, first : first + WIDTH] * (weights * census(ranks, groups).scale)[:, None]
    sums[:] = 0
    _forward(*_by_sample(ranks), pairs, scaled, sums)
    return sums


def backward(
    ranks: np.ndarray, sums: np.ndarray, groups: Groups, start: int, stop: int
) -> np.ndarray:
    """A panel's rows of S' times `sums`, for a range of pairs."""
    out = aligned((len(ranks), WIDTH), np.float32)
    out[:] = 0
    _backward(*_by_sample(ranks), groups.pairs(start, stop, STEP), np.ascontiguousarray(sums), out)
    return out * census(ranks, groups).scale[:, None].astype(np.float32)


def _by_sample(ranks: np.ndarray) -> tuple[np.ndarray, ...]:
    """(sample, cell) ranks with gaps lowest, the same with gaps highest, and room for the work."""
    low = np.ascontiguousarray(ranks.T)
    high = np.where(low == gap_mark(low), np.iinfo(low.dtype).max, low)
    tables = aligned((TABLES * CODES * WIDTH,), np.float32)
    return low, high, np.empty((TABLES, len(ranks)), np.uint16), tables


@kernel()
def _encode(
    low: np.ndarray, high: np.ndarray, pairs: np.ndarray, first: int, codes: np.ndarray
) -> None:
    """Where each cell's entries start in the tables, for STEP pairs. A gap's sign is zero."""
    for table in range(TABLES):
        at = first + table * DIGITS
        a, b = np.uint64(pairs[at, 0]), np.uint64(pairs[at, 1])
        c, d = np.uint64(pairs[at + 1, 0]), np.uint64(pairs[at + 1, 1])
        e, f = np.uint64(pairs[at + 2, 0]), np.uint64(pairs[at + 2, 1])
        g, h = np.uint64(pairs[at + 3, 0]), np.uint64(pairs[at + 3, 1])
        for cell in range(low.shape[1]):
            code = (
                27 * ((low[a, cell] > high[b, cell]) - (low[b, cell] > high[a, cell]))
                + 9 * ((low[c, cell] > high[d, cell]) - (low[d, cell] > high[c, cell]))
                + 3 * ((low[e, cell] > high[f, cell]) - (low[f, cell] > high[e, cell]))
                + ((low[g, cell] > high[h, cell]) - (low[h, cell] > high[g, cell]))
            )
            codes[table, cell] = (table * CODES + CODES // 2 + code) * WIDTH


@kernel()
def _forward(
    low: np.ndarray,
    high: np.ndarray,
    codes: np.ndarray,
    tables: np.ndarray,
    pairs: np.ndarray,
    vectors: np.ndarray,
    sums: np.ndarray,
) -> None:
    for first in range(0, pairs.shape[0], STEP):
        _encode(low, high, pairs, first, codes)
        for entry in range(tables.size):
            tables[entry] = 0
        for cell in range(low.shape[1]):
            for table in range(TABLES):
                _add_row(tables, codes[table, cell], 1, vectors, (cell * WIDTH,))
        for code in range(CODES):
            for pair in range(STEP):
                entry = (pair // DIGITS * CODES + code) * WIDTH
                _add_row(sums, (first + pair) * WIDTH, SIGNS[code, pair % DIGITS], tables, (entry,))


@kernel()
def _backward(
    low: np.ndarray,
    high: np.ndarray,
    codes: np.ndarray,
    tables: np.ndarray,
    pairs: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    for first in range(0, pairs.shape[0], STEP):
        _encode(low, high, pairs, first, codes)
        for entry in range(tables.size):
            tables[entry] = 0
        for code in range(CODES):
            for pair in range(STEP):
                entry = (pair // DIGITS * CODES + code) * WIDTH
                _add_row(tables, entry, SIGNS[code, pair % DIGITS], sums, ((first + pair) * WIDTH,))
        for cell in range(low.shape[1]):
            entries = (
                np.int64(codes[0, cell]),
                np.int64(codes[1, cell]),
                np.int64(codes[2, cell]),
                np.int64(codes[3, cell]),
            )
            _add_row(out, cell * WIDTH, 1, tables, entries)
