"""Proves, for every size at once, that a batch on an open axis 0 gives what its rows give one by one."""

from collections.abc import Sequence
from dataclasses import replace

from nnrun.errors import UnsupportedError
from nnrun.graph import Graph, Network, Node, Operand, Operation, applies
from nnrun.ops.control import Control, If, Initialise, While, nested_operations
from nnrun.ops.variables import AssignVariable, ReadVariable
from nnrun.passes.batch_flow import BLANK, SHARED, Batched, Kind, Kinds, follow
from nnrun.passes.rewriter import FoldedWeights
from nnrun.passes.specialise import Specialiser


def splits_by_rows(network: Network, weights: FoldedWeights, graph: Graph, inputs: Sequence[Operand]) -> bool:
    """For one call from fresh state. `inputs` hold a batch of 1."""
    specialiser = Specialiser(network, weights)
    try:
        kinds = _Prover(specialiser).follow(graph, inputs, [Batched(0)] * len(inputs))
    except UnsupportedError:  # Deep nesting can pass the limit on operations.
        return False
    return not specialiser.refusals and all(kind == Batched(0) for kind in kinds)


class _Prover:
    """Walks the graph as it was read: specialising folds the batch size into constants, and so hides it."""

    def __init__(self, specialiser: Specialiser) -> None:
        self._specialiser = specialiser
        self._assigned: set[str] = set()

    def follow(self, graph: Graph, inputs: Sequence[Operand], given: Kinds) -> list[Kind]:
        self._specialiser.specialise(graph, inputs)
        nodes = list(map(self._resolved, graph.operations))  # Now, since following a subgraph specialises it again.
        kinds = dict(zip(graph.inputs, given, strict=True))
        for source, node in zip(graph.operations, nodes, strict=True):
            found = self._operation(node, [kinds.get(x, SHARED) for x in source.inputs])
            kinds.update(zip(source.outputs, found, strict=True))
        return [kinds.get(x, SHARED) for x in graph.outputs]

    def _resolved(self, node: Node) -> Node:
        resolved = self._specialiser.resolved
        inputs = [resolved.get(x, x) for x in node.inputs]
        outputs = [resolved.get(x, x) for x in node.outputs]
        return node.with_inputs(inputs).with_outputs(outputs)

    def _operation(self, node: Node, kinds: Kinds) -> Kinds:
        if applies(node, Initialise):
            return []
        if applies(node, AssignVariable):
            self._assign(node)
            return []
        if applies(node, ReadVariable):
            return [self._read(node, kinds[1])]
        if applies(node, Control):
            # A later iteration reads what an earlier one assigned.
            for inner in nested_operations(node.operator.graphs):
                if applies(inner, AssignVariable):
                    self._assign(inner)
        if applies(node, While) and not node.is_dynamic:
            return self._while(node, kinds)
        if applies(node, If) and not node.is_dynamic:
            return self._if(node, kinds)
        return follow(node, kinds)

    def _assign(self, node: Operation[AssignVariable]) -> None:
        is_named = node.inputs[0].data is not None
        self._assigned.update([node.operator.variable(node)] if is_named else self._specialiser.network.variables)

    def _read(self, node: Operation[ReadVariable], sequence: Kind) -> Kind:
        if node.output.dynamic or node.inputs[0].data is None or node.operator.variable(node) in self._assigned:
            return None
        if self._specialiser.network.variables[node.operator.variable(node)].is_unseeded:
            return None  # Each part of the batch would have a seed of its own.
        if sequence is SHARED:
            return SHARED
        # A recurrent layer's fresh state has one value throughout, and follows the batch.
        if isinstance(sequence, Batched) and sequence.axis == node.operator.batch_axis:
            return replace(sequence, axis=0)
        return None

    def _if(self, node: Operation[If], kinds: Kinds) -> Kinds:
        flag, *inputs = node.inputs
        if kinds[0] is not SHARED:
            return [None] * len(node.outputs)
        graphs = node.operator.graphs if flag.data is None else [node.operator.branch(flag)]
        results = [self.follow(graph, inputs, kinds[1:]) for graph in graphs]
        return [first if first == last else None for first, last in zip(results[0], results[-1], strict=True)]

    def _while(self, node: Operation[While], kinds: Kinds) -> Kinds:
        """A slot goes from blank to filled to unknown and never back, so this settles."""
        loop = node.operator
        pairs = enumerate(zip(node.inputs, node.outputs, strict=True))
        inputs = [first if slot in loop.unchanged_slots else last.fresh() for slot, (first, last) in pairs]
        carried = list(kinds)
        while True:
            results = self.follow(loop.body, inputs, carried)
            merged = [new if old in (new, BLANK) else None for old, new in zip(carried, results, strict=True)]
            if merged == carried:
                break
            carried = merged
        return carried if self.follow(loop.condition, inputs, carried) == [SHARED] else [None] * len(carried)
