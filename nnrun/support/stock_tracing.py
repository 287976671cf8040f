"""Every tensor of a model as real LiteRT or TFLite Micro computes it. This runs in a child."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.formats.tflite import bindings
from nnrun.graph import Array, Shape
from nnrun.support.stock_runtimes import arena_for, tensor_in

LITERT_KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # XNNPACK does not show the tensors between layers.


class _InLitert:
    def __init__(self, content: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self._interpreter = Interpreter(
            model_content=content,
            experimental_op_resolver_type=OpResolverType[LITERT_KERNELS],
            experimental_preserve_all_tensors=True,
        )
        self._shapes: Mapping[int, Shape] | None = None

    def trace(self, inputs: Mapping[int, Array], read: Sequence[int]) -> list[Array]:
        interpreter = self._interpreter
        shapes = {number: array.shape for number, array in inputs.items()}
        if shapes != self._shapes:
            for number, shape in shapes.items():
                interpreter.resize_tensor_input(number, shape)
            interpreter.allocate_tensors()
            self._shapes = shapes
        for number, array in inputs.items():
            interpreter.set_tensor(number, array)
        interpreter.invoke()
        details = {x["index"]: x for x in interpreter.get_tensor_details()}
        return [tensor_in(interpreter, details[number]) for number in read]


class _InTflm:
    def __init__(self, content: bytes, input_bytes: int) -> None:
        from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

        self._interpreter = Interpreter.from_bytes(
            content,
            arena_size=arena_for(content, input_bytes),
            intrepreter_config=InterpreterConfig.kPreserveAllTensors,
        )
        self._input_numbers = bindings.Model.GetRootAs(content).Subgraphs(0).InputsAsNumpy().tolist()

    def trace(self, inputs: Mapping[int, Array], read: Sequence[int]) -> list[Array]:
        for position, number in enumerate(self._input_numbers):
            self._interpreter.set_input(inputs[number], position)
        self._interpreter.invoke()
        return [np.array(self._interpreter.GetTensor(number, 0)["tensor_data"]) for number in read]


class _Held:
    """What the child keeps from call to call."""

    target: str
    content: bytes
    runtime: _InLitert | _InTflm | None = None


def hold(target: str, content: bytes) -> None:
    _Held.target = target
    _Held.content = content


def trace(inputs: Mapping[int, Array], read: Sequence[int], is_fresh: bool) -> list[Array]:
    """Tensors go by their numbers in subgraph 0."""
    if is_fresh:  # Neither runtime resets resource variables.
        _Held.runtime = None
    if _Held.runtime is None:
        input_bytes = sum(array.nbytes for array in inputs.values())
        _Held.runtime = _InLitert(_Held.content) if _Held.target == "litert" else _InTflm(_Held.content, input_bytes)
    return _Held.runtime.trace(inputs, read)
