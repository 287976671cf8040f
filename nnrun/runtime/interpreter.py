"""LiteRT's Python Interpreter, by changing one import."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnrun import readers
from nnrun.errors import InputError, RunError
from nnrun.graph import Array, Graph, Network, Operand, Shape, Signature, format_shape
from nnrun.ops.state import State
from nnrun.runtime import binding, entry
from nnrun.runtime.engine import Backend, Engine, Executor, Settings


class NotAllocatedError(InputError, RunError):
    def __init__(self) -> None:
        super().__init__("The tensors are not allocated. Call allocate_tensors() first, and again after a resize.")


def tensor_details(index: int, tensor: Operand, shape: Shape) -> dict[str, Any]:
    quantization = tensor.quantization
    per_tensor = quantization and not quantization.per_channel
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(
            [-1 if n is None else n for n in tensor.open_shape] if tensor.open_axes else shape, np.int32
        ),
        "dtype": tensor.dtype.type,
        "quantization": (tensor.scale, tensor.zero_point) if per_tensor else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(quantization.scales if quantization else (), np.float32),
            "zero_points": np.array(quantization.zero_points if quantization else (), np.int32),
            "quantized_dimension": quantization.axis if quantization else 0,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


class SubgraphRunner:
    """One subgraph, addressed by its tensors' numbers, with LiteRT's exact shapes and types."""

    def __init__(self, network: Network, subgraph: int, settings: Settings, state: State, preserve: bool) -> None:
        self._network, self._state = network, state
        self._graph, self._tensors = network.graphs[subgraph], list(network.tensors[subgraph])
        self._numbers = {tensor: number for number, tensor in enumerate(self._tensors)}
        self._overwritten = network.overwritten if subgraph == 0 else {}
        kept = [*self._graph.outputs, *self._overwritten.values()]
        if preserve:
            made = (tensor for node in self._graph.operations for tensor in node.outputs)
            kept += [tensor for tensor in made if tensor in self._numbers and not tensor.dtype.names]
        graph = Graph(self._graph.inputs, tuple(dict.fromkeys(kept)), self._graph.operations)
        self._executor = Executor(Engine(network, graph, settings), state)
        self._output_positions = {self.number_of(tensor): position for position, tensor in enumerate(graph.outputs)}
        self._shapes = {self._numbers[tensor]: tensor.shape for tensor in graph.inputs}
        self._deallocate()

    def number_of(self, operand: Operand) -> int:
        # An output that the file does not number is the last value of a state tensor.
        if operand not in self._numbers:
            self._numbers[operand] = len(self._tensors)
            self._tensors.append(operand)
        return self._numbers[operand]

    def _deallocate(self) -> None:
        self._program: Any = None
        self._inputs: dict[int, Array] = {}
        self._outputs: Sequence[Array] = ()

    def _tensor(self, number: int) -> Operand:
        if not 0 <= number < len(self._tensors):
            raise InputError(f"There is no tensor {number}; the subgraph has {len(self._tensors)}.")
        return self._tensors[number]

    def details(self, number: int) -> dict[str, Any]:
        tensor = self._tensor(number)
        shape = self._shapes.get(number, tensor.shape)
        if self._program and number in self._output_positions:
            shape = self._outputs[self._output_positions[number]].shape
        return tensor_details(number, tensor, shape)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self.details(self._numbers[tensor]) for tensor in self._graph.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self.details(self._numbers[tensor]) for tensor in self._graph.outputs]

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        tensor, shape = self._tensor(input_index), tuple(map(int, tensor_size))
        if input_index not in self._shapes or min(shape, default=0) < 0:
            raise InputError(f"Tensor {input_index} is not an input, or {format_shape(shape)} is not a shape.")
        if strict and not binding.fits(shape, tensor.open_shape):
            raise RunError(f"A strict resize changes only open axes, and {tensor.name!r} is {tensor}.")
        if shape != self._shapes[input_index]:
            self._shapes[input_index] = shape
            self._deallocate()

    def allocate_tensors(self) -> None:
        if self._program is None:
            self._state.reset(
                only={name for tensor, name in self._network.state_tensors.items() if tensor in self._numbers}
            )
            self._allocate()

    def _allocate(self) -> None:
        program = self._executor.program(tuple(self._shapes.values()))
        if program is not self._program:
            earlier = self._inputs
            self._inputs = dict(zip(self._shapes, program.inputs, strict=True))
            for number, array in [(number, array.copy()) for number, array in earlier.items()]:
                self._inputs[number][...] = array
            self._program, self._outputs = program, program.outputs
        self._generation = self._state.generation

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        target = self._inputs.get(tensor_index)
        if target is None:
            target = self._storage(tensor_index)
            if not target.flags.writeable:
                raise InputError(f"Tensor {tensor_index} is a constant.")
        if type(value) is not np.ndarray:
            value = binding.as_array(self._tensor(tensor_index).name, value)
        if value.shape != target.shape or value.dtype != target.dtype:
            raise InputError(
                f"Tensor {tensor_index} is {target.dtype}{format_shape(target.shape)}, "
                f"but the array given is {value.dtype}{format_shape(value.shape)}."
            )
        target[...] = value

    def invoke(self) -> None:
        if self._program is None:
            raise NotAllocatedError
        if self._generation != self._state.generation:
            self._allocate()
        self._program.run()
        if self._overwritten:
            for tensor, value in self._overwritten.items():
                target = self._inputs[self._numbers[tensor]]
                target[...] = self._storage(self._numbers[value]).reshape(target.shape)

    def get_tensor(self, tensor_index: int) -> Array:
        try:
            return self._outputs[self._output_positions[tensor_index]].copy()
        except LookupError:
            return self._storage(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor's own memory, without a copy."""
        return lambda: self._storage(tensor_index)

    def _storage(self, number: int) -> Array:
        tensor = self._tensor(number)
        if tensor.data is not None and number not in self._shapes:
            return np.broadcast_to(tensor.data, tensor.shape)  # Read-only.
        if self._program is None:
            raise NotAllocatedError
        if number in self._inputs:
            return self._inputs[number]
        if number in self._output_positions:
            return self._outputs[self._output_positions[number]]
        if name := self._network.state_tensors.get(tensor):
            return self._state.array(
                name, tensor.holding(self._state.arrays[name]) if name in self._state.arrays else tensor
            )
        raise InputError(
            f"Tensor {number} is an intermediate result. Keep those with experimental_preserve_all_tensors=True."
        )


