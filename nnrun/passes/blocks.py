"""The forms that WHILE and IF take once their shapes are fixed.

Their graphs may read operands of the graph around them. Those follow the other inputs of the operation.
"""

from collections.abc import Sequence

from nnrun.graph import Graph, Layer, Operand, Operation
from nnrun.ops.control import Control


class Scan(Control):
    """A loop of a known number of trips. Its inputs are the carried values and then sequences; its body's
    are the carried values and then a row of each sequence."""

    def __init__(self, body: Graph, trips: int) -> None:
        super().__init__(body)
        self.body, self.trips = body, trips


class Loop(Control):
    """A loop whose number of trips depends on data. Both graphs have the carried values as inputs."""

    def __init__(self, condition: Graph, body: Graph, limit: int) -> None:
        super().__init__(condition, body)
        self.condition, self.body, self.limit = condition, body, limit


class Branch(Control):
    def __init__(self, if_true: Graph, if_false: Graph) -> None:
        super().__init__(if_true, if_false)
        self.if_true, self.if_false = if_true, if_false


def block(operator: Control, inputs: Sequence[Operand], outputs: Sequence[Operand], layer: Layer) -> Operation:
    outside: dict[Operand, None] = {}
    for graph in operator.graphs:
        own = {*graph.inputs, *(operand for node in graph.operations for operand in node.outputs)}
        read = [*(operand for node in graph.operations for operand in node.inputs), *graph.outputs]
        outside |= {operand: None for operand in read if operand.data is None and operand not in own}
    return Operation(operator, (*inputs, *outside), tuple(outputs), layer)
