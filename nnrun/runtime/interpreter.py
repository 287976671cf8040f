"""LiteRT's Python Interpreter, by changing one import."""

import enum
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnrun import formats
from nnrun.backends.catalogue import BackendName, DeviceChoice, Precision
from nnrun.errors import InputError
from nnrun.graph import Array
from nnrun.graph.network import CustomOps
from nnrun.ops.state import State
from nnrun.records import frozen
from nnrun.runtime import binding, entry
from nnrun.runtime.model_file import ModelFile
from nnrun.runtime.settings import Settings
from nnrun.runtime.subgraph_runner import SubgraphRunner


class OpResolverType(enum.Enum):
    """LiteRT's sets of kernels. nnrun has one."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


@frozen()
class Delegate:
    library: str
    options: Mapping[str, Any] | None


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> Delegate:
    """For scripts that name a delegate. No library is loaded: nnrun runs every layer itself."""
    return Delegate(library, options)


class SignatureRunner:
    """Runs a signature by the names of its inputs, resizing them as needed."""

    def __init__(self, runner: SubgraphRunner, key: str | None) -> None:
        self._runner = runner
        numbers = runner.numbers_of(key)
        self._inputs = numbers["inputs"]
        self._outputs = numbers["outputs"]

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        runner = self._runner
        if inputs.keys() != self._inputs.keys() or not all([type(x) is np.ndarray for x in inputs.values()]):
            inputs = binding.by_name(list(self._inputs), (), inputs)
        for name, number in self._inputs.items():
            if inputs[name].shape != runner.shapes[number]:
                runner.resize_tensor_input(number, inputs[name].shape)
        runner.allocate_tensors()
        return runner.call({number: inputs[name] for name, number in self._inputs.items()}, self._outputs)

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._runner.details(number) for name, number in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._runner.details(number) for name, number in self._outputs.items()}


class Interpreter(SubgraphRunner):
    """Runs subgraph 0. State carries from call to call until it is reset. It is for one thread at a time.

    `backend`, `dim_correction`, `device`, `precision` and `custom_ops` are nnrun's own. LiteRT's other
    `experimental_` options choose among its kernels and delegates, so they are accepted and have no effect.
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
        backend: BackendName = "native",
        dim_correction: bool = True,
        device: DeviceChoice = None,
        precision: Precision = "float32",
        custom_ops: CustomOps | None = None,
        **experimental: Any,
    ) -> None:
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter() got an unexpected keyword argument {unknown[0]!r}")
        source = model_content if model_path is None else model_path
        if source is None or (model_path is not None and model_content is not None):
            raise InputError("Give either model_path or model_content.")
        settings = Settings(backend, 1 if num_threads is None else num_threads, dim_correction, device, precision)
        self._runners: dict[int, SubgraphRunner] = {}
        network = formats.read(source, custom_ops)
        super().__init__(ModelFile(network), 0, settings, State(network.variables), experimental_preserve_all_tensors)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._network.signatures.items()
        return {key: {"inputs": sorted(found.inputs), "outputs": sorted(found.outputs)} for key, found in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        if not self._network.signatures:
            raise InputError("The model has no signatures.")
        return SignatureRunner(self._runner_of(signature_key), signature_key)

    def _runner_of(self, key: str | None) -> SubgraphRunner:
        subgraph = entry.choose(self._network, key).subgraph
        if subgraph and subgraph not in self._runners:
            self._runners[subgraph] = SubgraphRunner(self._file, subgraph, self._settings, self._state, preserve=False)
        return self._runners.get(subgraph, self)

    def reset_all_variables(self) -> None:
        """Unlike LiteRT's, this resets resource variables too. Random numbers carry on."""
        self._state.reset({name for name, variable in self._state.variables.items() if not variable.is_generator})

    def num_subgraphs(self) -> int:
        return len(self._network.graphs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        return [self._get_tensor_details(number, subgraph_index) for number in self._tensor_numbers(subgraph_index)]

    def _tensor_numbers(self, subgraph: int) -> range:
        if not 0 <= subgraph < self.num_subgraphs():
            raise InputError(f"There is no subgraph {subgraph}; the model has {self.num_subgraphs()}.")
        return range(len(self._network.tensors[subgraph]))

    # These are private in LiteRT too, yet many public scripts call them.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {key: self._runner_of(key).numbers_of(key) for key in sorted(self._network.signatures)}

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> dict[str, Any]:
        if not subgraph_index:
            return self.details(tensor_index)
        numbers = self._tensor_numbers(subgraph_index)
        if tensor_index not in numbers:
            raise InputError(f"There is no tensor {tensor_index}; subgraph {subgraph_index} has {len(numbers)}.")
        tensor = self._network.tensors[subgraph_index][tensor_index]
        return self._file.details((subgraph_index, tensor_index), tensor, tensor.shape)

    def _get_op_details(self, op_index: int) -> dict[str, Any]:
        layers = self._network.layers
        if not 0 <= op_index < len(layers) or layers[op_index].subgraph:
            raise InputError(f"Subgraph 0 has no layer {op_index}.")
        layer = layers[op_index]
        inputs, outputs = ([self._numbers[x] if x else -1 for x in side] for side in (layer.inputs, layer.outputs))
        return {
            "index": op_index,
            "op_name": layer.name,
            "inputs": np.array(inputs, np.int32),
            "outputs": np.array(outputs, np.int32),
            "operand_types": [self.details(number)["dtype"] for number in inputs if number >= 0],
            "result_types": [self.details(number)["dtype"] for number in outputs],
        }

    def _get_ops_details(self) -> list[dict[str, Any]]:
        return [self._get_op_details(layer.index) for layer in self._network.layers if not layer.subgraph]
