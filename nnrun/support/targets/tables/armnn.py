"""What Arm NN's TFLite delegate takes on each backend. Neon and CL pass the question to the Compute Library."""

from collections.abc import Sequence

from nnrun.formats.roles import Role
from nnrun.ops.indexing import Gather
from nnrun.support.targets.rules import (
    Check,
    Row,
    RuleTable,
    activations,
    always,
    by_operator,
    constant,
    doubt,
    equal_batches,
    having,
    output_types,
    rank,
    refuse,
    types,
    types_of,
    when,
)
from nnrun.support.targets.tables.common import (
    COMPARISONS,
    CONVOLUTIONS,
    LOGIC,
    LSTMS,
    NOT_HYBRID,
    POOLS,
    RELU_FORMS,
    SAME_TYPE,
    adds_axes,
    basic_lstm,
    diagonal_lstm,
    grouped,
    missing,
    mixes_types,
    per_channel_weights,
    quantized,
    scalar_data,
    shape_varies,
    sparse,
    takes,
)

SOURCE = (
    "Arm NN of 2023: ARM-software/armnn 077cddbe, docs/05_03_delegate.dox; 0ec00876, docs/02_operator_list.dox; "
    "07169c8c, delegate/classic/src; src/backends and the Compute Library at mixed revisions"
)
FLOATS = "float32 float16"
BYTES = f"{FLOATS} int8 uint8"
WORDS = f"{BYTES} int16"
NUMBERS = f"{WORDS} int32"
ANY = f"{NUMBERS} bool"

# Operators, and the types of their input on the reference backend, on Neon and on CL.
INPUT_TYPES = (
    (
        f"FULLY_CONNECTED BATCH_MATMUL {CONVOLUTIONS} {POOLS} CONCATENATION MEAN SOFTMAX PRELU QUANTIZE",
        WORDS,
        BYTES,
        BYTES,
    ),
    ("LSTM", "float32 int16", FLOATS, FLOATS),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32 int8", "float32 int8", "float32"),
    ("ADD SUB MUL", NUMBERS, NUMBERS, NUMBERS),
    ("DIV POW SQUARED_DIFFERENCE", NUMBERS, FLOATS, FLOATS),
    ("MAXIMUM", NUMBERS, f"{BYTES} int32", NUMBERS),
    ("MINIMUM", NUMBERS, WORDS, NUMBERS),
    ("LOGISTIC TANH RELU RELU6 RELU_N1_TO_1 ELU HARD_SWISH SPLIT_V", WORDS, WORDS, WORDS),
    ("ABS NEG", WORDS, f"{FLOATS} int32", FLOATS),
    ("EXP LOG RSQRT SIN SQRT", WORDS, FLOATS, FLOATS),
    ("FLOOR", FLOATS, FLOATS, FLOATS),
    ("LOG_SOFTMAX", FLOATS, BYTES, BYTES),
    ("ARG_MAX ARG_MIN CAST SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", NUMBERS, f"{BYTES} int32", f"{BYTES} int32"),
    ("DEQUANTIZE", "int8 uint8 int16 float16", "int8 uint8 int16 float16", "int8 uint8 int16 float16"),
    (f"{COMPARISONS} RESHAPE SQUEEZE EXPAND_DIMS SHAPE", ANY, ANY, ANY),
    ("GATHER", NUMBERS, ANY, ANY),
    ("PACK UNPACK PAD PADV2 MIRROR_PAD TRANSPOSE", WORDS, ANY, ANY),
    ("SLICE STRIDED_SLICE", "float32 int8 uint8 int16", ANY, ANY),
    (LOGIC, "bool", "bool", "bool"),
)


def _fixed(noun: str, *roles: Role) -> Check:
    return constant(noun, *roles, otherwise="unknown")


_LSTM_WEIGHTS = Role.WEIGHTS, Role.RECURRENT_WEIGHTS, Role.PEEPHOLES, Role.PROJECTION, Role.BIAS

