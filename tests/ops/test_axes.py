"""What an operator states of its axes is true of its NumPy reference.

Hoisting, padding a batch and splitting one trust these statements, so a false one gives wrong answers.
"""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from nnrun import formats, graph
from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.formats import tflite
from nnrun.formats.tflite import families
from nnrun.graph import Flattened, Layer, Operator, applies
from nnrun.graph.operand import tensor
from nnrun.ops import flex_views, lists, nnapi, ranks, reference
from nnrun.ops.base import operation, with_results
from nnrun.ops.composite import Composite
from nnrun.ops.quantization import DequantizeOutput
from nnrun.ops.windows import Windows
from nnrun.passes.affine_sums import AffineSum
from nnrun.runtime.analysis import Analysis
from tests.harness import assert_same_results, given, quantization, quantized
from tests.ops.every_operator import every_operator
from tests.ops.random_graphs import random_graph
from tools.builder import Quantization, Tensor, build, constant, custom_op, multi_op, op, signal, variable
from tools.builder.graph import Blocks
from tools.builder.images import convolution, pool
from tools.builder.layers import lstm_weights, random_weights, sequence_lstm, step_lstm
from tools.builder.loops import tensor_list
from tools.builder.quantized import byte_lstm, quantized_dense, quantized_weights
from tools.family_examples import examples as family_examples
from tools.family_examples import flex_model, random_numbers, stablehlo
from tools.family_examples.lists import EXAMPLES as LIST_EXAMPLES
from tools.operator_examples import Sample, example

SAMPLES = [
    Sample("float32"),
    Sample("float32", weight_type="int8"),
    Sample("int8", quantization(), "int8"),
    Sample("bool"),
]
COMPOSITES = {*families.table_of("mediapipe"), *families.table_of("volumes")}
MORE_INDICES = 3
LAYERS_STACKED = 3


def indices(*shape):
    return Tensor(shape, "int32")


