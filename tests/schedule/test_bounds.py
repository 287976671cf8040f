"""The check that views keep to their buffers."""

import numpy as np
import pytest

from nnrun.graph.symbols import Sizes
from nnrun.schedule.bounds import assert_views_inside
from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Call, Repeat
from nnrun.schedule.view import LoopIndex, Span, View
from tests.harness import cases

ROW = View(Scratch(0, 24), np.dtype(np.float32), (6,), (1,))


def check(view, iterations=1):
    assert_views_inside((Repeat(0, iterations, (Call("kernel", (("x", view),)),)),), Sizes(), {})


@cases(
    forwards=(ROW, ROW[Span(1, 6)]),
    backwards=(ROW[::-1], ROW[::-1][Span(1, 6)]),
    empty=(ROW[Span(9, 0)], ROW[Span(9, 1)]),
)
def test_a_view_may_reach_the_end_of_its_buffer_and_no_further(case):
    inside, outside = case
    check(inside)
    with pytest.raises(AssertionError, match="leaves its buffer"):
        check(outside)


@cases(forwards=ROW[LoopIndex(0, Span(0, 2), 2)], backwards=ROW[LoopIndex(0, Span(4, 2), -2)])
def test_every_iteration_counts(case):
    check(case, iterations=3)
    with pytest.raises(AssertionError, match="leaves its buffer"):
        check(case, iterations=4)


def test_a_loop_that_never_runs_reaches_nothing():
    check(ROW[Span(9, 1)], iterations=0)
