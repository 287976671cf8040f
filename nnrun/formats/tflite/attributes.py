"""The options of Flex and custom operators.

A custom operator's are a FlexBuffer map. A Flex operator's hold a TensorFlow NodeDef, which `node_def` reads.
"""

import contextlib
import struct
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from flatbuffers import flexbuffers

from nnrun.formats.tflite import node_def
from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.graph import Refusal
from nnrun.records import frozen

Value = TypeVar("Value")
MOST_VALUES = 1 << 20  # In one layer's options, where containers can share their parts.
DEEPEST = 16
_DAMAGE = ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError, struct.error


@frozen()
class Attributes:
    """A value of the wrong kind is refused, and so is a missing one that has no default."""

    values: Mapping[str, Any]

    @classmethod
    def of(cls, source: TfliteEmitter) -> "Attributes":
        options = source.custom_options()
        return cls.of_map(options) if options and not source.is_flex else cls.of_node(options)

    @classmethod
    def of_node(cls, options: bytes) -> "Attributes":
        if not options:
            return cls({})
        with contextlib.suppress(*_DAMAGE):
            return cls(node_def.attributes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes))
        raise Refusal("its attributes are damaged")

    @classmethod
    def of_map(cls, content: bytes) -> "Attributes":
        with contextlib.suppress(*_DAMAGE):
            root = flexbuffers.GetRoot(content)
            if root.IsMap:
                return cls(_plain(root, iter(range(MOST_VALUES)), DEEPEST))
        raise Refusal("its attributes are damaged")

    def _get(self, name: str, kinds: tuple[type, ...], default: Any) -> Any:
        value = self.values.get(name, default)
        if value is None:
            raise Refusal(f"it lacks its attribute {name}")
        if not isinstance(value, kinds):
            raise Refusal(f"its attribute {name} is of the wrong kind")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._get(name, (int,), default))

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self._get(name, (int,), default))

    def within(self, name: str, least: int, most: int = 2**31 - 1, default: int | None = None) -> int:
        value = self.integer(name, default)
        if not least <= value <= most:
            raise Refusal(f"its attribute {name} is {value}, but must be from {least} to {most}")
        return value

    def real(self, name: str, default: float | None = None) -> float:
        return float(self._get(name, (int, float), default))

    def raw(self, name: str, default: bytes | None = None) -> bytes:
        value = self._get(name, (bytes, str), default)
        return value.encode() if isinstance(value, str) else value

    def text(self, name: str, default: str | None = None) -> str:
        return self.raw(name, None if default is None else default.encode()).decode(errors="replace")

    def listed(self, name: str, kind: type[Value], default: tuple[Value, ...] | None = None) -> tuple[Value, ...]:
        """Also a shape, as integers with -1 for an open axis."""
        values = tuple(self._get(name, (list, tuple), default))
        if not all(isinstance(value, kind) for value in values):
            raise Refusal(f"its attribute {name} is of the wrong kind")
        return values


def _plain(reference: Any, budget: Iterator[int], depth: int) -> Any:
    if next(budget, None) is None or not depth:
        raise ValueError("too many values")
    if reference.IsMap:
        entries = reference.AsMap
        return {key.AsKey: _plain(entries[i], budget, depth - 1) for i, key in enumerate(_items(entries.Keys))}
    for kind in "Vector", "TypedVector", "FixedTypedVector":
        if getattr(reference, f"Is{kind}"):
            return [_plain(item, budget, depth - 1) for item in _items(getattr(reference, f"As{kind}"))]
    return reference.Value


def _items(vector: Any) -> Iterator[Any]:
    return (vector[index] for index in range(len(vector)))