class SignatureRunner:
    """Runs a signature by the names of its inputs, resizing them as needed."""

    def __init__(self, runner: SubgraphRunner, signature: Signature) -> None:
        self._runner = runner
        self._inputs, self._outputs = (
            {name: runner.number_of(tensor) for name, tensor in side.items()}
            for side in (signature.inputs, signature.outputs)
        )

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        given = binding.by_name(list(self._inputs), (), inputs)
        arrays = {self._inputs[name]: array for name, array in given.items()}
        for number, array in arrays.items():
            self._runner.resize_tensor_input(number, array.shape)
        self._runner.allocate_tensors()
        for number, array in arrays.items():
            self._runner.set_tensor(number, array)
        self._runner.invoke()
        return {name: self._runner.get_tensor(number) for name, number in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._runner.details(number) for name, number in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._runner.details(number) for name, number in self._outputs.items()}


class Interpreter(SubgraphRunner):
    """Runs subgraph 0. State carries from call to call until it is reset. It is for one thread at a time.

    `backend` and `dim_correction` are nnrun's own. LiteRT's other `experimental_` options choose
    among its kernels and delegates, so they are accepted and have no effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Any = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: Any = None,
        experimental_preserve_all_tensors: bool = False,
        *,
        backend: Backend = "native",
        dim_correction: bool = True,
        **experimental: Any,
    ) -> None:
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter() got an unexpected keyword argument {unknown[0]!r}")
        source = model_content if model_path is None else model_path
        if source is None or (model_path is not None and model_content is not None):
            raise InputError("Give either model_path or model_content.")
        self._settings = Settings(backend, 1 if num_threads is None else num_threads, dim_correction)
        self._runners: dict[int, SubgraphRunner] = {}
        network = readers.read(source)
        super().__init__(network, 0, self._settings, State(network.variables), experimental_preserve_all_tensors)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._network.signatures.items()
        return {key: {"inputs": sorted(found.inputs), "outputs": sorted(found.outputs)} for key, found in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        if not self._network.signatures:
            raise InputError("The model has no signatures.")
        signature = entry.choose(self._network, signature_key)
        if signature.subgraph and signature.subgraph not in self._runners:
            runner = SubgraphRunner(self._network, signature.subgraph, self._settings, self._state, preserve=False)
            self._runners[signature.subgraph] = runner
        return SignatureRunner(self._runners.get(signature.subgraph, self), signature)

    def reset_all_variables(self) -> None:
        """Unlike LiteRT's, this resets resource variables too."""
        self._state.reset()

    def num_subgraphs(self) -> int:
        return len(self._network.graphs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        if not 0 <= subgraph_index < self.num_subgraphs():
            raise InputError(f"There is no subgraph {subgraph_index}; the model has {self.num_subgraphs()}.")
        tensors = enumerate(self._network.tensors[subgraph_index])
        return [tensor_details(n, tensor, tensor.shape) if subgraph_index else self.details(n) for n, tensor in tensors]
