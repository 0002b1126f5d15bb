"""One tile of tau-b, or of a function of it, between two sets of cells."""

from enum import IntEnum

import numpy as np

from ..compiled import kernel
from . import bits, tree
from .ranks import Groups, count_pairs

# The tree's work on one sample, in pairs of samples of the bit-packed kernel.
PAIRS_PER_SAMPLE = 900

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


def is_bit_packed(groups: Groups) -> bool:
    """Whether the bit-packed kernel is the faster one, and its 32-bit counts are exact."""
    fits = groups.dtype == np.int16 and groups.n_pairs < 2**31
    return fits and 0 < groups.n_pairs <= PAIRS_PER_SAMPLE * groups.order.size


def tile(rows: np.ndarray, columns: np.ndarray, groups: Groups, form: Form) -> np.ndarray:
    """The float32 tile between two (cell, sample) arrays of ranks.

    Either kernel counts concordant less discordant pairs of samples and, if there are gaps, each
    cell's untied pairs among the samples that both have. If `rows is columns`, they count the upper
    triangle only.
    """
    same = rows is columns
    row_pairs, row_untied = count_pairs(rows, groups)
    column_pairs, column_untied = (row_pairs, row_untied) if same else count_pairs(columns, groups)
    gaps = bool(min(row_pairs.min(), column_pairs.min()) < groups.n_pairs)
    if is_bit_packed(groups):
        tied = (row_untied < row_pairs, column_untied < column_pairs)
        counts = bits.count(rows, columns, groups, tied, gaps)
    else:
        counts = tree.count(rows, columns, groups, gaps)
    out = np.empty((len(rows), len(columns)), np.float32)
    _finish(counts, sign_scale(row_untied), sign_scale(column_untied), int(form), same, out)
    if same:
        _mirror(out)
    return out


def sign_scale(untied: np.ndarray) -> np.ndarray:
    """The factor that gives a cell's signs unit length; zero for a constant cell."""
    return (untied > 0) / np.sqrt(np.maximum(untied, 1))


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
