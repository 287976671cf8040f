"""The fields of each table in a file. The bindings tell most of it, when they are called on stand-ins."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nnrun.formats.tflite import bindings, newer
from nnrun.graph import DType


class Scalar(NamedTuple):
    dtype: DType
    default: float


class Vector(NamedTuple):
    dtype: DType


class Text(NamedTuple):
    pass


class Link(NamedTuple):
    table: str
    is_list: bool = False


class Union(NamedTuple):
    """The slot before it holds the member's number."""

    members: Mapping[int, str]


class Field(NamedTuple):
    slot: int
    kind: Scalar | Vector | Text | Link | Union


def numbers_of(enumeration: str) -> dict[str, int]:
    return {name: number for name, number in vars(getattr(bindings, enumeration)).items() if name[0] != "_"}


def _union(enumeration: str, **added: int) -> Union:
    return Union({number: name for name, number in (numbers_of(enumeration) | added).items() if number})


OPTION_UNIONS = {
    "builtin_options": _union("BuiltinOptions"),
    "builtin_options2": _union("BuiltinOptions2", **{name: number for name, (_, number) in newer.OPTIONS.items()}),
}
_LINKS: dict[str, Mapping[str, Link | Union]] = {
    "DimensionMetadata": dict.fromkeys(["array_segments", "array_indices"], _union("SparseIndexVector")),
    "Model": {
        "operator_codes": Link("OperatorCode", True),
        "subgraphs": Link("SubGraph", True),
        "buffers": Link("Buffer", True),
        "metadata": Link("Metadata", True),
        "signature_defs": Link("SignatureDef", True),
    },
    "Operator": OPTION_UNIONS,
    "QuantizationParameters": {"details": _union("QuantizationDetails", BlockwiseQuantization=newer.BLOCKWISE)},
    "SignatureDef": dict.fromkeys(["inputs", "outputs"], Link("TensorMap", True)),
    "SparsityParameters": {"dim_metadata": Link("DimensionMetadata", True)},
    "SubGraph": {"tensors": Link("Tensor", True), "operators": Link("Operator", True)},
    "Tensor": {
        "quantization": Link("QuantizationParameters"),
        "sparsity": Link("SparsityParameters"),
        "variant_tensors": Link("VariantSubType", True),
    },
}
_INT32 = np.dtype(np.int32)
# These came after the bindings did.
_NEWER_FIELDS = {
    "FullyConnectedOptions": {"quant_spec": Field(newer.FULLY_CONNECTED_QUANT_SPEC, Vector(np.dtype(np.uint8)))},
    "Model": {
        "external_buffer_groups": Field(newer.MODEL_EXTERNAL_GROUPS, Link("ExternalBuffer", True)),
        "external_buffers": Field(newer.MODEL_EXTERNAL_BUFFERS, Link("ExternalBuffer", True)),
    },
    "Tensor": {"external_buffer": Field(newer.TENSOR_EXTERNAL_BUFFER, Scalar(np.dtype(np.uint32), 0))},
}
_NEWER_TABLES = {
    "BlockwiseQuantization": {
        "scales": Field(0, Scalar(_INT32, 0)),
        "zero_points": Field(1, Scalar(_INT32, 0)),
        "block_size": Field(2, Scalar(_INT32, 0)),
        "block_shape": Field(3, Vector(_INT32)),
    },
    "StablehloCaseOptions": {"branch_subgraph_indices": Field(0, Vector(_INT32))},
}


class _Builder:
    """Notes the one call that a function of the bindings makes to add a field."""

    def __getattr__(self, method: str) -> Callable[[int, Any, float], None]:
        def note(slot: int, _: Any, default: float) -> None:
            self.call = method.removeprefix("Prepend").removesuffix("Slot").lower(), slot, default

        return note


class _Table:
    """Has every field, and gives a vector's type in place of the vector."""

    def Offset(self, _: int) -> int:
        return 1

    def GetVectorAsNumpy(self, flags: Any, _: int) -> DType:
        return np.dtype(flags.name)


@functools.cache
def fields_of(table: str) -> Mapping[str, Field]:
    """By their names in snake_case."""
    if table in _NEWER_TABLES:
        return _NEWER_TABLES[table]
    fields = {}
    for function, add in vars(bindings.module(f"tflite.{table}")).items():
        if function.startswith(f"{table}Add"):
            accessor = function.removeprefix(f"{table}Add")
            name = re.sub("(?<=.)(?=[A-Z])", "_", accessor).lower()
            fields[name] = _field(table, name, accessor, add)
    numbers = {f"{name}_type" for name, field in fields.items() if isinstance(field.kind, Union)}
    return {name: field for name, field in fields.items() if name not in numbers} | _NEWER_FIELDS.get(table, {})


def _field(table: str, name: str, accessor: str, add: Callable[[_Builder, int], None]) -> Field:
    builder = _Builder()
    add(builder, 0)
    element, slot, default = builder.call
    if element != "uoffsettrelative":
        return Field(slot, Scalar(np.dtype(element), default))
    reader = getattr(bindings, table)()
    reader._tab = _Table()
    vector = getattr(reader, f"{accessor}AsNumpy", None)
    return Field(slot, Vector(vector()) if vector else _LINKS.get(table, {}).get(name, Text()))
