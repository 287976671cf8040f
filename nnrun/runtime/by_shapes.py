"""Caches what follows from the inputs' shapes, once for all the sizes of their open axes."""

import functools
from collections.abc import Callable, Container, Sequence
from typing import Generic, TypeVar

from nnrun import limits
from nnrun.graph import Shape
from nnrun.graph.symbols import Assumptions, Range, Sizes, is_symbolic, symbol

SHAPES_KEPT = 256
MOST_VARIANTS = 64  # A model that keeps assuming new things of its sizes gains nothing from symbols.
Shapes = tuple[Shape, ...]
Result = TypeVar("Result")
_Pattern = tuple[tuple[int | str, ...], ...]  # Shapes, with the names of their symbols.


class NeedsNumbers(Exception):
    """A derivation would be better or clearer at the sizes themselves."""


def has_symbols(shapes: Shapes) -> bool:
    return any(is_symbolic(*shape) for shape in shapes)


class ByShapes(Generic[Result]):
    """A result comes with the values of its symbols. Any number of threads may share this."""

    def __init__(self, open_axes: Sequence[Container[int]], derive: Callable[[Shapes], Result]) -> None:
        self._open_axes = open_axes
        self._derive = derive
        self._variants: dict[_Pattern, list[tuple[Assumptions, list[Result]]]] = {}  # Each has one result or none.
        self.get = functools.lru_cache(SHAPES_KEPT)(self._get)

    def _get(self, shapes: Shapes) -> tuple[Result, Sizes]:
        pattern, sizes, ranges = self._pattern_of(shapes)
        if sizes and (results := self._symbolic(pattern, sizes, ranges)):
            return results[0], sizes
        return self._derive(shapes), Sizes()

    def _pattern_of(self, shapes: Shapes) -> tuple[_Pattern, Sizes, dict[str, Range]]:
        """Inputs that agree on an axis share its symbol. A batch of 1 is no symbol: it is common, and gains most
        from steps of its own."""
        names: dict[tuple[int, int], str] = {}
        sizes = Sizes()
        ranges = {}
        pattern = []
        for shape, open_axes in zip(shapes, self._open_axes, strict=True):
            parts: list[int | str] = list(shape)
            for axis, extent in enumerate(shape):
                least = 1 if axis else 2
                if axis in open_axes and least <= extent <= limits.MOST_ELEMENTS:
                    name = parts[axis] = names.setdefault((axis, extent), f"n{len(names)}")
                    sizes[name] = extent
                    ranges[name] = least, limits.MOST_ELEMENTS
            pattern.append(tuple(parts))
        return tuple(pattern), sizes, ranges

    def _symbolic(self, pattern: _Pattern, sizes: Sizes, ranges: dict[str, Range]) -> list[Result]:
        if len(self._variants) >= SHAPES_KEPT:
            self._variants.clear()
        variants = self._variants.setdefault(pattern, [])
        for assumptions, results in variants:
            if assumptions.hold_for(sizes):
                return results
        if len(variants) >= MOST_VARIANTS:
            return []
        shapes = tuple(tuple(symbol(part) if isinstance(part, str) else part for part in parts) for parts in pattern)
        with Assumptions(sizes, ranges) as assumptions:
            try:
                results = [self._derive(shapes)]
            # Libraries decline a symbol in many ways. A true error is raised again, in terms of numbers.
            except Exception:
                results = []
        variants.append((assumptions, results))
        return results
