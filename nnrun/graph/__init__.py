"""The model as immutable data. Nothing here knows what an operator does."""

from nnrun.graph.network import Graph, Layer, Network, Operation, Signature, Variable
from nnrun.graph.operand import ABSENT, Array, NotConstantError, Operand, Quantization, constant
from nnrun.graph.shape import OpenShape, Shape, correct_dimensions, format_shape

__all__ = [
    "ABSENT",
    "Array",
    "Graph",
    "Layer",
    "Network",
    "NotConstantError",
    "OpenShape",
    "Operand",
    "Operation",
    "Quantization",
    "Shape",
    "Signature",
    "Variable",
    "constant",
    "correct_dimensions",
    "format_shape",
]
