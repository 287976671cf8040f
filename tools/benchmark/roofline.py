"""This machine's limits: its peak rate of multiply-adds, and how fast it reads a buffer of a given size."""

import functools
import timeit
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from nnrun.backends.cpu.target import Target
from nnrun.schedule.arena import aligned_zeros
from tools.benchmark.twins import Product

LANES = Target.host().lanes
SUMS = 12 if LANES == 8 else 24  # AVX2 has 16 registers, where NEON and AVX-512 have 32.
VECTOR = ir.VectorType(ir.FloatType(), LANES)
INDEX = ir.IntType(64)


def _probe(streams: bool) -> Any:
    """`count` rounds of a multiply-add into each of SUMS registers, from the next vectors of a buffer or from one."""

    @intrinsic
    def rounds(_: Any, address: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, call: Any, args: Any) -> None:
            data = builder.inttoptr(args[0], VECTOR.as_pointer())
            fma = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(VECTOR, [VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
            )
            places = [builder.gep(data, [INDEX(index)]) for index in range(SUMS)]
            sums = [cgutils.alloca_once_value(builder, builder.load(place)) for place in places]
            factor = builder.load(data)
            with cgutils.for_range(builder, args[1]) as loop:
                for place, total in zip(places, sums, strict=True):
                    term = (
                        builder.load(builder.gep(place, [builder.mul(loop.index, INDEX(SUMS))])) if streams else factor
                    )
                    builder.store(builder.call(fma, [term, factor, builder.load(total)]), total)
            for place, total in zip(places, sums, strict=True):
                builder.store(builder.load(total), place)

        return numba.none(numba.int64, numba.int64), generate

    def repeat(address: int, count: int, passes: int) -> None:
        for _ in range(passes):
            rounds(address, count)

    return numba.njit(repeat)


class Roofline:
    def __init__(self) -> None:
        self._arithmetic = _probe(streams=False)
        self._stream = _probe(streams=True)

    def _rate(self, probe: Any, floats: int, count: int) -> float:
        buffer = aligned_zeros((floats + SUMS * LANES,), np.float32)
        passes = 50_000 // count + 1
        buffer.fill(0)  # Untouched pages would all be one page of zeros.
        seconds = min(timeit.repeat(lambda: probe(buffer.ctypes.data, count, passes), number=1, repeat=200))
        return passes * count * SUMS * LANES / seconds

    def peak(self) -> float:
        """Multiply-adds a second."""
        return self._rate(self._arithmetic, 0, 100_000)

    def least_seconds(self, products: Sequence[Product]) -> float:
        """Each product takes its multiply-adds at the peak rate, or a read of its weights, whichever is longer."""
        peak = self.peak()
        reading = functools.cache(lambda floats: self._rate(self._stream, floats, floats // (SUMS * LANES)))
        everything = sum(product.depth * product.columns for product in products)
        total = 0.0
        for rows, depth, columns, times in products:
            weights = depth * columns
            # Weights that a loop reads again stay in a nearer cache than those read once a call.
            total += times * weights * max(rows / peak, 1 / reading(weights if times > 1 else everything))
        return total
