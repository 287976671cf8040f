"""Walks a graph, giving each operation to its rule or else to the reference."""

from nnrun.backends.cpu.lowering.builder import RULES, Builder, Context, NoKernelError
from nnrun.backends.cpu.plan import Plan
from nnrun.backends.cpu.program import Program
from nnrun.graph import Array, Graph, Operand, Operation
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.reference import Reference
from nnrun.ops.state import Effect


def lower(graph: Graph, context: Context, threads: int) -> Plan:
    builder = Builder(context, threads)
    inputs = [builder.output(operand) for operand in graph.inputs]
    builder.charge(None)
    lower_operations(builder, graph)
    outputs = [operand if operand.dynamic else builder.dense(builder.view(operand)) for operand in graph.outputs]
    return Plan(builder, inputs, outputs, builder.variables, builder.fallbacks)


def lower_operations(builder: Builder, graph: Graph) -> None:
    for node in graph.operations:
        start = builder.position
        try:
            _lower_operation(builder, node)
        except NoKernelError as reason:
            builder.fallbacks[node.layer] = str(reason)
            if isinstance(node.operator, Control):
                for inner in nested_operations(node.operator.graphs):
                    builder.fallbacks[inner.layer] = f"it runs inside {node.layer}"
            _fall_back(builder, node)
        if builder.position > start:
            builder.charge(node.layer)


def _lower_operation(builder: Builder, node: Operation) -> None:
    for operand in (*node.inputs, *node.outputs):
        if operand.dynamic:
            raise NoKernelError("its shapes depend on data, or change from trip to trip")
    if not isinstance(node.operator, Effect) and all(0 in operand.shape for operand in node.outputs):
        for operand in node.outputs:
            builder.output(operand)
        return
    for kind in type(node.operator).__mro__:
        if kind in RULES:
            return RULES[kind](builder, node)
    raise NoKernelError("it has no kernel")


def _fall_back(builder: Builder, node: Operation) -> None:
    """Add a step that runs the reference. Operands of unknown shape stay with Python, by name."""
    read = [operand for operand in node.inputs if operand.data is None and not operand.dynamic]
    written = [operand for operand in node.outputs if not operand.dynamic]

    def run(program: Program, *arrays: Array) -> None:
        placed: dict[Operand, Array] = dict(zip(read + written, arrays, strict=True))
        known = program.dynamic | {operand: operand.holding(placed[operand].copy()) for operand in read}
        results = Reference(program.state).apply(node, [known.get(operand, operand) for operand in node.inputs])
        for operand, result in zip(node.outputs, results, strict=True):
            if operand.dynamic:
                program.dynamic[operand] = result
            else:
                placed[operand][...] = result.value

    builder.pause(run, [*map(builder.view, read), *map(builder.output, written)])