EVERY_BACKEND: Sequence[Row] = (
    (f"FULLY_CONNECTED BATCH_MATMUL {CONVOLUTIONS} LSTM", NOT_HYBRID, SAME_TYPE),
    ("FULLY_CONNECTED BATCH_MATMUL", refuse(mixes_types, "its two factors differ in type")),
    (f"FULLY_CONNECTED {CONVOLUTIONS}", types_of("bias", "float32 float16 int32", Role.BIAS)),
    (f"FULLY_CONNECTED {CONVOLUTIONS}", types_of("weights", WORDS, Role.WEIGHTS)),
    ("FULLY_CONNECTED", refuse(lambda layer: layer.bias.rank != 1, "its bias is not a vector")),
    ("FULLY_CONNECTED BATCH_MATMUL", doubt(per_channel_weights, "weights with a scale per channel are not documented")),
    (f"FULLY_CONNECTED {CONVOLUTIONS} {POOLS} CONCATENATION", activations(f"{RELU_FORMS} logistic tanh")),
    (LSTMS, refuse(basic_lstm, "it is the basic kernel, where the full one is taken")),
    (LSTMS, refuse(diagonal_lstm, "its recurrent weights are vectors, where matrices are taken")),
    (LSTMS, _fixed("weights and biases", *_LSTM_WEIGHTS), activations("relu relu6 tanh logistic", "unknown")),
    ("LSTM", refuse(mixes_types, "its input and weights differ in type")),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", types_of("weights", "float32 int8", Role.WEIGHTS)),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", when(takes("int8"), types_of("cell state", "int16", Role.CELL_STATE))),
    ("CONV_2D", doubt(grouped, "grouped convolution is not documented")),
    ("DEQUANTIZE", doubt(takes("float16"), "float16 weights are not documented for every backend")),
    ("SPLIT", _fixed("axis", Role.AXES)),
    ("FILL", output_types(f"{FLOATS} int32"), _fixed("shape and value", Role.SIZES, Role.FILL)),
    (
        "RESHAPE EXPAND_DIMS TRANSPOSE PAD PADV2 MIRROR_PAD SLICE STRIDED_SLICE SPLIT_V MEAN SUM REDUCE_MAX REDUCE_MIN "
        "REDUCE_PROD ARG_MAX ARG_MIN",
        _fixed("axes, bounds or shape", Role.AXES, Role.SIZES, Role.FILL),
    ),
    ("STRIDED_SLICE", doubt(adds_axes, "its masks for new axes and ellipses are not documented")),
    (
        "GATHER",
        types_of("indices", "int32", Role.INDICES),
        doubt(having(Gather, lambda gather: gather.batch_dims), "batch axes are not documented"),
    ),
    (
        "AVERAGE_POOL_3D BATCH_TO_SPACE_ND BROADCAST_TO CEIL CONV_3D DEPTH_TO_SPACE FLOOR_DIV GATHER_ND GELU "
        "L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION MAX_POOL_3D RANK RESIZE_BILINEAR "
        "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SCATTER_ND SPACE_TO_BATCH_ND SPACE_TO_DEPTH TILE TRANSPOSE_CONV",
        doubt(always, "the rules for this operator are not in nnrun's table"),
    ),
)
ACCELERATED: Sequence[Row] = (
    ("FULLY_CONNECTED", when(quantized, activations(RELU_FORMS))),
    ("BATCH_MATMUL", equal_batches),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", NOT_HYBRID),
    ("SPLIT", types(ANY)),
    ("RELU RELU6 RELU_N1_TO_1 ELU HARD_SWISH", doubt(takes("int16"), "int16 is not documented for each activation")),
)
ALWAYS = (
    rank(5),
    doubt(shape_varies, "its shape depends on data"),
    doubt(scalar_data, "it works on a scalar, which is not documented"),
    doubt(sparse, "it has sparse weights, which are not documented"),
)


def _table(column: int, rows: Sequence[Row], *more: Check) -> RuleTable:
    input_types = [(names, types(columns[column])) for names, *columns in INPUT_TYPES]
    operators = by_operator(*input_types, *rows, *EVERY_BACKEND)
    return RuleTable(SOURCE, operators, missing("Arm NN's delegate does not have the operator"), (*ALWAYS, *more))


REFERENCE = _table(0, [("SPLIT", types(WORDS))])
NEON = _table(1, ACCELERATED, rank(4, "unknown"))
CL = _table(2, ACCELERATED, rank(4, "unknown"))
