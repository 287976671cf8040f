"""Writes a document. Nothing is checked, so that tests can write wrong files too."""

import io
import itertools
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from nnrun.errors import ModelError
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.document import options
from nnrun.formats.tflite.document.parts import Bytes, Document, Entry, Operation, Subgraph, Tensor
from nnrun.formats.tflite.document.tables import ALIGNMENT, Member, Record, write_table
from nnrun.formats.tflite.network import OPERATOR_NAMES, SCHEMA_VERSION

MOST_INSIDE = 1 << 30  # With more bytes of constants than this, they follow the flatbuffer, which holds only 2 GB.
_MOST_PACKED = 1 << 31
_DAMAGED_ARCHIVE = "The model's packed files are damaged; download or export it again."
_OPERATOR_NUMBERS = {name: number for number, name in OPERATOR_NAMES.items()}
_Numbers = Mapping[Tensor | None, int]


def write_document(document: Document) -> bytes:
    writer = _Writer(document)
    model = writer.model()
    sizes = [len(data) for data in writer.buffers]
    if sum(sizes) <= MOST_INSIDE:
        pieces = [_flatbuffer(model, [{"data": data} for data in writer.buffers], sum(sizes))]
    else:
        pieces = _with_buffers_behind(model, writer.buffers)
    file = io.BytesIO()
    file.writelines(pieces)
    _copy_archive(document.packed, file)
    return file.getvalue()


def _flatbuffer(model: Record, buffers: Sequence[Record], room: int = 0) -> Bytes:
    builder = flatbuffers.Builder(room + 1024)
    # Buffer 0 means "no data". The builder goes backwards, so the constants end the file.
    builder.Finish(write_table(builder, "Model", {"buffers": [{}, *buffers], **model}), file_identifier=b"TFL3")
    return memoryview(builder.Bytes)[builder.Head() :]


def _with_buffers_behind(model: Record, buffers: Sequence[Bytes]) -> list[Bytes]:
    """The flatbuffer's length does not depend on the offsets in it."""

    def padded(data: Bytes) -> list[Bytes]:
        return [data, bytes(-len(data) % ALIGNMENT)]

    def head(start: int) -> list[Bytes]:
        offsets = itertools.accumulate((sum(map(len, padded(data))) for data in buffers), initial=start)
        places = [{"offset": offset, "size": len(data)} for offset, data in zip(offsets, buffers, strict=False)]
        return padded(_flatbuffer(model, places))

    head_length = sum(map(len, head(1)))
    return [*head(head_length), *(piece for data in buffers for piece in padded(data))]


def _copy_archive(source: Bytes, file: io.BytesIO) -> None:
    """An archive's offsets count from the start of the file, so it cannot be moved as it is."""
    try:
        old = zipfile.ZipFile(io.BytesIO(source))
    except zipfile.BadZipFile:  # What looked like an archive's end was a part of the weights.
        return
    except Exception as error:
        raise ModelError(_DAMAGED_ARCHIVE) from error
    if sum(entry.file_size for entry in old.infolist()) > _MOST_PACKED:
        raise ModelError(f"The model's packed files hold more than {_MOST_PACKED:,} bytes, which is the limit.")
    try:
        with zipfile.ZipFile(file, "w") as new:
            for entry in old.infolist():
                twin = zipfile.ZipInfo(entry.filename, entry.date_time)
                twin.compress_type = entry.compress_type
                with old.open(entry) as given, new.open(twin, "w") as copy:
                    shutil.copyfileobj(given, copy)
    except Exception as error:  # Each method of compression has errors of its own.
        raise ModelError(_DAMAGED_ARCHIVE) from error


