"""The table of TFLite operators."""

from collections.abc import Callable

from nnrun.graph import constant
from nnrun.ops import elementwise, indexing, joins, matrix, reductions, views
from nnrun.ops.base import Operator, Refusal, require
from nnrun.ops.elementwise import Elementwise
from nnrun.readers.tflite import recurrent
from nnrun.readers.tflite.layer import LayerSource
from nnrun.readers.tflite.tensors import listed

# An operator that takes the layer's operands as they stand, a function that makes one from the
# layer's options, or a function that emits the operations itself.
Translation = Operator | Callable[[LayerSource], Operator | None]


def _arithmetic(function: str, kind: str) -> Translation:
    return lambda source: Elementwise(function, source.activation(kind))


def _reduce(function: str) -> Translation:
    return lambda source: reductions.Reduce(function, source.options("Reducer").KeepDims())


def _batch_matmul(source: LayerSource) -> Operator:
    options = source.options("BatchMatMul")
    return matrix.BatchMatmul(options.AdjX(), options.AdjY())


def _concatenation(source: LayerSource) -> Operator:
    require(source.activation("Concatenation") == "none", "it has a fused activation, which LiteRT refuses too")
    return joins.Concatenate(source.options("Concatenation").Axis())


def _fully_connected(source: LayerSource) -> Operator:
    options = source.options("FullyConnected")
    require(not options.WeightsFormat(), "its weights are in the shuffled format")
    return matrix.FullyConnected(source.activation("FullyConnected"), options.KeepNumDims())


def _gather(source: LayerSource) -> Operator:
    options = source.options("Gather")
    return indexing.Gather(options.Axis(), options.BatchDims())


def _reshape(source: LayerSource) -> None:
    x, shape = source.inputs(1, 2)
    if not shape or shape.dtype.kind != "i" or (shape.rank != 1 and shape.data is not None):
        stored = listed(source.options("Reshape").NewShapeAsNumpy())
        shape = constant([] if stored == [0] else stored)  # Old files write a scalar's shape as [0].
    source.emit(views.Reshape(), [x, shape])


def _split(source: LayerSource) -> None:
    axis, x = source.inputs(2)
    source.emit(views.Split(), [x, axis])


def _strided_slice(source: LayerSource) -> Operator:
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
    "ADD": _arithmetic("add", "Add"),
    "BATCH_MATMUL": _batch_matmul,
    "CONCATENATION": _concatenation,
    "DEQUANTIZE": elementwise.Dequantize(),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _gather,
    "GELU": lambda source: Elementwise("gelu_tanh" if source.options("Gelu").Approximate() else "gelu"),
    "LOG": Elementwise("log"),
    "LOGISTIC": Elementwise("logistic"),
    "LSTM": recurrent.lstm,
    "MAXIMUM": Elementwise("maximum"),
    "MEAN": _reduce("mean"),
    "MUL": _arithmetic("multiply", "Mul"),
    "PACK": lambda source: joins.Pack(source.options("Pack").Axis()),
    "POW": Elementwise("power"),
    "RESHAPE": _reshape,
    "REVERSE_V2": views.Reverse(),
    "RSQRT": Elementwise("rsqrt"),
    "SOFTMAX": lambda source: reductions.Softmax(source.options("Softmax").Beta()),
    "SPLIT": _split,
    "SQRT": Elementwise("sqrt"),
    "SQUARE": Elementwise("square"),
    "SQUARED_DIFFERENCE": Elementwise("squared_difference"),
    "STRIDED_SLICE": _strided_slice,
    "SUB": _arithmetic("subtract", "Sub"),
    "TANH": Elementwise("tanh"),
    "TRANSPOSE": views.Transpose(),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.sequence_lstm,
    "UNPACK": lambda source: views.Unpack(source.options("Unpack").Axis()),
}


def translate(source: LayerSource, custom: bool) -> None:
    translation = None if custom else OPERATORS.get(source.layer.name)
    if translation is None:
        raise Refusal("nnrun does not have this operator")
    operator = translation if isinstance(translation, Operator) else translation(source)
    if operator:
        source.emit(operator, source.layer.inputs)
