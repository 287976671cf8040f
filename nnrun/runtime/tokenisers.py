"""Turns text into a model's inputs, with the vocabulary that the model packs."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from nnrun import limits
from nnrun.errors import ClippingWarning, InputError, ModelError, UnsupportedError, how_to_install
from nnrun.formats.tflite import metadata
from nnrun.formats.tflite.packed import WHY_ABSENT, unpacked
from nnrun.graph import Array, Network, Operand, Refusal
from nnrun.ops.strings import compiled, matches

_BERT_INPUTS = "ids", "mask", "segment_ids"
_LONGEST_WORD = 100  # In characters. BERT takes a longer one for unknown.


class Tokeniser:
    """Gives each input as [texts, tokens]."""

    def __init__(self, inputs: Mapping[str, Operand]) -> None:
        self._inputs = inputs
        like = next(iter(inputs.values()))
        self._length = like.open_shape[-1] if like.rank else 1
        if (self._length or 0) > limits.MOST_TOKENS:
            raise _damaged(f"pads each text to {self._length:,} tokens, and the limit is {limits.MOST_TOKENS:,}")

    def __call__(self, texts: Sequence[bytes]) -> dict[str, Array]:
        raise NotImplementedError

    def _padded(self, rows: Sequence[Sequence[int]], padding: int) -> Array:
        """An open axis is as long as the longest row."""
        tokens = np.full((len(rows), self._length or max(map(len, rows), default=0)), padding, np.int32)
        for line, row in zip(tokens, rows, strict=True):
            line[: len(row)] = row
        return tokens

    def _cut(self, rows: Sequence[list[int]], kept_at_end: int = 0) -> list[list[int]]:
        length = self._length
        if length is None or not (long := sum(len(row) > length for row in rows)):
            return list(rows)
        message = f"{long} of {len(rows)} texts have more than the model's {length} tokens, and are cut short."
        warnings.warn(message, ClippingWarning, stacklevel=4)
        kept = max(length - kept_at_end, 0)
        return [row if len(row) <= length else (row[:kept] + row[len(row) - kept_at_end :])[:length] for row in rows]


class _Words(Tokeniser):
    """The vocabulary has a word and its number on each line."""

    def __init__(self, inputs: Mapping[str, Operand], vocabulary: bytes, delimiters: str) -> None:
        super().__init__(inputs)
        self._delimiters = delimiters.encode()
        try:
            entries = (line.rsplit(None, 1) for line in vocabulary.splitlines() if len(line.split()) > 1)
            self._numbers = {word: int(np.int32(int(number))) for word, number in entries}
            self._padding = self._numbers[b"<PAD>"]
            self._unknown = self._numbers[b"<UNKNOWN>"]
            compiled(self._delimiters)
        except (KeyError, OverflowError, Refusal, ValueError):
            raise _damaged("needs a valid pattern, and numbered words that include <PAD> and <UNKNOWN>") from None
        if len(inputs) != 1:
            raise _damaged("fills only one of its inputs")

    def _numbered(self, text: bytes) -> list[int]:
        try:
            edges = [0, *(edge for match in matches(self._delimiters, text) for edge in match.span()), len(text)]
        except Refusal as refusal:
            raise InputError(f"The tokeniser gives up: {refusal}.") from None
        words = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        start = [self._numbers[b"<START>"]] if b"<START>" in self._numbers else []
        return start + [self._numbers.get(word, self._unknown) for word in words if word]

    def __call__(self, texts: Sequence[bytes]) -> dict[str, Array]:
        rows = self._cut(list(map(self._numbered, texts)))
        if self._length is None and len(set(map(len, rows))) > 1:
            raise InputError("The model has no mask, so padding would change its results. Run each text alone.")
        return dict.fromkeys(self._inputs, self._padded(rows, self._padding))


class _WordPieces(Tokeniser):
    """The vocabulary has a piece on each line, and the inputs are in the order of `_BERT_INPUTS`."""

    def __init__(self, inputs: Mapping[str, Operand], vocabulary: bytes) -> None:
        super().__init__(inputs)
        try:
            import tokenizers
        except ImportError:
            raise UnsupportedError(f"The model's tokeniser needs a library. {how_to_install('text')}") from None
        pieces = [line.decode(errors="replace") for line in vocabulary.splitlines()]
        if not {"[CLS]", "[SEP]", "[UNK]"} <= set(pieces):
            raise _damaged("needs a vocabulary that includes [CLS], [SEP] and [UNK]")
        is_cased = any(piece.isalpha() and piece.isascii() and not piece.islower() for piece in pieces)
        numbers = {piece: number for number, piece in enumerate(pieces)}
        encoder = tokenizers.Tokenizer(tokenizers.models.WordPiece(numbers, max_input_chars_per_word=_LONGEST_WORD))
        encoder.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=not is_cased)
        encoder.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        self._encoder = encoder.compile()
        self._first = numbers["[CLS]"]
        self._last = numbers["[SEP]"]

    def __call__(self, texts: Sequence[bytes]) -> dict[str, Array]:
        pieces = (self._encoder.encode(text.decode(errors="replace")).ids for text in texts)
        rows = self._cut([[self._first, *row, self._last] for row in pieces], kept_at_end=1)
        ids = self._padded(rows, 0)
        mask = self._padded([[1] * len(row) for row in rows], 0)
        return dict(zip(self._inputs, (ids, mask, np.zeros_like(ids)), strict=True))


def _damaged(problem: str) -> ModelError:
    return ModelError(f"The model's tokeniser {problem}. Give token numbers instead.")


def tokeniser_of(network: Network, declared: metadata.Metadata, inputs: Mapping[str, Operand]) -> Tokeniser:
    if not (choice := declared.tokeniser) or not inputs:
        raise InputError("The model takes numbers, not text: its metadata names no tokeniser.")
    if choice.kind not in (metadata.BERT, metadata.REGULAR_EXPRESSION):
        raise UnsupportedError(
            f"The model's tokeniser is {choice.kind}, which nnrun lacks. Give token numbers instead."
        )
    vocabulary = unpacked(network.content, choice.vocabulary.__eq__).get(choice.vocabulary)
    if vocabulary is None:
        raise _damaged(f"needs the file {choice.vocabulary!r}, which {WHY_ABSENT}")
    if choice.kind == metadata.REGULAR_EXPRESSION:
        return _Words(inputs, vocabulary, choice.delimiters)
    names = {declared.of(like).name: name for name, like in inputs.items()}
    if names.keys() != set(_BERT_INPUTS):
        raise _damaged(f"needs inputs that the metadata calls {', '.join(_BERT_INPUTS)}")
    return _WordPieces({names[role]: inputs[names[role]] for role in _BERT_INPUTS}, vocabulary)
