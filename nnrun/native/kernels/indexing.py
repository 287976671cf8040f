"""Kernels that follow indices. `in_range` runs before any that come from data are followed."""

from nnrun.native.kernels.language import exact
from nnrun.native.kernels.strided import Strided


@exact
def in_range(values: Strided, extent: int) -> bool:
    valid = True
    for i in range(len(values)):
        valid &= (values[i] >= 0) & (values[i] < extent)
    return valid


@exact
def gather(table: Strided, indices: Strided, out: Strided) -> None:
    for outer in range(len(out)):
        for i in range(len(indices)):
            source, target = table[outer, indices[i]], out[outer, i]
            for inner in range(len(target)):
                target[inner] = source[inner]


@exact
def put(table: Strided, index: Strided, row: Strided) -> None:
    for i in range(len(row)):
        table[index[0], i] = row[i]


@exact
def none_zero(values: Strided) -> bool:
    valid = True
    for i in range(len(values)):
        valid &= values[i] != 0
    return valid
