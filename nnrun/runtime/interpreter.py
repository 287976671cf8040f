"""LiteRT's Python Interpreter, by changing one import."""

import os
from typing import Any

from nnrun import readers
from nnrun.errors import InputError
from nnrun.graph import Array, Signature
from nnrun.ops.state import State
from nnrun.runtime import binding, entry
from nnrun.runtime.engine import Backend, Settings
from nnrun.runtime.subgraph_runner import SubgraphRunner, tensor_details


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
