"""The table of NNAPI operations."""

from nnrun.expr import Function, functions
from nnrun.expr.activations import Activation
from nnrun.formats.images import Pooling
from nnrun.formats.nnapi import images, recurrent
from nnrun.formats.nnapi.emitter import NnapiEmitter, Translation
from nnrun.graph import Layer, Node, Operation, Operator, Refusal, constant, require
from nnrun.ops import elementwise, indexing, joins, matrix, padding, quantization, ranks, reductions, views
from nnrun.ops.base import Refused
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.normalisation import Softmax
from nnrun.ops.reductions import Reduction


def _plain(operator: Operator) -> Translation:
    return lambda source: source.emit(operator, source.given)


def _arithmetic(function: Function) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        *inputs, code = source.inputs(3)
        source.emit(Elementwise(function, source.activation(code)), inputs)

    return translate


def _reduce(reduction: Reduction, flag_kinds: str = "b") -> Translation:
    def translate(source: NnapiEmitter) -> None:
        x, axes, keep_dims = source.inputs(3)
        operator = reductions.Reduce(reduction, source.scalar(keep_dims, flag_kinds) > 0)
        source.emit(ranks.AtLeastOneAxis(), [source.derive(operator, x, axes, like=source.outputs(1)[0])])

    return translate


def _batch_matmul(source: NnapiEmitter) -> None:
    left, right, *adjoints = source.inputs(2, 4)
    source.emit(matrix.BatchMatmul(*(source.scalar(flag, "b") if flag else False for flag in adjoints)), [left, right])


def _concatenation(source: NnapiEmitter) -> None:
    require(len(source.given) > 1, "it needs tensors and an axis")
    source.emit(joins.Concatenate(source.scalar(source.given[-1])), source.given[:-1])


def _fully_connected(source: NnapiEmitter) -> None:
    *inputs, code = source.inputs(4)
    source.emit(matrix.FullyConnected(source.activation(code)), inputs)


def _gather(source: NnapiEmitter) -> None:
    x, axis, indices = source.inputs(3)
    source.emit(indexing.Gather(source.scalar(axis)), [x, indices])


def _softmax(source: NnapiEmitter) -> None:
    x, beta, axis = source.inputs(2, 3)
    operator = Softmax(source.scalar(beta, "f"))
    axis_number = source.scalar(axis) if axis else -1
    result = source.derive(operator, source.derive(ranks.SwapWithLast(axis_number), x), like=source.outputs(1)[0])
    source.emit(ranks.SwapWithLast(axis_number), [result])


def _split(source: NnapiEmitter) -> None:
    x, axis, parts = source.inputs(3)
    require(source.scalar(parts) == len(source.wanted), "its number of parts is not its number of outputs")
    source.emit(views.Split(), [x, axis])


def _strided_slice(source: NnapiEmitter) -> None:
    *inputs, open_begin, open_end, shrink = source.inputs(7)
    scalar = source.scalar
    operator = views.StridedSlice(open_begin=scalar(open_begin), open_end=scalar(open_end), shrink=scalar(shrink))
    source.emit(ranks.AtLeastOneAxis(), [source.derive(operator, *inputs)])


def _transpose(source: NnapiEmitter) -> None:
    x, order = source.inputs(2)
    source.emit(views.Transpose(), [x, order or constant(range(x.rank)[::-1])])


OPERATORS: dict[str, Translation] = {
    "ABS": _plain(Elementwise(functions.absolute)),
    "ADD": _arithmetic(functions.add),
    "AVERAGE_POOL_2D": images.pool(Pooling.MEAN),
    "BATCH_MATMUL": _batch_matmul,
    "BIDIRECTIONAL_SEQUENCE_LSTM": recurrent.bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": recurrent.bidirectional_rnn,
    "CONCATENATION": _concatenation,
    "CONV_2D": images.convolution(Convolution),
    "DEPTHWISE_CONV_2D": images.convolution(Depthwise),
    "DEQUANTIZE": _plain(quantization.Dequantize()),
    "DIV": _arithmetic(functions.divide),
    "EQUAL": _plain(Elementwise(functions.equal)),
    "EXP": _plain(Elementwise(functions.exp)),
    "EXPAND_DIMS": _plain(views.ExpandDims()),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _gather,
    "GREATER": _plain(Elementwise(functions.greater)),
    "GREATER_EQUAL": _plain(Elementwise(functions.greater_equal)),
    "L2_POOL_2D": images.pool(Pooling.ROOT_MEAN_SQUARE),
    "LESS": _plain(Elementwise(functions.less)),
    "LESS_EQUAL": _plain(Elementwise(functions.less_equal)),
    "LOG": _plain(Elementwise(functions.log)),
    "LOGICAL_AND": _plain(Elementwise(functions.logical_and)),
    "LOGICAL_NOT": _plain(Elementwise(functions.logical_not)),
    "LOGICAL_OR": _plain(Elementwise(functions.logical_or)),
    "LOGISTIC": _plain(Elementwise(functions.logistic)),
    "LSTM": recurrent.lstm,
    "MAXIMUM": _plain(Elementwise(functions.maximum)),
    "MAX_POOL_2D": images.pool(Pooling.MAX),
    "MEAN": _reduce(Reduction.MEAN, "iu"),
    "MINIMUM": _plain(Elementwise(functions.minimum)),
    "MUL": _arithmetic(functions.multiply),
    "NEG": _plain(Elementwise(functions.negate)),
    "NOT_EQUAL": _plain(Elementwise(functions.not_equal)),
    "PAD": _plain(padding.Pad()),
    "POW": _plain(Elementwise(functions.power)),
    "QUANTIZE": _plain(quantization.Quantize()),
    "QUANTIZED_16BIT_LSTM": recurrent.quantized_16bit_lstm,
    "QUANTIZED_LSTM": recurrent.quantized_lstm,
    "REDUCE_MAX": _reduce(Reduction.MAX),
    "REDUCE_MIN": _reduce(Reduction.MIN),
    "REDUCE_SUM": _reduce(Reduction.SUM),
    "RELU": _plain(Elementwise(functions.identity, Activation.RELU)),
    "RELU1": _plain(Elementwise(functions.identity, Activation.RELU_N1_TO_1)),
    "RELU6": _plain(Elementwise(functions.identity, Activation.RELU6)),
    "RESHAPE": _plain(views.Reshape()),
    "RNN": recurrent.rnn,
    "RSQRT": _plain(Elementwise(functions.rsqrt)),
    "SELECT": _plain(elementwise.Select()),
    "SLICE": _plain(views.Slice()),
    "SOFTMAX": _softmax,
    "SPLIT": _split,
    "SQRT": _plain(Elementwise(functions.sqrt)),
    "STRIDED_SLICE": _strided_slice,
    "SUB": _arithmetic(functions.subtract),
    "SVDF": recurrent.svdf,
    "TANH": _plain(Elementwise(functions.tanh)),
    "TILE": _plain(views.Tile()),
    "TRANSPOSE": _transpose,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": recurrent.sequence_rnn,
}


def translate(layer: Layer) -> list[Node]:
    try:
        require(layer.name in OPERATORS, "nnrun does not have this NNAPI operation")
        source = NnapiEmitter(layer)
        OPERATORS[layer.name](source)
        source.finish()
    except Refusal as refusal:
        return [Operation(Refused(str(refusal)), (), layer.outputs, layer)]
    return source.operations
