"""Operators that cut strings into words or characters, and join neighbours into n-grams."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from nnrun.graph import Array, Node, require
from nnrun.graph.types import INDEX, STRING
from nnrun.ops.base import SizedByData
from nnrun.ops.checks import require_rank, require_same_type, require_type
from nnrun.ops.ragged import checked_splits
from nnrun.ops.strings import joined, strings
from nnrun.records import frozen

_LONGEST_GRAM = 1 << 10


def _splits_of(rows: Sequence[Sequence[object]]) -> Array:
    return np.cumsum([0, *map(len, rows)])


@frozen()
class SplitWords(SizedByData):
    """Gives a sparse matrix with a row for each string: the words' positions, the words, and its shape."""

    most_splits: int = -1
    by_any_byte: bool = False  # Of the separator. Without a separator, each byte is then a word.
    skips_empty: bool = False

    input_names = "input separator"
    output_count = 3

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], STRING)
        require_same_type(*node.inputs, node.outputs[1])
        for output in node.outputs[::2]:
            require_type(output, INDEX, "output")

    def _words(self, text: bytes, separator: bytes) -> list[bytes]:
        if not self.by_any_byte:
            words = text.split(separator or None, self.most_splits if self.most_splits > 0 else -1)
            # After the last split, TensorFlow gives the rest even if it is empty.
            has_empty_rest = not separator and self.most_splits > 0 and len(words) == self.most_splits
            return [*words, b""] if has_empty_rest else words
        if not separator or not text:
            return [bytes([byte]) for byte in text]
        words = text.translate(bytes.maketrans(separator, separator[:1] * len(separator))).split(separator[:1])
        return list(filter(None, words)) if self.skips_empty else words

    def evaluate(self, node: Node) -> Sequence[Array]:
        texts, separator = node.inputs
        require_rank(texts, 1, 1)
        require(separator.size == 1, "its separator is not a single string")
        rows = [self._words(text, separator.value.item()) for text in texts.value]
        positions = [(row, column) for row, words in enumerate(rows) for column in range(len(words))]
        shape = len(rows), max(map(len, rows), default=0)
        return [np.array(positions, np.int64).reshape(-1, 2), strings(itertools.chain(*rows)), np.array(shape)]


class Decode(SizedByData):
    """UTF-8 strings as rows of code points: where each row starts, and the code points."""

    output_count = 2

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], STRING)
        for output in node.outputs:
            require_type(output, INDEX, "output")

    def evaluate(self, node: Node) -> Sequence[Array]:
        rows = [text.decode(errors="replace") for text in node.inputs[0].value.flat]
        return [_splits_of(rows), np.array([ord(character) for row in rows for character in row], np.int32)]


class Encode(SizedByData):
    input_names = "code_points splits"

    def check(self, node: Node) -> None:
        for operand in node.inputs:
            require_type(operand, INDEX)
        require_type(node.output, STRING, "output")

    def evaluate(self, node: Node) -> Sequence[Array]:
        points = node.inputs[0].value.ravel()
        is_character = (points >= 0) & (points < 0x110000) & ((points < 0xD800) | (points > 0xDFFF))
        text = "".join(map(chr, np.where(is_character, points, 0xFFFD).tolist()))
        splits = checked_splits(node.inputs[1].value, len(text)).tolist()
        return [strings(text[start:end].encode() for start, end in itertools.pairwise(splits))]


@frozen()
class NGrams(SizedByData):
    """Of each row of a ragged matrix of words. Gives the n-grams, and where each row of them starts."""

    widths: tuple[int, ...]
    separator: bytes
    margins: tuple[bytes, bytes]
    margin_width: int  # Negative for as much as an n-gram can hold.
    keeps_short_rows: bool

    input_names = "words splits"
    output_count = 2

    def __post_init__(self) -> None:
        require(all(0 < width <= _LONGEST_GRAM for width in self.widths), f"its widths are not 1 to {_LONGEST_GRAM}")
        require(self.margin_width <= _LONGEST_GRAM, f"its margin is wider than {_LONGEST_GRAM}")

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], STRING)
        require_type(node.inputs[1], INDEX, "splits")
        for operand, output in zip(node.inputs, node.outputs, strict=True):
            require_same_type(operand, output)

    def _padded(self, words: list[bytes], count: int) -> list[bytes]:
        return [self.margins[0]] * count + words + [self.margins[1]] * count

    def _grams(self, words: list[bytes]) -> Iterator[list[bytes]]:
        made = 0
        for width in self.widths:
            padded = self._padded(words, width - 1 if self.margin_width < 0 else min(self.margin_width, width - 1))
            made += max(len(padded) - width + 1, 0)
            yield from (padded[start : start + width] for start in range(len(padded) - width + 1))
        if self.keeps_short_rows and words and not made:
            yield self._padded(words, self.margin_width)

    def evaluate(self, node: Node) -> Sequence[Array]:
        words = node.inputs[0].value.ravel().tolist()
        ends = [0]

        def every_gram() -> Iterator[bytes]:
            for start, end in itertools.pairwise(checked_splits(node.inputs[1].value, len(words)).tolist()):
                ends.append(ends[-1])
                for gram in self._grams(words[start:end]):
                    ends[-1] += 1
                    yield joined(gram, self.separator)

        return [strings(every_gram()), np.array(ends)]


@frozen()
class SkipGrams(SizedByData):
    """The runs of `size` words of the first string, or of up to `size`, that skip at most so many between two."""

    size: int
    most_skipped: int
    with_shorter: bool

    elements = STRING

    def __post_init__(self) -> None:
        require(0 < self.size <= _LONGEST_GRAM and self.most_skipped >= 0, "its sizes are out of range")

    def _grams(self, words: Sequence[bytes]) -> Iterator[bytes]:
        """In LiteRT's order: each after all that extend it."""
        chosen: list[int] = []
        pending = [iter(range(len(words)))]
        while pending:
            if len(chosen) < self.size and (position := next(pending[-1], None)) is not None:
                chosen.append(position)
                # A word from which no whole n-gram is left is a dead end, and there can be very many.
                end = len(words) - (0 if self.with_shorter else self.size - len(chosen) - 1)
                pending.append(iter(range(position + 1, min(position + self.most_skipped + 2, end))))
                continue
            if chosen and (self.with_shorter or len(chosen) == self.size):
                yield joined([words[position] for position in chosen], b" ")
            pending.pop()
            del chosen[-1:]

    def evaluate(self, node: Node) -> Sequence[Array]:
        require(node.inputs[0].size, "its input is empty")
        words = node.inputs[0].value.flat[0].split()
        return [strings(self._grams(words) if len(words) >= self.size else ())]
