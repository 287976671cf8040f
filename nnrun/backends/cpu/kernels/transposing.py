"""Copies between two layouts, a square of registers at a time."""

from nnrun.backends.cpu.kernels.language import Routine, Strided, exact, template, transpose_block

_LINE_BYTES = 64


def transposer(itemsize: int) -> Routine[..., None]:
    """out = x.T. Both have dense rows."""
    side = 4 if itemsize >= 4 else 8  # Of a square.
    band = _LINE_BYTES // itemsize  # Each line of the cache is then written whole.

    @exact
    def transpose_matrix(x: Strided, out: Strided) -> None:
        rows, columns = x.shape
        if rows < side or columns < side:
            for i in range(rows):
                for j in range(columns):
                    out[j, i] = x[i, j]
            return
        for first in range(0, rows, band):
            for j in range(0, columns, side):
                for i in range(first, min(first + band, rows), side):
                    transpose_block(x, out, min(i, rows - side), min(j, columns - side), side)

    return transpose_matrix


@template
def transpose(itemsize: int) -> Routine[..., None]:
    """Each matrix of a stack."""
    transpose_matrix = transposer(itemsize)

    @exact
    def kernel(x: Strided, out: Strided) -> None:
        for index in range(len(x)):
            transpose_matrix(x[index], out[index])

    return kernel
