"""The numbers that symbolic sizes come to, in one call or in a typical one."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nnrun.graph.symbols.polynomials import OPERATIONS, Atom, Symbolic, terms_of

_TYPICAL_SIZE = 100
_DIVISIONS = "div", "mod"


class Sizes(dict[str, int]):
    """The symbols' values in one call, by name. It works out other atoms as they are asked for."""

    def __missing__(self, atom: Atom) -> int:
        value = self[atom] = OPERATIONS[atom.operation](self.of(atom.left), self.of(atom.right))
        return value

    def of(self, size: int) -> int:
        if not isinstance(size, Symbolic):
            return size
        total = 0
        for monomial, term in size.terms.items():
            for atom in monomial:
                term *= self[atom]
            total += term
        return total

    def of_each(self, sizes: Iterable[int]) -> tuple[int, ...]:
        return tuple(map(self.of, sizes))


class SizeTable:
    """Works out many sizes at once."""

    def __init__(self, sizes: Sequence[int]) -> None:
        rows = list(map(terms_of, sizes))
        self._monomials = list(dict.fromkeys(monomial for row in rows for monomial in row))
        columns = {monomial: column for column, monomial in enumerate(self._monomials)}
        self._factors = np.zeros((len(rows), len(columns)), np.int64)
        for factors, row in zip(self._factors, rows, strict=True):
            for monomial, factor in row.items():
                factors[columns[monomial]] = factor

    def at(self, sizes: Sizes) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
        value = sizes.__getitem__
        return self._factors @ np.array([math.prod(map(value, monomial)) for monomial in self._monomials], np.int64)


class _Typical(Sizes):
    def __missing__(self, atom: Atom) -> int:
        if not atom.operation:
            return _TYPICAL_SIZE
        right = self.of(atom.right)
        return OPERATIONS[atom.operation](self.of(atom.left), max(right, 1) if atom.operation in _DIVISIONS else right)


def estimate(size: int) -> int:
    """For a choice that affects only speed. It assumes nothing, and is the same whatever sizes are at hand."""
    return _Typical().of(size)
