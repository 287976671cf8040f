"""Buffers share memory wherever they may, and nowhere else."""

import itertools
import random

import numpy as np
import pytest

from nnrun.backends.catalogue import open_backend
from nnrun.graph import Location
from nnrun.schedule.arena import ALIGNMENT, Arena, plan_arena, round_up
from nnrun.schedule.buffers import Scratch
from nnrun.schedule.steps import Branch, Call, Parallel, Repeat, Schedule, While
from nnrun.schedule.view import View
from tests.harness import cases, given, random_calls
from tests.ops.random_graphs import random_graph
from tests.schedule.common import MODELS, lowered, results, workspace_for
from tools.builder.layers import dense


def vectors(sizes):
    return [View(Scratch(number, size), np.dtype(np.uint8), (size,), (1,)) for number, size in enumerate(sizes)]


def use(*views):
    return Call("kernel", tuple(("x", view) for view in views))


def planned(views, steps, inputs=(), outputs=()):
    return plan_arena(Schedule(tuple(view.buffer for view in views), inputs, outputs, tuple(steps)))


def overlap(arena, *views):
    starts = [arena.offsets[view.buffer.number] for view in views]
    return max(starts) < min(start + view.size for start, view in zip(starts, views, strict=True))


A, B, FLAG = VIEWS = vectors([ALIGNMENT] * 3)


def loop(condition, body):
    return While(Location(0, 0, "WHILE"), tuple(condition), FLAG, tuple(body), limit=9)


@cases(
    in_turn=[use(A), use(B)],
    each_within_an_iteration=[Repeat(0, 2, (use(A), use(B)))],
    after_a_loop=[use(A), Repeat(0, 2, (use(A),)), use(B)],
    in_two_branches=[Branch(FLAG, (use(A),), (use(B),))],
    after_tasks=[Parallel(((use(A),), (use(A),))), use(B)],
    in_turn_on_one_thread=[Parallel(((use(A), use(B)), (use(FLAG),)), on_threads=True)],
)
def test_buffers_that_are_never_alive_together_share(case):
    assert overlap(planned(VIEWS, case), A, B)


@cases(
    in_one_step=[use(A), use(A, B), use(B)],
    around_another=[use(A), use(B), use(A)],
    read_in_each_iteration=[use(A), Repeat(0, 2, (use(A), use(B)))],
    filled_over_the_iterations=[Repeat(0, 2, (use(B), use(A))), use(A)],
    read_in_an_inner_loop=[use(A), Repeat(0, 2, (Repeat(1, 2, (use(A),)), use(B)))],
    read_by_a_condition=[use(A), loop([use(A, FLAG)], [use(B)])],
    in_two_tasks=[Parallel(((use(A),), (use(B),)))],
    in_turn_on_a_device=[Parallel(((use(A), use(B)), (use(FLAG),)))],
    on_two_threads=[Parallel(((use(A),), (use(B),)), on_threads=True)],
    read_by_an_earlier_thread=[use(A), Parallel(((use(A),), (use(B),)), on_threads=True)],
    left_by_a_later_thread=[Parallel(((use(A),), (use(B),)), on_threads=True), use(B)],
)
def test_buffers_that_may_be_alive_together_do_not(case):
    assert not overlap(planned(VIEWS, case), A, B)


def test_a_flag_outlasts_the_rest_of_its_condition():
    assert not overlap(planned(VIEWS, [loop([use(FLAG), use(A)], [])]), FLAG, A)


@pytest.mark.parametrize("end", ["inputs", "outputs"])
def test_inputs_and_outputs_outlast_the_call(end):
    assert not overlap(planned(VIEWS, [use(A), use(B)], **{end: (A,)}), A, B)


@pytest.mark.parametrize("seed", range(20))
def test_random_lifetimes_never_overlap_and_waste_little(seed):
    rng = random.Random(seed)
    views = vectors(rng.randint(1, 40 * ALIGNMENT) for _ in range(60))
    spans = [range(start, start + rng.randint(1, 8)) for start in (rng.randrange(40) for _ in views)]
    alive = [[view for view, span in zip(views, spans, strict=True) if moment in span] for moment in range(48)]
    arena = planned(views, itertools.starmap(use, alive))
    for together in alive:
        assert not any(overlap(arena, *pair) for pair in itertools.combinations(together, 2))
    for view in views:
        offset = arena.offsets[view.buffer.number]
        assert offset % ALIGNMENT == 0
        assert offset + view.size <= arena.size
    peak = max(sum(round_up(view.size, ALIGNMENT) for view in together) for together in alive)
    assert peak <= arena.size <= 1.5 * peak


@pytest.mark.parametrize("depth", [3, 30])
def test_a_chain_of_any_depth_needs_its_input_and_two_layers(depth):
    x = given(8, 32)
    for seed in range(depth):
        x = dense(x, 32, seed=seed)
    assert plan_arena(lowered(x)).size == 3 * 8 * 32 * 4


@cases(**MODELS, **{f"random_{seed}": lambda seed=seed: random_graph(seed) for seed in range(6)})
def test_sharing_changes_no_result(case):
    """Against a layout that shares nothing. The shared one starts full of NaN, so nothing may rely on zeros."""
    model = case()
    backend = open_backend("native")
    schedule = lowered(model, backend, threads=2)
    sizes = {x.number: round_up(x.size + 1, ALIGNMENT) for x in schedule.buffers if isinstance(x, Scratch)}
    separate = Arena(dict(zip(sizes, itertools.accumulate([0, *sizes.values()]), strict=False)), sum(sizes.values()))
    outputs = []
    for arena, filling in (separate, 0), (plan_arena(schedule), 0xFF):
        workspace = workspace_for(model)
        workspace.reserve(arena.size).fill(filling)
        outputs.append(results(backend.compile(schedule, arena), workspace, random_calls(model)))
    np.testing.assert_equal(*outputs)
