"""The table of NNAPI operations."""

from collections.abc import Mapping

import numpy as np

from nnrun.expr import Function, functions
from nnrun.expr.activations import Activation
from nnrun.formats.images import Pooling
from nnrun.formats.nnapi import control, images, normalisation, recurrent
from nnrun.formats.nnapi.emitter import NnapiEmitter, Translation
from nnrun.graph import Graph, Layer, Node, Operand, Operation, Operator, Refusal, constant, require
from nnrun.graph.types import integer_range
from nnrun.ops import (
    blocks,
    elementwise,
    indexing,
    joins,
    matrix,
    nnapi,
    padding,
    quantization,
    ranking,
    ranks,
    reductions,
    resizing,
    shapes,
    views,
)
from nnrun.ops.base import Refused
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.elementwise import Elementwise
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


def _arg_extreme(largest: bool) -> Translation:
    def translate(source: NnapiEmitter) -> None:
        x, axis = source.inputs(2)
        indices = source.derive(ranking.ArgExtreme(largest), x, axis, like=source.outputs(1)[0])
        source.emit(ranks.AtLeastOneAxis(), [indices])

    return translate


def _batch_matmul(source: NnapiEmitter) -> None:
    left, right, *adjoints = source.inputs(2, 4)
    source.emit(matrix.BatchMatmul(*(source.scalar(flag, "b") if flag else False for flag in adjoints)), [left, right])


def _cast(source: NnapiEmitter) -> None:
    """It converts stored values, whatever their scale."""
    source.keep_float16()
    (x,) = source.inputs(1)
    if x.dtype == np.int32 and source.outputs(1)[0].dtype == np.uint8:  # Android saturates, where TFLite wraps.
        x = source.apply(functions.minimum, source.apply(functions.maximum, x, constant(0)), constant(255))
    source.emit(elementwise.Cast(), [x])


def _channel_shuffle(source: NnapiEmitter) -> None:
    x, *attributes = source.inputs(3)
    source.emit(nnapi.ChannelShuffle(*source.scalars(attributes)), [x])


def _concatenation(source: NnapiEmitter) -> None:
    require(len(source.given) > 1, "it needs tensors and an axis")
    source.emit(joins.Concatenate(source.scalar(source.given[-1])), source.given[:-1])


def _elu(source: NnapiEmitter) -> None:
    x, alpha = source.inputs(2)
    source.emit(Elementwise(nnapi.scaled_elu), [x, source.number(alpha)])


def _embedding_lookup(source: NnapiEmitter) -> None:
    indices, table = source.inputs(2)
    source.emit(indexing.Gather(), [table, indices])


def _fill(source: NnapiEmitter) -> None:
    shape, value = source.inputs(2)
    source.emit(views.BroadcastTo(), [source.number(value), shape])


def _fully_connected(source: NnapiEmitter) -> None:
    *inputs, code = source.inputs(4)
    source.emit(matrix.FullyConnected(source.activation(code)), inputs)


def _gather(source: NnapiEmitter) -> None:
    x, axis, indices = source.inputs(3)
    source.emit(indexing.Gather(source.scalar(axis)), [x, indices])


def _mirror_pad(source: NnapiEmitter) -> None:
    x, paddings, mode = source.inputs(3)
    code = source.scalar(mode)
    require(code in (0, 1), f"its mode is {code}, but must be 0 or 1")
    source.emit(padding.MirrorPad(repeats_edge=code == 1), [x, paddings])


def _pack(source: NnapiEmitter) -> None:
    require(len(source.given) > 1, "it needs an axis and tensors")
    source.emit(joins.Pack(source.scalar(source.given[0])), source.given[1:])


def _pad_with_value(source: NnapiEmitter) -> None:
    x, paddings, value = source.inputs(3)
    if x.is_quantized:
        stored = source.scalar(value)
        lowest, highest = integer_range(x.dtype)
        require(lowest <= stored <= highest, f"its value {stored} is no {x.dtype}")
        value = constant(stored, x.dtype, x.quantization)
    else:
        value = source.number(value)
    source.emit(padding.Pad(), [x, paddings, value])


