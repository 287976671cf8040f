"""Arithmetic on symbolic sizes."""

import contextvars
import operator
from collections.abc import Callable, Mapping
from typing import NoReturn, Protocol, Self, cast

import numpy as np

Range = tuple[int, int]  # Both ends belong to it.
_ANY = -(2**63), 2**63
OPERATIONS: Mapping[str, Callable[[int, int], int]] = {
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
}


class Comparer(Protocol):
    """What `Assumptions` does for the sizes in its `with` block."""

    def bounds(self, size: int) -> Range: ...

    def is_natural(self, size: int) -> bool:
        """Whether it is 0 or more."""

    def is_zero(self, size: int) -> bool: ...


COMPARER: contextvars.ContextVar[Comparer] = contextvars.ContextVar("comparer")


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
        if divisor == 0:
            raise ZeroDivisionError(f"The size {dividend} is divided by zero.")
        quotient, remainder = _divided(-dividend, -divisor)
        return quotient, -remainder
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact, 0
    whole = 0
    if not is_symbolic(divisor):
        # The terms that the divisor divides come out whole, and so does what it can of the constant.
        terms = terms_of(dividend)
        divisible = [monomial for monomial, factor in terms.items() if not monomial or factor % divisor == 0]
        whole = _polynomial({monomial: terms[monomial] // divisor for monomial in divisible})
        dividend -= whole * divisor
        low, high = (end // divisor for end in bounds(dividend))
        if low == high:
            return whole + low, dividend - low * divisor
    elif bounds(dividend)[0] >= 0 and bounds(dividend - divisor)[1] < 0:
        return 0, dividend
    return whole + _applied("div", dividend, divisor), _applied("mod", dividend, divisor)


def bounds(size: int) -> Range:
    """The least and the most that it can be, given what is assumed so far."""
    if not isinstance(size, Symbolic):
        return size, size
    assumptions = COMPARER.get(None)
    return assumptions.bounds(size) if assumptions else _ANY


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
        assumptions = COMPARER.get(None)
        return assumptions is not None and assumptions.is_zero(self - cast(int, other))

    def __bool__(self) -> bool:
        return self != 0

    def __ge__(self, other: int) -> bool:
        return COMPARER.get().is_natural(self - other)

    def __le__(self, other: int) -> bool:
        return COMPARER.get().is_natural(other - self)

    def __gt__(self, other: int) -> bool:
        return not self <= other

    def __lt__(self, other: int) -> bool:
        return not self >= other
