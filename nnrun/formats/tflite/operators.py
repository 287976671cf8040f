"""The table of the common TFLite operators. The others are in `families`."""

import numpy as np

from nnrun.expr import Function, functions
from nnrun.expr.activations import Activation
from nnrun.formats import compositions
from nnrun.formats.images import Pooling
from nnrun.formats.tflite import bindings, control, decoding, images, recurrent, weights
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation, reordered
from nnrun.formats.tflite.fields import listed
from nnrun.graph import Operator, constant, require, tensor
from nnrun.ops import (
    blocks,
    diagonals,
    elementwise,
    fourier,
    indexing,
    joins,
    matrix,
    normalisation,
    padding,
    ranking,
    reductions,
    resizing,
    scatter,
    searching,
    shapes,
    variables,
    views,
)
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.integer_elementwise import ShiftedSum
from nnrun.ops.reductions import Reduction


def _require_no_activation(source: TfliteEmitter, kind: str) -> None:
    require(source.activation(kind) is Activation.NONE, "it has a fused activation, which LiteRT refuses too")


def _arithmetic(function: Function, kind: str) -> Translation:
    return lambda source: Elementwise(function, source.activation(kind))


def _sum(function: Function, kind: str) -> Translation:
    def translate(source: TfliteEmitter) -> Operator:
        # Without any options, LiteRT takes the flag as off, though its default is on.
        is_allowed = source.table.BuiltinOptionsType() and source.options(kind).PotScaleInt16()
        by_shifts = is_allowed and ShiftedSum.shifts(source.inputs(2), source.outputs(1)[0])
        return (ShiftedSum if by_shifts else Elementwise)(function, source.activation(kind))

    return translate


def _reduce(reduction: Reduction) -> Translation:
    return lambda source: reductions.Reduce(reduction, source.options("Reducer").KeepDims())


def _resize(operator: type[resizing.ResizeImage], kind: str) -> Translation:
    return lambda source: operator(source.options(kind).AlignCorners(), source.options(kind).HalfPixelCenters())


def _batch_matmul(source: TfliteEmitter) -> Operator:
    options = source.options("BatchMatMul")
    return matrix.BatchMatmul(options.AdjX(), options.AdjY())


def _concatenation(source: TfliteEmitter) -> Operator:
    _require_no_activation(source, "Concatenation")
    return joins.Concatenate(source.options("Concatenation").Axis())


def _cumsum(source: TfliteEmitter) -> Operator:
    options = source.options("Cumsum")
    return reductions.RunningSum(options.Exclusive(), options.Reverse())


