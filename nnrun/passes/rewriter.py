"""Builds a graph of fixed shapes, operation by operation, folding and simplifying as it goes."""

from collections.abc import Hashable, Sequence

from nnrun.graph import (
    ABSENT,
    Dispatch,
    Layer,
    Network,
    Node,
    NotConstantError,
    Operand,
    Operation,
    Operator,
    Shape,
    applies,
    integers_operand,
)
from nnrun.graph.symbols import alike, is_symbolic
from nnrun.ops import lists, reference
from nnrun.ops.base import with_results
from nnrun.ops.shapes import ZerosLike
from nnrun.ops.views import BroadcastTo, Reshape, Transpose
from nnrun.passes.encoded_weights import left_encoded
from nnrun.passes.sizes import fold_sizes


class FoldedWeights:
    """Constant folds that depend on no input shape, shared by all of a model's plans."""

    def __init__(self, network: Network, decodes_all: bool = False) -> None:
        nodes = [node for graph in network.graphs for node in graph.operations]
        self._declared = {node.outputs for node in nodes}
        self._lasting = {operand for node in nodes for operand in node.inputs if operand.data is not None}
        self.left_encoded = left_encoded(() if decodes_all else network.graphs)
        self._results: dict[Hashable, Sequence[Operand]] = {}

    def fold(self, node: Node) -> Sequence[Operand]:
        """The outputs of an operation on constants."""
        if node.outputs not in self._declared or not self._lasting.issuperset(node.inputs):
            return reference.compute(node)
        key = node.operator, node.inputs, node.outputs
        if key not in self._results:
            # Threads that fold at once all get the same operands.
            self._lasting.update(self._results.setdefault(key, reference.compute(node)))
        return self._results[key]


# A rewrite gets an operation whose outputs are not yet derived. It adds something simpler and returns the
# outputs of that, or it returns None.
Replacement = Sequence[Operand] | None
Rewrites = Dispatch["Rewriter", Replacement]


class Rewriter:
    def __init__(self, weights: FoldedWeights, rewrites: Rewrites, hoists_work: bool = True) -> None:
        self.hoists_work = hoists_work  # If not, only what takes no memory for each iteration leaves a loop.
        self.weights = weights
        self.rewrites = rewrites
        self.operations: list[Node] = []
        self.producers: dict[Operand, Node] = {}

    def add(self, node: Node) -> Sequence[Operand]:
        """Add an operation on operands of this graph, and return what stands for its outputs."""
        rewrite = self.rewrites.find(node.operator)
        try:
            if rewrite and (replaced := rewrite(self, node)) is not None:
                return replaced
            if any([operand.dynamic for operand in node.inputs]):
                return self.leave_dynamic(node)
            is_constant = all([operand.data is not None for operand in node.inputs])
            if is_constant and self.weights.left_encoded.isdisjoint(node.outputs):
                return self.weights.fold(node)
            derived = with_results(node)
        except NotConstantError:
            return self.leave_dynamic(node)
        if node.operator.reads_only_shapes and not is_symbolic(*node.inputs[0].shape):
            return reference.evaluate(derived)
        if applies(derived, ZerosLike):
            return [self.zeros(node.layer, derived.output.shape, derived.output)]
        if (sizes := fold_sizes(derived)) is not None:
            return sizes
        return node.inputs[:1] if _changes_nothing(derived) else self.append(derived)

    def append(self, node: Node) -> Sequence[Operand]:
        """Add an operation as it is."""
        self.operations.append(node)
        for operand in node.outputs:
            self.producers[operand] = node
        return node.outputs

    def leave_dynamic(self, node: Node) -> Sequence[Operand]:
        """Keep an operation whose output shapes only its data can tell."""
        return self.append(node.with_outputs(map(Operand.as_dynamic, node.outputs)))

    def derive(self, layer: Layer, operator: Operator, *inputs: Operand, like: Operand = ABSENT) -> Operand:
        """Add an operation with one output, by default of its first input's type."""
        return self.add(Operation(operator, inputs, (like or inputs[0],), layer))[0]

    def reshape(self, layer: Layer, x: Operand, shape: Shape) -> Operand:
        return x if alike(x.shape, shape) else self.derive(layer, Reshape(), x, integers_operand(shape))

    def repeated(self, layer: Layer, x: Operand, count: int) -> Operand:
        """Along a new leading axis."""
        return self.derive(layer, BroadcastTo(), x, integers_operand((count, *x.shape)))

    def move_axis(self, layer: Layer, x: Operand, source: int, target: int) -> Operand:
        if source == target:
            return x
        order = [axis for axis in range(x.rank) if axis != source]
        order.insert(target, source)
        return self.derive(layer, Transpose(), x, integers_operand(order))

    def zeros(self, layer: Layer, shape: Shape, like: Operand) -> Operand:
        if not is_symbolic(*shape):
            return lists.zeros(shape, like)
        return self.derive(layer, BroadcastTo(), lists.zeros((), like), integers_operand(shape))


def _changes_nothing(node: Node) -> bool:
    return node.operator.keeps_order and alike(node.inputs[0].type, node.output.type)
