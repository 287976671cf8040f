"""A TFLite file as objects that can be edited and written. Nothing here knows what an operator computes."""

from nnrun.formats.tflite.document.parts import (
    Blocks,
    Document,
    Entry,
    Operation,
    Quantization,
    Subgraph,
    Tensor,
)
from nnrun.formats.tflite.document.reading import read_document
from nnrun.formats.tflite.document.writing import write_document

__all__ = [
    "Blocks",
    "Document",
    "Entry",
    "Operation",
    "Quantization",
    "Subgraph",
    "Tensor",
    "read_document",
    "write_document",
]
