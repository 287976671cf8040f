"""The lowest version of an operator that takes given operands, as LiteRT's converter counts them.

It covers what mending writes. The source is tflite/converter/tools/versioning/op_version.cc in google-ai-edge/LiteRT.
"""

from collections.abc import Iterable

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.formats.tflite.versions import VERSIONS

# By the type of the first input, or of the second for those that start with an axis or a shape.
_BY_TYPE = {
    "ABS": "int8:2 uint8:2 int16:3 int32:5",
    "ADD": "int8:2 int16:3 int64:4 float16:6",
    "ARG_MAX ARG_MIN": "int8:2 bool:3",
    "AVERAGE_POOL_2D MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN": "int8:2 int16:3",
    "LOGISTIC RELU RELU6 RSQRT TANH": "int8:2 int16:3",
    "BATCH_MATMUL GREATER_EQUAL LESS PACK": "int8:2 int16:3",
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": "int8:2 int16:4",
    "BROADCAST_TO": "int8:3 int16:3",
    "CONCATENATION": "int8:2 int16:3 uint32:4 float16:6",
    "CONV_2D": "int8:3 int16:4",
    "DEPTHWISE_CONV_2D": "int8:3 int16:5",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH GREATER LESS_EQUAL": "int8:2",
    "LOG_SOFTMAX SELECT SPLIT_V SQUARED_DIFFERENCE SUM TOPK_V2": "int8:2",
    "DEQUANTIZE": "int8:2 int16:3 float16:3",
    "DYNAMIC_UPDATE_SLICE": "float16:3 int16:4",
    "EQUAL": "int8:2 string:3 int16:5",
    "EXP LOG REDUCE_PROD SQRT FLOOR_MOD": "int8:2 int16:2",
    "FILL": "bool:2 string:2 int8:3 int16:3 float16:4",
    "FLOOR_DIV": "float32:2 int8:3 int16:3",
    "FULLY_CONNECTED": "int8:4 int16:7",
    "GATHER": "int8:2 bool:3 int16:4",
    "GATHER_ND": "string:2 int16:3 bool:5",
    "MUL": "int8:2 int16:4 int64:5 complex64:6 uint32:7 float16:8",
    "NOT_EQUAL": "int8:2 string:3 int16:4",
    "PAD PADV2": "int8:2 int16:3 bool:5",
    "RANGE": "int64:2",
    "REVERSE_V2": "bool:2 int8:3",
    "SIGN": "int32:2",
    "SLICE": "int8:2 string:3 int16:4 uint32:6 float16:8",
    "SOFTMAX": "int8:2 int16:3 float16:4",
    "SPLIT": "int8:2 int32:3 int16:4",
    "SQUEEZE": "string:2",
    "STRIDED_SLICE": "int8:2 bool:3 string:5 uint32:7",
    "SUB": "int8:2 int64:4 int16:5",
    "TILE": "string:2 int8:3",
    "TRANSPOSE": "int8:2 bool:3 int16:5 float16:9",
    "UNPACK": "int8:2 uint8:2 bool:3 int16:4 float16:5",
}
_BY_EITHER_TYPE_OF_A_CAST = {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5}
_BY_OPTION = {
    "DEPTHWISE_CONV_2D": {"dilation_h_factor": 2, "dilation_w_factor": 2},
    "FULLY_CONNECTED": {"keep_num_dims": 5},
    "GATHER": {"batch_dims": 5},
    "RESIZE_BILINEAR": {"half_pixel_centers": 3},
    "RESIZE_NEAREST_NEIGHBOR": {"align_corners": 3, "half_pixel_centers": 3},
    "STRIDED_SLICE": {"ellipsis_mask": 6, "new_axis_mask": 6, "offset": 8},
    "TRANSPOSE_CONV": {"fused_activation_function": 4},
}
_PAST_FOUR_AXES = {
    "DIV": 2,
    "MAXIMUM": 3,
    "MINIMUM": 3,
    "PAD": 4,
    "PADV2": 4,
    "SELECT": 3,
    "SLICE": 5,
    "STRIDED_SLICE": 4,
    "SUB": 3,
    "TRANSPOSE": 4,
}
# With one scale for its weights, and with one for each channel.
_HYBRID = {
    "CONV_2D": (2, 5),
    "DEPTHWISE_CONV_2D": (4, 6),
    "FULLY_CONNECTED": (9, 12),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (3, 3),
}
_TYPES = {
    (name, entry.partition(":")[0]): int(entry.partition(":")[2])
    for names, entries in _BY_TYPE.items()
    for name in names.split()
    for entry in entries.split()
}


def _rank(x: Tensor | None) -> int:
    return len(x.shape or ()) if x else 0


def _special(operation: Operation) -> Iterable[int]:
    inputs = operation.inputs
    match operation.operator:
        case "CAST":
            yield from (_BY_EITHER_TYPE_OF_A_CAST.get(x.dtype, 1) for x in (*inputs, *operation.outputs))
        case "CONV_2D" if inputs[0].shape and inputs[0].shape[3] != inputs[1].shape[3]:
            yield 6
        case "FULLY_CONNECTED" if len(inputs) == 2:
            yield 6
        case "QUANTIZE" if operation.outputs[0].dtype == "int16":
            yield 2
        case "TRANSPOSE" if _rank(inputs[0]) > 5:
            yield 6
        case "TRANSPOSE_CONV" if any(inputs[3:]):
            yield 3
        case "BATCH_TO_SPACE_ND" | "SPACE_TO_BATCH_ND" if _rank(inputs[0]) != 4:
            yield 3
        case "SPARSE_TO_DENSE":
            yield {"int64": 2, "int8": 3, "uint8": 3}.get(inputs[2].dtype, 1)
        case "WHERE" if inputs[0].dtype != "bool":
            yield 2


def lowest_version(operation: Operation) -> int:
    name = operation.operator
    inputs = operation.inputs
    found = [min(VERSIONS.get(name, [1])), *_special(operation)]
    if inputs:
        data = inputs[1] if name in ("FILL", "SPLIT") else inputs[0]
        found.append(_TYPES.get((name, data.dtype), 1))
    for option, version in _BY_OPTION.get(name, {}).items():
        default = 1 if option.endswith("factor") else 0
        if operation.options.get(option) not in (None, "NONE", default):
            found.append(version)
    if max(map(_rank, inputs), default=0) > 4:
        found.append(_PAST_FOUR_AXES.get(name, 1))
    if name in _HYBRID and inputs[0].dtype == "float32" and (scales := inputs[1].quantization):
        with_one_scale, per_channel = _HYBRID[name]
        found.append(per_channel if np.size(scales.scale) > 1 else with_one_scale)
    return max(found)
