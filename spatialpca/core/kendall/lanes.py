"""Explicit vectors for the kernels' inner loops.

These are LLVM's generic vector types, not a processor's instructions: LLVM lowers them to AVX-512,
AVX2, NEON or scalar code, whichever the machine has, with the same result.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class Memory:
    """Emits loads and stores on a contiguous array, at flat offsets."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any) -> None:
        self.builder = builder
        self.data = context.make_array(array_type)(context, builder, array).data
        self.element = context.get_data_type(array_type.dtype)
        self.alignment = array_type.dtype.bitwidth // 8

    def scalar(self, *offsets: Any) -> Any:
        return self.builder.load(self._address(offsets))

    def load(self, width: int, *offsets: Any) -> Any:
        return self.builder.load(self._vector(width, offsets), align=self.alignment)

    def store(self, vector: Any, *offsets: Any) -> None:
        self.builder.store(vector, self._vector(vector.type.count, offsets), align=self.alignment)

    def _address(self, offsets: tuple[Any, ...]) -> Any:
        address = self.data
        for offset in offsets:
            address = self.builder.gep(address, [index(offset)])
        return address

    def _vector(self, width: int, offsets: tuple[Any, ...]) -> Any:
        pointer = ir.VectorType(self.element, width).as_pointer()
        return self.builder.bitcast(self._address(offsets), pointer)


def index(value: Any) -> Any:
    """A Python integer as a 64-bit constant; an emitted value as it is."""
    return ir.IntType(64)(value) if isinstance(value, int) else value


def filled(bits: int, width: int, value: int) -> Any:
    """A constant vector of integers."""
    return ir.VectorType(ir.IntType(bits), width)([value] * width)


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.VectorType(scalar.type, width)(ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, filled(32, width, 0))


def popcount(builder: Any, words: Any) -> Any:
    name = f"llvm.ctpop.v{words.type.count}i{words.type.element.width}"
    signature = ir.FunctionType(words.type, [words.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [words])


def vector_addition(width: int) -> Any:
    """An intrinsic that adds `factor` times the vectors at `starts` to the one at `at`."""

    @intrinsic
    def add(_: Any, target: Any, at: Any, factor: Any, source: Any, starts: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            into = Memory(context, builder, target, args[0])
            terms = Memory(context, builder, source, args[3])
            is_real = isinstance(target.dtype, types.Float)
            plus, times = (builder.fadd, builder.fmul) if is_real else (builder.add, builder.mul)
            vectors = [terms.load(width, start) for start in cgutils.unpack_tuple(builder, args[4])]
            addend = times(reduce(plus, vectors), broadcast(builder, args[2], width))
            into.store(plus(into.load(width, args[1]), addend), args[1])

        return types.void(target, types.int64, target.dtype, source, starts), emit

    return add
