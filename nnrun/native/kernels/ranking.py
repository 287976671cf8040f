"""Kernels that find elements by their order of size."""

from typing import Any

from nnrun.native.kernels import scalar
from nnrun.native.kernels.language import exact
from nnrun.native.kernels.strided import Strided


def first_extreme(comparison: str) -> Any:
    beats = getattr(scalar, comparison)

    @exact
    def kernel(x: Strided, out: Strided) -> None:
        for row in range(len(x)):
            best, found = x[row, 0], 0
            for i in range(1, x.shape[1]):
                if beats(x[row, i], best):
                    best, found = x[row, i], i
            out[row] = found

    return kernel
