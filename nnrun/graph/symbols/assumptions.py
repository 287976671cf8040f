"""Answers comparisons of symbolic sizes, and keeps the conditions under which those answers hold."""

import operator
from collections.abc import Callable, Mapping
from typing import Self

from nnrun.graph.symbols.evaluation import Sizes
from nnrun.graph.symbols.polynomials import COMPARER, OPERATIONS, Atom, Range, terms_of


class Assumptions:
    """What a derivation has relied on. Comparisons are noted here while the `with` block runs."""

    def __init__(self, example: Sizes, ranges: Mapping[str, Range]) -> None:
        self._example = example
        self._ranges = dict(ranges)
        self._others: dict[tuple[Callable[[int, int], bool], str], int] = {}  # Sizes, each by how it compares with 0.

    def __enter__(self) -> Self:
        self._token = COMPARER.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        COMPARER.reset(self._token)

    def hold_for(self, sizes: Sizes) -> bool:
        for name, (low, high) in self._ranges.items():
            if not low <= sizes[name] <= high:
                return False
        # In the order in which they were made, so that no divisor is 0.
        return all(compare(sizes.of(size), 0) for (compare, _), size in self._others.items())

    def is_natural(self, size: int) -> bool:
        low, high = self.bounds(size)
        if low >= 0 or high < 0:
            return low >= 0
        answer = self._example.of(size) >= 0
        natural = size if answer else -size - 1
        if not self._narrow(natural):
            self._others[operator.ge, str(natural)] = natural
        return answer

    def is_zero(self, size: int) -> bool:
        low, high = self.bounds(size)
        if low >= 0:
            return self.is_natural(-size)
        if high <= 0:
            return self.is_natural(size)
        answer = self._example.of(size) == 0
        self._others[operator.eq if answer else operator.ne, str(size)] = size
        return answer

    def _narrow(self, natural: int) -> bool:
        """A condition that is linear in one symbol moves an end of its range, which may settle later ones."""
        terms = dict(terms_of(natural))
        constant = terms.pop((), 0)
        (monomial, factor), *others = terms.items()
        name, *more = monomial
        if others or more or name.operation:
            return False
        low, high = self._ranges[name]
        self._ranges[name] = (-(constant // factor), high) if factor > 0 else (low, constant // -factor)
        return True

    def bounds(self, size: int) -> Range:
        least = 0
        most = 0
        for monomial, factor in terms_of(size).items():
            low = high = factor
            for atom in monomial:
                corners = [end * other for end in self._atom_bounds(atom) for other in (low, high)]
                low = min(corners)
                high = max(corners)
            least += low
            most += high
        return least, most

    def _atom_bounds(self, atom: Atom) -> Range:
        if not atom.operation:
            return self._ranges[atom]
        left = self.bounds(atom.left)
        right = self.bounds(atom.right)
        if atom.operation == "mod":
            return 0, right[1] - 1
        if atom.operation == "div":
            right = max(right[0], 1), right[1]  # It was assumed to be positive.
        corners = [OPERATIONS[atom.operation](a, b) for a in left for b in right]
        return min(corners), max(corners)
