"""The check of a converted model passes over sizes at which it cannot be made."""

import nnrun
from nnrun.jobs.converting import conversion
from tools.builder import build, constant, op, placeholder
from tools.builder.layers import lstm_weights, sequence_lstm
from tools.builder.loops import conditional


def test_an_open_batch_is_checked_in_litert_only_at_its_stored_size():
    content = build(sequence_lstm(placeholder(None, 5, 3), lstm_weights(3, 4)))
    converted = conversion(content, "litert")
    assert converted.content == content
    assert converted.checks[0].startswith("In LiteRT, it agrees with the original over 3 calls")
    assert converted.checks[1] == "LiteRT cannot resize a layer's state, so it takes only the stored batch size"


def test_sizes_that_fail_only_inside_a_branch_are_passed_over():
    x = placeholder(1, None, 4)
    y = placeholder(None, 4)
    flag = op("GREATER", op("MEAN", x, [0, 1, 2]), -9.0, dtype="bool")
    content = build(conditional(flag, lambda a, b: op("ADD", a, b), lambda a, _: op("MUL", a, constant(2.0)), x, y))
    assert nnrun.convert(content, "litert") == content
