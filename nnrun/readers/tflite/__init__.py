"""The TFLite flatbuffer."""

import struct

from nnrun.errors import ModelError
from nnrun.graph import Network
from nnrun.readers.tflite.network import NetworkReader
from nnrun.readers.tflite.operators import OPERATORS

__all__ = ["OPERATORS", "read", "recognises"]


def recognises(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def read(content: bytes) -> Network:
    try:
        return NetworkReader(content).read()
    except ModelError:
        raise
    except (struct.error, IndexError, TypeError, ValueError) as error:
        # These are how the flatbuffer library reports an offset that leads out of the file.
        raise ModelError("is cut off or damaged; download or export it again") from error