def awkward_products():
    for adj_x in False, True:
        for adj_y in False, True:
            left = (2, 1, 4, 3) if adj_x else (2, 1, 3, 4)
            right = (3, 5, 4) if adj_y else (3, 4, 5)
            per_channel = quantized_weights(random_weights(*right), axis=-2 if adj_y else -1)
            for y in given(*right), given(*right[1:]), per_channel:
                yield op("BATCH_MATMUL", given(*left), y, adj_x=adj_x, adj_y=adj_y)
    yield op("BATCH_MATMUL", given(3, 4), given(2, 4, 5))
    two_bits = constant(np.ones((2, 32)), "int2", quantization=Quantization([0.5, 2], [0, 0]))
    spec = flexbuffers.Dumps({"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 0.5})
    yield op("FULLY_CONNECTED", given(3, 32), two_bits, None, quant_spec=list(spec))
    for weights in given(5, 4), quantized_weights(random_weights(5, 4), axis=0):
        yield op("FULLY_CONNECTED", given(2, 3, 4), weights, given(5), keep_num_dims=True)
        yield op("FULLY_CONNECTED", given(2, 6), weights, None)
    yield quantized_dense(quantized(3, 4), 5, per_channel=True)
    yield op(
        "FULLY_CONNECTED",
        given(3, 128),
        op("DEQUANTIZE", constant(random_weights(128, 128), "float16"), dtype="float32"),
        None,
    )
    for name in "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV":
        for x in given(2, 4, 3, 2), quantized(2, 4, 3, 2):
            yield convolution(name, x, 4, (2, 2), strides=(2, 1), weight_type="int8", per_channel=True)
    yield pool("AVERAGE_POOL_2D", given(2, 4, 3, 2), (3, 2), (2, 1), "VALID")
    weights = lstm_weights(4, 5)
    yield sequence_lstm(given(3, 2, 4), weights, time_major=True)
    yield step_lstm(given(2, 4), weights | {"output_state": variable(10), "cell_state": variable(1, 2, 5)})
    yield byte_lstm(quantized(2, 4), lstm_weights(4, 5, cifg=True, layer_norm=True, projection=3, projection_bias=True))


def awkward_elements():
    yield op("SUB", given(2, 1, 4), given(3, 1))
    yield op("MUL", given(), given(2, 3))
    yield op("ADD", quantized(3, 1), quantized(2, 1, 4), quantization=quantization())
    coarse, fine = (quantized(2, 3, dtype="int16", scale=scale) for scale in (2.0**-11, 2.0**-13))
    yield op("SUB", coarse, fine, quantization=coarse.quantization, pot_scale_int16=True)
    yield op("PRELU", quantized(2, 3, 4), quantized(3, 1), quantization=quantization())
    yield op("SELECT", given(3, dtype="bool"), given(3, 3), given(3, 3))
    yield op("SELECT_V2", given(3, dtype="bool"), given(3, 1), given(2, 1, 1))
    halves = Blocks(constant([[0.5, 0.25]] * 3), 2)
    yield op("DEQUANTIZE", Tensor((3, 4), "int8", blocks=halves), dtype="float32")
    for axis in range(3):
        per_channel = Quantization([0.01, 0.02, 0.05], [-3, 0, 7], axis)
        yield op("QUANTIZE", given(3, 3, 3), shape=(3, 3, 3), dtype="int8", quantization=per_channel)
        yield op("DEQUANTIZE", Tensor((3, 3, 3), "int8", per_channel), dtype="float32")


def awkward_axes():
    x = given(3, 4, 3)
    for axis in range(-3, 3):
        yield op("ARG_MIN", x, axis, dtype="int32", output_type="INT32")
        yield op("CONCATENATION", x, given(3, 4, 3), axis=axis)
        yield op("CUMSUM", x, axis, exclusive=True, reverse=True)
        yield op("EXPAND_DIMS", x, axis)
        yield op("GATHER", x, indices(2, 5), axis=axis)
        yield op("GATHER", x, indices(), axis=axis)
        yield op("ONE_HOT", indices(4, 5), 3, 1.0, 0.0, axis=axis, dtype="float32")
        yield op("PACK", x, given(3, 4, 3), axis=axis, values_count=2)
        yield op("REVERSE_V2", x, [axis])
        yield multi_op("SPLIT_V", x, [1, -1], axis, outputs=2, num_splits=2)
        yield multi_op("UNPACK", x, axis=axis, outputs=x.shape[axis], num=x.shape[axis])
    for axes in [-1], [1], [2, 0], [1, -2]:
        for keep_dims in False, True:
            yield op("SUM", x, axes, keep_dims=keep_dims)
            yield op("MEAN", quantized(3, 4, 3), axes, keep_dims=keep_dims, quantization=quantization())
    for axis, batch_dims in (1, 1), (-1, 1), (2, 2), (2, -1):
        yield op("GATHER", x, indices(3, 4, 2), axis=axis, batch_dims=batch_dims)
    yield op("REVERSE_SEQUENCE", x, indices(3), batch_dim=2, seq_dim=0)
    yield op("RFFT2D", given(2, 3, 4), [2, 8], dtype="complex64")


def awkward_signals():
    yield signal.spectrogram(given(20, 3), 6, 4)
    yield custom_op("FlexIFFT2D", given(2, 3, 4, dtype="complex64"))


def awkward_views():
    x = given(3, 4, 3)
    masks = "begin_mask", "end_mask", "shrink_axis_mask", "new_axis_mask", "ellipsis_mask"
    for mask in masks:
        for begin, strides in ([0, 0], [1, 1]), ([1, 0], [1, 2]), ([0, 0], [1, -1]):
            yield op("STRIDED_SLICE", x, begin, [3, 4], strides, **{"end_mask": 2, mask: 1})
    yield op("STRIDED_SLICE", x, [0, 0], [3, 2], [1, 1], offset=True)
    yield op("SLICE", x, [0, 1, 0], [3, 2, -1])
    yield op("SQUEEZE", given(3, 1, 1, 2), squeeze_dims=[-2])
    yield op("SQUEEZE", given(3, 1, 2))
    yield op("TRANSPOSE", x, [-1, 0, 1])
    yield op("BROADCAST_TO", given(3, 1), [2, 3, 4])
    yield op("DYNAMIC_UPDATE_SLICE", x, given(3, 2, 3), indices(3))
    yield op("PADV2", x, [[0, 0], [0, 2], [0, 0]], given())
    yield op("MIRROR_PAD", x, [[1, 0], [0, 0], [0, 0]])
    items = tensor_list("SetItem", tensor_list("FromTensor", x, [4, 3]), indices(), given(4, 3))
    yield [tensor_list("GetItem", items, indices(), [4, 3]), tensor_list("Stack", items, [4, 3])]
    yield tensor_list("Stack", tensor_list("SetItem", tensor_list("Reserve", [-1], 3), indices(), given(4, 3)), [-1])


def awkward_flex():
    for name in "Einsum abcd,cde->abe", "Einsum i...j,jk->k...i", "Roll", "BiasAdd channels first":
        yield flex_model("twins", name)[0]
    yield LIST_EXAMPLES["FlexTensorListSplit"]()
    yield tensor_list("Stack", custom_op("FlexIdentity", tensor_list("FromTensor", given(3, 4), [4]))[0], [4])


def specialised(model):
    network = formats.read(build(model))
    analysis = Analysis(network, network.graphs[0])
    return analysis.specialise(analysis.stored_shapes)


def only_in_nnapi(x):
    image = tensor("float32", (3, 4, 4, 4))
    weights = tensor("float32", (2, 2, 2, 4))
    return [
        (ranks.AtLeastOneAxis(), x),
        (ranks.SwapWithLast(0), x),
        (nnapi.ChannelShuffle(2, 1), x),
        (nnapi.RowResponse(1, 1.0, 0.5, 0.75), x),
        (nnapi.SqueezeListed(), tensor("float32", (3, 1, 2)), graph.constant([1])),
        (nnapi.GroupedConvolution(Windows(), groups=2), image, tensor("float32", (2, 2, 2, 2))),
        (nnapi.CroppedTransposedConvolution(Windows((2, 2)), ends=(1, -1)), image, weights),
    ]


@pytest.fixture(scope="module")
def operations():
    examples = [specialised(example(name, sample)) for name in tflite.OPERATORS for sample in SAMPLES]
    models = [*awkward_products(), *awkward_elements(), *awkward_axes(), *awkward_views(), *map(random_graph, range(8))]
    models += [make() for name, make in family_examples().items() if name in COMPOSITES]
    models += [make() for family in (random_numbers, stablehlo) for make in family.EXAMPLES.values()]
    others = list(map(specialised, [*models, *awkward_signals(), *awkward_flex()]))
    assert [model.refusals for model in others if model.refusals] == []
    nodes = [node for model in examples + others if not model.refusals for node in model.graph.operations]
    # Specialising rewrites these away, but splitting a batch follows them as the file has them.
    rewritten = lists.ListConversion | lists.GetItem | Composite
    nodes += [with_results(node) for model in others for node in model.visited if applies(node, rewritten)]
    x = tensor("float32", (3, 4, 2))
    for operator, *inputs in only_in_nnapi(x):
        nodes.append(with_results(operation(operator, inputs, [x], Layer(0, 0, "NNAPI"))))
    nodes.append(with_results(operation(flex_views.Same(), [x], [x], Layer(0, 0, "Flex"))))  # It is always dropped.
    stored = tensor("int8", x.shape, graph.Quantization((1.0,), (0,)))
    scaling = DequantizeOutput(graph.Quantization((1.0, 2.0), (0, 3), axis=2))  # Only a session adds this.
    nodes.append(with_results(operation(scaling, [stored], [x], Layer(0, 0, "scaling"))))
    bytes_sum = AffineSum(functions.add, Activation.NONE, (3, 5), (1, 2), 2)  # Only a pass makes this.
    nodes.append(with_results(operation(bytes_sum, [stored, stored.fresh()], [stored], Layer(0, 0, "ADD"))))
    return [node for node in nodes if not node.is_dynamic]


def by_name(kinds):
    return pytest.mark.parametrize("kind", sorted(kinds, key=str), ids=lambda kind: kind.__name__)


STATING = {kind for kind in every_operator() if kind.axes is not Operator.axes}


def drawn(x, rng):
    """A constant keeps its values, in another order, since they may be indices."""
    if x.data is not None:
        return x.holding(rng.permutation(x.data.ravel()).reshape(x.shape))
    if x.is_quantized:  # A root refuses what is not positive.
        values = rng.integers(x.zero_point + 1, np.iinfo(x.dtype).max, x.shape)
    elif x.dtype.kind in "fc":
        values = rng.uniform(-2, 2, x.shape)
    else:  # 1 and 2 serve as indices, lengths and divisors.
        values = rng.integers(2, size=x.shape) + (x.dtype != bool)
    return x.holding(np.asarray(values, x.dtype))


def with_values(inputs, rng):
    return [drawn(x, rng) if x.data is None else x for x in inputs]


def evaluated(node, inputs):
    return [x.value for x in reference.compute(node.with_inputs(inputs))]


def seen(array, position):
    """The array as the operator sees it, and the axis there."""
    return (array.reshape(-1, position.width), 0) if isinstance(position, Flattened) else (array, position)


def extent_of(array, position):
    array, axis = seen(array, position)
    return array.shape[axis]


def taken(array, position, picks):
    array, axis = seen(array, position)
    return array.take(picks, axis)


def picked(inputs, axis, slots, picks):
    inputs = list(inputs)
    for slot in slots:
        inputs[slot] = inputs[slot].holding(taken(inputs[slot].value, axis.inputs[slot], picks))
    if axis.sized_by:
        sizes = inputs[axis.sized_by.slot].value.copy()
        sizes[axis.sized_by.element] = len(picks)
        inputs[axis.sized_by.slot] = inputs[axis.sized_by.slot].holding(sizes)
    return inputs


def described(node, axis):
    return f"{node.operator} of {', '.join(map(str, node.inputs))}: {axis}"


def assert_parallel(node, axis, broadcasts, rng):
    inputs = with_values(node.inputs, rng)
    extent = extent_of(np.empty(node.output.shape), axis.outputs[0])
    extents = {slot: extent_of(inputs[slot].value, position) for slot, position in axis.inputs.items()}
    assert set(extents.values()) <= ({extent, 1} if broadcasts else {extent}), described(node, axis)
    slots = [slot for slot in extents if extents[slot] == extent]

    # The statement is for any extent, and an axis of 1 has no permutation to show.
    count = extent + MORE_INDICES
    inputs = picked(inputs, axis, slots, np.arange(count) % extent)
    for slot in slots:
        if node.inputs[slot].data is None:
            inputs[slot] = drawn(inputs[slot].fresh(), rng)
    whole = evaluated(node, inputs)
    for picks in rng.permutation(count), rng.permutation(count)[:extent], [count - 1]:
        actual = evaluated(node, picked(inputs, axis, slots, picks))
        actual = [seen(y, position)[0] for y, position in zip(actual, axis.outputs, strict=True)]
        expected = [taken(y, position, picks) for y, position in zip(whole, axis.outputs, strict=True)]
        assert_same_results([actual], [expected], described(node, axis))

    if broadcasts and (len(slots) > 1 or axis.sized_by):
        for slot in slots:
            repeated = picked(inputs, axis, [slot], [0] * count)
            single = list(repeated)
            single[slot] = inputs[slot].holding(taken(inputs[slot].value, axis.inputs[slot], [0]))
            assert_same_results([evaluated(node, single)], [evaluated(node, repeated)], described(node, axis))


def assert_stacks(node, axes, slots, rng):
    inputs = with_values(node.inputs, rng)
    layers = [
        [drawn(node.inputs[slot], rng) if slot in slots else x for slot, x in enumerate(inputs)]
        for _ in range(LAYERS_STACKED)
    ]
    for slot in slots:
        rank = node.output.rank if axes.broadcasts else 0
        values = [np.array(layer[slot].value, ndmin=rank) for layer in layers]
        inputs[slot] = inputs[slot].holding(np.stack(values, axes.stacked.inputs[slot]))
    separate = zip(*(evaluated(node, layer) for layer in layers), strict=True)
    expected = list(map(np.stack, separate, axes.stacked.outputs))
    assert_same_results([evaluated(node, inputs)], [expected], described(node, axes.stacked))


@by_name(kind for kind in STATING if "axes" in vars(kind))
def test_picking_along_a_parallel_axis_picks_the_same_of_the_outputs(operations, kind):
    rng = np.random.default_rng(0)
    statements = [(node, node.operator.axes(node)) for node in operations if type(node.operator).axes is kind.axes]
    assert any(axes.parallel for _, axes in statements), "No example reaches this statement."
    for node, axes in statements:
        for axis in axes.parallel:
            assert_parallel(node, axis, axes.broadcasts, rng)


def test_stacked_inputs_give_stacked_outputs(operations):
    rng = np.random.default_rng(0)
    statements = [(node, axes) for node in operations if (axes := node.operator.axes(node)).stacked]
    assert statements
    for node, axes in statements:
        every = tuple(axes.stacked.inputs)
        for slots in sorted({every, *zip(every, strict=True)}):
            assert_stacks(node, axes, slots, rng)


def test_every_operator_that_inherits_a_statement_has_an_example(operations):
    reached = {kind for node in operations for kind in type(node.operator).__mro__}
    assert STATING - reached == set()
