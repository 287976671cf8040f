"""Users' input and output files."""

from nnrun.data.drafts import Drafts, require_writable, whole_file
from nnrun.data.labels import packed_files, packed_labels, read_labels
from nnrun.data.reading import format_by_suffix, read_arrays, read_input
from nnrun.data.source import ReadOptions
from nnrun.data.tensors import tensor_json, without_complex
from nnrun.data.writing import OutputWriter, output_writer

__all__ = [
    "Drafts",
    "OutputWriter",
    "ReadOptions",
    "format_by_suffix",
    "output_writer",
    "packed_files",
    "packed_labels",
    "read_arrays",
    "read_input",
    "read_labels",
    "require_writable",
    "tensor_json",
    "whole_file",
    "without_complex",
]
