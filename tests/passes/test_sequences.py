"""The ways in which converters read and write rows become single operations."""

from tests.harness import cases, given, quantized
from tests.loops.common import add, gather
from tests.passes.common import optimised, outline, specialised
from tools.builder import keras, loops, op


def spliced(head_start=0, offset=0, skipped=1, tail_length=-1, columns=-1, other_buffer=None, row=None, axis=0):
    """By default buffer[:i], a row and buffer[i+1:], joined."""
    buffer = given(4, 2)
    i = add(given(1, dtype="int32"), offset)
    head = op("SLICE", buffer, [head_start, 0], op("CONCATENATION", i, [columns]))
    tail = op("SLICE", other_buffer or buffer, op("CONCATENATION", add(i, skipped), [0]), [tail_length, columns])
    return op("CONCATENATION", head, row or given(1, 2), tail, axis=axis)


@cases(to_the_end=spliced(), by_extent=spliced(columns=2))
def test_slices_joined_around_a_row_become_a_write(case):
    graph = optimised(case)
    assert outline(graph) == ["Reshape", "SetItem"]
    assert graph.outputs[0].shape == (4, 2)


def test_the_write_keeps_an_offset_in_its_index():
    graph = optimised(spliced(offset=2))
    assert outline(graph) == ["Reshape", "add", "SetItem"]
    assert graph.operations[1].inputs[1].data == 2


@cases(
    inserts=spliced(skipped=0),
    skips_two_rows=spliced(skipped=2),
    drops_the_first_row=spliced(head_start=1),
    drops_the_last_rows=spliced(tail_length=1),
    drops_a_column=spliced(columns=1, row=given(1, 1)),
    along_the_columns=spliced(axis=1),
    two_buffers=spliced(other_buffer=given(4, 2)),
)
def test_other_slices_are_joined_as_written(case):
    assert outline(optimised(case))[-2:] == ["Slice", "Concatenate"]


def test_a_row_that_must_be_requantized_is_joined_as_written():
    model = keras.write_row(quantized(4, 2), given(dtype="int32"), quantized(2, scale=0.5), rank=2)
    assert outline(optimised(model))[-1] == "Concatenate"


def test_a_row_of_another_batch_size_is_refused():
    model = keras.write_row(given(4, 1, 2), given(dtype="int32"), given(3, 2), rank=3)
    (reason,) = specialised(model).refusals.values()
    assert "the batch size is probably baked into the model" in reason


@cases(
    one_row=((1, 2), ["Slice", "Reshape", "clip", "SetItem"]),
    two_rows=((2, 2), ["UpdateSlice"]),
    part_of_a_row=((1, 1), ["UpdateSlice"]),
)
def test_only_an_update_of_one_whole_row_becomes_a_write(case):
    shape, expected = case
    model = op("DYNAMIC_UPDATE_SLICE", given(4, 2), given(*shape), given(2, dtype="int32"))
    assert outline(optimised(model)) == expected


@cases(
    evenly_spaced=([0, 2], ["StridedSlice"]),
    backwards=([3, 2, 1, 0], ["StridedSlice"]),
    every_row=([0, 1, 2, 3], []),
    uneven=([0, 1, 3], ["Gather"]),
    repeated=([1, 1], ["Gather"]),
    from_data=(given(2, dtype="int32"), ["Gather"]),
)
def test_only_a_gather_of_evenly_spaced_rows_becomes_a_slice(case):
    indices, expected = case
    assert outline(optimised(gather(given(4, 2), indices))) == expected


def test_the_first_write_to_a_blank_list_goes_into_zeros():
    items = loops.tensor_list("SetItem", loops.tensor_list("Reserve", [-1], 4), given(dtype="int32"), given(2))
    (write,) = optimised(loops.tensor_list("Stack", items, [2])).operations
    assert write.inputs[0].data.tolist() == [[0, 0]] * 4


@cases(
    slices=("slices", ["ExpandDims", "Reshape", "SetItem"]),
    old_slices=("old_slices", ["ExpandDims", "Reshape", "SetItem"]),
    update_slice=("update_slice", ["ExpandDims", "Reshape", "SetItem"]),
    flex=("flex", ["SetItem"]),
    flex_inputs=("flex_inputs", ["SetItem"]),
)
def test_every_converters_recurrent_layer_becomes_a_scan_after_one_input_product(case):
    form, write = case
    output, _ = keras.keras_layer(given(2, 5, 3), keras.simple_cell(3, 4), form)
    scan = ("Scan", ["FullyConnected", "add tanh", *write])
    assert outline(optimised(output)) == ["Transpose", "Reshape", "FullyConnected", "Reshape", scan, "Transpose"]
