"""The type that the Signal operators and StableHLO's generators need."""

import numpy as np
import pytest

import nnrun
from tests.harness import assert_agrees, given, run_litert
from tools.builder import build, constant, op


def test_uint64_is_moved_and_cast():
    x = given(2, 3, dtype="uint64")
    values = np.array([[0, 1, 2**32 + 5], [2**63, 2**64 - 1, 7]], np.uint64)
    model = [op("TRANSPOSE", x, [1, 0]), op("CAST", x, dtype="float32"), op("CAST", x, dtype="int32")]
    expected = [values.T, values.astype(np.float32), values.astype(np.int32)]
    assert_agrees(model, oracle=lambda _: expected, calls=[[values]])


@pytest.mark.parametrize("small", [1, 1.0, np.int64(1)], ids=repr)
def test_a_list_reaches_uint64_exactly(small):
    content = build(op("RESHAPE", given(1, 3, dtype="uint64"), constant([3], "int32"), dtype="uint64"))
    values = [[2**63 + 1, 2**64 - 1, small]]
    ((expected,),) = run_litert(content, [[np.array(values, np.uint64)]])
    (actual,) = nnrun.load(content, backend="reference").run(values).values()
    assert actual.tolist() == expected.tolist() == [2**63 + 1, 2**64 - 1, 1]
    for wrong in -1, 0.5, np.nan:
        with pytest.raises(nnrun.InputError, match="cannot hold"):
            nnrun.load(content, backend="reference").run([[2**63 + 1, wrong, small]])


def test_floats_saturate_in_uint64():
    values = np.array([-3, 2.7, 2**63, 1e30], np.float32)
    expected = np.array([0, 2, 2**63, 2**64 - 1], np.uint64)
    assert_agrees(op("CAST", given(4), dtype="uint64"), oracle=lambda _: [expected], calls=[[values]])
