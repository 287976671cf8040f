"""The table of NNAPI operations."""

from nnrun.formats.nnapi import images, recurrent
from nnrun.formats.nnapi.layer import LayerSource, Translation
from nnrun.graph import Layer, Operation, constant
from nnrun.ops import elementwise, indexing, joins, matrix, padding, quantization, ranks, reductions, views
from nnrun.ops.base import Operator, Refusal, Refused, require
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.elementwise import Elementwise


def _plain(operator: Operator) -> Translation:
    return lambda source: source.emit(operator, source.given)


def _arithmetic(function: str) -> Translation:
    def translate(source: LayerSource) -> None:
        *inputs, code = source.inputs(3)
        source.emit(Elementwise(function, source.activation(code)), inputs)

    return translate


def _reduce(function: str, flag_kinds: str = "b") -> Translation:
    def translate(source: LayerSource) -> None:
        x, axes, keep_dims = source.inputs(3)
        operator = reductions.Reduce(function, source.scalar(keep_dims, flag_kinds) > 0)
        source.emit(ranks.AtLeastOneAxis(), [source.derive(operator, x, axes, like=source.outputs(1)[0])])

    return translate


def _batch_matmul(source: LayerSource) -> None:
    left, right, *adjoints = source.inputs(2, 4)
    source.emit(matrix.BatchMatmul(*(source.scalar(flag, "b") if flag else False for flag in adjoints)), [left, right])


def _concatenation(source: LayerSource) -> None:
    require(len(source.given) > 1, "it needs tensors and an axis")
    source.emit(joins.Concatenate(source.scalar(source.given[-1])), source.given[:-1])


def _fully_connected(source: LayerSource) -> None:
    *inputs, code = source.inputs(4)
    source.emit(matrix.FullyConnected(source.activation(code)), inputs)


def _gather(source: LayerSource) -> None:
    x, axis, indices = source.inputs(3)
    source.emit(indexing.Gather(source.scalar(axis)), [x, indices])


def _softmax(source: LayerSource) -> None:
    x, beta, axis = source.inputs(2, 3)
    operator, axis_number = reductions.Softmax(source.scalar(beta, "f")), source.scalar(axis) if axis else -1
    result = source.derive(operator, source.derive(ranks.SwapWithLast(axis_number), x), like=source.outputs(1)[0])
    source.emit(ranks.SwapWithLast(axis_number), [result])


def _split(source: LayerSource) -> None:
    x, axis, parts = source.inputs(3)
    require(source.scalar(parts) == len(source.wanted), "its number of parts is not its number of outputs")
    source.emit(views.Split(), [x, axis])


def _strided_slice(source: LayerSource) -> None:
    *inputs, open_begin, open_end, shrink = source.inputs(7)
    scalar = source.scalar
    operator = views.StridedSlice(open_begin=scalar(open_begin), open_end=scalar(open_end), shrink=scalar(shrink))
    source.emit(ranks.AtLeastOneAxis(), [source.derive(operator, *inputs)])


def _transpose(source: LayerSource) -> None:
    x, order = source.inputs(2)
    source.emit(views.Transpose(), [x, order or constant(range(x.rank)[::-1])])


_SAME_NAME = (
    "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_not "
    "maximum minimum exp log logistic rsqrt sqrt tanh"
)

OPERATORS: dict[str, Translation] = {name.upper(): _plain(Elementwise(name)) for name in _SAME_NAME.split()} | {
    "ABS": _plain(Elementwise("absolute")),
    "ADD": _arithmetic("add"),
    "AVERAGE_POOL_2D": images.pool("mean"),
    "BATCH_MATMUL": _batch_matmul,
    "BIDIRECTIONAL_SEQUENCE_LSTM": recurrent.bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": recurrent.bidirectional_rnn,
    "CONCATENATION": _concatenation,
    "CONV_2D": images.convolution(Convolution),
    "DEPTHWISE_CONV_2D": images.convolution(Depthwise),
    "DEQUANTIZE": _plain(quantization.Dequantize()),
    "DIV": _arithmetic("divide"),
    "EXPAND_DIMS": _plain(views.ExpandDims()),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _gather,
    "L2_POOL_2D": images.pool("rms"),
    "LSTM": recurrent.lstm,
    "MAX_POOL_2D": images.pool("max"),
    "MEAN": _reduce("mean", "iu"),
    "MUL": _arithmetic("multiply"),
    "NEG": _plain(Elementwise("negate")),
    "PAD": _plain(padding.Pad()),
    "POW": _plain(Elementwise("power")),
    "QUANTIZE": _plain(quantization.Quantize()),
    "QUANTIZED_16BIT_LSTM": recurrent.quantized_16bit_lstm,
    "QUANTIZED_LSTM": recurrent.quantized_lstm,
    "REDUCE_MAX": _reduce("max"),
    "REDUCE_MIN": _reduce("min"),
    "REDUCE_SUM": _reduce("sum"),
    "RELU": _plain(Elementwise("same", "relu")),
    "RELU1": _plain(Elementwise("same", "relu_n1_to_1")),
    "RELU6": _plain(Elementwise("same", "relu6")),
    "RESHAPE": _plain(views.Reshape()),
    "RNN": recurrent.rnn,
    "SELECT": _plain(elementwise.Select()),
    "SLICE": _plain(views.Slice()),
    "SOFTMAX": _softmax,
    "SPLIT": _split,
    "STRIDED_SLICE": _strided_slice,
    "SUB": _arithmetic("subtract"),
    "SVDF": recurrent.svdf,
    "TILE": _plain(views.Tile()),
    "TRANSPOSE": _transpose,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": recurrent.sequence_rnn,
}


def translate(layer: Layer) -> list[Operation]:
    try:
        require(layer.name in OPERATORS, "nnrun does not have this NNAPI operation")
        source = LayerSource(layer)
        OPERATORS[layer.name](source)
        source.finish()
    except Refusal as refusal:
        return [Operation(Refused(str(refusal)), (), layer.outputs, layer)]
    return source.operations
