"""The tensor-by-number interface that Interpreter and its signature runners share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.backends.interface import Borrowing, Executable, borrowing
from nnrun.errors import InputError, RunError
from nnrun.graph import Array, Graph, Network, Operand, format_shape
from nnrun.ops.state import State
from nnrun.runtime import binding, entry
from nnrun.runtime.engine import Engine
from nnrun.runtime.executor import Executor, workspace_for
from nnrun.runtime.model_file import ModelFile
from nnrun.runtime.settings import Settings

_ARRAY = np.ndarray  # It saves `set_tensor` a look-up.


class NotAllocatedError(InputError, RunError):
    def __init__(self) -> None:
        super().__init__("The tensors are not allocated. Call allocate_tensors() first, and again after a resize.")


class SubgraphRunner:
    """One subgraph, addressed by its tensors' numbers, with LiteRT's exact shapes and types."""

    def __init__(self, file: ModelFile, subgraph: int, settings: Settings, state: State, preserve: bool) -> None:
        self._file = file
        self._subgraph = subgraph
        self._settings = settings
        self._state = state
        self._preserve = preserve
        self._adopt(file.original)
        self.shapes = {self._numbers[tensor]: tensor.shape for tensor in self._graph.inputs}
        self._deallocate()

    def _adopt(self, network: Network) -> None:
        self._network = network
        subgraph = self._subgraph
        self._graph = network.graphs[subgraph]
        self._tensors = list(network.tensors[subgraph])
        self._numbers = {tensor: number for number, tensor in enumerate(self._tensors)}
        self._own_state = {name for tensor, name in network.state_tensors.items() if tensor in self._numbers}
        self._overwritten = network.overwritten if subgraph == 0 else {}
        named = [
            x for found in network.signatures.values() if found.subgraph == subgraph for x in found.outputs.values()
        ]
        kept = [*self._graph.outputs, *named, *self._overwritten.values()]
        if self._preserve:
            made = (tensor for node in self._graph.operations for tensor in node.outputs)
            kept += [tensor for tensor in made if tensor in self._numbers and tensor.is_tensor]
        graph = Graph(self._graph.inputs, tuple(dict.fromkeys(kept)), self._graph.operations)
        engine = Engine(network, graph, self._settings)
        self._executor = Executor(engine, workspace_for(engine, self._state))
        self._output_positions = {self.number_of(tensor): position for position, tensor in enumerate(graph.outputs)}

    def numbers_of(self, key: str | None) -> dict[str, dict[str, int]]:
        """A signature's inputs and outputs, sorted by name as LiteRT has them."""
        signature = entry.choose(self._network, key)
        sides = {"inputs": signature.inputs, "outputs": signature.outputs}
        return {side: {name: self.number_of(named[name]) for name in sorted(named)} for side, named in sides.items()}

    def number_of(self, operand: Operand) -> int:
        # An output that the file does not number is the last value of a state tensor.
        if operand not in self._numbers:
            self._numbers[operand] = len(self._tensors)
            self._tensors.append(operand)
        return self._numbers[operand]

    def _deallocate(self) -> None:
        self._executable: Executable | None = None
        self._inputs: dict[int, Array] = {}
        self._numeric_inputs: dict[int, Array] = {}
        self._outputs: Sequence[Array] = ()
        self._obstacle: RunError | None = None  # Why allocating was put off.
        self._direct: Borrowing | None = None

    def _tensor(self, number: int) -> Operand:
        if not 0 <= number < len(self._tensors):
            raise InputError(f"There is no tensor {number}; the subgraph has {len(self._tensors)}.")
        return self._tensors[number]

    def details(self, number: int) -> dict[str, Any]:
        tensor = self._tensor(number)
        shape = self.shapes.get(number, tensor.shape)
        if self._executable and number in self._output_positions:
            shape = self._outputs[self._output_positions[number]].shape
        return self._file.details((self._subgraph, number), tensor, shape)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self.details(self._numbers[tensor]) for tensor in self._graph.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self.details(self._numbers[tensor]) for tensor in self._graph.outputs]

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        try:
            shape = tuple(map(int, tensor_size))
        except (TypeError, ValueError):
            raise InputError(f"{tensor_size!r} is not a shape.") from None
        tensor = self._tensor(input_index)
        if input_index not in self.shapes or min(shape, default=0) < 0:
            raise InputError(f"Tensor {input_index} is not an input, or {format_shape(shape)} is not a shape.")
        if strict and not binding.fits(shape, tensor.open_shape):
            raise RunError(f"A strict resize changes only open axes, and {tensor.name!r} is {tensor}.")
        if shape != self.shapes[input_index]:
            self.shapes[input_index] = shape
            self._deallocate()

    def allocate_tensors(self) -> None:
        if self._executable is None:
            self._state.reset(only=self._own_state)
            try:
                self._allocate()
            except RunError as error:
                # Scripts allocate before they resize, and an open axis's stored length may be one that cannot run.
                analysis = self._executor.engine.analysis
                is_as_stored = tuple(self.shapes.values()) == analysis.stored_shapes
                if not is_as_stored or analysis.example.shapes == analysis.stored_shapes:
                    raise
                self._obstacle = error

    def _allocate(self) -> None:
        if self._network is not self._file.latest():
            self._adopt(self._file.latest())
        executable = self._executor.executable(tuple(self.shapes.values()))
        if executable is not self._executable:
            earlier = {number: array.copy() for number, array in self._inputs.items()}  # The two may share an arena.
            self._inputs = dict(zip(self.shapes, executable.inputs, strict=True))
            self._numeric_inputs = {number: x for number, x in self._inputs.items() if not x.dtype.hasobject}
            for number, array in earlier.items():
                self._inputs[number][...] = array
            self._executable = executable
            self._outputs = executable.outputs
            # The interpreter shows the tensors of subgraph 0, so those must hold what a signature was given and gave.
            self._direct = borrowing(executable) if self._subgraph else None
        self._generation = self._state.generation

    def call(self, inputs: Mapping[int, Array], outputs: Mapping[str, int]) -> dict[str, Array]:
        """Set all inputs, invoke, and get these outputs."""
        executable = self._executable
        if self._direct and executable and self._generation == self._state.generation:
            arrays = [inputs[number] for number in self.shapes]
            fits = all(array.dtype == own.dtype for array, own in zip(arrays, executable.inputs, strict=True))
            if fits and len(set(outputs.values())) == len(outputs):
                results = self._direct.run_on(arrays)
                return {name: results[self._output_positions[number]] for name, number in outputs.items()}
        for number, array in inputs.items():
            self.set_tensor(number, array)
        self.invoke()
        return {name: self.get_tensor(number) for name, number in outputs.items()}

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        target = self._numeric_inputs.get(tensor_index)
        if target is None:
            target = self._storage(tensor_index)
        elif type(value) is _ARRAY and value.shape == target.shape and value.dtype is target.dtype:
            target[...] = value  # For a small model, every further test would show.
            return
        if type(value) is not np.ndarray:
            value = binding.as_array(self._tensor(tensor_index).name, value)
        if target.dtype.hasobject:
            value = binding.encoded(self._tensor(tensor_index).name, value)
        if value.shape != target.shape or value.dtype != target.dtype:
            raise InputError(
                f"Tensor {tensor_index} is {target.dtype}{format_shape(target.shape)}, "
                f"but the array given is {value.dtype}{format_shape(value.shape)}."
            )
        if target.flags.writeable:
            target[...] = value
        else:
            self._file.edit((self._subgraph, tensor_index), value)
            self._state.generation += 1  # Every runner binds its executable again.

    def invoke(self) -> None:
        if self._executable is None:
            raise self._obstacle or NotAllocatedError()
        if self._generation != self._state.generation:
            self._allocate()
        self._executable.run()
        if self._overwritten:
            for tensor, value in self._overwritten.items():
                target = self._inputs[self._numbers[tensor]]
                target[...] = self._storage(self._numbers[value]).reshape(target.shape)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        if subgraph_index:
            return self._constant(tensor_index, subgraph_index)
        try:
            return self._outputs[self._output_positions[tensor_index]].copy()
        except LookupError:
            return self._storage(tensor_index).copy()

    def _constant(self, number: int, subgraph: int) -> Array:
        tensors = self._network.tensors[subgraph] if 0 <= subgraph < len(self._network.tensors) else ()
        if not 0 <= number < len(tensors) or tensors[number].data is None:
            raise InputError(f"Subgraph {subgraph} has no constant {number}. Only subgraph 0 keeps other values.")
        return np.array(tensors[number].value)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor's own memory, without a copy."""
        return lambda: self._storage(tensor_index)

    def _storage(self, number: int) -> Array:
        tensor = self._tensor(number)
        if tensor.data is not None and number not in self.shapes:
            value = self._file.edits.get((self._subgraph, number), tensor.data)
            return np.broadcast_to(value, tensor.shape)  # Read-only.
        if self._executable is None:
            raise self._obstacle or NotAllocatedError()
        if number in self._inputs:
            return self._inputs[number]
        if number in self._output_positions:
            return self._outputs[self._output_positions[number]]
        if name := self._network.state_tensors.get(tensor):
            return self._state.storage(name, self._state.values().get(name, tensor).shape, tensor.dtype)
        raise InputError(
            f"Tensor {number} is an intermediate result. Keep those with experimental_preserve_all_tensors=True."
        )
