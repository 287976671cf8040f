"""The conditions, remedies and groups of operators that several tables share."""

from nnrun.support.targets.rules import Check, Condition, always, differ_in_scale, per_channel, refuse
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.verdicts import LayerVerdict

FIX_BATCH = "export with a fixed batch size and sequence length"
PER_TENSOR = "quantise dense layers per tensor (_experimental_disable_per_channel_quantization_for_dense_layers)"
NO_HYBRID = "export in float32, or quantise fully to int8 with a representative dataset"
UNROLL = "export the recurrent layer fused (Keras 2, with a fixed batch size) or with unroll set"

LSTMS = "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM"
CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
ORDERINGS = "LESS LESS_EQUAL GREATER GREATER_EQUAL"
COMPARISONS = f"EQUAL NOT_EQUAL {ORDERINGS}"
LOGIC = "LOGICAL_AND LOGICAL_OR LOGICAL_NOT"
RELU_FORMS = "none relu relu_n1_to_1 relu6"

# An LSTM's slots. All but the last are NNAPI's as well as TFLite's.
LSTM_INPUT_GATE, LSTM_WEIGHTS, LSTM_RECURRENT_WEIGHTS, LSTM_PEEPHOLE, LSTM_PROJECTION, LSTM_CELL = 1, 2, 6, 10, 16, 19
LSTM_STATE = (18, 19)
LSTM_NORM = 21


def takes(*names: str) -> Condition:
    return lambda layer: type_name(layer.input(0)) in names


def hybrid(layer: Subject) -> bool:
    weights = layer.input(LSTM_WEIGHTS if layer.name.endswith("LSTM") else 1)
    return layer.input(0).dtype.kind == "f" and weights.dtype.kind in "iu" and weights.dtype.itemsize == 1


def quantized(layer: Subject) -> bool:
    return layer.input(0).is_quantized


def per_channel_weights(layer: Subject) -> bool:
    return per_channel(layer.input(1))


def changes_type(layer: Subject) -> bool:
    return layer.output.dtype != layer.input(0).dtype


def rescales(layer: Subject) -> bool:
    return differ_in_scale(layer.operands)


def broadcasts(layer: Subject) -> bool:
    return len({x.shape for x in layer.inputs}) > 1


def grouped(layer: Subject) -> bool:
    return layer.input(0).shape[-1:] != layer.input(1).shape[-1:]


def basic_lstm(layer: Subject) -> bool:
    return len(layer.inputs) == 5


def diagonal_lstm(layer: Subject) -> bool:
    return bool(weights := layer.input(LSTM_RECURRENT_WEIGHTS)) and weights.rank == 1


def state_is_no_variable(layer: Subject) -> bool:
    return not all(stored.variable for stored in layer.stored[LSTM_STATE[0] : LSTM_STATE[1] + 1])


def sparse(layer: Subject) -> bool:
    return any(stored.sparsity for stored in layer.stored)


def shape_varies(layer: Subject) -> bool:
    return any(x.dynamic for x in layer.outputs)


def scalar_data(layer: Subject) -> bool:
    return any(x and not x.rank for x in (layer.input(layer.name == "SPLIT"), layer.output))


def adds_axes(layer: Subject) -> bool:
    """Whether a STRIDED_SLICE uses the options that came after its first versions."""
    return any(map(layer.option, ("new_axis", "ellipsis", "end_is_length")))


def widens_float16_weights(layer: Subject) -> bool:
    return layer.name == "DEQUANTIZE" and type_name(layer.input(0)) == "float16" and layer.input(0).data is not None


NOT_HYBRID = refuse(hybrid, "it is hybrid, with float input and quantised weights", NO_HYBRID)
SAME_TYPE = refuse(changes_type, "its output is not of its input's type")
SAME_SCALE = refuse(rescales, "its operands differ in scale or zero point")
STATE_IN_VARIABLES = refuse(state_is_no_variable, "its state is not in variable tensors")


def missing(reason: str) -> Check:
    """Refuses an operator that a target lacks, with the remedy for the usual ones."""

    def check(layer: Subject) -> LayerVerdict | None:
        if layer.name.startswith("Flex"):
            remedy = FIX_BATCH if layer.name.startswith("FlexTensorList") else "export with builtin operators only"
            return LayerVerdict("no", "it is a Flex operator, which only TensorFlow's Flex delegate runs", remedy)
        return refuse(always, reason, UNROLL if layer.name == "WHILE" else None)(layer)

    return check
