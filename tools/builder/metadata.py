"""Add TFLite metadata, and the files that it names, to a model.

A table is a dict from field number to value. A value is a string, a table, a list of tables, a list of floats, or a
NumPy scalar.
"""

import io
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnrun.formats.tflite.document.tables import write_list
from tools.builder.writer import pack

Table = Mapping[int, Any]
LABELS = 2
CALIBRATION = 4


def with_metadata(
    content: bytes,
    inputs: Sequence[Table] = (),
    outputs: Sequence[Table] = (),
    files: Mapping[str, str] | None = None,
    name: str = "",
    units: Sequence[Table] = (),
) -> bytes:
    builder = flatbuffers.Builder()
    subgraph = {2: list(inputs), 3: list(outputs), 5: list(units)}
    builder.Finish(_write(builder, {0: name, 3: [subgraph]}), file_identifier=b"M001")
    model = schema.ModelT.InitFromPackedBuf(content)
    model.metadata = [schema.MetadataT("TFLITE_METADATA", len(model.buffers))]
    model.buffers.append(schema.BufferT(data=np.frombuffer(builder.Output(), np.uint8)))
    packed = io.BytesIO(pack(model))
    with zipfile.ZipFile(packed, "a") as archive:
        for file_name, text in (files or {}).items():
            archive.writestr(file_name, text)
    return packed.getvalue()


def image(mean: Sequence[float], deviation: Sequence[float]) -> Table:
    return {3: _union(2, {0: np.uint8(1)}), 4: [_union(1, {0: list(mean), 1: list(deviation)})]}


def audio(sample_rate: int, channels: int) -> Table:
    return {3: _union(4, {0: np.uint32(sample_rate), 1: np.uint32(channels)})}


def words(delimiters: str, vocabulary: str) -> Table:
    return {4: [_union(6, {0: delimiters, 1: [{0: vocabulary}]})]}


def pieces(vocabulary: str, kind: int = 4) -> Table:
    """A unit for all the inputs. Kind 5 is SentencePiece."""
    return _union(kind, {0: [{0: vocabulary}]})


def scores(*files: tuple[str, int, str], transformation: int | None = None, default_score: float = 0) -> Table:
    """Each file is a name, a role and a locale."""
    units = [] if transformation is None else [_union(2, {0: np.uint8(transformation), 1: np.float32(default_score)})]
    return {4: units, 6: [{0: name, 2: np.uint8(role), 3: locale} for name, role, locale in files]}


def _union(kind: int, table: Table) -> Table:
    return {0: np.uint8(kind), 1: table}


def _write(builder: Any, value: Any) -> Any:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, Mapping):
        offsets = {slot: _write(builder, x) for slot, x in value.items() if not isinstance(x, np.generic)}
        builder.StartObject(max(value, default=0) + 1)
        for slot, x in value.items():
            if slot in offsets:
                builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
            else:
                getattr(builder, f"Prepend{x.dtype.name.title()}Slot")(slot, x.item(), 0)
        return builder.EndObject()
    if value and not isinstance(value[0], Mapping):
        return builder.CreateNumpyVector(np.array(value, np.float32))
    return write_list(builder, [_write(builder, table) for table in value])
