"""Kernels that follow indices. `in_range` runs before any that come from data are followed."""

from typing import Any

from nnrun.backends.cpu.kernels import scalar
from nnrun.backends.cpu.kernels.language import exact
from nnrun.backends.cpu.kernels.strided import Strided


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


def scatter(function: str) -> Any:
    combine = getattr(scalar, function)

    @exact
    def kernel(values: Strided, offsets: Strided, out: Strided) -> None:
        for row in range(len(offsets)):
            if offsets[row] >= 0:
                target = out[offsets[row]]
                for i in range(len(target)):
                    target[i] = combine(target[i], values[row, i])

    return kernel


@exact
def reverse_prefixes(x: Strided, lengths: Strided, out: Strided) -> None:
    for batch in range(len(x)):
        for step in range(x.shape[1]):
            source = x[batch, lengths[batch] - 1 - step if step < lengths[batch] else step]
            for i in range(len(source)):
                out[batch, step, i] = source[i]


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


@exact
def at_least(values: Strided, least: int) -> bool:
    valid = True
    for i in range(len(values)):
        valid &= values[i] >= least
    return valid
