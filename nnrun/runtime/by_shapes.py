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


class OpenSizes:
    """Shapes with a symbol for each open axis. Inputs that agree on an axis share its symbol."""

    def __init__(self, shapes: Shapes, open_axes: Sequence[Container[int]], least_batch: int) -> None:
        """An axis 0 that is shorter than `least_batch` stays a number."""
        self.sizes = Sizes()
        self._ranges: dict[str, Range] = {}
        names: dict[tuple[int, int], str] = {}
        pattern = []
        for shape, axes in zip(shapes, open_axes, strict=True):
            parts: list[int | str] = list(shape)
            for axis, extent in enumerate(shape):
                least = 1 if axis else least_batch
                if axis in axes and least <= extent <= limits.MOST_ELEMENTS:
                    name = parts[axis] = names.setdefault((axis, extent), f"n{len(names)}")
                    self.sizes[name] = extent
                    self._ranges[name] = least, limits.MOST_ELEMENTS
            pattern.append(tuple(parts))
        self.pattern: _Pattern = tuple(pattern)

    def shapes(self) -> Shapes:
        return tuple(tuple(symbol(part) if isinstance(part, str) else part for part in parts) for parts in self.pattern)

    def assumptions(self) -> Assumptions:
        return Assumptions(self.sizes, self._ranges)


class ByShapes(Generic[Result]):
    """A result comes with the values of its symbols. Any number of threads may share this."""

    def __init__(self, open_axes: Sequence[Container[int]], derive: Callable[[Shapes], Result]) -> None:
        self._open_axes = open_axes
        self._derive = derive
        self._variants: dict[_Pattern, list[tuple[Assumptions, list[Result]]]] = {}  # Each has one result or none.
        self.get = functools.lru_cache(SHAPES_KEPT)(self._get)

    def _get(self, shapes: Shapes) -> tuple[Result, Sizes]:
        # A batch of 1 is common, and gains most from steps of its own.
        opened = OpenSizes(shapes, self._open_axes, least_batch=2)
        if opened.sizes and (results := self._symbolic(opened)):
            return results[0], opened.sizes
        return self._derive(shapes), Sizes()

    def _symbolic(self, opened: OpenSizes) -> list[Result]:
        if len(self._variants) >= SHAPES_KEPT:
            self._variants.clear()
        variants = self._variants.setdefault(opened.pattern, [])
        for assumptions, results in variants:
            if assumptions.hold_for(opened.sizes):
                return results
        if len(variants) >= MOST_VARIANTS:
            return []
        with opened.assumptions() as assumptions:
            try:
                results = [self._derive(opened.shapes())]
            # Libraries decline a symbol in many ways. A true error is raised again, in terms of numbers.
            except Exception:
                results = []
        variants.append((assumptions, results))
        return results