def _split(source: NnapiEmitter) -> None:
    x, axis, parts = source.inputs(3)
    require(source.scalar(parts) == len(source.wanted), "its number of parts is not its number of outputs")
    source.emit(views.Split(), [x, axis])


def _squeeze(source: NnapiEmitter) -> None:
    x, axes = source.inputs(2)
    squeezed = source.derive(nnapi.SqueezeListed(), x, axes) if axes else source.derive(views.Squeeze(()), x)
    source.emit(ranks.AtLeastOneAxis(), [squeezed])


def _strided_slice(source: NnapiEmitter) -> None:
    *inputs, open_begin, open_end, shrink = source.inputs(7)
    scalar = source.scalar
    operator = views.StridedSlice(open_begin=scalar(open_begin), open_end=scalar(open_end), shrink=scalar(shrink))
    source.emit(ranks.AtLeastOneAxis(), [source.derive(operator, *inputs)])


def _top_k(source: NnapiEmitter) -> None:
    """Of equal elements, Android puts the last first. So the rows are searched backwards."""
    x, k = source.inputs(2)
    values, indices = source.outputs(2)
    from_end = indices.with_shape(())
    source.emit(ranking.TopK(), [source.derive(views.Reverse(), x, constant([-1])), k], [values, from_end])
    length = source.sliced(source.shape_of(x), slice(-1, None))
    last = source.apply(functions.subtract, length, constant(1))
    source.emit(Elementwise(functions.subtract), [last, from_end], [indices])


def _transpose(source: NnapiEmitter) -> None:
    x, order = source.inputs(2)
    source.emit(views.Transpose(), [x, order or constant(range(x.rank)[::-1])])


