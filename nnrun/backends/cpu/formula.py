"""Element-wise work, written as terms over views and run as one fused kernel."""

import functools
import math
import operator
from typing import Any

import numpy as np

from nnrun.backends.cpu.assembler import Assembler
from nnrun.backends.cpu.view import BITS, View, coalesce
from nnrun.graph import Shape

SHORTEST_INNER_LOOP = 4


class Term:
    """A function of `kernels.scalar` applied to values. Its type is by default the first value's."""

    __slots__ = ("arguments", "dtype", "function")

    def __init__(self, function: str, *arguments: "Value", dtype: Any = None) -> None:
        self.function, self.arguments = function, arguments
        self.dtype: np.dtype[Any] = arguments[0].dtype if dtype is None else np.dtype(dtype)

    def _own(self, other: "Value | float") -> "Value":
        return other if isinstance(other, Term | View | np.generic) else self.dtype.type(other)

    def __add__(self, other: "Value | float") -> "Term":
        return Term("add", self, self._own(other))

    def __sub__(self, other: "Value | float") -> "Term":
        return Term("subtract", self, self._own(other))

    def __rsub__(self, other: float) -> "Term":
        return Term("subtract", self._own(other), self)

    def __mul__(self, other: "Value | float") -> "Term":
        return Term("multiply", self, self._own(other))


Value = Term | View | np.generic


def add(a: Value, b: Value) -> Term:
    return Term("add", a, b)


def subtract(a: Value, b: Value) -> Term:
    return Term("subtract", a, b)


def multiply(a: Value, b: Value) -> Term:
    return Term("multiply", a, b)


def clamp(x: Value, low: Any, high: Any) -> Term:
    return Term("clamp", x, x.dtype.type(low), x.dtype.type(high))


def compute(code: Assembler, *stores: tuple[View, Value]) -> None:
    """Store values into views of one shape, to which the views in the terms are broadcast.

    A target may also be read, but only through exactly the same view.
    """
    shape = stores[0][0].shape
    if 0 in shape:
        return
    names: dict[Any, str] = {}
    views: dict[str, View] = {}
    scalars: dict[str, Any] = {}
    statements: list[tuple[str, str, tuple[str, ...]]] = []

    def name(value: Value) -> str:
        if type(value) is View:
            view = value.broadcast_to(shape)
            found = names.setdefault(view.identity, f"v{len(views)}")
            views[found] = view
            return found
        if id(value) not in names:
            if type(value) is Term:
                statements.append((value.function, value.dtype.str, tuple(map(name, value.arguments))))
                names[id(value)] = f"t{len(statements) - 1}"
            else:
                names[id(value)] = f"s{len(scalars)}"
                scalars[names[id(value)]] = value
        return names[id(value)]

    results = [name(value) for _, value in stores]
    targets = tuple([(name(target), result) for (target, _), result in zip(stores, results, strict=True)])
    _emit(code, tuple(statements), targets, views, scalars)


def copy(code: Assembler, target: View, source: View | np.generic) -> None:
    """Copy or fill. Types of one size share a kernel."""
    if 0 in target.shape:
        return
    if isinstance(source, View):
        views = {"v0": source.broadcast_to(target.shape).as_bits(), "v1": target.as_bits()}
        _emit(code, (), (("v1", "v0"),), views, {})
    else:
        _emit(code, (), (("v0", "s0"),), {"v0": target.as_bits()}, {"s0": source.view(BITS[source.itemsize])})


def _emit(
    code: Assembler,
    statements: tuple[Any, ...],
    targets: tuple[Any, ...],
    views: dict[str, View],
    scalars: dict[str, Any],
) -> None:
    nest, layouts = _loop_nest(views["v0"].shape, tuple([view.strides for view in views.values()]))
    planes: dict[str, Any] = {
        key: view.restrided(nest, own) for (key, view), own in zip(views.items(), layouts, strict=True)
    }
    axis = 0 if nest[0] > 1 else 1
    for share in code.shares(nest[axis], math.prod(nest) * (len(statements) + 2) / 16, 64 if axis else 1):
        parts = (
            planes
            if share.stop is None
            else {key: view[(*[slice(None)] * axis, share)] for key, view in planes.items()}
        )
        with code.each(parts["v0"].shape[:-2]) as index:
            if index:
                parts = {key: view[index] for key, view in parts.items()}
            code.call("formula.build", statements, targets, (*parts, *scalars), **parts, **scalars)


@functools.lru_cache(1024)
def _loop_nest(shape: Shape, strides: tuple[Shape, ...]) -> tuple[Shape, list[Shape]]:
    """The same elements on as few axes as possible. The kernel walks the last two; the program, the others."""
    extents, merged = coalesce(shape, strides)
    if len(extents) < 2:
        return (1, *(extents or [1])), [(0, *(own or [1])) for own in merged]
    *outer, inner = range(len(extents))
    outer.sort(key=extents.__getitem__)
    order = [*outer, inner]
    if extents[inner] < SHORTEST_INNER_LOOP < extents[outer[-1]]:
        order[-2:] = inner, outer[-1]
    arrange = operator.itemgetter(*order)
    return arrange(extents), list(map(arrange, merged))
