"""Sizes that are known only at the call.

A `Symbolic` stands in for an int, so that shape inference and lowering are written once, for numbers. Its arithmetic
gives polynomials. A comparison that the symbols' ranges do not settle is answered for the sizes at hand, and noted
among the `Assumptions`: whatever was derived holds for all sizes that meet those. Anything else that is asked of it
raises a TypeError, so it can never pass for one particular number.
"""

import contextvars
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NoReturn, Self, cast

import numpy as np

Range = tuple[int, int]  # Both ends belong to it.
_ANY = -(2**63), 2**63
_TYPICAL_SIZE = 100
_DIVISIONS = "div", "mod"
_OPERATIONS: Mapping[str, Callable[[int, int], int]] = {
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
}


class Atom(str):
    """What polynomials are made of: a symbol, or an operation on two sizes. It compares as its text."""

    operation = ""
    left = 0
    right = 0


Monomial = tuple[Atom, ...]  # Sorted.
Terms = dict[Monomial, int]


def terms_of(size: int) -> Terms:
    if isinstance(size, Symbolic):
        return size.terms
    return {(): operator.index(size)} if size else {}


def _polynomial(terms: Terms) -> int:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return cast(int, Symbolic(terms)) if any(terms) else terms.get((), 0)


def symbol(name: str) -> int:
    return _polynomial({(Atom(name),): 1})


def _applied(operation: str, left: int, right: int) -> int:
    atom = Atom(f"{operation}({left}, {right})")
    atom.operation = operation
    atom.left = left
    atom.right = right
    return _polynomial({(atom,): 1})


def _sum(a: int, b: int, sign: int = 1) -> int:
    terms = dict(terms_of(a))
    for monomial, factor in terms_of(b).items():
        terms[monomial] = terms.get(monomial, 0) + sign * factor
    return _polynomial(terms)


def _product(a: int, b: int) -> int:
    terms: Terms = {}
    for left, left_factor in terms_of(a).items():
        for right, right_factor in terms_of(b).items():
            monomial = tuple(sorted(left + right)) if left and right else left or right
            terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
    return _polynomial(terms)