class _Writer:
    """Numbers the operator codes and the buffers as they are first used."""

    def __init__(self, document: Document) -> None:
        self.buffers: list[Bytes] = []
        self._document = document
        self._buffer_numbers: dict[int, int] = {}
        self._codes: dict[tuple[str, str | None, int], int] = {}
        self._graphs = {graph: number for number, graph in enumerate(document.graphs())}
        self._tensors: dict[Subgraph, _Numbers] = {
            graph: {None: -1} | {x: number for number, x in enumerate(graph.tensors())} for graph in self._graphs
        }

    def model(self) -> Record:
        document = self._document
        return {
            "version": SCHEMA_VERSION,
            "subgraphs": list(map(self._subgraph, self._graphs)),
            "operator_codes": list(itertools.starmap(_operator_code, self._codes)),
            "description": document.description,
            "metadata": [{"name": name, "buffer": self._buffer(data)} for name, data in document.metadata] or None,
            "signature_defs": list(itertools.starmap(self._signature, document.signatures.items())),
        }

    def _buffer(self, data: Bytes) -> int:
        """Tensors that share their data share a buffer."""
        if id(data) not in self._buffer_numbers:
            self.buffers.append(data)
            self._buffer_numbers[id(data)] = len(self.buffers)
        return self._buffer_numbers[id(data)]

    def _signature(self, key: str, entry: Entry) -> Record:
        numbers = self._tensors[entry.graph]
        inputs, outputs = (
            [{"name": name, "tensor_index": numbers[x]} for name, x in side.items()]
            for side in (entry.inputs, entry.outputs)
        )
        return {"signature_key": key, "subgraph_index": self._graphs[entry.graph], "inputs": inputs, "outputs": outputs}

    def _subgraph(self, graph: Subgraph) -> Record:
        numbers = self._tensors[graph]
        return graph.others | {
            "tensors": [self._tensor(x, numbers) for x in numbers if x],
            "inputs": [numbers[x] for x in graph.inputs],
            "outputs": [numbers[x] for x in graph.outputs],
            "operators": [self._operator(operation, numbers) for operation in graph.operations],
            "name": graph.name,
        }

    def _operator(self, operation: Operation, numbers: _Numbers) -> Record:
        code = operation.operator, operation.custom_code, operation.version
        record = operation.others | {
            "opcode_index": self._codes.setdefault(code, len(self._codes)),
            "inputs": [numbers[x] for x in operation.inputs],
            "outputs": [numbers[x] for x in operation.outputs],
            "intermediates": [numbers[x] for x in operation.intermediates] or None,
            "custom_options": operation.custom_options or None,
        }
        table = options.table_of(operation.operator) if operation.options_table is None else operation.options_table
        if table:
            fields = {name: self._option(name, value) for name, value in operation.options.items()}
            record[options.UNION_OF[table]] = Member(table, fields)
        elif operation.options:
            raise TypeError(f"{operation.operator} takes no options, but got {', '.join(operation.options)}.")
        return record

    def _option(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._option(name, item) for item in value]
        if isinstance(value, Subgraph):
            return self._graphs[value]
        return options.numbered(name, value) if isinstance(value, str) else value

    def _tensor(self, tensor: Tensor, numbers: _Numbers) -> Record:
        shape = tensor.shape or ()
        record = tensor.others | {
            "name": tensor.name,
            "type": options.TYPE_NUMBERS[tensor.dtype],
            "shape": shape,
            "has_rank": tensor.shape is not None,
            "is_variable": tensor.is_variable,
            "sparsity": tensor.sparsity,
            "quantization": _quantization(tensor, numbers) or None,
            "buffer": None if tensor.data is None else self._buffer(tensor.data),
        }
        if None in shape:
            record["shape"] = tensor.stored_shape or [1 if n is None else n for n in shape]
            record["shape_signature"] = [-1 if n is None else n for n in shape]
        return record


def _operator_code(operator: str, custom_code: str | None, version: int) -> Record:
    number = _OPERATOR_NUMBERS[operator]
    one_byte = min(number, bindings.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return {"builtin_code": number, "deprecated_builtin_code": one_byte, "custom_code": custom_code, "version": version}


def _quantization(tensor: Tensor, numbers: _Numbers) -> Record:
    if blocks := tensor.blocks:
        fields = {"scales": numbers[blocks.scales], "zero_points": numbers[blocks.zero_points]}
        sizes = {"block_size": blocks.size, "block_shape": blocks.shape}
        return tensor.calibration | {"details": Member("BlockwiseQuantization", fields | sizes)}
    if not tensor.quantization:
        return tensor.calibration
    scales = np.atleast_1d(tensor.quantization.scale)
    zero_points = np.atleast_1d(tensor.quantization.zero_point)
    return tensor.calibration | {
        "scale": scales,
        "zero_point": zero_points.repeat(len(scales)) if len(zero_points) == 1 else zero_points,
        "quantized_dimension": tensor.quantization.axis,
    }
