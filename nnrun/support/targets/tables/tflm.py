"""What TensorFlow Lite Micro's reference kernels run. It ignores operator versions, and never resizes a tensor."""

from nnrun.support.targets.rules import (
    OUTPUT,
    Table,
    activations,
    always,
    by_operator,
    constant,
    doubt,
    rank,
    refuse,
    types,
    when,
)
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.targets.tables.common import (
    COMPARISONS,
    CONVOLUTIONS,
    FIX_BATCH,
    LOGIC,
    LSTM_INPUT_GATE,
    LSTM_NORM,
    LSTM_PEEPHOLE,
    LSTM_PROJECTION,
    NO_HYBRID,
    NOT_HYBRID,
    POOLS,
    RELU_FORMS,
    SAME_SCALE,
    SAME_TYPE,
    STATE_IN_VARIABLES,
    UNROLL,
    adds_axes,
    broadcasts,
    diagonal_lstm,
    hybrid,
    missing,
    per_channel_weights,
    shape_varies,
    sparse,
    takes,
)

QUANTIZED = "float32 int8 int16"
NUMBERS = f"{QUANTIZED} int32"
MOST_CONCATENATED = 10
REQUANTIZATIONS = {
    "float32": ("int8", "int16"),
    "int32": ("int8", "int16"),
    "int16": ("int8", "int16", "int32"),
    "int8": ("int8", "uint8", "int16", "int32"),
    "uint8": ("int8",),
}


def _lacks_requantization(layer: Subject) -> bool:
    return type_name(layer.output) not in REQUANTIZATIONS.get(type_name(layer.input(0)), ())


def _has_optional_parts(layer: Subject) -> bool:
    return not layer.input(LSTM_INPUT_GATE) or any(map(layer.input, (LSTM_PEEPHOLE, LSTM_PROJECTION, LSTM_NORM)))


def _int4_per_channel(layer: Subject) -> bool:
    return type_name(layer.input(1)) == "int4" and per_channel_weights(layer)


