"""Each operator's example in each type, and then with one thing changed: scales, indices, activation, rank or form."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from nnrun.formats.tflite.document.options import table_of
from nnrun.formats.tflite.document.schema import fields_of
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.graph import Array
from tools.builder import Graph, Operation, Quantization, Tensor, as_graph, constant, op
from tools.builder.quantized import quantized_weights, scales_of
from tools.operator_examples import Sample, example

SAMPLES = {
    "float32": Sample("float32"),
    "hybrid": Sample("float32", weight_type="int8"),
    "int8": Sample("int8", Quantization(0.021, -9), "int8"),
    "uint8": Sample("uint8", Quantization(0.021, 119), "uint8"),
    "int16": Sample("int16", Quantization(9e-5), "int8"),
    **{f"plain {dtype}": Sample(dtype) for dtype in ("int8", "uint8", "int16")},
    **{dtype: Sample(dtype) for dtype in ("int32", "int64", "bool", "float16")},
}
# The output scales that converters give these operators, as the real range that the type spans.
FIXED_RANGES = {"LOGISTIC": (0, 1), "SOFTMAX": (0, 1), "TANH": (-1, 1), "L2_NORMALIZATION": (-1, 1)}
PRODUCTS = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL")
BROADCASTING = (
    "ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU LOGICAL_AND LOGICAL_OR "
    "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL SELECT_V2 ADD_N ATAN2 BITWISE_XOR RIGHT_SHIFT"
)
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
POOLS = "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D"

LSTM_VARIANTS: Mapping[str, Mapping[str, Any]] = {
    "CIFG": {"cifg": True},
    "peepholes": {"peepholes": True},
    "a projection": {"projection": 2},
    "peepholes and a projection": {"peepholes": True, "projection": 2},
    "layer norm": {"layer_norm": True},
    "diagonal weights": {"diagonal": True},
}


class Form(NamedTuple):
    label: str
    graph: Graph
    fixed: Mapping[Tensor, Array]  # The inputs that must have a certain value.


@dataclasses.dataclass
class Draft:
    """A layer under change. A change that does not apply leaves it as it is."""

    layer: Operation
    fixed: dict[Tensor, Array] = dataclasses.field(default_factory=dict)

    @property
    def data(self) -> list[Tensor]:
        """The quantised inputs that are not constants."""
        return [x for x in self.layer.inputs if x and x.quantization and x.is_input]

    @property
    def indices(self) -> dict[int, Array]:
        return {
            slot: np.frombuffer(x.data, np.int32).reshape(np.array(x.shape, int))
            for slot, x in enumerate(self.layer.inputs)
            if x and x.dtype == "int32" and x.data is not None and not (x.quantization or x.sparsity)
        }


Change = Callable[[Draft], object]


def _scale(tensor: Tensor, factor: float, zero_point: int | None = None) -> None:
    if tensor.quantization:
        zero_points = tensor.quantization.zero_point if zero_point is None or tensor.dtype == "int16" else zero_point
        tensor.quantization = Quantization((scales_of(tensor) * factor).tolist(), zero_points, tensor.quantization.axis)


def _usual_output(layer: Operation) -> None:
    for out in (x for x in layer.outputs if x.quantization):
        least = np.iinfo(out.dtype).min
        steps = 256 ** np.dtype(out.dtype).itemsize
        if layer.operator in FIXED_RANGES:
            low, high = (-1, 1) if out.dtype == "int16" else FIXED_RANGES[layer.operator]
            out.quantization = Quantization((high - low) / steps, least - low * steps // (high - low))
        elif layer.operator == "LOG_SOFTMAX" and out.dtype != "int16":
            out.quantization = Quantization(16 / steps, least + steps - 1)


def _all_scales(factor: float) -> Change:
    """The bias keeps to the scale of the sums."""

    def change(draft: Draft) -> None:
        biases = [x for x in draft.layer.inputs if x and x.dtype in ("int32", "int64")]
        for tensor in (*draft.data, *draft.layer.outputs, *biases) if "LSTM" not in draft.layer.operator else ():
            _scale(tensor, factor)
        _usual_output(draft.layer)

    return change


def _powers_of_two(draft: Draft) -> None:
    if draft.data:
        scale = scales_of(draft.data[0])[0]
        _all_scales(2 ** np.round(np.log2(scale)) / scale)(draft)


def _output(factor: float, shift: int = 0) -> Change:
    def change(draft: Draft) -> None:
        for out in (x for x in draft.layer.outputs if x.quantization and "LSTM" not in draft.layer.operator):
            assert out.quantization
            zero_point = int(np.ravel(out.quantization.zero_point)[0])
            _scale(out, factor, zero_point + (shift if zero_point < 100 else -shift))

    return change


def _second_input(draft: Draft) -> None:
    for tensor in draft.data[1:]:
        _scale(tensor, 0.4)


def _output_type(dtype: str) -> Change:
    def change(draft: Draft) -> None:
        out = draft.layer.outputs[0]
        layer = draft.layer
        if layer.operator in ("CAST", "SHAPE", "ARG_MAX", "ARG_MIN"):
            out.dtype = dtype
            layer.options = {key: dtype if key.endswith("_type") else x for key, x in layer.options.items()}
        elif out.quantization and dtype in SAMPLES and SAMPLES[dtype].quantization:
            out.dtype = dtype
            out.quantization = SAMPLES[dtype].quantization
            _usual_output(layer)

    return change


def _full_int16(draft: Draft) -> None:
    if (out := draft.layer.outputs[0]).quantization:
        out.dtype = "int16"
        out.quantization = Quantization(2**-16, -(2**15))


def _wide_indices(draft: Draft) -> None:
    for slot, values in draft.indices.items():
        draft.layer.inputs[slot] = constant(values, "int64")
    for x in draft.layer.inputs:
        if x and x.dtype == "int32" and x.is_input and [y.dtype for y in draft.layer.outputs] == ["float32"]:
            x.dtype = "int64"


def _indices_at_run_time(draft: Draft) -> None:
    for slot, values in draft.indices.items():
        draft.layer.inputs[slot] = tensor = Tensor(values.shape, "int32")
        draft.fixed[tensor] = values


def _weights(dtype: str | None, per_channel: bool) -> Change:
    def change(draft: Draft) -> None:
        layer = draft.layer
        axis = {"DEPTHWISE_CONV_2D": 3, "BATCH_MATMUL": 2}.get(draft.layer.operator, 0)
        old = layer.inputs[1]
        if not old or not old.quantization:
            return
        values = np.random.default_rng(0).normal(0, 0.3, np.array(old.shape)).astype(np.float32)
        values *= np.linspace(0.3, 1, values.shape[axis]).reshape(-1, *[1] * (values.ndim - axis - 1))
        layer.inputs[1] = new = quantized_weights(values, dtype or old.dtype, axis if per_channel else None)
        for bias in (x for x in layer.inputs[2:] if x and x.quantization and x.data is not None):
            bias.quantization = Quantization((scales_of(draft.data[0]) * scales_of(new)).tolist())

    return change


def _weights_at_run_time(draft: Draft) -> None:
    old = draft.layer.inputs[1]
    if old and old.data is not None:
        draft.layer.inputs[1] = new = Tensor(old.shape, old.dtype, old.quantization)
        draft.fixed[new] = np.frombuffer(old.data, old.dtype).reshape(np.array(old.shape))


def _without_bias(kept_slot: bool) -> Change:
    def change(draft: Draft) -> None:
        slot = 3 if draft.layer.operator == "TRANSPOSE_CONV" else 2
        draft.layer.inputs[slot:] = [None] * kept_slot

    return change


def _options(**options: Any) -> Change:
    def change(draft: Draft) -> None:
        draft.layer.options = {**draft.layer.options, **options}

    return change


def _operands(*values: Any, first: int = 1, **options: Any) -> Change:
    """Other constants, from a slot on. A tuple is an input of that shape."""

    def change(draft: Draft) -> None:
        for slot, value in enumerate(values, first):
            old = draft.layer.inputs[slot]
            assert old
            draft.layer.inputs[slot] = (
                Tensor(value, old.dtype, old.quantization) if isinstance(value, tuple) else constant(value)
            )
        _options(**options)(draft)

    return change


def _broadcast(draft: Draft) -> None:
    assert draft.layer.inputs[0] and draft.layer.inputs[0].shape
    _operands(draft.layer.inputs[0].shape[-1:])(draft)


def _channel_scales(draft: Draft) -> None:
    for x in (*draft.data, *(x for x in draft.layer.outputs if x.quantization and not draft.data)):
        x.quantization = Quantization((scales_of(x) * [1, 0.5]).tolist())


def _constant_input(draft: Draft) -> None:
    x = draft.layer.inputs[0]
    assert x
    values = np.random.default_rng(0).integers(0, 100, np.array(x.shape))
    draft.layer.inputs[0] = constant(values, x.dtype, quantization=x.quantization)
    draft.layer.outputs[0].shape = x.shape


def _both(*changes: Change) -> Change:
    return lambda draft: [change(draft) for change in changes]


ANY_OPERATOR: Mapping[str, Change] = {
    "coarse scales": _all_scales(12),
    "fine scales": _all_scales(0.05),
    "scales that are powers of two": _powers_of_two,
    "a coarser output": _output(1.7),
    "a finer output": _output(0.6),
    "a shifted output": _output(1, 20),
    "a finer second input": _second_input,
    "int64 indices": _wide_indices,
    "indices at run time": _indices_at_run_time,
}
ACTIVATIONS = {
    f"{name} fused": _options(fused_activation_function=name) for name in ("RELU", "RELU6", "RELU_N1_TO_1", "TANH")
}
BY_OPERATOR: Mapping[str, Mapping[str, Change]] = {
    " ".join(PRODUCTS): {
        "a scale per channel": _weights(None, True),
        "int4 weights": _weights("int4", False),
        "int4 weights by channel": _weights("int4", True),
        "weights at run time": _weights_at_run_time,
        "constant weights": _weights(None, False),
    },
    " ".join(PRODUCTS[:-1]): {"an absent bias": _without_bias(True), "no bias": _without_bias(False)},
    "FULLY_CONNECTED SOFTMAX QUANTIZE CAST SHAPE ARG_MAX": {
        f"{dtype} output": _output_type(dtype) for dtype in ("int8", "uint8", "int16", "int32", "int64", "bool")
    },
    "FULLY_CONNECTED": {"kept axes": _operands((2, 3, 4), first=0, keep_num_dims=True)},
    "BATCH_MATMUL": {
        "broadcasting": _operands((3, 1, 3, 4), first=0),
        "a left adjoint": _operands((2, 4, 3), first=0, adj_x=True),
        "a right adjoint": _operands((2, 5, 3), first=0, adj_y=True),
    },
    "CONV_2D DEPTHWISE_CONV_2D": {
        "dilation": _options(dilation_h_factor=2),
        "strides": _options(stride_w=2, padding="VALID"),
    },
    "CONV_2D": {"groups": _operands((1, 4, 4, 4), first=0)},
    "DEPTHWISE_CONV_2D": {
        "a multiplier of 0": _options(depth_multiplier=0),
        "a multiplier of 2": _operands((1, 4, 4, 1), first=0, depth_multiplier=2),
    },
    POOLS: {"overhanging windows": _options(filter_height=3, stride_w=3)},
    BROADCASTING: {"broadcasting": _broadcast, "a scalar": _operands(())},
    "ADD SUB": {"powers of two and broadcasting": _both(_powers_of_two, _broadcast)},
    REDUCTIONS: {"kept axes": _operands([0, -1], keep_dims=True), "an image": _operands((1, 3, 3, 4), [1, 2], first=0)},
    "ARG_MAX ARG_MIN CUMSUM EXPAND_DIMS": {"a negative axis": _operands(-1)},
    "CONCATENATION PACK GATHER": {"a negative axis": _options(axis=-1)},
    "CUMSUM": {"reversed and exclusive": _options(exclusive=True, reverse=True)},
    "DEQUANTIZE QUANTIZE": {"a scale per channel": _channel_scales},
    "DEQUANTIZE": {"a constant": _constant_input, "a constant by channel": _both(_channel_scales, _constant_input)},
    "LOGISTIC TANH": {"very coarse scales": _all_scales(2e5)},
    "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM": {
        "no activation": _options(fused_activation_function="NONE")
    },
    "BIDIRECTIONAL_SEQUENCE_LSTM": {"batch first": _operands((2, 3, 4), first=0, time_major=False)},
    "GATHER": {"batch axes": _operands([[1, 0], [2, 1]], axis=1, batch_dims=1)},
    "GELU": {"approximated": _options(approximate=True)},
    "LEAKY_RELU": {"a steep slope": _options(alpha=1.5)},
    "MIRROR_PAD": {"symmetric": _options(mode="SYMMETRIC")},
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": {
        "aligned corners": _options(align_corners=True),
        "half pixels": _options(half_pixel_centers=True),
    },
    "REVERSE_V2": {
        "adjacent axes": _operands([1, 2]),
        "axes apart": _operands([0, 2]),
        "a negative axis": _operands([-1]),
    },
    "SOFTMAX": {"a beta": _options(beta=0.5), "a full int16 output": _full_int16},
    "STRIDED_SLICE": {
        "fewer bounds than axes": _operands([1], [2], [1]),
        "backwards": _operands([-1] * 3, [0] * 3, [-1] * 3, end_mask=5),
        "a dropped axis": _operands([1] * 3, [2] * 3, [1] * 3, shrink_axis_mask=2),
        "a new axis": _options(new_axis_mask=1),
        "an ellipsis": _operands([0, 1], [0, 3], [1, 1], ellipsis_mask=1),
        "lengths": _operands([1] * 3, [1] * 3, [1] * 3, offset=True),
    },
    "TRANSPOSE": {"a negative permutation": _operands([0, -1, -2])},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {
        "a cell clip": _options(cell_clip=0.2),
        "time first": _operands((3, 2, 4), first=0, time_major=True),
    },
}


def _has_activation(operator: str) -> bool:
    return bool(table := table_of(operator)) and "fused_activation_function" in fields_of(table)


def _form(operator: str, label: str, sample: Sample, change: Change | None = None) -> Form:
    graph = as_graph(example(operator, sample))
    for layer in graph.operations:
        layer.version = min(VERSIONS[layer.operator])
    draft = Draft(next((layer for layer in graph.operations if layer.operator == operator), graph.operations[-1]))
    _usual_output(draft.layer)
    if change:
        change(draft)
    outputs = dict(graph.outputs)
    if operator in ("DEQUANTIZE", "DENSIFY") and (out := draft.layer.outputs[0]).shape:
        # These give weights, which XNNPACK cannot hand over as an output.
        weights = out if out.dtype == "float32" else op("DEQUANTIZE", out, dtype="float32", shape=out.shape)
        outputs = {"y": op("MUL", Tensor(out.shape), weights)}
    return Form(f"{operator} {label}", Graph(outputs, effects=graph.operations), draft.fixed)


def forms(operator: str) -> Iterator[Form]:
    """Many are alike, or are not valid."""
    changes = {**ANY_OPERATOR, **(ACTIVATIONS if _has_activation(operator) else {})}
    for names, more in BY_OPERATOR.items():
        changes |= more if operator in names.split() else {}
    for name, sample in SAMPLES.items():
        yield _form(operator, name, sample)
        for label, change in changes.items():
            yield _form(operator, f"{name}, {label}", sample, change)
        for label, parts in LSTM_VARIANTS.items() if "LSTM" in operator else ():
            yield _form(operator, f"{name}, {label}", dataclasses.replace(sample, lstm_parts=parts))
        for rank in 1, 4, 5, 6:
            ranked = dataclasses.replace(sample, shape=(2,) * rank)
            yield _form(operator, f"{name}, rank {rank}", ranked)
            if operator in BROADCASTING.split():
                yield _form(operator, f"{name}, rank {rank}, broadcasting", ranked, _broadcast)