OPERATORS: dict[str, Translation] = {
    "ABS": _plain(Elementwise(functions.absolute)),
    "ADD": _arithmetic(functions.add),
    "ARGMAX": _arg_extreme(largest=True),
    "ARGMIN": _arg_extreme(largest=False),
    "AVERAGE_POOL_2D": images.pool(Pooling.MEAN),
    "BATCH_MATMUL": _batch_matmul,
    "BATCH_TO_SPACE_ND": images.batch_to_space,
    "BIDIRECTIONAL_SEQUENCE_LSTM": recurrent.bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": recurrent.bidirectional_rnn,
    "CAST": _cast,
    "CHANNEL_SHUFFLE": _channel_shuffle,
    "CONCATENATION": _concatenation,
    "CONV_2D": images.convolution(Convolution),
    "DEPTHWISE_CONV_2D": images.convolution(Depthwise),
    "DEPTH_TO_SPACE": images.depth_blocks(blocks.DepthToSpace),
    "DEQUANTIZE": _plain(quantization.Dequantize()),
    "DIV": _arithmetic(functions.divide),
    "ELU": _elu,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "EQUAL": _plain(Elementwise(functions.equal)),
    "EXP": _plain(Elementwise(functions.exp)),
    "EXPAND_DIMS": _plain(views.ExpandDims()),
    "FILL": _fill,
    "FLOOR": _plain(Elementwise(functions.floor)),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _gather,
    "GREATER": _plain(Elementwise(functions.greater)),
    "GREATER_EQUAL": _plain(Elementwise(functions.greater_equal)),
    "GROUPED_CONV_2D": images.grouped_convolution,
    "HARD_SWISH": _plain(Elementwise(functions.hard_swish)),
    "IF": control.conditional,
    "INSTANCE_NORMALIZATION": normalisation.instance,
    "L2_NORMALIZATION": normalisation.l2,
    "L2_POOL_2D": images.pool(Pooling.ROOT_MEAN_SQUARE),
    "LESS": _plain(Elementwise(functions.less)),
    "LESS_EQUAL": _plain(Elementwise(functions.less_equal)),
    "LOCAL_RESPONSE_NORMALIZATION": normalisation.local_response,
    "LOG": _plain(Elementwise(functions.log)),
    "LOGICAL_AND": _plain(Elementwise(functions.logical_and)),
    "LOGICAL_NOT": _plain(Elementwise(functions.logical_not)),
    "LOGICAL_OR": _plain(Elementwise(functions.logical_or)),
    "LOGISTIC": _plain(Elementwise(functions.logistic)),
    "LOG_SOFTMAX": normalisation.log_softmax,
    "LSTM": recurrent.lstm,
    "MAXIMUM": _plain(Elementwise(functions.maximum)),
    "MAX_POOL_2D": images.pool(Pooling.MAX),
    "MEAN": _reduce(Reduction.MEAN, "iu"),
    "MINIMUM": _plain(Elementwise(functions.minimum)),
    "MIRROR_PAD": _mirror_pad,
    "MUL": _arithmetic(functions.multiply),
    "NEG": _plain(Elementwise(functions.negate)),
    "NOT_EQUAL": _plain(Elementwise(functions.not_equal)),
    "PACK": _pack,
    "PAD": _plain(padding.Pad()),
    "PAD_V2": _pad_with_value,
    "POW": _plain(Elementwise(functions.power)),
    "PRELU": _plain(Elementwise(functions.prelu)),
    "QUANTIZE": _plain(quantization.Quantize()),
    "QUANTIZED_16BIT_LSTM": recurrent.quantized_16bit_lstm,
    "QUANTIZED_LSTM": recurrent.quantized_lstm,
    "RANK": _plain(shapes.Rank()),
    "REDUCE_ALL": _reduce(Reduction.ALL),
    "REDUCE_ANY": _reduce(Reduction.ANY),
    "REDUCE_MAX": _reduce(Reduction.MAX),
    "REDUCE_MIN": _reduce(Reduction.MIN),
    "REDUCE_PROD": _reduce(Reduction.PRODUCT),
    "REDUCE_SUM": _reduce(Reduction.SUM),
    "RELU": _plain(Elementwise(functions.identity, Activation.RELU)),
    "RELU1": _plain(Elementwise(functions.identity, Activation.RELU_N1_TO_1)),
    "RELU6": _plain(Elementwise(functions.identity, Activation.RELU6)),
    "RESHAPE": _plain(views.Reshape()),
    "RESIZE_BILINEAR": images.resize(resizing.ResizeBilinear, 3, 4, 5, 6),
    "RESIZE_NEAREST_NEIGHBOR": images.resize(resizing.ResizeNearest, 4, 5, 6),
    "REVERSE": _plain(views.Reverse()),
    "RNN": recurrent.rnn,
    "RSQRT": _plain(Elementwise(functions.rsqrt)),
    "SELECT": _plain(elementwise.Select()),
    "SIN": _plain(Elementwise(functions.sin)),
    "SLICE": _plain(views.Slice()),
    "SOFTMAX": normalisation.softmax,
    "SPACE_TO_BATCH_ND": images.space_to_batch,
    "SPACE_TO_DEPTH": images.depth_blocks(blocks.SpaceToDepth),
    "SPLIT": _split,
    "SQRT": _plain(Elementwise(functions.sqrt)),
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "SUB": _arithmetic(functions.subtract),
    "SVDF": recurrent.svdf,
    "TANH": _plain(Elementwise(functions.tanh)),
    "TILE": _plain(views.Tile()),
    "TOPK_V2": _top_k,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV_2D": images.transposed_convolution,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": recurrent.sequence_rnn,
    "WHILE": control.while_loop,
}
_MODEL_SLOTS = {"IF": {1, 2}, "WHILE": {0, 1}}


def translate(layer: Layer, models: Mapping[Operand, Graph]) -> list[Node]:
    try:
        require(layer.name in OPERATORS, "nnrun does not have this NNAPI operation")
        slots = [slot for slot, x in enumerate(layer.inputs) if x in models]
        require(set(slots) <= _MODEL_SLOTS.get(layer.name, set()), "it has a MODEL where it takes none")
        source = NnapiEmitter(layer, models)
        OPERATORS[layer.name](source)
        source.finish()
    except Refusal as refusal:
        return [Operation(Refused(str(refusal)), (), layer.outputs, layer)]
    return source.operations
