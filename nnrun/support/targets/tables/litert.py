"""What the stock LiteRT runtime runs, with XNNPACK and without the Flex delegate.

nnrun's own checks follow LiteRT's kernels, so these rules hold only what LiteRT asks beyond them.
`tools/check_targets.py` holds them against the runtime.
"""

import math

from nnrun.formats.roles import Role
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.ops.control import If
from nnrun.ops.lstm import Lstm
from nnrun.ops.recurrent import SequenceLayout
from nnrun.support.targets.rules import (
    Check,
    RuleTable,
    activations,
    always,
    by_operator,
    constant,
    doubt,
    having,
    output_types,
    rank,
    refuse,
    types,
    versions,
    when,
)
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.targets.tables.common import (
    ADJACENT_AXES,
    COMPARABLE,
    COMPARISONS,
    CONVOLUTIONS,
    INT32_POSITIONS,
    LOGARITHMS,
    LOGIC,
    LSTMS,
    NEEDS_SCALE,
    NO_CROSSING,
    NOT_INT4,
    ORDERINGS,
    POOLS,
    PROBABILITIES,
    REDUCTIONS,
    RELU_FORMS,
    SAME_SCALE,
    SAME_SHAPE,
    SAME_TYPE,
    STATE_IN_VARIABLES,
    UNIT_RANGE,
    activated,
    broadcasts,
    byte_lstm,
    diagonal_lstm,
    hybrid,
    missing,
    output_scale,
    overflows_int16_table,
    per_channel_weights,
    plain,
    quantized,
    rescales,
    sparse,
    takes,
)
from nnrun.support.verdicts import LayerVerdict

CUSTOM_OPERATORS = "AudioSpectrogram Mfcc NumericVerify TFLite_Detection_PostProcess aeq.hadamard_rotation"
MEDIAPIPE_OPERATORS = "Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D Resampler"
BYTES = "float32 int8 uint8"
QUANTIZED = f"{BYTES} int16"
NUMBERS = f"{QUANTIZED} int32 int64"
ANY = f"{NUMBERS} bool"
UNREAD = doubt(always, "the runtime has the operator, but its rules are not in nnrun's table")
UNSORTED_SEGMENTS = "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM"
RESCALES = "its operands differ in scale or zero point, which XNNPACK refuses and other kernels ignore"
UNSCALED = refuse(quantized, "it is quantised, and the kernel works on the stored integers or not at all")


def _types(names: str) -> Check:
    """Every operator has been tried in the types of ANY. Whether it takes another can depend on XNNPACK."""
    tried = when(lambda layer: type_name(layer.data) in ANY.split(), types(names))
    untried = types(names, otherwise="unknown")
    return lambda layer: tried(layer) or untried(layer)


def _output_types(names: str) -> Check:
    tried = when(lambda layer: type_name(layer.output) in ANY.split(), output_types(names))
    untried = output_types(names, otherwise="unknown")
    return lambda layer: tried(layer) or untried(layer)


def _lacks_bias(layer: Subject) -> bool:
    """Only the int16 depthwise kernel does without, and only if the file does not list it."""
    may_lack = layer.name == "DEPTHWISE_CONV_2D" and type_name(layer.data) == "int16" and not layer.listed(Role.BIAS)
    return not layer.bias and not may_lack


def _narrow_peepholes(layer: Subject) -> bool:
    projection = layer.first(Role.PROJECTION)
    narrows = projection.rank == 2 and projection.shape[0] < projection.shape[1]
    return quantized(layer) and bool(layer.first(Role.PEEPHOLES)) and narrows


def _odd_shuffled_batch(layer: Subject) -> bool:
    """Only a layer with shuffled weights has a second output."""
    return len(layer.outputs) == 2 and math.prod(layer.output.shape[:-1]) not in (1, 4)


def _odd_fourier_length(layer: Subject) -> bool:
    lengths = layer.first(Role.SIZES).data
    return lengths is not None and lengths.dtype.kind == "i" and bool((lengths & (lengths - 1)).any())


def _merges_batch_major(layer: Subject) -> bool:
    lstm = layer.operator(Lstm)
    is_batch_major = lstm is not None and lstm.layout is SequenceLayout.BATCH_MAJOR
    return is_batch_major and len(layer.outputs) == 1 and layer.data.shape[:1] > (1,)