def exact_quotient(dividend: int, divisor: int) -> int | None:
    """None unless it divides without a remainder at every size."""
    if not is_symbolic(dividend, divisor):
        return None if dividend % divisor else dividend // divisor
    leading, leading_factor = _leading_term(divisor)
    quotient = 0
    while terms_of(dividend):
        monomial, factor = _leading_term(dividend)
        rest = list(monomial)
        for atom in leading:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % leading_factor:
            return None
        term = _polynomial({tuple(rest): factor // leading_factor})
        quotient += term
        dividend -= term * divisor
    return quotient


def _leading_term(size: int) -> tuple[Monomial, int]:
    return max(terms_of(size).items(), key=lambda term: (len(term[0]), term[0]))


def _divided(dividend: int, divisor: int) -> tuple[int, int]:
    if divisor <= 0:
        quotient, remainder = _divided(-dividend, -divisor) if divisor else divmod(0, 0)
        return quotient, -remainder
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact, 0
    whole = 0
    if not is_symbolic(divisor):
        multiples = {monomial: factor // divisor for monomial, factor in terms_of(dividend).items()}
        whole = _polynomial(
            {key: n for key, n in multiples.items() if not key or not terms_of(dividend)[key] % divisor}
        )
        dividend -= whole * divisor
        low, high = (end // divisor for end in bounds(dividend))
        if low == high:
            return whole + low, dividend - low * divisor
    elif bounds(dividend)[0] >= 0 and bounds(dividend - divisor)[1] < 0:
        return 0, dividend
    return whole + _applied("div", dividend, divisor), _applied("mod", dividend, divisor)


def minimum(a: int, b: int) -> int:
    """Unlike `min`, it assumes nothing."""
    low, high = bounds(a - b)
    if high <= 0:
        return a
    return b if low >= 0 else _applied("min", a, b)


def maximum(a: int, b: int) -> int:
    low, high = bounds(a - b)
    if low >= 0:
        return a
    return b if high <= 0 else _applied("max", a, b)


def alike(a: object, b: object) -> bool:
    """Whether sizes or shapes are equal at every size. For a shortcut that is never wrong to miss."""
    return hash(a) == hash(b) and a == b


def is_symbolic(*sizes: object) -> bool:
    return Symbolic in map(type, sizes)


class Symbolic:
    """A polynomial that is not constant. Where nothing is being assumed, `==` compares the polynomials."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __reduce__(self) -> tuple[type[Self], tuple[Terms]]:
        return type(self), (self.terms,)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in sorted(self.terms.items(), key=lambda term: (-len(term[0]), term[0])):
            magnitude = [] if monomial and abs(factor) == 1 else [str(abs(factor))]
            text += ("-" if factor < 0 else "+") + "*".join([*magnitude, *monomial])
        return text.removeprefix("+")

    def __index__(self) -> NoReturn:
        raise TypeError(f"The size {self} is not known until the call.")

    @property
    def _size(self) -> int:
        return cast(int, self)

    def __add__(self, other: int) -> int:
        return _sum(self._size, other)

    def __sub__(self, other: int) -> int:
        return _sum(self._size, other, -1)

    def __rsub__(self, other: int) -> int:
        return _sum(other, self._size, -1)

    def __neg__(self) -> int:
        return _sum(0, self._size, -1)

    def __abs__(self) -> int:
        return self._size if self >= 0 else -self

    def __mul__(self, other: int) -> int:
        return self._size if type(other) is int and other == 1 else _product(self._size, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __divmod__(self, other: int) -> tuple[int, int]:
        return _divided(self._size, other)

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return _divided(other, self._size)

    def __floordiv__(self, other: int) -> int:
        return _divided(self._size, other)[0]

    def __rfloordiv__(self, other: int) -> int:
        return _divided(other, self._size)[0]

    def __mod__(self, other: int) -> int:
        return _divided(self._size, other)[1]

    def __rmod__(self, other: int) -> int:
        return _divided(other, self._size)[1]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | float | np.number | Symbolic):
            return NotImplemented
        if isinstance(other, Symbolic) and self.terms == other.terms:
            return True
        assumptions = _CURRENT.get(None)
        return assumptions is not None and assumptions.is_zero(self - cast(int, other))

    def __bool__(self) -> bool:
        return self != 0

    def __ge__(self, other: int) -> bool:
        return _CURRENT.get().is_natural(self - other)

    def __le__(self, other: int) -> bool:
        return _CURRENT.get().is_natural(other - self)

    def __gt__(self, other: int) -> bool:
        return not self <= other

    def __lt__(self, other: int) -> bool:
        return not self >= other


class Sizes(dict[str, int]):
    """The symbols' values in one call, by name. It works out other atoms as they are asked for."""

    def __missing__(self, atom: Atom) -> int:
        value = self[atom] = _OPERATIONS[atom.operation](self.of(atom.left), self.of(atom.right))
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


class Assumptions:
    """What a derivation has relied on. Comparisons are noted here while the `with` block runs."""

    def __init__(self, example: Sizes, ranges: Mapping[str, Range]) -> None:
        self._example = example
        self._ranges = dict(ranges)
        self._others: dict[tuple[Callable[[int, int], bool], str], int] = {}  # Sizes, each by how it compares with 0.

    def __enter__(self) -> Self:
        self._token = _CURRENT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.reset(self._token)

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
        corners = [_OPERATIONS[atom.operation](a, b) for a in left for b in right]
        return min(corners), max(corners)


_CURRENT: contextvars.ContextVar[Assumptions] = contextvars.ContextVar("assumptions")


def bounds(size: int) -> Range:
    """The least and the most that it can be, given what is assumed so far."""
    if not isinstance(size, Symbolic):
        return size, size
    assumptions = _CURRENT.get(None)
    return assumptions.bounds(size) if assumptions else _ANY


class _Typical(Sizes):
    def __missing__(self, atom: Atom) -> int:
        if not atom.operation:
            return _TYPICAL_SIZE
        right = self.of(atom.right)
        return _OPERATIONS[atom.operation](self.of(atom.left), max(right, 1) if atom.operation in _DIVISIONS else right)


def estimate(size: int) -> int:
    """For a choice that affects only speed. It assumes nothing, and is the same whatever sizes are at hand."""
    return _Typical().of(size)
