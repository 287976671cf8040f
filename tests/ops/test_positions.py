"""Operators that find positions, or that read and write at them."""

import numpy as np
import pytest

import nnrun
from nnrun.ops.searching import Unique
from tests.harness import BACKENDS, assert_agrees, assert_refused, cases, given, quantization, quantized
from tools.builder import Tensor, build, multi_op, op


def indices(*shape, below, low=0, dtype="int32"):
    return given(*shape, dtype=dtype, low=low, high=below)


def arg(operator, x, axis, dtype="int32"):
    return op(operator, x, axis, dtype=dtype, output_type=dtype)


def with_indices(operator, x, *operands, **options):
    outputs = [Tensor(None, x.dtype, x.quantization), Tensor(dtype="int32")]
    return multi_op(operator, x, *operands, outputs=outputs, **options)


def segments(kind, numbers, count=5):
    return op(f"UNSORTED_SEGMENT_{kind}", given(*numbers.shape, 3), numbers, count)


def sparse_to_dense(positions, shape, values):
    return op("SPARSE_TO_DENSE", positions, shape, values, 0.5, dtype="float32")


@cases(
    arg_max=arg("ARG_MAX", given(2, 3, 19), -1),
    arg_min=arg("ARG_MIN", given(2, 9, 3), [1], "int64"),
    arg_max_with_ties=arg("ARG_MAX", quantized(3, 999), 1),
    top_k=with_indices("TOPK_V2", given(2, 3, 99), 7),
    top_k_with_ties=with_indices("TOPK_V2", quantized(2, 999), 40),
    whole_sort=with_indices("TOPK_V2", given(19), 19),
    top_none=with_indices("TOPK_V2", given(2, 3), 0),
    one_hot=op("ONE_HOT", indices(2, 9, low=-1, below=6), 5, 2.0, given(), axis=-1, dtype="float32"),
    one_hot_first=op("ONE_HOT", indices(9, below=4, dtype="int64"), 4, 1, 0, axis=0, dtype="int32"),
    gather_rows=op("GATHER_ND", given(4, 5), indices(2, 3, 1, below=4)),
    gather_elements=op("GATHER_ND", quantized(3, 4, 5), indices(7, 3, below=3), quantization=quantization()),
    gather_one=op("GATHER_ND", given(3, 4, 5), np.int64([2, 3])),
    scatter_rows=op("SCATTER_ND", indices(9, 1, below=4), given(9, 3), [4, 3]),
    scatter_elements=op("SCATTER_ND", indices(2, 9, 2, below=3), given(2, 9), [3, 4]),
    sparse_to_dense=sparse_to_dense(indices(9, 2, below=3), [3, 4], given(9)),
    sparse_to_dense_of_one_value=sparse_to_dense(indices(3, below=9), [9], given()),
    segment_sum=op("SEGMENT_SUM", given(5, 3), [0, 0, 1, 2, 2]),
    unsorted_segments=[segments(kind, indices(2, 3, low=-1, below=5)) for kind in ("SUM", "PROD", "MAX", "MIN")],
    reverse_sequence=op("REVERSE_SEQUENCE", given(4, 5, 3), indices(4, below=6), batch_dim=0, seq_dim=1),
    reverse_inner_sequence=op("REVERSE_SEQUENCE", given(5, 2, 4), indices(4, below=6), batch_dim=2, seq_dim=0),
    matrix_diag=op("MATRIX_DIAG", given(2, 3)),
    matrix_set_diag=op("MATRIX_SET_DIAG", given(2, 3, 4), given(2, 3)),
    constant_where=op("WHERE", [[True, False], [True, True]], dtype="int64"),
)
def test_native(case):
    assert_agrees(case)


