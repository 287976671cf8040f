"""From a file to a Network. Nothing else knows a file format."""

import os
from pathlib import Path

from nnrun.errors import ModelError
from nnrun.graph import Network
from nnrun.readers import nnapi, tflite

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


def describe(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The model"


def read(source: Source) -> Network:
    try:
        content = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else bytes(source)
    except OSError as error:
        raise ModelError(f"Cannot read {describe(source)}: {error.strerror}.") from None
    try:
        if nnapi.recognises(content) and not tflite.recognises(content):
            return nnapi.read(content)
        if not tflite.recognises(content):
            raise ModelError("is empty" if not content else "is not a TFLite model: it lacks the identifier TFL3")
        return tflite.read(content)
    except ModelError as error:
        raise ModelError(f"{describe(source)} {error}.") from None
