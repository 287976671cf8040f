"""Invalid operands get a reason and an error, and never reach a kernel."""

import numpy as np
import pytest

import nnrun
from tests.harness import BACKENDS, assert_refused, cases, given, quantization, quantized
from tools.builder import Quantization, Tensor, build, custom_op, flex_options, multi_op, op, variable
from tools.builder.layers import basic_lstm, lstm_weights, random_weights, sequence_lstm, step_lstm
from tools.builder.loops import tensor_list

WEIGHTS = lstm_weights(4, 5)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("shape", [(2, 4), (2, 2, 3, 4), (1, 2, 3, 4)], ids=str)
def test_sequence_input_whose_rank_is_not_3(time_major, shape):
    assert_refused(sequence_lstm(given(*shape), WEIGHTS, time_major=time_major), "rank of its input .* must be 3")


@pytest.mark.parametrize(("layer", "shape"), [(step_lstm, (2, 4)), (sequence_lstm, (2, 3, 4))])
@cases(
    wrong_input_depth=(lstm_weights(3, 5), r"input gate's weights is \[5,3\]"),
    one_gate_too_narrow=(WEIGHTS | {"input_to_cell": random_weights(4, 4)}, r"candidate gate's weights is \[4,4\]"),
    wrong_recurrent_width=(
        WEIGHTS | {"recurrent_to_forget": random_weights(5, 6)},
        "forget gate's recurrent weights is",
    ),
    short_bias=(WEIGHTS | {"output_bias": random_weights(4)}, r"output gate's bias is \[4\]"),
    missing_gate=(WEIGHTS | {"input_to_forget": None}, "forget gate lacks its weights"),
    missing_bias=(WEIGHTS | {"cell_bias": None}, "candidate gate lacks its bias"),
    cifg_with_recurrent_weights=(
        WEIGHTS | {"input_to_input": None, "input_bias": None},
        "input gate lacks its weights",
    ),
    cifg_with_input_weights=(WEIGHTS | {"recurrent_to_input": None}, "input gate lacks its recurrent weights"),
    one_peephole=(WEIGHTS | {"cell_to_output": random_weights(5)}, "output gate is at odds .* peephole"),
    short_peephole=(
        lstm_weights(4, 5, peepholes=True) | {"cell_to_forget": random_weights(4)},
        r"forget gate's peephole is \[4\]",
    ),
    projection_bias_alone=(lstm_weights(4, 5, projection_bias=True), "projection bias but no projection"),
    wrong_projection_depth=(
        lstm_weights(4, 5, projection=3) | {"projection": random_weights(3, 4)},
        r"projection is \[3,4\]",
    ),
    partial_layer_norm=(lstm_weights(4, 5, layer_norm=True) | {"cell_norm": None}, "candidate gate lacks its norm"),
    small_output_state=(WEIGHTS | {"output_state": variable(1, 5)}, r"hidden state is \[1,5\]"),
    small_cell_state=(WEIGHTS | {"cell_state": variable(2, 4)}, r"cell state is \[2,4\]"),
    integer_weights=(WEIGHTS | {"input_to_cell": np.ones((5, 4), np.int32)}, "mixes float32 and int32"),
)
def test_lstm_operands(layer, shape, case):
    weights, reason = case
    assert_refused(layer(given(*shape), weights), reason)


@cases(
    negative_cell_clip=(sequence_lstm(given(2, 3, 4), WEIGHTS, cell_clip=-1.0), "clip is negative"),
    negative_projection_clip=(
        step_lstm(given(2, 4), lstm_weights(4, 5, projection=3), proj_clip=-1.0),
        "clip is negative",
    ),
    too_few_operands=(
        op("LSTM", given(2, 4), random_weights(5, 4), fused_activation_function="TANH"),
        "2 inputs but takes 20 or 24",
    ),
    basic_state_of_another_batch=(
        basic_lstm(given(2, 4), variable(3, 5), variable(3, 5))[:2],
        r"hidden state is \[3,5\]",
    ),
    basic_states_differ=(basic_lstm(given(2, 4), variable(2, 6), variable(2, 5))[:2], r"hidden state is \[2,6\]"),
)
def test_lstm_forms(case):
    assert_refused(*case)