@cases(
    where=op("WHERE", indices(3, 4, below=2, dtype="bool"), dtype="int64"),
    masking=op("GATHER_ND", given(9, 2), op("WHERE", indices(9, below=2), dtype="int64")),
    unique=with_indices("UNIQUE", indices(19, below=7), idx_out_type="int32"),
    top_k=with_indices("TOPK_V2", given(9), indices(below=9)),
)
def test_shapes_from_data(case):
    assert_agrees(case, fallback=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_operator_that_is_sized_by_its_data_runs_once_in_a_call(backend, monkeypatch):
    model = nnrun.load(build(with_indices("UNIQUE", indices(4, below=9), idx_out_type="int32")), backend=backend)
    runs = []
    evaluate = Unique.evaluate
    model.run(np.int32([1, 1, 1, 1]))
    monkeypatch.setattr(Unique, "evaluate", lambda *arguments: runs.append(arguments) or evaluate(*arguments))
    distinct, positions = model.run(np.int32([7, 2, 7, 5])).values()
    assert distinct.tolist() == [7, 2, 5]
    assert positions.tolist() == [0, 1, 0, 2]
    assert len(runs) == 1


def test_segments_from_data():
    calls = [[np.float32([1, 2, 4]), np.int32(numbers)] for numbers in ([0, 0, 1], [0, 1, 2])]
    assert_agrees(op("SEGMENT_SUM", given(3), indices(3, below=3)), calls=calls, fallback=True)


def test_ranking_with_nan():
    x = given(2, 4)
    rows = np.float32([[1, np.nan, 3, -np.inf], [np.nan, 2, np.nan, 5]])
    assert_agrees([arg("ARG_MAX", x, 1), arg("ARG_MIN", x, 1), *with_indices("TOPK_V2", x, 4)], calls=[[rows]])


@pytest.mark.parametrize("backend", BACKENDS)
@cases(
    gather=(op("GATHER_ND", np.ones((3, 4), "f"), indices(1, 2, below=3)), [[0, 4]]),
    gather_negative=(op("GATHER_ND", np.ones((3, 4), "f"), indices(1, 2, below=3)), [[1, -1]]),
    scatter=(op("SCATTER_ND", indices(1, 2, below=3), [1.0], [3, 4]), [[3, 0]]),
    sparse_to_dense=(sparse_to_dense(indices(2, below=3), [3], 1.0), [0, -1]),
    segments=(op("UNSORTED_SEGMENT_SUM", [1.0, 2.0], indices(2, below=3), 3), [-1, 3]),
    length=(op("REVERSE_SEQUENCE", np.ones((1, 4), "f"), indices(1, below=3), seq_dim=1), [5]),
)
def test_index_out_of_range_at_run_time(case, backend):
    model, wrong = case
    with pytest.raises(nnrun.NnrunError, match="out of range"):
        nnrun.load(build(model), backend=backend).run(np.int32(wrong))


@cases(
    arg_max_axis=(arg("ARG_MAX", given(3), 1), "axis 1 does not exist"),
    arg_max_of_nothing=(arg("ARG_MAX", given(2, 0), 1), "axis is empty"),
    top_too_many=(with_indices("TOPK_V2", given(3), 4), "cannot take 4 elements"),
    negative_depth=(op("ONE_HOT", indices(3, below=2), -1, 1, 0), r"impossible shape \[-1,3\]"),
    gather_too_deep=(op("GATHER_ND", given(3), [[0, 0]]), r"indices int32\[1,2\] do not fit"),
    gather_constant_index=(op("GATHER_ND", given(3), [[3]]), "index 3 is out of range"),
    scatter_values=(op("SCATTER_ND", [[0]], given(2), [3]), r"values is \[2\], but must be \[1\]"),
    scatter_negative_size=(op("SCATTER_ND", [[0]], given(1), [-3]), r"impossible shape \[-3\]"),
    scatter_constant_index=(op("SCATTER_ND", [[3]], given(1), [3]), "index 3 is out of range"),
    sparse_values=(sparse_to_dense([0, 1], [3], given(3)), "does not have a value for each index"),
    segment_numbers=(op("UNSORTED_SEGMENT_SUM", given(3), [0, 1], 2), r"segment numbers is \[2\], but must be \[3\]"),
    one_axis_for_both=(op("REVERSE_SEQUENCE", given(2, 2), [1, 1]), "batch axis is also its sequence axis"),
    too_few_lengths=(op("REVERSE_SEQUENCE", given(2, 2), [1], seq_dim=1), r"lengths is \[1\], but must be \[2\]"),
    long_diagonal=(op("MATRIX_SET_DIAG", given(2, 3), given(3)), r"diagonal is \[3\], but must be \[2\]"),
    diagonal_of_a_scalar=(op("MATRIX_DIAG", given()), "too few axes"),
)
def test_refusals(case):
    assert_refused(*case)
