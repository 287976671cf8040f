"""Reads a file that the network's reader has already taken."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.document.parts import (
    Blocks,
    Bytes,
    Document,
    Entry,
    Operation,
    Quantization,
    Subgraph,
    Tensor,
)
from nnrun.formats.tflite.document.schema import OPTION_UNIONS
from nnrun.formats.tflite.document.tables import Record, read_table, too_new
from nnrun.formats.tflite.external import ExternalBuffers
from nnrun.formats.tflite.fields import buffer_bytes, bytes_behind, reporting_damage, text
from nnrun.formats.tflite.network import OPERATOR_NAMES
from nnrun.formats.tflite.tensors import TYPE_NAMES
from nnrun.graph import Network

_ARCHIVE_END = b"PK\5\6"
_ARCHIVE_END_WITHIN = 1 << 17


def read_document(network: Network) -> Document:
    """Constants from other files become the document's own."""
    with reporting_damage("The model"):
        return _Reader(network).document()


def _as_read(name: str) -> str:
    """As the network has it, if it is not UTF-8."""
    return text(name.encode(errors="surrogateescape"))


def _name_of(number: int, names: Mapping[int, str], what: str) -> str:
    """A model may run without knowing it, but cannot be written."""
    if number not in names:
        raise too_new(what)
    return names[number]


def _listed(record: Record, key: str) -> list[Any]:
    """Takes a vector out of its record."""
    return np.asarray(record.pop(key, [])).tolist()


class _Reader:
    def __init__(self, network: Network) -> None:
        self._network = network
        root = bindings.Model.GetRootAs(network.content)
        self._model = read_table(root._tab, "Model", skipped=["buffers", "external_buffer_groups", "external_buffers"])
        self._buffers: list[Bytes | None] = [None]
        self._buffers += [buffer_bytes(root.Buffers(n), network.content).data for n in range(1, root.BuffersLength())]
        self._external = ExternalBuffers(root, network.external)
        self._graphs = [Subgraph() for _ in self._model["subgraphs"]]

    def document(self) -> Document:
        for graph, record in zip(self._graphs, self._model["subgraphs"], strict=True):
            self._fill(graph, record)
        signatures = {_as_read(x.get("signature_key", "")): x for x in self._model.get("signature_defs", ())}
        content = self._network.content
        return Document(
            self._graphs,
            {key: self._entry(record) for key, record in signatures.items() if key in self._network.signatures},
            [(x.get("name", ""), self._buffers[x.get("buffer", 0)] or b"") for x in self._model.get("metadata", ())],
            self._model.get("description"),
            memoryview(content) if _ARCHIVE_END in content[-_ARCHIVE_END_WITHIN:] else b"",
        )

    def _entry(self, record: Record) -> Entry:
        graph = self._graphs[record.get("subgraph_index", 0)]
        inputs, outputs = (
            {_as_read(x.get("name", "")): graph.listed[x.get("tensor_index", 0)] for x in record.get(side, ())}
            for side in ("inputs", "outputs")
        )
        return Entry(graph, inputs, outputs)

    def _fill(self, graph: Subgraph, record: Record) -> None:
        records = record.pop("tensors", [])
        graph.listed = [Tensor() for _ in records]
        for tensor, fields in zip(graph.listed, records, strict=True):
            self._fill_tensor(tensor, fields, graph.listed)
        graph.inputs = [graph.listed[n] for n in _listed(record, "inputs")]
        graph.outputs = [graph.listed[n] for n in _listed(record, "outputs")]
        graph.operations = [self._operation(fields, graph.listed) for fields in record.pop("operators", ())]
        graph.name = record.pop("name", None)
        graph.others = record

    def _fill_tensor(self, tensor: Tensor, record: Record, tensors: Sequence[Tensor]) -> None:
        stored = tuple(_listed(record, "shape"))
        tensor.shape = stored if record.pop("has_rank", False) or stored else None
        if len(record.get("shape_signature", ())) == len(stored):
            open_axes = [axis for axis, n in enumerate(_listed(record, "shape_signature")) if n < 0]
            if open_axes:
                tensor.shape = tuple(None if axis in open_axes else n for axis, n in enumerate(stored))
                tensor.stored_shape = stored
        tensor.dtype = _name_of(record.pop("type", 0), TYPE_NAMES, "tensor")
        tensor.name = record.pop("name", None)
        tensor.data = self._buffers[record.pop("buffer", 0)] or None
        if external := record.pop("external_buffer", 0):
            tensor.data = self._external.bytes_of(external).data
        tensor.is_variable = record.pop("is_variable", False)
        tensor.sparsity = record.pop("sparsity", None)
        scales = record.pop("quantization", {})
        if "details" in scales and scales["details"].table == "BlockwiseQuantization":
            tensor.blocks = _blocks(scales.pop("details").fields, tensors)
        if len(scales.get("scale", ())):
            numbers = tuple(_listed(scales, "scale")), tuple(_listed(scales, "zero_point")) or 0
            tensor.quantization = Quantization(*numbers, scales.pop("quantized_dimension", 0))
        tensor.calibration = scales
        tensor.others = record

    def _operation(self, record: Record, tensors: Sequence[Tensor]) -> Operation:
        code = self._model["operator_codes"][record.pop("opcode_index", 0)]
        inputs, outputs, intermediates = (
            [None if n < 0 else tensors[n] for n in _listed(record, side)]
            for side in ("inputs", "outputs", "intermediates")
        )
        members = [record.pop(union) for union in OPTION_UNIONS if union in record]
        table, options = members[0] if members else ("", {})
        custom = bytes(record.pop("custom_options", b""))
        start, size = (record.pop(f"large_custom_options_{part}", 0) for part in ("offset", "size"))
        number = max(code.get("deprecated_builtin_code", 0), code.get("builtin_code", 0))
        return Operation(
            _name_of(number, OPERATOR_NAMES, "operator"),
            inputs,
            outputs,
            list(filter(None, intermediates)),
            self._with_graphs(options),
            table,
            code.get("custom_code") or None,
            custom or bytes_behind(self._network.content, start, size).tobytes(),
            code.get("version", 1),
            record,
        )

    def _with_graphs(self, options: Mapping[str, Any]) -> Record:
        plain = {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in options.items()}
        for name, value in plain.items():
            if name.endswith("subgraph_index"):
                plain[name] = self._graphs[value]
            elif name.endswith("subgraph_indices"):
                plain[name] = [self._graphs[n] for n in value]
        return plain


def _blocks(record: Record, tensors: Sequence[Tensor]) -> Blocks:
    zero_points = record.get("zero_points", 0)
    return Blocks(
        tensors[record.get("scales", 0)],
        record.get("block_size", 0),
        None if zero_points < 0 else tensors[zero_points],
        _listed(record, "block_shape") or None,
    )
