"""Element-wise work, written as terms over views and run as one fused kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.native.assembler import Assembler
from nnrun.native.view import View, coalesce

SHORTEST_INNER_LOOP = 4


class Term:
    """A function of `kernels.scalar` applied to values. Its type is by default the first value's."""

    __slots__ = ("arguments", "dtype", "function")

    def __init__(self, function: str, *arguments: "Value", dtype: Any = None) -> None:
        self.function, self.arguments = function, arguments
        self.dtype: np.dtype[Any] = arguments[0].dtype if dtype is None else np.dtype(dtype)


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
    outer, arranged = _loop_nest(shape, list(views.values()))
    with code.each(outer) as index:
        planes: dict[str, Any] = {
            key: view[index] if index else view for key, view in zip(views, arranged, strict=True)
        }
        code.call("formula.build", tuple(statements), targets, (*planes, *scalars), **planes, **scalars)


def _loop_nest(shape: tuple[int, ...], views: Sequence[View]) -> tuple[Sequence[int], list[View]]:
    """The views on as few axes as possible. The kernel walks the last two; the program, the others."""
    extents, strides = coalesce(shape, [view.strides for view in views])
    if len(extents) < 2:
        nest = (1, *(extents or [1]))
        return (), [view.restrided(nest, (0, *(own or [1]))) for view, own in zip(views, strides, strict=True)]
    *outer, inner = range(len(extents))
    outer.sort(key=extents.__getitem__)
    order = [*outer, inner]
    if extents[inner] < SHORTEST_INNER_LOOP < extents[outer[-1]]:
        order[-2:] = inner, outer[-1]
    return [extents[axis] for axis in order[:-2]], [
        view.restrided(extents, own).transpose(order) for view, own in zip(views, strides, strict=True)
    ]


def copy(code: Assembler, target: View, source: View | np.generic) -> None:
    """Copy or fill. Types of one size share a kernel."""
    bits = np.dtype(f"i{target.dtype.itemsize}")
    compute(code, (target.as_type(bits), source.as_type(bits) if isinstance(source, View) else source.view(bits)))
