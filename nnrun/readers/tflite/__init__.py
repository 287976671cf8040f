"""The TFLite flatbuffer."""

from nnrun.graph import Network
from nnrun.readers.tflite.network import NetworkReader
from nnrun.readers.tflite.operators import OPERATORS
from nnrun.readers.tflite.tensors import reporting_damage

__all__ = ["OPERATORS", "read", "recognises"]


def recognises(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def read(content: bytes) -> Network:
    with reporting_damage():
        return NetworkReader(content).read()