def _softmax_output(layer: Subject) -> LayerVerdict | None:
    x = type_name(layer.data)
    out = type_name(layer.output)
    if out != x:
        return None if out == "int16" else SAME_TYPE(layer)
    if x == "uint8":  # Its kernel reads the output's scale, but not its zero point.
        return doubt(output_scale(PROBABILITIES), "its output is off the usual scale")(layer)
    return output_scale(PROBABILITIES)(layer)


def _scales_on_missing_axis(layer: Subject) -> bool:
    return any(
        x.is_per_channel and stored.quantization and not 0 <= stored.quantization.axis < x.rank
        for _, x, stored in layer.arguments
    )


def _int16_by_shifts(layer: Subject) -> bool:
    return (
        quantized(layer)
        and layer.data.dtype == "int16"
        and all(math.log2(x.scale).is_integer() for x in layer.operands)
    )


def _repeats_result(branches: If) -> bool:
    for graph in branches.graphs:
        computed = [x for x in graph.outputs if x.data is None and x not in graph.inputs]
        if len(set(computed)) < len(computed):
            return True
    return False


def _has_deep_condition(layer: Subject) -> bool:
    return any(flag.rank > 1 for results in layer.subgraph_results[:1] for flag in results)


def _has_state_in_called_subgraph(layer: Subject) -> bool:
    return layer.in_called_subgraph and any(x.stored.variable for x in layer.arguments)


def _reads_foreign_state(layer: Subject) -> bool:
    return any(x.stored.variable and x.role is Role.DATA for x in layer.arguments)


def _takes_variable_twice(layer: Subject) -> bool:
    return len(set(layer.variable_values)) < len(layer.variable_values)


def _unlisted(layer: Subject) -> LayerVerdict | None:
    if layer.name.startswith("BUILTIN_"):
        return LayerVerdict("unknown", "the operator is newer than nnrun's table")
    if layer.name.startswith("Flex") and not layer.in_first_entry_point:
        return LayerVerdict("unknown", "it is a Flex operator, which stops its own signature but not the first")
    return missing("the runtime has no kernel for the operator, unless the app registers one")(layer)


