"""What does not depend on a counted loop's state is done once, before the loop."""

import numpy as np

import nnrun
from nnrun.passes import hoisting
from tests.harness import cases, given
from tests.loops.common import add, gather
from tests.passes.common import optimised, outline
from tools.builder import Graph, build, loops, op


def summing(term, iterations=4):
    """A loop that adds up term(i, total, table). Only the total changes."""

    def body(i, total, table):
        return [add(total, term(i, total, table)), table]

    return loops.for_loop(iterations, body, given(3), given(4, 3))[0]


def invariant(i, total, table):
    return op("SUM", table, [0])


def of_one_row(i, total, table):
    return op("TANH", gather(table, i))


def test_invariant_work_is_done_once():
    graph = optimised(summing(invariant))
    assert outline(graph) == ["Reduce", ("Scan", ["add"])]
    assert graph.operations[0].output.shape == (3,)


def test_work_on_each_row_is_done_for_all_rows_at_once():
    graph = optimised(summing(of_one_row))
    assert outline(graph) == ["tanh", ("Scan", ["add"])]
    assert graph.operations[0].output.shape == (4, 3)


def test_what_depends_on_the_state_stays():
    graph = optimised(summing(lambda i, total, table: op("SIN", op("TANH", total))))
    assert outline(graph) == [("Scan", ["tanh sin add"])]


def test_work_whose_shape_depends_on_data_stays():
    def body(i, x, size):
        filled = op("FILL", size, 1.0)
        return [op("TANH", x), size, loops.assign("v", filled)]

    graph = optimised(loops.for_loop(4, body, given(3), given(1, dtype="int32")))
    assert outline(graph) == [("Scan", ["BroadcastTo", "AssignVariable", "tanh"])]


def test_an_index_that_goes_out_of_range_fails_in_its_own_iteration():
    assert outline(optimised(summing(of_one_row, iterations=5))) == [("Scan", ["Gather", "tanh add"])]


def test_work_stays_if_its_results_would_take_too_much_memory(monkeypatch):
    monkeypatch.setattr(hoisting, "MOST_HOISTED_ELEMENTS", 11)
    assert outline(optimised(summing(of_one_row))) == [("Scan", ["Gather", "tanh add"])]


def test_reads_and_assignments_stay():
    def body(i, total):
        value = loops.read("v", 3)
        return [add(total, value), loops.assign("v", op("TANH", value))]

    initialise = loops.call_once(v=np.float32([1, 2, 3]))
    graph = optimised(Graph(loops.for_loop(4, body, given(3)), effects=[initialise]))
    assert outline(graph) == [("Scan", ["ReadVariable", "add tanh", "AssignVariable"])]


def test_nothing_leaves_a_loop_that_may_not_run():
    graph = optimised(summing(invariant, iterations=given(dtype="int32")))
    assert outline(graph) == [("Loop", ["less"], ["Reduce", "add", "add"])]


def test_nothing_is_left_of_a_loop_that_never_runs():
    graph = optimised(summing(invariant, iterations=0))
    assert outline(graph) == []
    assert graph.outputs == graph.inputs[:1]


def test_a_table_is_not_copied_for_each_iteration():
    def body(i, total, table, indices):
        rows = op("GATHER", table, gather(indices, i), axis=1, batch_dims=1)
        return [add(total, rows), table, indices]

    graph = optimised(loops.for_loop(9, body, given(2, 4, 3), given(2, 50, 3), given(9, 2, 4, dtype="int32"))[0])
    assert "Gather" in outline(graph)
    assert max(x.size for node in graph.operations for x in node.outputs) == 9 * 2 * 4 * 3


@cases(small_rows=(hoisting.LARGE_ROW - 1, True), large_rows=(hoisting.LARGE_ROW, False))
def test_many_large_rows_stay(case):
    width, leaves = case

    def body(i, total, table):
        return [add(total, of_one_row(i, total, table)), table]

    graph = optimised(loops.for_loop(100, body, given(width), given(100, width))[0])
    assert ("tanh" in outline(graph)) == leaves


def test_a_column_is_summed_alike_for_one_sample_and_for_many():
    model = nnrun.load(build(op("MEAN", given(16000, 1), [0])))
    column = np.full((16000, 1), 0.1)
    assert model.run([column, column])["output_0"].tolist() == model.run(column)["output_0"].tolist() * 2
