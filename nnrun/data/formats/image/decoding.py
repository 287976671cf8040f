"""Decodes PNG, JPEG and BMP through Pillow, turned as viewers turn them."""

import collections
import io
import math
import struct
import warnings
from typing import Any, NamedTuple

from PIL import ExifTags, Image, ImageFile

from nnrun.errors import InputError

TURN_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
HEADERS_KEPT = 32
MOST_PIXELS = 1 << 16  # Of an image whose header is kept. Beside more, parsing it takes no time.
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


def holds_several(content: bytes) -> bool:
    """Whether another image starts where the first one ends."""
    if content.startswith(b"BM"):
        size = int.from_bytes(content[2:6], "little")
        return size > 0 and content.startswith(b"BM", size)
    if content.startswith(b"\x89PNG"):
        return _PNG_END + b"\x89PNG" in content
    # A camera may append a preview or a gain map to its one picture, and then says so in an MPF segment.
    return b"\xff\xd9\xff\xd8\xff" in content and b"MPF\0" not in content


class _Header(NamedTuple):
    """What Pillow made of a file's first bytes, where those leave nothing to do but decode."""

    start: bytes
    image: Image.Image  # That each such file is decoded into.
    codec: str
    arguments: Any

    def decode(self, content: bytes) -> Image.Image | None:
        if self.codec == "zip":  # Only a PNG of one chunk of pixels, with nothing after it.
            length, kind = struct.unpack_from(">I4s", content, len(self.start))
            first = len(self.start) + 8
            if kind != b"IDAT" or content[first + length + 4 :] != _PNG_END:
                return None
            content = content[first : first + length]
        self.image.frombytes(content, self.codec, self.arguments)
        return self.image


class Decoder:
    """Parsing a small image's header takes longer than its pixels do, and a data set's files mostly share one."""

    def __init__(self) -> None:
        self._headers = collections.deque[_Header](maxlen=HEADERS_KEPT)

    def decode(self, name: str, content: bytes) -> Image.Image:
        """The image lasts until the next call."""
        for header in self._headers:
            if content.startswith(header.start):
                try:
                    return header.decode(content) or self._parse(name, content, remember=False)
                except (ValueError, struct.error):  # Pillow's own way says what is wrong.
                    break
        return self._parse(name, content, remember=True)

    def _parse(self, name: str, content: bytes, remember: bool) -> Image.Image:
        if not content:
            raise InputError(f"There is nothing in {name}. Check the step that produced it.")
        file = io.BytesIO(content)
        try:
            # Pillow warns of each odd tag that it passes over.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                image = Image.open(file, formats=("PNG", "JPEG", "BMP"))
                header = _header_of(image, content[: file.tell()]) if remember else None
                image.load()
                turn = _turn(image)
        except Image.DecompressionBombError:
            raise InputError(f"{name} has too many pixels to decode safely. Scale it down first.") from None
        except (OSError, SyntaxError, ValueError):
            raise InputError(f"{name} is not a whole PNG, JPEG or BMP image. Export it again.") from None
        # Without the test for tags, one at a PNG's end could hide a turn in its header.
        if header and turn is None and not {"exif", "xmp"} & image.info.keys():
            self._headers.appendleft(header)
        return image if turn is None else image.transpose(turn)


def _header_of(image: ImageFile.ImageFile, read: bytes) -> _Header | None:
    """`read` is as much of the file as Pillow needed to open it."""
    is_plain = image.mode in ("L", "RGB", "RGBA") and not {"transparency", "interlace", "loop"} & image.info.keys()
    if (
        not is_plain
        or image.format not in ("PNG", "JPEG")
        or len(image.tile) != 1
        or math.prod(image.size) > MOST_PIXELS
    ):
        return None
    codec, _, offset, arguments = image.tile[0]
    start = read[: offset - 8] if codec == "zip" else read
    return _Header(start, Image.new(image.mode, image.size), codec, arguments)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """As viewers do, this reads one tag and minds no damage to others. Pillow's own helper writes them all again."""
    try:
        return TURN_BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None
