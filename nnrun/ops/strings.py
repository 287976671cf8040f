"""Operators that work on each string by itself."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from nnrun import limits
from nnrun.graph import Array, Node, Refusal, Shape, require
from nnrun.graph.types import BOOL, INDEX, NUMBER, SMALL_INTEGER, STRING, Elements
from nnrun.ops.base import Broadcasting, TensorOperator, values
from nnrun.ops.checks import axis_of, integers, reduced_shape, require_same_type, require_type
from nnrun.records import frozen


def strings(items: Iterable[bytes]) -> Array:
    """As a vector. Rewriting and joining can multiply a text's length, so it is counted as it grows."""
    collected = []
    size = 0
    for item in items:
        size += len(item) + 1
        require_text_within_limits(size)
        collected.append(item)
    return np.array(collected, object)


def require_text_within_limits(size: int) -> None:
    if size > limits.MOST_TEXT_BYTES:
        raise Refusal(f"its output has more than {limits.MOST_TEXT_BYTES:,} bytes of text, which is the limit")


@functools.lru_cache(64)
def compiled(pattern: bytes) -> Any:
    """An RE2 search takes time in proportion to the text, whatever the pattern."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise Refusal(f"its pattern {pattern.decode(errors='replace')!r} is no regular expression") from None


def matches(pattern: bytes, text: bytes) -> Iterator[Any]:
    """Each search may read all that is left, so their number is bounded too."""
    for count, match in enumerate(compiled(pattern).finditer(text)):
        if count * len(text) > limits.MOST_SEARCHED_BYTES:
            raise Refusal(
                f"its pattern matches over {count:,} times in a string of {len(text):,} bytes; split the text"
            )
        yield match


class EachString(TensorOperator):
    elements = STRING
    gives: ClassVar[Elements] = STRING  # The types of its output.

    def of(self, element: Any, /) -> Any:
        raise NotImplementedError

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.output, self.gives, "output")

    def evaluate(self, node: Node) -> Sequence[Array]:
        results = map(self.of, node.inputs[0].value.ravel().tolist())
        array = strings(results) if node.output.is_text else np.array(list(results), node.output.dtype)
        return [array.reshape(node.output.shape)]


@frozen()
class ChangeCase(EachString):
    upper: bool
    unicode: bool  # Or else only of ASCII letters.

    def of(self, text: bytes) -> bytes:
        if not self.unicode:
            return text.upper() if self.upper else text.lower()
        decoded = text.decode(errors="replace")
        return (decoded.upper() if self.upper else decoded.lower()).encode()


class Strip(EachString):
    def of(self, text: bytes) -> bytes:
        return text.strip()


@frozen()
class StringLength(EachString):
    in_characters: bool

    gives = INDEX

    def of(self, text: bytes) -> int:
        return sum(byte & 0xC0 != 0x80 for byte in text) if self.in_characters else len(text)


@frozen()
class Matches(EachString):
    pattern: bytes

    gives = BOOL

    def __post_init__(self) -> None:
        compiled(self.pattern)

    def of(self, text: bytes) -> bool:
        return compiled(self.pattern).fullmatch(text) is not None


@frozen()
class Replace(EachString):
    r"""In the rewrite, \0 to \9 are groups, and \\ is a backslash."""

    pattern: bytes
    rewrite: bytes
    everywhere: bool

    def __post_init__(self) -> None:
        groups = [part for part in self._parts if isinstance(part, int)]
        require(max(groups, default=0) <= compiled(self.pattern).groups, "its rewrite names a group that is not there")

    @functools.cached_property
    def _parts(self) -> list[bytes | int]:
        """The rewrite, as plain text and the numbers of groups."""
        parts: list[bytes | int] = []
        for number, piece in enumerate(compiled(rb"(\\[0-9\\])").split(self.rewrite)):
            is_escape = number % 2 == 1
            if not is_escape:
                parts.append(piece)
            elif piece[1:].isdigit():
                parts.append(int(piece[1:]))
            else:
                parts.append(b"\\")
        return parts

    def of(self, text: bytes) -> bytes:
        return b"".join(strings(self._pieces(text)))

    def _pieces(self, text: bytes) -> Iterable[bytes]:
        done = 0
        last_end = -1
        for match in matches(self.pattern, text):
            start, end = match.span()
            is_inside_character = start < len(text) and text[start] & 0xC0 == 0x80
            if start == end and (start == last_end or is_inside_character):
                continue
            yield text[done:start]
            for part in self._parts:
                yield part if isinstance(part, bytes) else (match.group(part) or b"")
            done = last_end = end
            if not self.everywhere:
                break
        yield text[done:]


@frozen()
class HashBucket(EachString):
    fingerprint: Callable[[bytes], int]
    buckets: int

    gives = ("int64",)

    def __post_init__(self) -> None:
        require(self.buckets > 0, "it has no buckets")

    def of(self, text: bytes) -> int:
        return self.fingerprint(text) % self.buckets


class ToNumber(EachString):
    gives = (*NUMBER, "float64")

    def evaluate(self, node: Node) -> Sequence[Array]:
        dtype = node.output.dtype
        numbers = []
        for text in node.inputs[0].value.flat:
            try:
                if b"_" in text:  # Python would take it for a separator.
                    raise ValueError
                numbers.append(dtype.type(float(text) if dtype.kind == "f" else int(text)))
            except (ValueError, OverflowError):
                raise Refusal(f"{text.decode(errors='replace')!r} is no {dtype}") from None
        return [np.reshape(numbers, node.output.shape)]


@frozen()
class ToString(EachString):
    conversion: bytes  # As for printf.

    elements = (*NUMBER, *SMALL_INTEGER, *BOOL, "float64")

    def of(self, number: float) -> bytes:
        return str(number).lower().encode() if isinstance(number, bool) else self.conversion % number


@frozen()
class JoinEach(Broadcasting):
    """The inputs' strings at each position."""

    separator: bytes

    input_names = "inputs*"
    elements = STRING

    def check(self, node: Node) -> None:
        super().check(node)
        require_same_type(*node.inputs)

    def evaluate(self, node: Node) -> Sequence[Array]:
        rows = zip(*(x.flat for x in np.broadcast_arrays(*values(node))), strict=True)
        return [strings(joined(row, self.separator) for row in rows).reshape(node.output.shape)]


def joined(parts: Sequence[bytes], separator: bytes) -> bytes:
    require_text_within_limits(sum(map(len, parts)) + len(parts) * len(separator))
    return separator.join(parts)


@frozen()
class JoinAlong(TensorOperator):
    """The first of the axes is joined first, so it varies fastest."""

    separator: bytes
    keep_dims: bool

    input_names = "input axes"
    elements = STRING

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "axes")

    def _axes(self, node: Node) -> list[int]:
        axes = [axis_of(axis, node.inputs[0].rank) for axis in integers(node.inputs[1])]
        require(len(set(axes)) == len(axes), "it names an axis twice")
        return axes

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [reduced_shape(node.inputs[0].shape, self._axes(node), self.keep_dims)]

    def evaluate(self, node: Node) -> Sequence[Array]:
        axes = self._axes(node)[::-1]
        x = np.moveaxis(node.inputs[0].value, axes, range(-len(axes), 0))
        rows = x.reshape(node.output.size, x.size // max(node.output.size, 1)).tolist()
        return [strings(joined(row, self.separator) for row in rows).reshape(node.output.shape)]