def _fake_quant(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    options = source.options("FakeQuant")
    compositions.fake_quantization(source, x, options.Min(), options.Max(), options.NumBits(), options.NarrowRange())


def _gather(source: TfliteEmitter) -> Operator:
    options = source.options("Gather")
    return indexing.Gather(options.Axis(), options.BatchDims())


def _l2_normalization(source: TfliteEmitter) -> None:
    _require_no_activation(source, "L2Norm")
    compositions.l2_normalization(source, source.inputs(1)[0])


def _leaky_relu(source: TfliteEmitter) -> None:
    compositions.leaky_relu(source, source.inputs(1)[0], source.options("LeakyRelu").Alpha())


def _local_response(source: TfliteEmitter) -> Operator:
    options = source.options("LocalResponseNormalization")
    return normalisation.LocalResponse(options.Radius(), options.Bias(), options.Alpha(), options.Beta())


def _mirror_pad(source: TfliteEmitter) -> Operator:
    return padding.MirrorPad(repeats_edge=source.options("MirrorPad").Mode() == bindings.MirrorPadMode.SYMMETRIC)


def _pad(source: TfliteEmitter) -> None:
    inputs = list(source.given)
    if len(inputs) > 1 and inputs[1].type.name in ("bool", "int8", "int16"):
        inputs[1] = source.derive(elementwise.Cast(), inputs[1], like=tensor(np.int32))
    source.emit(padding.Pad(), inputs)


def _reshape(source: TfliteEmitter) -> None:
    x, shape = source.inputs(1, 2)
    if not shape or shape.dtype.kind != "i" or (shape.rank != 1 and shape.data is not None):
        stored = listed(source.options("Reshape").NewShapeAsNumpy())
        shape = constant([] if stored == [0] else stored)  # Old files write a scalar's shape as [0].
    source.emit(views.Reshape(), [x, shape])


def _reverse_sequence(source: TfliteEmitter) -> Operator:
    options = source.options("ReverseSequence")
    return indexing.ReversePrefixes(options.BatchDim(), options.SeqDim())


def _strided_slice(source: TfliteEmitter) -> Operator:
    options = source.options("StridedSlice")
    return views.StridedSlice(
        open_begin=options.BeginMask(),
        open_end=options.EndMask(),
        shrink=options.ShrinkAxisMask(),
        new_axis=options.NewAxisMask(),
        ellipsis=options.EllipsisMask(),
        end_is_length=options.Offset(),
    )


OPERATORS: dict[str, Translation] = {
    "ABS": Elementwise(functions.absolute),
    "ADD": _sum(functions.add, "Add"),
    "ADD_N": lambda source: compositions.add_all(source, source.layer.inputs),
    "ARG_MAX": ranking.ArgExtreme(largest=True),
    "ARG_MIN": ranking.ArgExtreme(largest=False),
    "ASSIGN_VARIABLE": variables.AssignVariable(),
    "ATAN2": Elementwise(functions.atan2),
    "AVERAGE_POOL_2D": images.pool(Pooling.MEAN),
    "BATCH_MATMUL": _batch_matmul,
    "BATCH_TO_SPACE_ND": blocks.BatchToSpace(),
    "BIDIRECTIONAL_SEQUENCE_LSTM": recurrent.bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": recurrent.bidirectional_rnn,
    "BITCAST": decoding.bitcast,
    "BITWISE_XOR": Elementwise(functions.bitwise_xor),
    "BROADCAST_ARGS": shapes.BroadcastShapes(),
    "BROADCAST_TO": views.BroadcastTo(),
    "BUCKETIZE": lambda source: searching.Bucketize(tuple(listed(source.options("Bucketize").BoundariesAsNumpy()))),
    "CALL_ONCE": control.call_once,
    "CAST": elementwise.Cast(),
    "CEIL": Elementwise(functions.ceil),
    "COMPLEX_ABS": Elementwise(functions.magnitude),
    "CONCATENATION": _concatenation,
    "CONV_2D": images.convolution,
    "COS": Elementwise(functions.cos),
    "CUMSUM": _cumsum,
    "DENSIFY": elementwise.Cast(),  # Sparse tensors are expanded as they are read.
    "DEPTHWISE_CONV_2D": images.depthwise,
    "DEPTH_TO_SPACE": lambda source: blocks.DepthToSpace(source.options("DepthToSpace").BlockSize()),
    "DEQUANTIZE": weights.dequantize,
    "DIV": _arithmetic(functions.divide, "Div"),
    "DYNAMIC_UPDATE_SLICE": indexing.UpdateSlice(),
    "ELU": Elementwise(functions.elu),
    "EMBEDDING_LOOKUP": weights.embedding_lookup,
    "EQUAL": Elementwise(functions.equal),
    "EXP": Elementwise(functions.exp),
    "EXPAND_DIMS": views.ExpandDims(),
    "FAKE_QUANT": _fake_quant,
    "FILL": reordered(views.BroadcastTo(), 1, 0),
    "FLOOR": Elementwise(functions.floor),
    "FLOOR_DIV": Elementwise(functions.floor_divide),
    "FLOOR_MOD": Elementwise(functions.floor_modulo),
    "FULLY_CONNECTED": weights.fully_connected,
    "GATHER": _gather,
    "GATHER_ND": indexing.GatherNd(),
    "GELU": lambda source: Elementwise(functions.gelu_tanh if source.options("Gelu").Approximate() else functions.gelu),
    "GREATER": Elementwise(functions.greater),
    "GREATER_EQUAL": Elementwise(functions.greater_equal),
    "HARD_SWISH": Elementwise(functions.hard_swish),
    "IF": control.conditional,
    "IMAG": Elementwise(functions.imaginary),
    "L2_NORMALIZATION": _l2_normalization,
    "L2_POOL_2D": images.pool(Pooling.ROOT_MEAN_SQUARE),
    "LEAKY_RELU": _leaky_relu,
    "LESS": Elementwise(functions.less),
    "LESS_EQUAL": Elementwise(functions.less_equal),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "LOG": Elementwise(functions.log),
    "LOGICAL_AND": Elementwise(functions.logical_and),
    "LOGICAL_NOT": Elementwise(functions.logical_not),
    "LOGICAL_OR": Elementwise(functions.logical_or),
    "LOGISTIC": Elementwise(functions.logistic),
    "LOG_SOFTMAX": lambda source: compositions.log_softmax(source, source.inputs(1)[0]),
    "LSTM": recurrent.lstm,
    "MATRIX_DIAG": reordered(diagonals.SetDiagonal(), 0),
    "MATRIX_SET_DIAG": reordered(diagonals.SetDiagonal(), 1, 0),
    "MAXIMUM": Elementwise(functions.maximum),
    "MAX_POOL_2D": images.pool(Pooling.MAX),
    "MEAN": _reduce(Reduction.MEAN),
    "MINIMUM": Elementwise(functions.minimum),
    "MIRROR_PAD": _mirror_pad,
    "MUL": _arithmetic(functions.multiply, "Mul"),
    "NEG": Elementwise(functions.negate),
    "NOT_EQUAL": Elementwise(functions.not_equal),
    "ONE_HOT": lambda source: indexing.OneHot(source.options("OneHot").Axis()),
    "PACK": lambda source: joins.Pack(source.options("Pack").Axis()),
    "PAD": _pad,
    "PADV2": _pad,
    "POW": Elementwise(functions.power),
    "PRELU": Elementwise(functions.prelu),
    "QUANTIZE": weights.quantize,
    "RANGE": shapes.Range(),
    "RANK": shapes.Rank(),
    "READ_VARIABLE": variables.ReadVariable(),
    "REAL": Elementwise(functions.real),
    "REDUCE_ALL": _reduce(Reduction.ALL),
    "REDUCE_ANY": _reduce(Reduction.ANY),
    "REDUCE_MAX": _reduce(Reduction.MAX),
    "REDUCE_MIN": _reduce(Reduction.MIN),
    "REDUCE_PROD": _reduce(Reduction.PRODUCT),
    "RELU": Elementwise(functions.identity, Activation.RELU),
    "RELU6": Elementwise(functions.identity, Activation.RELU6),
    "RELU_0_TO_1": Elementwise(functions.identity, Activation.RELU_0_TO_1),
    "RELU_N1_TO_1": Elementwise(functions.identity, Activation.RELU_N1_TO_1),
    "RESHAPE": _reshape,
    "RESIZE_BILINEAR": _resize(resizing.ResizeBilinear, "ResizeBilinear"),
    "RESIZE_NEAREST_NEIGHBOR": _resize(resizing.ResizeNearest, "ResizeNearestNeighbor"),
    "REVERSE_SEQUENCE": _reverse_sequence,
    "REVERSE_V2": views.Reverse(),
    "RFFT2D": fourier.RealFourier(),
    "RIGHT_SHIFT": Elementwise(functions.right_shift),
    "RNN": recurrent.rnn,
    "ROUND": Elementwise(functions.round_to_even),
    "RSQRT": Elementwise(functions.rsqrt),
    "SCATTER_ND": reordered(scatter.Scatter(), 1, 0, 2),
    "SEGMENT_SUM": lambda source: compositions.segment_sum(source, *source.inputs(2)),
    "SELECT": lambda source: compositions.select_rows(source, *source.inputs(3)),
    "SELECT_V2": elementwise.Select(),
    "SHAPE": shapes.ShapeOf(),
    "SIGN": Elementwise(functions.sign),
    "SIN": Elementwise(functions.sin),
    "SLICE": views.Slice(),
    "SOFTMAX": lambda source: normalisation.Softmax(source.options("Softmax").Beta()),
    "SPACE_TO_BATCH_ND": lambda source: compositions.space_to_batch(source, *source.inputs(3)),
    "SPACE_TO_DEPTH": lambda source: blocks.SpaceToDepth(source.options("SpaceToDepth").BlockSize()),
    "SPARSE_TO_DENSE": reordered(scatter.SparseToDense(), 2, 0, 1, 3),
    "SPLIT": reordered(views.Split(), 1, 0),
    "SPLIT_V": views.SplitSizes(),
    "SQRT": Elementwise(functions.sqrt),
    "SQUARE": Elementwise(functions.square),
    "SQUARED_DIFFERENCE": Elementwise(functions.squared_difference),
    "SQUEEZE": lambda source: views.Squeeze(tuple(listed(source.options("Squeeze").SqueezeDimsAsNumpy()))),
    "STABLEHLO_COMPOSITE": control.composite,
    "STRIDED_SLICE": _strided_slice,
    "SUB": _sum(functions.subtract, "Sub"),
    "SUM": _reduce(Reduction.SUM),
    "SVDF": recurrent.svdf,
    "TANH": Elementwise(functions.tanh),
    "TILE": views.Tile(),
    "TOPK_V2": ranking.TopK(),
    "TRANSPOSE": views.Transpose(),
    "TRANSPOSE_CONV": images.transposed_convolution,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": recurrent.sequence_rnn,
    "UNIQUE": searching.Unique(),
    "UNPACK": lambda source: views.Unpack(source.options("Unpack").Axis()),
    "UNSORTED_SEGMENT_MAX": scatter.Segments(Reduction.MAX),
    "UNSORTED_SEGMENT_MIN": scatter.Segments(Reduction.MIN),
    "UNSORTED_SEGMENT_PROD": scatter.Segments(Reduction.PRODUCT),
    "UNSORTED_SEGMENT_SUM": scatter.Segments(Reduction.SUM),
    "VAR_HANDLE": control.variable_handle,
    "WHERE": searching.Where(),
    "WHILE": control.while_loop,
    "ZEROS_LIKE": shapes.ZerosLike(),
}
