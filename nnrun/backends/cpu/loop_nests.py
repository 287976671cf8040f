"""Arranges the loops of a Map, so that its rows are long and dense."""

import functools
import math
import operator
from collections.abc import Callable

from nnrun.graph import Shape
from nnrun.graph.symbols import alike, estimate, is_symbolic
from nnrun.schedule.steps import Map, views_of
from nnrun.schedule.view import View, coalesce

SHORTEST_INNER_LOOP = 4
_LIKELY_LENGTH = 16  # Of a symbolic axis, which may well be a batch of one.
_SHORT_ROW = 64
_JOINED_ROW = 512
_ROWS_JOINED = 96, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2, 1
_LEAST_USES = 4  # Of an operand that is written out.


def in_target_order(step: Map) -> Map:
    order = target_of(step).memory_order
    return step if order == sorted(order) else step.with_views(lambda view: view.transpose(order))


def nested(step: Map) -> Map:
    """The same elements on as few axes as possible, but at least one."""
    shape, layouts = _loop_nest(step.shape, tuple([view.strides for view in views_of(step)]))
    remaining = iter(layouts)
    return step.with_views(lambda view: view.restrided(shape, next(remaining)))


def target_of(step: Map) -> View:
    target = step.arguments[step.targets[0]]
    assert isinstance(target, View)
    return target


@functools.lru_cache(1024)
def _loop_nest(shape: Shape, strides: tuple[Shape, ...]) -> tuple[Shape, list[Shape]]:
    """Longer axes lie further in."""
    extents, merged = coalesce(shape, strides)
    if len(extents) < 2:
        return tuple(extents or [1]), [tuple(own or [1]) for own in merged]
    *outer, inner = range(len(extents))
    lengths = [_LIKELY_LENGTH if is_symbolic(extent) else extent for extent in extents]
    outer.sort(key=lengths.__getitem__)
    order = [*outer, inner]
    if lengths[inner] < SHORTEST_INNER_LOOP and lengths[outer[-1]] > SHORTEST_INNER_LOOP:
        order[-2:] = inner, outer[-1]
    arrange = operator.itemgetter(*order)
    return arrange(extents), list(map(arrange, merged))


def dense_axis(view: View) -> int | None:
    """One along which its elements are neighbours, and enough of them to fill a small vector."""
    for axis, (extent, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        if alike(stride, 1) and estimate(extent) >= SHORTEST_INNER_LOOP:
            return axis
    return None


def is_transposed(view: View) -> bool:
    """Whether it is dense along another axis than its last."""
    is_scattered = not alike(view.strides[-1], 0) and estimate(view.shape[-1]) >= SHORTEST_INNER_LOOP
    return is_scattered and dense_axis(view) not in (None, view.ndim - 1)


def with_rows_joined(step: Map, densify: Callable[[View], View]) -> Map:
    """Short rows become long ones, if all that keeps them apart is small operands, which are written out repeatedly."""
    shape = step.shape
    if len(shape) < 2 or is_symbolic(*shape) or math.prod(shape) < _JOINED_ROW:
        return step
    small = [view for view in views_of(step) if not view.is_dense and not all(alike(n, 0) for n in view.strides)]
    if not small or any(view.is_symbolic for view in small):
        return step
    extents, _ = coalesce(shape, [view.strides for view in small])
    outer = min(map(_repeated_axes, small))
    rows = math.prod(shape[:outer])
    width = math.prod(shape[outer:])
    counts = (n for n in _ROWS_JOINED if rows % n == 0 and rows >= n * _LEAST_USES and n * width <= _JOINED_ROW)
    joined = next(counts, 0)
    if extents[-1] >= _SHORT_ROW or not joined:
        return step
    long = rows // joined, joined * width

    def lengthened(view: View) -> View:
        if view in small:
            return densify(view[(0,) * outer].broadcast_to((joined, *shape[outer:]))).restrided(long, (0, 1))
        return view.restrided(long, (long[1], 1) if view.is_dense else (0, 0))

    return step.with_views(lengthened)


def _repeated_axes(view: View) -> int:
    """How many of its first axes it is the same along."""
    return next((axis for axis, extent in enumerate(view.unrepeated().shape) if extent > 1), view.ndim)
