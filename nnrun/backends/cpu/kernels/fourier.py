"""The fast Fourier transform."""

from nnrun.backends.cpu.kernels.language import Strided, exact


@exact
def transform(x: Strided, out: Strided, work: Strided, order: Strided, roots: Strided) -> None:
    """Of each row, padded with zeros to the length of `work`, which is a power of two. `out` takes the first bins.

    `order` reverses an index's bits. From index n on, `roots` has the n factors that join two halves of length n.
    """
    length = len(work)
    for row in range(len(x)):
        for i in range(length):
            work[order[i]] = x[row, i] if i < x.shape[1] else 0
        half = 1
        while half < length:
            for start in range(0, length, 2 * half):
                for i in range(half):
                    even = work[start + i]
                    odd = work[start + half + i] * roots[half + i]
                    work[start + i] = even + odd
                    work[start + half + i] = even - odd
            half *= 2
        for i in range(out.shape[1]):
            out[row, i] = work[i]
