"""Fixes every shape for given input shapes, and folds what is then constant.

This is the one derivation behind both running a model and reporting on it.
"""

from collections.abc import Mapping, Sequence

from nnrun.graph import Graph, Layer, Network, Node, Operand, Operation, Refusal, applies, require
from nnrun.ops.control import If, Initialise, While
from nnrun.ops.variables import AssignVariable, ReadVariable, unassigned
from nnrun.passes.control_flow import specialise_if, specialise_while
from nnrun.passes.inliner import Inliner
from nnrun.passes.rewriter import FoldedWeights
from nnrun.records import frozen


@frozen(eq=False)
class Specialised:
    network: Network
    weights: FoldedWeights
    source: Graph  # As it was read.
    graph: Graph
    refusals: Mapping[Layer, str]
    resolved: Mapping[Operand, Operand]  # What each of the file's operands last became.
    visited: Sequence[Node]  # The file's operations, each time that one was met, with its inputs then.


def specialise(network: Network, weights: FoldedWeights, source: Graph, inputs: Sequence[Operand]) -> Specialised:
    walk = Specialiser(network, weights)
    graph = walk.specialise(source, inputs)
    return Specialised(network, weights, source, graph, walk.refusals, walk.resolved, walk.visited)


class Specialiser(Inliner):
    """Follows the shapes of variables, too."""

    def __init__(self, network: Network, weights: FoldedWeights, hoists_work: bool = True) -> None:
        super().__init__(weights, hoists_work)
        self.network = network
        self._held = {name: variable.initial for name, variable in network.variables.items() if variable.initial}

    def add_effect(self, node: Node) -> Sequence[Operand]:
        if applies(node, While):
            return specialise_while(self, node)
        if applies(node, If):
            return specialise_if(self, node)
        if applies(node, Initialise):
            self.specialise(node.operator.graph, [])
            return []
        require(node.inputs[0].data is not None, "which variable it means is not known until it runs")
        if applies(node, AssignVariable):
            return self._assign(node)
        assert applies(node, ReadVariable)
        return self._read(node)

    def _assign(self, node: Operation[AssignVariable]) -> Sequence[Operand]:
        value = node.operator.content(node)
        held = self._held.setdefault(node.operator.variable(node), value)
        if not value.dynamic:
            require(not held.dynamic, "it assigns a variable whose shape depends on data")
            node.operator.require_fit(node, held)
        return self.append(node)

    def _read(self, node: Operation[ReadVariable]) -> Sequence[Operand]:
        name = node.operator.variable(node)
        held = self._held.get(name)
        if held is None and self.depth == 1 and len(self.network.signatures) < 2:
            raise Refusal(unassigned(name))
        if held is None or held.dynamic or node.is_dynamic:  # The shape is whatever an earlier call assigned.
            return self.leave_dynamic(node)
        result = self._held[name] = node.operator.result(node, self.network.variables[name].initial or held)
        return self.append(node.with_outputs([result]))
