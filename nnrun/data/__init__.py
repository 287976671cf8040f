"""Users' input and output files."""

from nnrun.data.labels import packed_labels, read_labels
from nnrun.data.reading import read_arrays, read_input
from nnrun.data.source import ReadOptions
from nnrun.data.tensors import tensor_json
from nnrun.data.writing import OutputWriter, output_writer, require_writable, whole_file

__all__ = [
    "OutputWriter",
    "ReadOptions",
    "output_writer",
    "packed_labels",
    "read_arrays",
    "read_input",
    "read_labels",
    "require_writable",
    "tensor_json",
    "whole_file",
]
