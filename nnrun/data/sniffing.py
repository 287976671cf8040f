"""Tells the format of a pipe, which has no suffix, from its first bytes."""

import codecs
import re

FORMAT_BY_FIRST_BYTES = {
    rb"\x93NUMPY|PK\x03\x04|PK\x05\x06": "numpy_files",
    rb"(RIFF|RIFX|RF64)....WAVE": "audio",
    rb"\x89PNG\r\n|\xff\xd8\xff[\xc0-\xfe]|BM....\0\0\0\0": "image",
}
_LONGEST_MAGIC = 12
_UNCLEAR_STARTS = b"RIFF", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE  # These look like raw values.
BYTES_EXAMINED = 4096


def format_of(start: bytes) -> str:
    """The name of a module of nnrun.data.formats."""
    from json import detect_encoding

    for magic, file_format in FORMAT_BY_FIRST_BYTES.items():
        if re.match(magic, start, re.DOTALL):
            return file_format
    encoding = detect_encoding(start)
    text = codecs.getincrementaldecoder(encoding)("replace").decode(start)
    if encoding.endswith(("-le", "-be")) and not text[:_LONGEST_MAGIC].isascii():  # It has only guessed, from zeros.
        return "raw"
    # A header may have a few letters in a legacy encoding, but no text has control codes, or mostly such letters.
    if re.search(r"[\x00-\x08\x0e-\x1f]", text) or text.count("\ufffd") > len(text) // 8:
        return "raw"
    return "json_files" if text.lstrip().startswith(("[", "{")) else "delimited"


def shows_format(start: bytes) -> bool:
    """Whether enough has arrived to tell."""
    if len(start) >= _LONGEST_MAGIC:
        return True
    if any(x.startswith(start[: len(x)]) for x in _UNCLEAR_STARTS):
        return False
    return b"\n" in start or format_of(start) == "raw"
