"""One tile of tau-b, or of a function of it, between two sets of cells."""

from enum import IntEnum

import numpy as np

from ..compiled import kernel
from . import bits, tree
from .ranks import Census, Groups, census

# Costs with 512-bit vectors. Narrower ones slow both kernels, so the choice stays a fair one.
BIT_NANOSECONDS = 0.0011  # one bit of one popcount
PACKING_COST = 36  # packing a cell, in pairs of cells
VISIT_NANOSECONDS = 2.0  # one sample on one level of the tree
GAP_COST = 0.5  # what gaps add to the bit-packed kernel, beyond what they add to the tree

# sin(pi/2 x) / x as a polynomial in x^2, highest power first: within 3e-11 on [-1, 1].
_SINE = tuple(
    np.polynomial.Chebyshev.interpolate(lambda u: np.pi / 2 * np.sinc(np.sqrt(u) / 2), 5, (0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


class Form(IntEnum):
    """What a tile holds."""

    TAU = 0  # NaN where it is undefined
    SINE = 1  # sin(pi/2 tau); zero where tau is undefined
    REMAINDER = 2  # the sine less pi/2 times the product of the cells' unit sign vectors


def tile(rows: np.ndarray, columns: np.ndarray, groups: Groups, form: Form) -> np.ndarray:
    """The float32 tile between two (cell, sample) arrays of ranks.

    Either kernel counts concordant less discordant pairs of samples and, if there are gaps, each
    cell's untied pairs among the samples that both have. If `rows is columns`, they count the upper
    triangle only.
    """
    left = census(rows, groups)
    right = left if rows is columns else census(columns, groups)
    gaps = bool(min(left.pairs.min(), right.pairs.min()) < groups.n_pairs)
    if prefers_bits(left, right, groups, gaps):
        counts = bits.count(rows, columns, groups, (left.has_ties, right.has_ties), gaps)
    else:
        counts = tree.count(rows, columns, groups, gaps)
    out = np.empty((len(rows), len(columns)), np.float32)
    _finish(counts, left.scale, right.scale, int(form), rows is columns, out)
    if rows is columns:
        _mirror(out)
    return out


def prefers_bits(left: Census, right: Census, groups: Groups, gaps: bool) -> bool:
    """Whether the bit-packed kernel is the faster one here, and its 32-bit counts are exact."""
    if groups.dtype != np.int16 or not 0 < groups.n_pairs < 2**31:
        return False
    height, width = len(left.pairs), len(right.pairs)
    untied_panels = ((1 - left.has_ties.mean()) * (1 - right.has_ties.mean())) ** bits.PANEL
    popcounts = (2 - untied_panels) * (1 + GAP_COST * gaps) * groups.n_pairs
    by_bits = popcounts * (height * width + PACKING_COST * (height + width)) * BIT_NANOSECONDS
    levels = np.ceil(np.log2(right.distinct.clip(1) / len(groups.sizes)) / tree.DIGIT).clip(0)
    visits = left.above_lowest.sum() * (levels.sum() + tree.LANES)
    upkeep = height * width * (groups.n_samples / 16 + 32 * len(groups.sizes))
    return bool(by_bits < (visits + upkeep) * VISIT_NANOSECONDS)


def rough_nanoseconds(groups: Groups) -> float:
    """The cost of a pair of cells with ties, from the sizes alone."""
    return 1 + min(2 * groups.n_pairs * BIT_NANOSECONDS, 3 * groups.n_samples * VISIT_NANOSECONDS)


@kernel(fastmath={"contract"})
def _finish(
    counts: np.ndarray,
    row_scale: np.ndarray,
    column_scale: np.ndarray,
    form: int,
    upper: bool,
    out: np.ndarray,
) -> None:
    undefined = np.float32(np.nan if form == Form.TAU.value else 0)
    for i in range(out.shape[0]):
        # Unsigned indices spare the test for negative ones, which would stop vectorisation.
        span = range(np.uint64(i if upper else 0), np.uint64(out.shape[1]))
        own = row_scale[i]
        if counts.shape[0] == 1:
            for j in span:
                scale = own * column_scale[j]
                out[i, j] = np.float32(counts[0, i, j] * scale) if scale > 0 else undefined
        else:
            for j in span:
                norm = np.sqrt(np.float64(counts[1, i, j]) * np.float64(counts[2, i, j]))
                out[i, j] = np.float32(counts[0, i, j] / norm) if norm > 0 else undefined
        if form != Form.TAU.value:
            for j in span:
                square, series = out[i, j] * out[i, j], np.float32(0)
                for coefficient in _SINE:
                    series = series * square + coefficient
                out[i, j] *= series
        if form == Form.REMAINDER.value:
            for j in span:
                out[i, j] -= np.pi / 2 * own * counts[0, i, j] * column_scale[j]


@kernel()
def _mirror(out: np.ndarray) -> None:
    for top in range(0, out.shape[0], 8):  # a few rows at a time use whole cache lines
        for j in range(out.shape[0]):
            for i in range(max(top, j + 1), min(top + 8, out.shape[0])):
                out[i, j] = out[j, i]
