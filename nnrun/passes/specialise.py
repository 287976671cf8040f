"""Fixes every shape for given input shapes, and folds what is then constant.

This is the one derivation behind both running a model and reporting on it.
"""

import dataclasses
from collections.abc import Sequence

from nnrun import limits
from nnrun.errors import UnsupportedError
from nnrun.graph import Graph, Layer, Network, NotConstantError, Operand, Operation
from nnrun.ops import lists
from nnrun.ops.base import Refusal, require
from nnrun.ops.control import Control, If, Initialise, While, require_flag, trip_limit
from nnrun.ops.state import AssignVariable, Effect, VariableAccess, unassigned
from nnrun.passes import loops, padding, sequences
from nnrun.passes.blocks import Branch, block
from nnrun.passes.rewriter import FoldedWeights, Rewriter
from nnrun.passes.tidy import tidy


class Specialiser(Rewriter):
    def __init__(self, network: Network, weights: FoldedWeights) -> None:
        super().__init__(weights, sequences.RULES | padding.RULES)
        self.network = network
        self.refusals: dict[Layer, str] = {}
        self.resolved: dict[Operand, Operand] = {}  # What each of the file's operands last became.
        self.visited: list[Operation] = []
        self._held = {name: variable.initial for name, variable in network.variables.items() if variable.initial}
        self._depth = 0

    def specialise(self, graph: Graph, inputs: Sequence[Operand]) -> Graph:
        around, self.operations = self.operations, []
        self._depth += 1
        outputs = self._inline(graph, inputs)
        self._depth -= 1
        operations, self.operations = self.operations, around
        return Graph(tuple(inputs), outputs, tuple(operations))

    def raise_refusals(self) -> None:
        for layer, reason in self.refusals.items():
            others = f" and {len(self.refusals) - 1} more" if len(self.refusals) > 1 else ""
            raise UnsupportedError(f"Cannot run {layer}{others}: {reason}. `nnrun validate` reports on every layer.")

    def _inline(self, graph: Graph, inputs: Sequence[Operand]) -> tuple[Operand, ...]:
        known = dict(zip(graph.inputs, inputs, strict=True))
        for source in graph.operations:
            given = tuple([known.get(operand, operand) for operand in source.inputs])
            node = Operation(source.operator, given, source.outputs, source.layer)
            self.visited.append(node)
            if len(self.visited) > limits.MOST_OPERATIONS:
                raise UnsupportedError(
                    f"The model unfolds into more than {limits.MOST_OPERATIONS:,} operations, which is the limit."
                )
            try:
                outputs = self._effect(node) if isinstance(node.operator, Effect) else self.add(node)
            except Refusal as refusal:
                # Go on with unknown shapes, so that one refusal neither hides nor causes others.
                self.refusals.setdefault(node.layer, str(refusal))
                outputs = self.leave_dynamic(node)
            known.update(zip(source.outputs, outputs, strict=True))
        self.resolved.update(known)
        return tuple([known.get(operand, operand) for operand in graph.outputs])

    def _effect(self, node: Operation) -> Sequence[Operand]:
        operator = node.operator
        if isinstance(operator, VariableAccess):
            try:
                return self._access(node)
            except NotConstantError:
                raise Refusal("which variable it means is not known until it runs") from None
        if isinstance(operator, Initialise):
            self.specialise(operator.graphs[0], [])
            return []
        if not any(operand.dynamic for operand in node.inputs):
            refusals = dict(self.refusals)
            outputs = self._while(node) if isinstance(operator, While) else self._if(node)
            if outputs is not None:
                return outputs
            # A branch or a body may not fit the shapes, and never run with them.
            if isinstance(operator, If):
                self.refusals = refusals
            elif isinstance(operator, While) and self._never_starts(operator, node.inputs):
                self.refusals = refusals
                self._find_refusals(node)
                return node.inputs
        self._find_refusals(node)
        return self.leave_dynamic(node)  # The reference runs the whole loop or branch.

    def _never_starts(self, loop: While, inputs: Sequence[Operand]) -> bool:
        flag = self.specialise(loop.condition, inputs).outputs[0].data
        return flag is not None and not flag.any() and not loop.condition_has_effects

    def _access(self, node: Operation) -> Sequence[Operand]:
        operator, name = node.operator, node.operator.name(node)
        if isinstance(operator, AssignVariable):
            value = node.inputs[1]
            held = self._held.setdefault(name, value)
            require(value.dynamic or not held.dynamic, "it assigns a variable whose shape depends on data")
            if not value.dynamic:
                operator.require_fit(node, held)
            return self.append(node)
        if name not in self._held and self._depth == 1 and len(self.network.signatures) < 2:
            raise unassigned(name)
        known = self._held.get(name)  # Without it, the shape is whatever an earlier call assigned.
        if known is None or known.dynamic or node.inputs[1].dynamic:
            return self.leave_dynamic(node)
        result = self._held[name] = operator.result(node, self.network.variables[name].initial or known)
        return self.append(Operation(operator, node.inputs, (result,), node.layer))

    def _find_refusals(self, node: Operation) -> None:
        """Those in its subgraphs that hold for any shape."""
        operator: Control = node.operator
        for graph in operator.graphs:
            given = node.inputs[len(node.inputs) - len(graph.inputs) :]
            self.specialise(
                graph, [x if x.dtype.hasobject else dataclasses.replace(x, data=None, dynamic=True) for x in given]
            )

    def _if(self, node: Operation) -> Sequence[Operand] | None:
        flag, *inputs = node.inputs
        require_flag(flag)
        if flag.data is not None:
            return self._inline(node.operator.branch(flag), inputs)
        branches = [
            tidy(Graph((), branch.outputs, branch.operations))
            for branch in (self.specialise(graph, inputs) for graph in node.operator.graphs)
        ]
        if not all(map(_alike, branches[0].outputs, branches[1].outputs)):
            return None
        outputs = [operand.with_shape(operand.shape) for operand in branches[0].outputs]
        return self.append(block(Branch(*branches), [flag], outputs, node.layer))

    def _while(self, node: Operation, reshaped: Sequence[int] = ()) -> Sequence[Operand] | None:
        """`reshaped` lists the slots whose initial values were replaced by zeros of the shape that they take."""
        operator, given, refused = node.operator, node.inputs, len(self.refusals)
        slots = [slot for slot in range(len(given)) if slot not in operator.unchanged_slots]
        inputs = [x.with_shape(x.shape) if slot in slots else x for slot, x in enumerate(given)]
        condition, whole_body = (self.specialise(graph, inputs) for graph in operator.graphs)
        require_flag(condition.outputs[0])
        initial, parameters, results = (
            tuple(side[slot] for slot in slots) for side in (given, inputs, whole_body.outputs)
        )
        condition = Graph(parameters, condition.outputs, condition.operations)
        body = Graph(parameters, results, whole_body.operations)
        if len(self.refusals) > refused or any(x.dynamic for x in (*results, *condition.outputs)):
            return None

        counters = loops.find_counters(self, body, initial)
        trips, limit = loops.count_trips(self, condition.outputs[0], counters), trip_limit(given)
        if changing := [slot for slot in slots if not _alike(inputs[slot], whole_body.outputs[slot])]:
            # A blank list, or a value that is overwritten unread, can as well start in its final shape.
            if reshaped or not all(
                lists.is_blank(given[slot]) or (trips and slot in operator.unread_slots) for slot in changing
            ):
                return None
            starts = [
                lists.zeros(y.shape, y) if slot in changing else x
                for slot, (x, y) in enumerate(zip(given, whole_body.outputs, strict=True))
            ]
            return self._while(Operation(operator, tuple(starts), node.outputs, node.layer), changing)

        final: Sequence[Operand]
        if (
            trips is None
            or trips > limit
            or operator.condition_has_effects
            or not loops.stays_in_range(counters, trips)
        ):
            final = loops.open_loop(self, node.layer, condition, body, initial, limit)
        else:
            final = loops.counted_loop(self, node.layer, body, initial, counters, trips) if trips else initial
        by_slot = dict(zip(slots, final, strict=True))
        return [by_slot.get(slot, operand) for slot, operand in enumerate(given)]


def _alike(a: Operand, b: Operand) -> bool:
    return not (a.dynamic or b.dynamic or a.dtype.names) and (a.dtype, a.shape) == (b.dtype, b.shape)
