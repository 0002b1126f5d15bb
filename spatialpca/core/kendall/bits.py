"""The bit-packed kernel: tau's counts as popcounts over all pairs of samples.

A cell has up to three planes with a bit for each pair of samples: the later one is GREATER, the two
are UNTIED, and both are PRESENT. Cells are packed in panels, a vector lane each. The planes are far
larger than the ranks, so only a few words of them exist at a time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..compiled import kernel
from .lanes import Memory, aligned, broadcast, filled, index, popcount
from .ranks import Groups

PANEL = 16  # cells
WORD = 64  # pairs of samples
WORDS_AT_ONCE = 64  # two panels of these stay in the first-level cache
GREATER, UNTIED, PRESENT = range(3)
_GAP = np.iinfo(np.int16).min


def panels(ranks: np.ndarray) -> np.ndarray:
    """16-bit ranks as (panel, sample, lane); the last cell fills the spare lanes."""
    spare = -len(ranks) % PANEL
    if spare:
        ranks = np.concatenate([ranks, np.repeat(ranks[-1:], spare, axis=0)])
    return np.ascontiguousarray(ranks.reshape(-1, PANEL, ranks.shape[1]).transpose(0, 2, 1))


def count(
    rows: np.ndarray,
    columns: np.ndarray,
    groups: Groups,
    tied: tuple[np.ndarray, np.ndarray],
    gaps: bool,
) -> np.ndarray:
    """The counts of `tau.tile`, padded. `tied` says which cells of either side have ties."""
    same = rows is columns
    sides = [panels(rows)] if same else [panels(rows), panels(columns)]
    row_ties, column_ties = (
        np.logical_or.reduceat(cells, np.arange(0, cells.size, PANEL)) for cells in tied
    )
    depth = 3 if gaps else 2 if row_ties.any() or column_ties.any() else 1
    words = min(WORDS_AT_ONCE, -(-groups.n_pairs // WORD))
    planes = [aligned((len(side), depth, words, PANEL), np.int64) for side in sides]
    # An odd number of panels in a row keeps the rows of a panel in different cache sets.
    shape = (3 if gaps else 1, len(sides[0]) * PANEL, (len(sides[-1]) | 1) * PANEL)
    counts = aligned(shape, np.int32)
    for start in range(0, groups.n_pairs, words * WORD):
        pairs = groups.pairs(start, start + words * WORD, WORD)
        for side, packed in zip(sides, planes, strict=True):
            _pack(side, pairs, packed)
        n_pairs = min(words * WORD, groups.n_pairs - start)
        _count(planes[0], planes[-1], row_ties, column_ties, n_pairs, same, start > 0, counts)
    return counts


def _packer(depth: int) -> Any:
    """An intrinsic that packs one word of a panel's first `depth` planes."""

    @intrinsic
    def pack(_: Any, ranks: Any, panel: Any, pairs: Any, planes: Any, *where: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            source = Memory(context, builder, ranks, args[0])
            samples = Memory(context, builder, pairs, args[2])
            target = Memory(context, builder, planes, args[3])
            first, at, stride = cgutils.unpack_tuple(builder, args[4])
            words = [cgutils.alloca_once_value(builder, filled(64, PANEL, 0)) for _ in range(depth)]
            # Sixteen bits are gathered in lanes as narrow as the ranks, and only then widened.
            with cgutils.for_range(builder, index(WORD // 16)) as loop:
                quarter = builder.mul(loop.index, index(32))
                parts = [filled(16, PANEL, 0)] * depth
                for bit in range(16):
                    pair = [samples.scalar(first, quarter, 2 * bit + side) for side in (0, 1)]
                    starts = [builder.mul(builder.zext(s, at.type), index(PANEL)) for s in pair]
                    later, earlier = (source.load(PANEL, args[1], start) for start in starts)
                    for plane, test in enumerate(_compare(builder, later, earlier)[:depth]):
                        raised = builder.or_(parts[plane], filled(16, PANEL, 1 << bit))
                        parts[plane] = builder.select(test, raised, parts[plane])
                for word, part in zip(words, parts, strict=True):
                    moved = builder.shl(builder.load(word), filled(64, PANEL, 16))
                    builder.store(builder.or_(moved, builder.zext(part, moved.type)), word)
            packed = [builder.load(word) for word in words]
            if depth > PRESENT:
                packed[UNTIED] = builder.and_(packed[UNTIED], packed[PRESENT])
            for plane, word in enumerate(packed):
                target.store(word, at, builder.mul(stride, index(plane)))

        return types.void(ranks, panel, pairs, planes, types.StarArgTuple(where)), emit

    return pack


def _compare(builder: Any, later: Any, earlier: Any) -> list[Any]:
    greater = builder.icmp_signed(">", later, earlier)
    lower = builder.select(greater, earlier, later)
    present = builder.icmp_signed("!=", lower, filled(16, PANEL, _GAP))
    return [greater, builder.icmp_signed("!=", later, earlier), present]


def _counter(ties: bool, gaps: bool) -> Any:
    """An intrinsic that adds up one panel of rows against one of columns, in registers."""
    n_sums = 4 if ties and gaps else 2 if ties or gaps else 1
    height = 2 if n_sums == 4 else 4  # rows at a time, so that the sums fit in 16 registers

    @intrinsic
    def add(_: Any, rows: Any, columns: Any, counts: Any, where: Any, sizes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            left, right, out = (
                Memory(context, builder, kind, array)
                for kind, array in zip((rows, columns, counts), args, strict=False)
            )
            left_at, right_at, out_at = cgutils.unpack_tuple(builder, args[3])
            words, n_pairs, keep, stride, out_row, out_plane = cgutils.unpack_tuple(
                builder, args[4]
            )
            planes = [builder.mul(stride, index(plane)) for plane in range(min(n_sums, 3))]
            zero = filled(64, PANEL, 0)
            with cgutils.for_range(builder, index(PANEL // height)) as outer:
                top = builder.mul(outer.index, index(height))
                sums = [
                    [cgutils.alloca_once_value(builder, zero) for _ in range(n_sums)]
                    for _ in range(height)
                ]
                with cgutils.for_range(builder, words) as inner:
                    word = builder.mul(inner.index, index(PANEL))
                    b = [right.load(PANEL, right_at, plane, word) for plane in planes]
                    for row in range(height):
                        a = [left.scalar(left_at, plane, word, top, row) for plane in planes]
                        a = [broadcast(builder, scalar, PANEL) for scalar in a]
                        for total, bits in zip(sums[row], _terms(builder, a, b), strict=True):
                            added = builder.add(builder.load(total), popcount(builder, bits))
                            builder.store(added, total)
                for row in range(height):
                    start = builder.mul(builder.add(top, index(row)), out_row)
                    totals = [builder.load(total) for total in sums[row]]
                    for plane, value in enumerate(_counts(builder, totals, n_pairs, gaps)):
                        place = (out_at, start, builder.mul(out_plane, index(plane)))
                        _deposit(builder, out, place, value, keep)

        return types.void(rows, columns, counts, where, sizes), emit

    return add


def _terms(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """The pairs that are discordant, untied in both, untied in a, and untied in b."""
    differ = builder.xor(a[GREATER], b[GREATER])
    if len(a) == 1:
        return [differ]
    both = builder.and_(a[UNTIED], b[UNTIED])
    terms = [builder.and_(differ, both), both]
    if len(a) > PRESENT:
        terms += [builder.and_(a[UNTIED], b[PRESENT]), builder.and_(a[PRESENT], b[UNTIED])]
    return terms


def _counts(builder: Any, sums: list[Any], n_pairs: Any, gaps: bool) -> list[Any]:
    """Tau's numerator and, with gaps, its two denominators, from the sums of `_terms`."""
    both = sums[1] if len(sums) > 1 else broadcast(builder, n_pairs, PANEL)
    numerator = builder.sub(both, builder.add(sums[0], sums[0]))
    return [numerator, *(sums[2:] or [both, both])] if gaps else [numerator]


def _deposit(builder: Any, out: Memory, place: tuple[Any, ...], value: Any, keep: Any) -> None:
    value = builder.trunc(value, ir.VectorType(ir.IntType(32), PANEL))
    with builder.if_else(builder.icmp_signed("!=", keep, index(0))) as (adding, first):
        with adding:
            out.store(builder.add(out.load(PANEL, *place), value), *place)
        with first:
            out.store(value, *place)


_pack_one, _pack_two, _pack_three = (_packer(depth) for depth in (1, 2, 3))
_add_plain, _add_ties = _counter(ties=False, gaps=False), _counter(ties=True, gaps=False)
_add_gaps, _add_both = _counter(ties=False, gaps=True), _counter(ties=True, gaps=True)


@kernel()
def _pack(ranks: np.ndarray, pairs: np.ndarray, planes: np.ndarray) -> None:
    depth, stride = planes.shape[1], planes.shape[2] * PANEL
    for panel in range(ranks.shape[0]):
        source = panel * ranks.shape[1] * PANEL
        for word in range(pairs.shape[0] // WORD):
            first, at = 2 * WORD * word, panel * depth * stride + word * PANEL
            if depth == 1:
                _pack_one(ranks, source, pairs, planes, first, at, stride)
            elif depth == 2:
                _pack_two(ranks, source, pairs, planes, first, at, stride)
            else:
                _pack_three(ranks, source, pairs, planes, first, at, stride)


@kernel()
def _count(
    rows: np.ndarray,
    columns: np.ndarray,
    row_ties: np.ndarray,
    column_ties: np.ndarray,
    n_pairs: int,
    upper: bool,
    keep: bool,
    counts: np.ndarray,
) -> None:
    depth, stride, width = rows.shape[1], rows.shape[2] * PANEL, counts.shape[2]
    words = (n_pairs + WORD - 1) // WORD
    sizes = (words, n_pairs, np.int64(keep), stride, width, counts.shape[1] * width)
    for i in range(rows.shape[0]):
        for j in range(i if upper else 0, columns.shape[0]):
            where = (i * depth * stride, j * depth * stride, (i * width + j) * PANEL)
            ties = row_ties[i] or column_ties[j]
            if depth > PRESENT and ties:
                _add_both(rows, columns, counts, where, sizes)
            elif depth > PRESENT:
                _add_gaps(rows, columns, counts, where, sizes)
            elif ties:
                _add_ties(rows, columns, counts, where, sizes)
            else:
                _add_plain(rows, columns, counts, where, sizes)
