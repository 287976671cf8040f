"""Bytes and lines, taken as they arrive, so that a pipe need not end before it is read."""

import codecs
import contextlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from nnrun.data.source import Source, Waiting
from nnrun.errors import InputError

CHUNK_BYTES = 1 << 18
LONGEST_LINE = 1 << 28


class Pipe(io.RawIOBase):
    """A read gives what has arrived, and waits only if nothing has."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._ahead = b""
        self.waiting: Waiting = contextlib.nullcontext

    def _arrival(self, size: int) -> bytes:
        with self.waiting():
            return self._stream.read1(size)

    def peek(self, is_enough: Callable[[bytes], object]) -> bytes:
        """The first bytes, which are still to be read. They fall short only if the pipe ends."""
        while not is_enough(self._ahead) and (chunk := self._arrival(CHUNK_BYTES)):
            self._ahead += chunk
        return self._ahead

    def read(self, size: int = -1) -> bytes:
        size = CHUNK_BYTES if size < 0 else size
        chunk = self._ahead[:size]
        self._ahead = self._ahead[size:]
        return chunk or self._arrival(size)


def whole_units(source: Source, unit: int, limit: int | None = None) -> Iterator[bytes]:
    """Chunks whose sizes are multiples of `unit`, and at the end what is left over, if anything is."""
    held = bytearray()
    left = sys.maxsize if limit is None else limit
    while left and (chunk := source.file.read(min(CHUNK_BYTES, left))):
        left -= len(chunk)
        held += chunk
        if whole := len(held) - len(held) % unit:
            yield bytes(held[:whole])
            del held[:whole]
    if held:
        yield bytes(held)


class Lines:
    """A file's lines in UTF-8, UTF-16 or UTF-32, with every kind of line end. Those at hand can be taken together."""

    def __init__(self, source: Source, errors: str = "strict") -> None:
        self._source = source
        self._errors = errors
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._unfinished = ""
        self._has_ended = False
        self._text = ""  # Whole lines.
        self._position = 0
        self.count = 0  # Of the lines that have been taken.

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        if not self.wait():
            raise StopIteration
        start = self._position
        self._position = self._text.index("\n", start) + 1
        self.count += 1
        return self._text[start : self._position]

    @property
    def at_hand(self) -> str:
        """The lines that can be taken without waiting, each with its line end."""
        return self._text[self._position :]

    def has(self, pattern: re.Pattern[str]) -> bool:
        """Among those at hand."""
        return bool(pattern.search(self._text, self._position))

    def skip(self, count: int) -> None:
        """All that are at hand, which are that many."""
        self._position = len(self._text)
        self.count += count

    def take(self) -> list[str]:
        """All that are at hand, without their line ends."""
        lines = self.at_hand.split("\n")[:-1]
        self.skip(len(lines))
        return lines

    def rest(self) -> list[str]:
        """All up to the end, without their line ends."""
        lines = []
        while self.wait():
            lines += self.take()
        return lines

    def wait(self) -> bool:
        """Until a line is at hand. False at the end."""
        while self._position == len(self._text) and not self._has_ended:
            chunk = self._source.file.read(CHUNK_BYTES)
            self._has_ended = not chunk
            whole, end, rest = self._decoded(chunk).rpartition("\n")
            self._text = f"{self._unfinished}{whole}\n" if end else ""
            self._position = 0
            self._unfinished = rest if end else self._unfinished + rest
            if len(self._unfinished) > LONGEST_LINE:
                raise InputError(f"{self._source.name} has a line of over {LONGEST_LINE:,} characters. Divide it.")
            if self._has_ended and self._unfinished:
                self._text += f"{self._unfinished}\n"
        return self._position < len(self._text)

    def _decoded(self, chunk: bytes) -> str:
        from json import detect_encoding

        if not self._decoder:
            decoder = codecs.getincrementaldecoder(detect_encoding(chunk))(self._errors)
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        try:
            return self._decoder.decode(chunk, final=not chunk)
        except UnicodeError:
            raise InputError(f"{self._source.name} is not Unicode text. Save it as UTF-8.") from None
