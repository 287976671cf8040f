"""Kernels that follow indices. `within` runs before any that come from data are followed."""

from nnrun.backends.cpu.kernels.language import Routine, Strided, exact, scalar, template
from nnrun.expr import Function


@template
def within(inside: bool) -> Routine[..., bool]:
    """Whether all values lie inside the range, or all outside it."""

    @exact
    def kernel(values: Strided, low: int, high: int) -> bool:
        valid = True
        for i in range(len(values)):
            valid &= ((values[i] >= low) & (values[i] <= high)) == inside
        return valid

    return kernel


@exact
def gather(table: Strided, indices: Strided, out: Strided) -> None:
    for outer in range(len(out)):
        for i in range(len(indices)):
            source = table[outer, indices[i]]
            target = out[outer, i]
            for inner in range(len(target)):
                target[inner] = source[inner]


@template
def scatter(function: Function) -> Routine[..., None]:
    combine = scalar(function)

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
def put_block(block: Strided, offset: Strided, out: Strided) -> None:
    """Each row of `out` reaches as far as any offset can move the block's."""
    for row in range(len(block)):
        for i in range(block.shape[1]):
            out[row, offset[0] + i] = block[row, i]
