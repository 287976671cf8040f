"""Puts the layers that follow a shape from data into segments, each of which is planned when its shapes arrive."""

from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nnrun.backends.partition import in_few_runs, runs_of
from nnrun.backends.reference import Interpret
from nnrun.graph import Graph, Layer, Node, NotConstantError, Operand, Operation, Refusal, Tensor, applies
from nnrun.graph.structure import structure
from nnrun.ops.control import Control, Segment
from nnrun.ops.convolution import Convolution
from nnrun.ops.effects import Effect
from nnrun.ops.fixed_control import free_operands
from nnrun.ops.matrix import BatchMatmul, FullyConnected
from nnrun.ops.recurrent import Recurrent
from nnrun.passes.queries import has_dynamic_input, operands_read, reaches_variables, works_on_text
from nnrun.schedule.steps import Call, HostCall, Schedule, walk

_WORTH_A_PLAN = BatchMatmul, Control, Convolution, FullyConnected, Recurrent
_LARGEST_COMPARED = 1 << 10
# By first layer, with its structure at any shapes. Plans for several shapes then share a segment, and its plans.
EarlierSegments = dict[Layer, tuple[Hashable, Graph]]


def in_segments(graph: Graph, earlier: EarlierSegments) -> Graph:
    """What has fixed shapes comes first. Then segments alternate with the layers that only NumPy can run."""
    dynamic = [node for node in graph.operations if node.is_dynamic]
    if not dynamic or _would_reorder_state(graph):
        return graph
    interpreted = set(_needing_values(dynamic))
    runs = runs_of(in_few_runs(dynamic, interpreted), interpreted.__contains__)
    needed = set(graph.outputs)
    later: list[Node] = []
    for is_interpreted, run in reversed(runs):
        is_light = later and not any(isinstance(node.operator, _WORTH_A_PLAN) for node in run)
        made = run if is_interpreted or is_light else [_segment(run, needed, earlier)]
        needed |= operands_read(made)
        later[:0] = made
    return graph.with_operations([*(node for node in graph.operations if not node.is_dynamic), *later])


def _would_reorder_state(graph: Graph) -> bool:
    """Whether a use of a variable at fixed shapes follows a dynamic one."""
    are_dynamic = [node.is_dynamic for node in graph.operations if reaches_variables(node)]
    return are_dynamic != sorted(are_dynamic)


def _needing_values(nodes: Sequence[Node]) -> Iterator[Node]:
    """Those that knowing their inputs' shapes would not fix. A wrong guess costs time, since a segment may hold any."""
    from_shapes: set[Operand] = set()
    for node in nodes:
        if works_on_text(node) or not has_dynamic_input(node):
            yield node
        elif node.operator.reads_only_shapes or all(x.known is not None or x in from_shapes for x in node.inputs):
            from_shapes.update(node.outputs)
        elif not isinstance(node.operator, Effect) and _reads_values(node, from_shapes):
            yield node


def _reads_values(node: Node, from_shapes: Container[Operand]) -> bool:
    """Tried at the shapes that the file declares."""

    def stand_in(x: Operand) -> Operand:
        if x in from_shapes and x.is_tensor:
            return x.holding(np.broadcast_to(np.ones((), x.dtype), x.shape))
        return x.fresh() if x.dynamic else x

    try:
        node.operator.results(node.with_inputs(map(stand_in, node.inputs)))
    except (NotConstantError, Refusal) as obstacle:
        return isinstance(obstacle, NotConstantError)
    return False


def _segment(run: Sequence[Node], needed: Container[Operand], earlier: EarlierSegments) -> Node:
    inputs = tuple(free_operands(run))
    outputs = tuple(operand for node in run for operand in node.outputs if operand in needed)

    def taking(parameters: Sequence[Operand]) -> Graph:
        renamed = dict(zip(inputs, parameters, strict=True))
        operations = tuple(node.with_inputs([renamed.get(x, x) for x in node.inputs]) for node in run)
        return Graph(tuple(parameters), outputs, operations)

    graph = taking(list(map(_with_open_axis, inputs)))
    sizeless = [x.with_shape((1,) * x.rank) if x.is_tensor else x for x in graph.inputs]
    form = structure(taking(sizeless), _LARGEST_COMPARED)
    last = earlier.get(run[0].layer)
    if last and last[0] == form:
        graph = last[1]
    else:
        earlier[run[0].layer] = form, graph
    return Operation(Segment(graph), inputs, outputs, run[0].layer)


def _with_open_axis(x: Operand) -> Operand:
    """So that one plan serves many sizes. Where the file names no open axis, it is most often the first."""
    declared = x.type
    if isinstance(declared, Tensor) and not x.open_axes and (x.dynamic or x.rank):
        declared = replace(declared, open_axes=(0,))
    return Operand(declared, name=x.name)


def segments_of(schedule: Schedule) -> Iterator[Graph]:
    for step in walk(schedule.steps):
        if isinstance(step, HostCall):
            yield from segments_of(step.schedule)
        elif isinstance(step, Call) and isinstance(step.kernel, Interpret):
            yield from (node.operator.graph for node in step.kernel.graph.operations if applies(node, Segment))