@cases(
    wrong_depth=(
        op("FULLY_CONNECTED", given(2, 5), random_weights(3, 4), None),
        r"\[2,5\] does not consist of rows of 4",
    ),
    kept_axis_is_not_depth=(
        op("FULLY_CONNECTED", given(2, 8), random_weights(3, 4), keep_num_dims=True),
        r"\[2,8\] does not consist of rows of 4",
    ),
    wrong_bias=(op("FULLY_CONNECTED", given(2, 4), random_weights(3, 4), random_weights(4)), "4 elements for 3 units"),
    vector_weights=(op("FULLY_CONNECTED", given(2, 4), random_weights(4), None), "rank of its weights .* must be 2"),
    inner_sizes_differ=(op("BATCH_MATMUL", given(2, 3), given(4, 5)), "3 columns by one of 4 rows"),
    inner_sizes_differ_by_adjoint=(
        op("BATCH_MATMUL", given(2, 3), given(3, 5), adj_y=True),
        "3 columns by one of 5 rows",
    ),
    batches_differ=(op("BATCH_MATMUL", given(2, 3, 4), given(3, 4, 5)), r"\[2\] and \[3\] do not broadcast"),
    vector_operand=(op("BATCH_MATMUL", given(4), given(4, 5)), "rank of its left operand .* is 1"),
)
def test_matrix_products(case):
    assert_refused(*case)


@cases(
    no_broadcast=(op("ADD", given(2, 3), given(2, 4)), r"\[2,3\] and \[2,4\] do not broadcast"),
    mixed_types=(op("MUL", given(3), given(3, dtype="int32")), "mixes float32 and int32"),
    one_operand_of_two=(op("SUB", given(3)), "has 1 inputs? but takes 2"),
    concatenation_shapes=(op("CONCATENATION", given(2, 3), given(3, 3), axis=1), "do not join on axis 1"),
    concatenation_axis=(op("CONCATENATION", given(2, 3), given(2, 3), axis=2), "axis 2 does not exist"),
    gather_axis=(op("GATHER", given(2, 3), [0], axis=2), "axis 2 does not exist"),
    gather_float_indices=(op("GATHER", given(2, 3), [0.0]), "indices .*float32; nnrun takes int32"),
    gather_constant_index=(op("GATHER", given(2, 3), [2]), "index 2 is out of range"),
    gather_batches=(op("GATHER", given(2, 3), [[0], [1], [2]], axis=1, batch_dims=1), "do not share 1 batch ax"),
    mean_axis=(op("MEAN", given(2, 3), [2]), "axis 2 does not exist"),
    pack_shapes=(op("PACK", given(2), given(3), values_count=2), r"inputs is \[3\], but must be \[2\]"),
    reshape_size=(op("RESHAPE", given(2, 3), [4, 2]), r"\[2,3\] do not fill the new shape \[4,2\]"),
    reshape_two_inferred_axes=(op("RESHAPE", given(2, 3), [-1, -1]), "more than one size open"),
    reshape_two_inferred_axes_of_nothing=(op("RESHAPE", given(0, 6), [0, -1, -1]), "more than one size open"),
    too_many_lengths=(op("STRIDED_SLICE", given(4), [0, 0], [1, 1], [1, 1], offset=True), "too many indices"),
    reverse_axis=(op("REVERSE_V2", given(2, 3), [2]), "axis 2 does not exist"),
    uneven_split=(multi_op("SPLIT", 1, given(2, 5), num_splits=2, outputs=2), "does not split into 2 equal parts"),
    zero_stride=(op("STRIDED_SLICE", given(4), [0], [4], [0]), "strides is 0"),
    transpose_repeats_an_axis=(op("TRANSPOSE", given(2, 3), [0, 0]), r"\[0,0\] does not name each of 2 axes"),
    transpose_rank=(op("TRANSPOSE", given(2, 3), [0, 2, 1]), "does not name each of 2 axes"),
    unpack_count=(multi_op("UNPACK", given(3, 2), num=2, outputs=2), "does not unpack into 2 outputs"),
)
def test_other_operators(case):
    assert_refused(*case)


@cases(length=("Length",), stack=("Stack", [2]), item=("GetItem", 0, [2]))
def test_a_list_gives_no_strings(case):
    name, *operands = case
    model = custom_op(
        f"FlexTensorList{name}", tensor_list("Reserve", [2], 3), *operands, outputs=[Tensor(dtype="string")]
    )
    assert_refused(model, "its output is string")


def test_a_tensor_with_an_unusable_scale():
    x = quantized(2, 2)
    x.quantization = Quantization(-1.0)
    assert_refused(op("BATCH_MATMUL", x, quantized(2, 2), quantization=quantization()), "scale that is negative")


@cases(
    custom=(custom_op("Mystery", given(3)), "is a custom operator"),
    flex=(
        custom_op("FlexBesselI0", given(3), options=flex_options("BesselI0", T="float32")),
        "TensorFlow's own BesselI0",
    ),
)
def test_unknown_operators(case):
    assert_refused(*case)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("index", [-1, 5, 2**31 - 1])
def test_gather_index_out_of_range_at_run_time(backend, index):
    model = nnrun.load(build(op("GATHER", random_weights(5, 3), given(2, dtype="int32"))), backend=backend)
    with pytest.raises(nnrun.RunError, match=rf"index {index} at position \[1\] is out of range"):
        model.run(np.int32([0, index]))
