"""The TFLite flatbuffer."""

from nnrun.formats.tflite.external import Neighbours
from nnrun.formats.tflite.fields import reporting_damage
from nnrun.formats.tflite.network import NetworkReader
from nnrun.formats.tflite.operators import OPERATORS
from nnrun.formats.tflite.roles import roles_of
from nnrun.graph import Network
from nnrun.graph.network import Content, CustomOps

__all__ = ["OPERATORS", "read", "recognises", "roles_of"]


def recognises(content: Content) -> bool:
    return content[4:8] == b"TFL3"


def read(content: Content, custom_ops: CustomOps, neighbours: Neighbours) -> Network:
    with reporting_damage():
        return NetworkReader(content, custom_ops, neighbours).read()
