"""The TFLite flatbuffer."""

from nnrun.formats.tflite.network import NetworkReader
from nnrun.formats.tflite.operators import OPERATORS
from nnrun.formats.tflite.tensors import reporting_damage
from nnrun.graph import Network

__all__ = ["OPERATORS", "read", "recognises"]


def recognises(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def read(content: bytes) -> Network:
    with reporting_damage():
        return NetworkReader(content).read()
