"""Which operand stands for each tensor of a subgraph, as its layers are read in order.

A file may overwrite a state tensor, and a graph writes each operand once. So state tensors become variables.
"""

from collections.abc import Collection, Sequence

import numpy as np

from nnrun.formats.emitter import Emitter
from nnrun.formats.tflite.fields import damaged
from nnrun.graph import ABSENT, Array, Layer, Node, Operand, Variable
from nnrun.ops.variables import AssignVariable, ReadVariable, handle_of


class Variables:
    """Those of a whole file, apart from its resource variables."""

    def __init__(self) -> None:
        self.by_name: dict[str, Variable] = {}
        self.of_tensors: dict[Operand, str] = {}

    def declare(self, variable: Variable) -> Operand:
        """Returns its handle."""
        self.by_name[variable.name] = variable
        return handle_of(variable.name)


def _empty(tensor: Operand) -> Operand:
    """A constant without elements has no bytes, so the file cannot tell it from a tensor that is computed."""
    return tensor.holding(np.empty(tensor.shape, tensor.dtype))


class Values:
    def __init__(
        self,
        subgraph: int,
        tensors: Sequence[Operand],
        inputs: Sequence[Operand],
        stateful: Collection[Operand],
        variables: Variables,
    ) -> None:
        """`stateful` has the tensors that the file marks as variables."""
        self.written = set(inputs)
        self.overwritten: dict[Operand, Operand] = {}  # The last values of the inputs that serve as state.
        self._subgraph = subgraph
        self._numbers = {tensor: number for number, tensor in enumerate(tensors)}
        self._inputs = inputs
        self._stateful = stateful
        self._variables = variables
        self._final: dict[Operand, Operand] = {}  # What stands for a tensor as an output, if not itself.

    def result(self, tensor: Operand) -> Operand:
        """What a tensor holds once every layer has run, or ABSENT if nothing gives it a value."""
        if tensor not in self._final and self.is_unwritten(tensor):
            self._final[tensor] = ABSENT if tensor.size else _empty(tensor)
        return self._final.get(tensor, tensor)

    def is_unwritten(self, tensor: Operand) -> bool:
        return tensor.data is None and tensor not in self.written

    def with_inputs_defined(self, node: Node) -> list[Node]:
        """The operation, after whatever fetches the state tensors that it reads."""
        fetches = Emitter(node.layer)
        inputs = []
        for tensor in node.inputs:
            if not self.is_unwritten(tensor):
                inputs.append(tensor)
            elif tensor in self._stateful:
                inputs.append(self.read_state(fetches, tensor, ABSENT, 0))
            elif tensor.size == 0:
                inputs.append(_empty(tensor))
            else:
                raise damaged(f"{node.layer} reads the tensor {tensor.name!r} before anything writes it")
        self.written.update(node.outputs)
        return [*fetches.operations, node.with_inputs(inputs)]

    def take_as_initial_state(self, layer: Layer) -> bool:
        """Float16 models widen a constant into each state tensor. LiteRT does that once, so the state carries.

        Returns whether this is such a layer.
        """
        if layer.name != "DEQUANTIZE" or len(layer.inputs) != 1 or len(layer.outputs) != 1:
            return False
        (stored,) = layer.inputs
        (state,) = layer.outputs
        if state not in self._stateful or stored.data is None or stored.dtype != np.float16:
            return False
        self._handle(state, stored.data.astype(state.dtype))
        return True

    def read_state(self, source: Emitter, tensor: Operand, sequence: Operand, batch_axis: int) -> Operand:
        """`sequence` is the layer's input, whose batch the state follows."""
        if not self.is_unwritten(tensor):
            return tensor
        stored_batch = sequence.shape[batch_axis] if sequence.rank > batch_axis else 0
        if not (sequence and stored_batch and tensor.size % stored_batch == 0):
            sequence = ABSENT
            stored_batch = 1
        return source.derive(ReadVariable(batch_axis, stored_batch), self._handle(tensor), sequence, like=tensor)

    def write_state(self, source: Emitter, tensor: Operand, value: Operand) -> None:
        self._final[tensor] = value
        if tensor in self._inputs:
            self.overwritten[tensor] = value
        elif self.is_unwritten(tensor):
            source.emit(AssignVariable(), [self._handle(tensor), value], [])

    def _handle(self, tensor: Operand, start: Array | None = None) -> Operand:
        """Of the variable that a state tensor stands for."""
        if tensor in self._variables.of_tensors:
            return handle_of(self._variables.of_tensors[tensor])
        if start is None:
            start = np.array(tensor.zero_point if tensor.dtype == np.int8 else 0).astype(tensor.dtype)
        name = f"{self._subgraph}:{self._numbers[tensor]}:{tensor.name}"
        self._variables.of_tensors[tensor] = name
        return self._variables.declare(Variable(name, tensor.holding(np.broadcast_to(start, tensor.shape))))
