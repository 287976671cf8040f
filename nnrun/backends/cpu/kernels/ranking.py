"""Kernels that find elements by their order of size."""

from nnrun.backends.cpu.kernels.language import Routine, Strided, exact, scalar, template
from nnrun.expr import Function

_SEARCHED_AT_ONCE = 16


@template
def first_extreme(comparison: Function) -> Routine[..., None]:
    beats = scalar(comparison)

    @exact
    def kernel(x: Strided, out: Strided) -> None:
        for row in range(len(x)):
            best = x[row, 0]
            found = 0
            for i in range(1, x.shape[1]):
                if beats(x[row, i], best):
                    best = x[row, i]
                    found = i
            out[row] = found

    return kernel


@template
def first_extreme_integer(extreme: Function) -> Routine[..., None]:
    """Two passes, which unlike one both vectorise."""
    combine = scalar(extreme)

    @exact
    def kernel(x: Strided, out: Strided) -> None:
        width = x.shape[1]
        for row in range(len(x)):
            best = x[row, 0]
            for i in range(width):
                best = combine(best, x[row, i])
            found = 0
            while found + _SEARCHED_AT_ONCE <= width:
                hits = False
                for i in range(_SEARCHED_AT_ONCE):
                    hits |= x[row, found + i] == best
                if hits:
                    break
                found += _SEARCHED_AT_ONCE
            while x[row, found] != best:
                found += 1
            out[row] = found

    return kernel


@exact
def _ranks_below(x: Strided, i: int, j: int) -> bool:
    a = x[i]
    b = x[j]
    if (a != a) != (b != b):
        return a != a
    return a < b or (not a > b and i > j)


@exact
def _sink(x: Strided, heap: Strided, size: int, place: int, index: int) -> None:
    """Put an index into a heap, at or under a vacant place. The root ranks lowest."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _ranks_below(x, heap[child + 1], heap[child]):
            child += 1
        if not _ranks_below(x, heap[child], index):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = index


@exact
def top_k(x: Strided, values: Strided, indices: Strided) -> None:
    k = indices.shape[1]
    for row in range(len(x)):
        scores = x[row]
        heap = indices[row]
        for i in range(k - 1, -1, -1):
            _sink(scores, heap, k, i, i)
        for i in range(k, len(scores)):
            if _ranks_below(scores, heap[0], i):
                _sink(scores, heap, k, 0, i)
        for last in range(k - 1, -1, -1):
            lowest = heap[0]
            _sink(scores, heap, last, 0, heap[last])
            heap[last] = lowest
            values[row, last] = scores[lowest]