_KERNELS = by_operator(
    # Types.
    (f"FULLY_CONNECTED {CONVOLUTIONS} {POOLS} QUANTIZE RESIZE_BILINEAR", _types(QUANTIZED)),
    ("SOFTMAX LOGISTIC TANH RELU RELU6 LEAKY_RELU GELU TRANSPOSE_CONV", _types(QUANTIZED)),
    ("BATCH_MATMUL EXP LOG RSQRT SQRT", _types("float32 int8 int16")),
    ("L2_NORMALIZATION LOG_SOFTMAX PRELU RELU_0_TO_1 RELU_N1_TO_1 HARD_SWISH LSTM", _types(BYTES)),
    ("ELU", _types("float32 int8")),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", types("float32 int8", otherwise="unknown")),
    ("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", _types("float32")),
    ("BIDIRECTIONAL_SEQUENCE_LSTM SVDF", types("float32", otherwise="unknown")),
    ("ATAN2 CEIL COS FLOOR ROUND SIN SQUARE FAKE_QUANT RFFT2D", _types("float32")),
    ("L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION", _types("float32")),
    ("ADD SUB MUL MAXIMUM MINIMUM MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", _types(NUMBERS)),
    (f"{ORDERINGS} PACK SPLIT SPLIT_V TOPK_V2 UNIQUE MATRIX_DIAG MATRIX_SET_DIAG", _types(NUMBERS)),
    ("DIV", _types(f"{QUANTIZED} int32")),
    ("RESIZE_NEAREST_NEIGHBOR", _types(f"{QUANTIZED} int32 bool")),
    ("BITCAST", _types(ANY)),
    ("ABS FLOOR_DIV", _types("float32 int8 int16 int32")),
    ("NEG FLOOR_MOD", _types("float32 int8 int16 int32 int64")),
    ("SQUARED_DIFFERENCE", _types("float32 int8 int32")),
    ("ADD_N POW SIGN SEGMENT_SUM", _types("float32 int32")),
    (UNSORTED_SEGMENTS, _types("float32 int32")),
    ("BUCKETIZE RANGE CUMSUM ZEROS_LIKE BROADCAST_ARGS", _types("float32 int32 int64")),
    ("BITWISE_XOR RIGHT_SHIFT", _types("int8 uint8 int16 int32")),
    ("ARG_MAX ARG_MIN", _types(f"{BYTES} int32 bool")),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH", _types(f"{BYTES} int32 int64")),
    ("SPARSE_TO_DENSE", _output_types(f"{BYTES} int32 int64")),
    ("ONE_HOT SCATTER_ND", _output_types(f"{BYTES} int32 int64 bool")),
    ("WHERE", _types(f"{BYTES} int32 int64 bool")),
    ("REVERSE_SEQUENCE", _types("float32 uint8 int16 int32 int64")),
    ("UNPACK", _types(f"{QUANTIZED} int32 bool")),
    ("RESHAPE SQUEEZE EXPAND_DIMS SHAPE RANK CAST", _types(f"{ANY} float16")),
    ("EQUAL NOT_EQUAL CONCATENATION GATHER GATHER_ND SLICE STRIDED_SLICE TRANSPOSE REVERSE_V2 TILE", _types(ANY)),
    ("PAD PADV2 MIRROR_PAD BROADCAST_TO BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND DYNAMIC_UPDATE_SLICE", _types(ANY)),
    ("SELECT SELECT_V2 FILL EMBEDDING_LOOKUP", _output_types(ANY)),
    (f"{LOGIC} REDUCE_ANY REDUCE_ALL", _types("bool")),
    ("DEQUANTIZE", _types("float16 int8 uint8 int16")),
    ("DENSIFY", _types("float32 float16 int8"), refuse(lambda layer: not sparse(layer), "its input is not sparse")),
    ("COMPLEX_ABS REAL IMAG", _types("complex64")),
    # Control flow and variables.
    ("WHILE", NO_CROSSING, refuse(_has_deep_condition, "its condition has more than one axis")),
    ("IF", refuse(having(If, _repeats_result), "a branch returns one tensor twice, and one copy is left unwritten")),
    (
        "VAR_HANDLE",
        doubt(
            lambda layer: layer.repeats_handle,
            "its variable has two handles in one subgraph, so XNNPACK may assign it while the old value is needed",
        ),
    ),
    ("CALL_ONCE READ_VARIABLE ASSIGN_VARIABLE",),
    # Indices.
    (f"{REDUCTIONS} CUMSUM RESHAPE REVERSE_V2 TRANSPOSE TOPK_V2 RFFT2D SEGMENT_SUM", INT32_POSITIONS),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV EMBEDDING_LOOKUP SCATTER_ND", INT32_POSITIONS),
    (f"STRIDED_SLICE BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND {UNSORTED_SEGMENTS}", INT32_POSITIONS),
    ("REVERSE_V2", ADJACENT_AXES),
    # Scales.
    (f"ADD MUL {COMPARISONS} SQUARED_DIFFERENCE ABS", refuse(plain("int8", "uint8"), NEEDS_SCALE)),
    ("SUB DIV MEAN SUM NOT_EQUAL", refuse(plain("int8", "uint8", "int16"), NEEDS_SCALE)),
    (POOLS, when(activated, doubt(plain("int8", "uint8", "int16"), NEEDS_SCALE))),
    ("RESIZE_BILINEAR", doubt(plain("uint8"), "it rounds unlike the other types")),
    ("FLOOR_DIV", UNSCALED),
    ("FLOOR_MOD MATRIX_DIAG", when(takes("int8", "uint8"), UNSCALED), doubt(rescales, RESCALES)),
    ("NEG", doubt(lambda layer: rescales(layer) or layer.output.zero_point, "it ignores scales and zero points")),
    ("REDUCE_PROD", when(takes("uint8"), UNSCALED), doubt(quantized, "it rounds after every factor")),
    ("LOG RSQRT", doubt(takes("int16"), "its table is coarse near zero")),
    ("DIV", doubt(quantized, "it is wrong at some scales")),
    ("MAXIMUM MINIMUM PACK UNPACK REDUCE_MAX REDUCE_MIN EXPAND_DIMS MIRROR_PAD PADV2 FILL", SAME_SCALE),
    ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", SAME_SCALE),
    ("CONCATENATION", when(takes("int8", "int16"), SAME_SCALE)),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH MAX_POOL_2D PAD RESIZE_BILINEAR SLICE SPLIT TRANSPOSE", doubt(rescales, RESCALES)),
    (
        COMPARISONS,
        when(takes("int8", "uint8"), COMPARABLE),
        when(takes("int16"), doubt(quantized, "it rounds its operands to 1/256")),
    ),
    ("ADD", when(broadcasts, doubt(_int16_by_shifts, "its int16 scales are powers of two, which may not broadcast"))),
    ("LOGISTIC", when(takes("int16"), output_scale(PROBABILITIES))),
    ("TANH", when(takes("int16"), output_scale(UNIT_RANGE))),
    ("LOGISTIC TANH", doubt(overflows_int16_table, "at its input's scale, the largest values overflow")),
    ("L2_NORMALIZATION", output_scale(UNIT_RANGE)),
    ("LOG_SOFTMAX", output_scale(LOGARITHMS)),
    ("SOFTMAX", _softmax_output),
    ("QUANTIZE", when(takes("int16"), output_types("int8 int16 int32"))),
    (
        "DEQUANTIZE",
        when(takes("int16"), refuse(lambda layer: layer.data.is_per_channel, "it has a scale per channel")),
    ),
    # Layers.
    (f"ADD SUB MUL DIV {CONVOLUTIONS} TRANSPOSE_CONV {POOLS} L2_POOL_2D", activations(RELU_FORMS)),
    (
        "FULLY_CONNECTED",
        when(lambda layer: not hybrid(layer), activations(RELU_FORMS)),
        when(takes("int8", "int16"), SAME_TYPE),
        when(takes("uint8"), output_types("uint8 int16")),
    ),
    (f"FULLY_CONNECTED {CONVOLUTIONS}", when(takes("uint8"), NOT_INT4)),
    ("BATCH_MATMUL TRANSPOSE_CONV", NOT_INT4),
    (
        "BATCH_MATMUL",
        when(quantized, refuse(per_channel_weights, "its right operand has a scale per channel, where one is read")),
        when(hybrid, constant("weights", Role.WEIGHTS)),
        rank(5),
    ),
    (CONVOLUTIONS, refuse(_lacks_bias, "it has no bias", "give each convolution a bias, if only of zeros")),
    (
        "DEPTHWISE_CONV_2D",
        when(
            hybrid,
            refuse(
                lambda layer: not per_channel_weights(layer) and layer.output.shape[-1:] != (1,),
                "it is hybrid with one scale, where one for each channel is read",
            ),
        ),
        when(takes("float32", "int16"), NOT_INT4),
    ),
    ("RFFT2D", refuse(_odd_fourier_length, "its lengths are not both powers of two")),
    ("FULLY_CONNECTED", doubt(_odd_shuffled_batch, "with shuffled weights it computes only 1 or 4 rows")),
    ("LSTM", doubt(byte_lstm, "its 8x8 to 8 kernel leaves out the output gate's recurrent weights")),
    (LSTMS, STATE_IN_VARIABLES, doubt(_narrow_peepholes, "it applies only as many peepholes as it has outputs")),
    (
        f"{LSTMS} BIDIRECTIONAL_SEQUENCE_LSTM",
        when(
            takes("float32"),
            refuse(lambda layer: not activated(layer), "without an activation, it gates the wrong value"),
        ),
    ),
    (
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        doubt(_merges_batch_major, "batch-major with merged outputs, it can read past its state"),
    ),
    ("LSTM", refuse(diagonal_lstm, "its recurrent weights are vectors, where matrices are taken")),
    # Shapes.
    ("ADD_N ATAN2", SAME_SHAPE),
    ("SLICE STRIDED_SLICE PAD PADV2", rank(5, "unknown")),
    (f"{COMPARISONS} POW SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU", when(broadcasts, rank(4, "unknown"))),
    ("DIV MAXIMUM MINIMUM SELECT_V2", when(broadcasts, rank(5, "unknown"))),
)

TABLE = RuleTable(
    "LiteRT: google-ai-edge/LiteRT f6745779, tflite/core/kernels/register.cc, tflite/kernels and "
    "tflite/converter/tools/versioning/runtime_version.cc",
    {name: (versions(max(known), min(known)), *_KERNELS.get(name, [UNREAD])) for name, known in VERSIONS.items()}
    | by_operator(
        (CUSTOM_OPERATORS, UNREAD),
        (
            MEDIAPIPE_OPERATORS,
            doubt(always, "the Python package registers this MediaPipe operator, but apps must do so"),
        ),
    ),
    unlisted=_unlisted,
    always=(
        refuse(
            _scales_on_missing_axis,
            "the file puts a tensor's scales on an axis that the tensor does not have",
            "convert the model again, or set quantized_dimension to 0 on its biases",
        ),
        rank(6, "unknown"),
        doubt(_has_state_in_called_subgraph, "it is in a loop or a branch, where its state is cleared on every call"),
        doubt(_reads_foreign_state, "it reads a fused layer's state, and may run before that layer does"),
        doubt(_takes_variable_twice, "it takes a variable's value twice, on which XNNPACK can crash"),
    ),
    releases=VERSIONS,
)
