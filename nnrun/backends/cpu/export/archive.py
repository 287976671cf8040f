"""A static library, in the format of GNU ar."""

import struct
from collections.abc import Sequence

_MAGIC = b"!<arch>\n"


def archive_of(content: bytes | bytearray, symbols: Sequence[str]) -> list[bytes | bytearray]:
    """The file's pieces, for one object that defines these symbols. It has no dates or owners."""
    names = b"".join(symbol.encode() + b"\0" for symbol in symbols)

    def index(offset: int) -> bytes:
        """It has the object's offset for each symbol. Its own length does not depend on that."""
        table = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[offset] * len(symbols))
        return b"".join(_member("/", table + names))

    return [_MAGIC, index(len(_MAGIC + index(0))), *_member("model.o/", content)]


def _member(name: str, content: bytes | bytearray) -> list[bytes | bytearray]:
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return [header.encode(), content, b"\n" * (len(content) % 2)]
