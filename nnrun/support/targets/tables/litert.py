"""What the stock LiteRT runtime runs, without the Flex delegate.

nnrun's own checks follow LiteRT's kernels, so these rules hold only what LiteRT asks beyond them.
"""

import math

from nnrun.readers.tflite.versions import VERSIONS
from nnrun.support.targets.rules import (
    OUTPUT,
    Check,
    Table,
    always,
    by_operator,
    doubt,
    per_channel,
    rank,
    refuse,
    types,
    versions,
    when,
)
from nnrun.support.targets.subject import Subject
from nnrun.support.targets.tables.common import (
    CONVOLUTIONS,
    LOGIC,
    LSTMS,
    ORDERINGS,
    POOLS,
    SAME_SCALE,
    STATE_IN_VARIABLES,
    broadcasts,
    missing,
    rescales,
    takes,
)
from nnrun.support.verdicts import LayerVerdict

CUSTOM_OPERATORS = "AudioSpectrogram Mfcc NumericVerify TFLite_Detection_PostProcess"
QUANTIZED = "float32 int8 uint8 int16"
NUMBERS = f"{QUANTIZED} int32 int64"
UNREAD = doubt(always, "the runtime has the operator, but its rules are not in nnrun's table")


def _known(names: str, slot: int = 0) -> Check:
    """The kernels gain types with every release, so one that is not listed is unknown rather than refused."""
    return types(names, slot, otherwise="unknown")


def _scales_on_missing_axis(layer: Subject) -> bool:
    return any(
        per_channel(x) and stored.quantization and not 0 <= stored.quantization.axis < x.rank
        for x, stored in zip(layer.inputs, layer.stored, strict=True)
    )


def _int16_by_shifts(layer: Subject) -> bool:
    return layer.input(0).dtype == "int16" and all(math.log2(x.scale).is_integer() for x in layer.operands)


def _unlisted(layer: Subject) -> LayerVerdict | None:
    if layer.name.startswith("BUILTIN_"):
        return LayerVerdict("unknown", "the operator is newer than nnrun's table")
    return missing("the runtime has no kernel for the operator, unless the app registers one")(layer)


_KERNELS = by_operator(
    (f"FULLY_CONNECTED {CONVOLUTIONS} {POOLS} SOFTMAX LOGISTIC TANH RELU RELU6 LEAKY_RELU", _known(QUANTIZED)),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", _known(QUANTIZED)),
    ("TRANSPOSE_CONV", _known(QUANTIZED, 2)),
    ("BATCH_MATMUL", types("float32 int8 int16"), rank(5)),
    ("LSTM", types("float32 int8 uint8")),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", _known("float32 int8")),
    (LSTMS, STATE_IN_VARIABLES),
    ("ADD SUB MUL MAXIMUM MINIMUM MEAN SUM REDUCE_MAX REDUCE_MIN PAD PADV2 MIRROR_PAD SPLIT_V", _known(NUMBERS)),
    ("ADD", when(broadcasts, doubt(_int16_by_shifts, "its int16 scales are powers of two, which may not broadcast"))),
    ("SPLIT", _known(f"{QUANTIZED} int32", 1)),
    ("RESHAPE SQUEEZE EXPAND_DIMS SHAPE RANK CAST", _known(f"{NUMBERS} bool float16")),
    ("CONCATENATION GATHER SLICE STRIDED_SLICE TRANSPOSE REVERSE_V2", _known(f"{NUMBERS} bool")),
    ("CONCATENATION", when(takes("int8"), SAME_SCALE)),
    ("MAXIMUM MINIMUM PACK UNPACK", doubt(rescales, "its operands differ in scale or zero point")),
    ("REDUCE_MAX REDUCE_MIN", SAME_SCALE),
    ("PACK", _known(NUMBERS)),
    ("UNPACK", _known(f"{QUANTIZED} int32 bool")),
    ("TILE", _known("float32 int8 uint8 int32 int64 bool")),
    ("SELECT SELECT_V2", _known(f"{NUMBERS} bool", 1)),
    ("FILL", _known("float32 int32 int64 bool", OUTPUT)),
    ("ONE_HOT", _known("float32 int32 int64", OUTPUT)),
    ("EQUAL NOT_EQUAL", _known("float32 int8 uint8 int32 int64 bool")),
    (f"{ORDERINGS} DEPTH_TO_SPACE SPACE_TO_DEPTH", _known("float32 int8 uint8 int32 int64")),
    ("ARG_MAX ARG_MIN", _known("float32 int8 uint8 int32 bool")),
    ("NEG ZEROS_LIKE REDUCE_PROD", _known("float32 int32 int64")),
    ("DIV POW FLOOR_DIV FLOOR_MOD", _known("float32 int32")),
    ("SQUARED_DIFFERENCE ABS", _known("float32 int8 int32")),
    ("GELU RSQRT EXP HARD_SWISH PRELU LOG_SOFTMAX RELU_N1_TO_1", _known("float32 int8")),
    ("LOG SQRT SQUARE SIN COS FLOOR CEIL ROUND ELU CUMSUM L2_NORMALIZATION L2_POOL_2D", _known("float32")),
    ("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM SVDF", _known("float32")),
    (f"{LOGIC} REDUCE_ANY REDUCE_ALL", _known("bool")),
    ("QUANTIZE", _known(QUANTIZED)),
    ("DEQUANTIZE", _known("float16 int8 uint8 int16")),
    ("DENSIFY", _known("float32 float16 int8")),
    ("WHILE IF CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE",),
    ("SLICE STRIDED_SLICE PAD PADV2", rank(5, "unknown")),
    (
        f"EQUAL NOT_EQUAL {ORDERINGS} POW SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU",
        when(broadcasts, rank(4, "unknown")),
    ),
    ("DIV MAXIMUM MINIMUM SELECT_V2", when(broadcasts, rank(5, "unknown"))),
)

TABLE = Table(
    "LiteRT: google-ai-edge/LiteRT f6745779, tflite/core/kernels/register.cc, tflite/kernels and "
    "tflite/converter/tools/versioning/runtime_version.cc",
    {name: (versions(max(known), min(known)), *_KERNELS.get(name, [UNREAD])) for name, known in VERSIONS.items()}
    | by_operator((CUSTOM_OPERATORS, UNREAD)),
    unlisted=_unlisted,
    always=(
        refuse(
            _scales_on_missing_axis,
            "the file puts a tensor's scales on an axis that the tensor does not have",
            "convert the model again, or set quantized_dimension to 0 on its biases",
        ),
        rank(6, "unknown"),
    ),
    releases=VERSIONS,
)
