"""The rarer tensor-list operators, against what they mean for a list of arrays."""

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, assert_run_error, cases, given
from tools.builder import Tensor, custom_op, op
from tools.builder.loops import for_loop, tensor_list
from tools.family_examples.lists import empty_list, list_op

NO_LENGTHS = np.empty(0, np.int64)


def listed(*shape):
    return tensor_list("FromTensor", given(*shape), -1)


def stacked(operator, *operands, item_shape=-1, dtype="float32"):
    return list_op("Stack", tensor_list(operator, *operands), item_shape, gives=dtype)[0]


def placed(length, indices, rows, old=()):
    out = np.zeros((length, *rows.shape[1:]), rows.dtype)
    for index, row in [*enumerate(old), *zip(indices, rows, strict=True)]:
        out[index] = row
    return [out]


def popped(items):
    rest, item = list_op("PopBack", items, -1, gives="variant float32")
    return [tensor_list("Stack", rest, -1), item]


def through_identity(items):
    return custom_op("FlexIdentity", items, outputs=[Tensor(dtype="variant")])[0]


@cases(
    concatenate=(
        list_op("ConcatV2", listed(3, 2, 4), [-1, 4], NO_LENGTHS, gives="float32 int64"),
        lambda x: [np.concatenate(x), np.array([2, 2, 2])],
    ),
    concatenate_vectors=(
        list_op("Concat", listed(2, 5), gives="float32 int64"),
        lambda x: [x.ravel(), np.array([5, 5])],
    ),
    gather=(list_op("Gather", listed(4, 3), [3, 0, 0], -1, gives="float32"), lambda x: [x[[3, 0, 0]]]),
    gather_by_data=(
        list_op("Gather", listed(4, 3), given(6, low=0, high=4, dtype="int32"), -1, gives="float32"),
        lambda x, indices: [x[indices]],
    ),
    scatter=(stacked("Scatter", given(2, 3), [3, 1], -1), lambda x: placed(4, [3, 1], x)),
    scatter_open_length=(stacked("ScatterV2", given(2, 3), [3, 1], -1, -1), lambda x: placed(4, [3, 1], x)),
    scatter_by_data=(
        stacked("ScatterV2", given(4, 3), given(4, low=0, high=5, dtype="int32"), -1, 6),
        lambda x, indices: placed(6, indices, x),
    ),
    scatter_float16=(
        stacked("Scatter", given(2, 3, dtype="float16"), [2, 0], -1, dtype="float16"),
        lambda x: placed(3, [2, 0], x),
    ),
    scatter_into=(
        stacked("ScatterIntoExistingList", listed(4, 3), given(2, 3), [2, 0]),
        lambda old, x: placed(4, [2, 0], x, old),
    ),
    scatter_into_blank=(
        stacked("ScatterIntoExistingList", tensor_list("Reserve", -1, 2), given(2, 3), [4, 0]),
        lambda x: placed(5, [4, 0], x),
    ),
    split=(stacked("Split", given(6, 2), -1, np.array([2, 2, 2])), lambda x: [x.reshape(3, 2, 2)]),
    push=(stacked("PushBack", listed(2, 3), given(3)), lambda x, item: [np.vstack([x, item])]),
    push_first=(stacked("PushBack", empty_list(), given(3)), lambda item: [item[None]]),
    pop=(popped(listed(3, 2)), lambda x: [x[:2], x[2]]),
    identity=(tensor_list("Stack", through_identity(listed(3, 2)), -1), lambda x: [x]),
    item_shape=(list_op("ElementShape", listed(3, 2, 4), gives="int32"), lambda x: [np.int32([2, 4])]),
    shorten=(stacked("Resize", listed(4, 3), 1), lambda x: [x[:1]]),
    lengthen=(stacked("Resize", listed(2, 3), 4), lambda x: placed(4, [0, 1], x)),
    scatter_beyond_the_end=(
        stacked("ScatterIntoExistingList", listed(2, 3), given(1, 3), [3]),
        lambda old, x: placed(4, [3], x, old),
    ),
    resize_blank=(stacked("Resize", empty_list(), 2, item_shape=[3]), lambda: [np.zeros((2, 3), np.float32)]),
)
def test_on_kernels(case):
    assert_agrees(case[0], oracle=case[1])


def pushed_in_a_loop():
    def body(_, items, x):
        return [tensor_list("PushBack", items, x), op("ADD", x, x)]

    return tensor_list("Stack", for_loop(3, body, empty_list(), given(2))[0], -1)


@cases(
    length_from_data=(
        stacked("Scatter", given(2, 3), given(2, low=0, high=9, dtype="int32"), -1),
        lambda x, indices: placed(indices.max() + 1, indices, x),
    ),
    push_in_a_loop=(pushed_in_a_loop(), lambda x: [np.stack([x, 2 * x, 4 * x])]),
)
def test_lengths_that_only_a_run_can_tell(case):
    assert_agrees(case[0], oracle=case[1], fallback=True)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (stacked("Split", given(5, 2), -1, np.array([2, 3])), "items of one shape"),
        (stacked("Split", given(5, 2), -1, np.array([2, 2])), "do not add up"),
        (stacked("Resize", listed(2, 3), -1), "its length is -1"),
        (stacked("Resize", listed(2, 3), 2**31 - 1), "limit"),
        (stacked("PushBack", listed(2, 3), given(4)), "do not join"),
        (stacked("ScatterV2", given(1, 3), [4], -1, 4), "index 4 is out of range"),
        (popped(empty_list()), "the axis is empty"),
        (list_op("ElementShape", empty_list(), gives="int32"), "no item yet"),
        (list_op("Gather", given(3), [0], -1, gives="float32"), "not a tensor list"),
    ],
)
def test_refusals(model, reason):
    assert_refused(model, reason)


def test_an_index_from_data_is_checked():
    model = stacked("ScatterV2", given(1, 3), given(1, dtype="int32"), -1, 4)
    assert_run_error(model, [np.ones((1, 3), np.float32), np.int32([4])], "index 4 is out of range")


def test_a_list_that_is_declared_as_numbers_is_refused():
    items = tensor_list("Reserve", [2], 3)
    items.dtype = "int8"
    assert_refused(op("ADD", items, np.int8(1)), "its output is not a tensor list")
