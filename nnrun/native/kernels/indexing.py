"""Kernels that follow indices. `in_range` runs before any that come from data are followed."""

from nnrun.native.kernels.language import exact
from nnrun.native.kernels.strided import Strided


@exact
def in_range(indices: Strided, extent: int) -> bool:
    valid = True
    for i in range(len(indices)):
        valid &= (indices[i] >= 0) & (indices[i] < extent)
    return valid


@exact
def gather(table: Strided, indices: Strided, out: Strided) -> None:
    for outer in range(len(out)):
        for i in range(len(indices)):
            source, target = table[outer, indices[i]], out[outer, i]
            for inner in range(len(target)):
                target[inner] = source[inner]