TABLE = Table(
    "TensorFlow Lite Micro: tensorflow/tflite-micro 90b983c2, tensorflow/lite/micro",
    by_operator(
        (f"FULLY_CONNECTED BATCH_MATMUL {CONVOLUTIONS}", NOT_HYBRID, types(QUANTIZED), SAME_TYPE),
        (f"FULLY_CONNECTED {CONVOLUTIONS}", when(takes("int8"), types("int8 int4", 1, "weights"))),
        (f"FULLY_CONNECTED {CONVOLUTIONS}", when(takes("int16"), types("int8", 1, "weights"))),
        (f"FULLY_CONNECTED {CONVOLUTIONS} ADD SUB MUL DIV {POOLS}", activations(RELU_FORMS, "unknown")),
        (
            "FULLY_CONNECTED",
            refuse(_int4_per_channel, "its int4 weights have a scale per channel"),
            refuse(lambda layer: layer.input(1).zero_point, "its weights have a zero point other than 0"),
        ),
        (
            "BATCH_MATMUL",
            refuse(lambda layer: layer.input(0).dtype != layer.input(1).dtype, "its two factors differ in type"),
            refuse(per_channel_weights, "its right operand has a scale per channel, where one is read"),
            rank(5),
        ),
        (
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            refuse(hybrid, "it is hybrid: it loads, but reads its 8-bit weights as floats", NO_HYBRID),
            types(QUANTIZED),
            refuse(lambda layer: len(layer.inputs) != 24, "it does not have 24 inputs"),
            refuse(_has_optional_parts, "it has CIFG, peepholes, a projection or layer norm"),
            refuse(diagonal_lstm, "its recurrent weights are vectors, where matrices are taken"),
            activations("tanh logistic"),
            activations("tanh", "unknown"),
            STATE_IN_VARIABLES,
        ),
        (
            "TRANSPOSE_CONV",
            types(QUANTIZED, 2),
            refuse(lambda layer: layer.input(2).dtype.kind != layer.input(1).dtype.kind, "it is hybrid", NO_HYBRID),
        ),
        ("ADD SUB MUL SQUARED_DIFFERENCE SPLIT_V UNPACK PAD PADV2", types(NUMBERS)),
        ("DIV", types("float32 int8 int32")),
        ("MAXIMUM MINIMUM PACK", types(f"{NUMBERS} int64")),
        (
            f"{POOLS} SOFTMAX LOGISTIC TANH RELU RELU6 LEAKY_RELU PRELU ABS RSQRT MEAN SUM EXPAND_DIMS TRANSPOSE",
            types(QUANTIZED),
        ),
        (
            "GATHER ARG_MAX ARG_MIN REDUCE_MAX REDUCE_MIN MIRROR_PAD DEPTH_TO_SPACE SPACE_TO_DEPTH RESIZE_BILINEAR",
            types("float32 int8"),
        ),
        ("ELU HARD_SWISH LOG_SOFTMAX L2_NORMALIZATION", types("float32 int8")),
        ("EXP LOG SIN COS SQRT SQUARE NEG FLOOR CEIL ROUND FLOOR_DIV FLOOR_MOD L2_POOL_2D", types("float32")),
        ("EQUAL NOT_EQUAL", types("float32 int8 int32 int64 bool")),
        ("LESS LESS_EQUAL GREATER_EQUAL ZEROS_LIKE", types("float32 int8 int32 int64")),
        ("GREATER", types(f"{NUMBERS} int64")),
        (f"{LOGIC} REDUCE_ALL", types("bool")),
        (
            "CAST",
            types(f"{NUMBERS} uint32 bool"),
            types(f"{NUMBERS} uint32 bool", OUTPUT),
            doubt(lambda layer: layer.output.dtype == bool, "a cast to bool has not been checked"),
        ),
        ("QUANTIZE", refuse(_lacks_requantization, "there is no conversion between its two types")),
        ("DEQUANTIZE", refuse(takes("float16"), "it widens float16 weights", NO_HYBRID), types("int8 uint8 int16")),
        ("SLICE", types(f"{NUMBERS} bool", otherwise="unknown")),
        ("CONCATENATION", types(f"{NUMBERS} int64 bool")),
        ("CONCATENATION", activations("none"), when(takes("int8"), SAME_SCALE)),
        (
            "CONCATENATION",
            refuse(lambda layer: len(layer.inputs) > MOST_CONCATENATED, f"it has more than {MOST_CONCATENATED} inputs"),
        ),
        ("REDUCE_MAX REDUCE_MIN", SAME_SCALE),
        (
            "REVERSE_V2",
            types(f"{NUMBERS} uint8 int64 bool"),
            doubt(lambda layer: layer.input(1).size > 1, "several axes are taken only if they are adjacent"),
        ),
        ("STRIDED_SLICE", types(f"{NUMBERS} bool"), rank(4), constant("bounds", 1, 2, 3, remedy=FIX_BATCH)),
        ("STRIDED_SLICE", doubt(adds_axes, "it has masks that the kernel ignores")),
        (
            "SLICE",
            refuse(
                shape_varies,
                "its size changes at run time: it loads, but keeps its stored shape and gives wrong values",
                UNROLL,
            ),
        ),
        ("SPLIT", types(NUMBERS, 1), constant("axis", 0)),
        ("SPLIT_V", constant("axis", 2)),
        ("SELECT_V2", types(QUANTIZED, 1, "values")),
        ("FILL", constant("shape", 0, remedy=FIX_BATCH), types("float32 int8 int32", OUTPUT, otherwise="unknown")),
        ("EXPAND_DIMS TRANSPOSE PAD PADV2 RESIZE_BILINEAR", constant("axes or sizes", 1)),
        ("GATHER MEAN SUM REDUCE_MAX REDUCE_MIN ARG_MAX ARG_MIN REVERSE_V2", types("int32", 1, "indices or axes")),
        ("ARG_MAX ARG_MIN", types("int32", OUTPUT)),
        ("TRANSPOSE SLICE PAD PADV2", rank(5)),
        (
            f"ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE SELECT_V2 FLOOR_DIV FLOOR_MOD PRELU "
            f"{COMPARISONS} {LOGIC}",
            when(broadcasts, rank(4, "unknown")),
        ),
        ("RESHAPE SQUEEZE SHAPE WHILE IF CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE",),
        (
            "ADD_N BATCH_TO_SPACE_ND BROADCAST_ARGS BROADCAST_TO CUMSUM DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP "
            "GATHER_ND RESIZE_NEAREST_NEIGHBOR SPACE_TO_BATCH_ND SVDF "
            "CIRCULAR_BUFFER TFLM_DECODE TFLite_Detection_PostProcess "
            "ethos-u SignalDelay SignalEnergy SignalFftAutoScale SignalFilterBank SignalFilterBankLog "
            "SignalFilterBankSpectralSubtraction SignalFilterBankSquareRoot SignalFramer SignalIrfft SignalOverlapAdd "
            "SignalPCAN SignalRfft SignalStacker SignalWindow",
            doubt(always, "the runtime has the operator, but its rules are not in nnrun's table"),
        ),
    ),
    unlisted=missing("the runtime has no kernel for the operator"),
    always=(
        refuse(
            lambda layer: not layer.in_first_entry_point,
            "it is outside the first signature, the only one whose memory is planned",
            "export each signature as a model of its own",
        ),
        refuse(sparse, "it has sparse weights"),
        doubt(shape_varies, "its shape depends on data, and the runtime keeps the stored one"),
        doubt(lambda layer: not layer.stores_output_shapes, "the file does not state its output's real shape"),
        rank(5, "unknown"),
    ),
)
