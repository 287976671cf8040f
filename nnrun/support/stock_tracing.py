"""Every tensor of a model as real LiteRT or TFLite Micro computes it. This runs in a child."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.formats.tflite import bindings
from nnrun.graph import Array
from nnrun.support.stock_runtimes import arena_for

LITERT_KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # XNNPACK does not show the tensors between layers.
_held: dict[str, Any] = {}


def hold(target: str, content: bytes) -> None:
    _held.update(trace=_in_litert if target == "litert" else _in_tflm, content=content)


def trace(inputs: Mapping[int, Array], read: Sequence[int], is_fresh: bool) -> list[Array]:
    """Tensors go by their numbers in subgraph 0."""
    if is_fresh:  # Neither runtime resets resource variables.
        _held.pop("interpreter", None)
    return _held["trace"](inputs, read)


def _in_litert(inputs: Mapping[int, Array], read: Sequence[int]) -> list[Array]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    if "interpreter" not in _held:
        _held["shapes"] = None
        _held["interpreter"] = Interpreter(
            model_content=_held["content"],
            experimental_op_resolver_type=OpResolverType[LITERT_KERNELS],
            experimental_preserve_all_tensors=True,
        )
    peer = _held["interpreter"]
    if _held["shapes"] != (shapes := {number: array.shape for number, array in inputs.items()}):
        for number, shape in shapes.items():
            peer.resize_tensor_input(number, shape)
        peer.allocate_tensors()
        _held["shapes"] = shapes
    for number, array in inputs.items():
        peer.set_tensor(number, array)
    peer.invoke()
    details = {x["index"]: x for x in peer.get_tensor_details()}
    # LiteRT cannot hand over an empty tensor.
    return [
        peer.get_tensor(x["index"]) if x["shape"].all() else np.empty(x["shape"], x["dtype"])
        for x in map(details.__getitem__, read)
    ]


def _in_tflm(inputs: Mapping[int, Array], read: Sequence[int]) -> list[Array]:
    from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

    content = _held["content"]
    if "interpreter" not in _held:
        size = arena_for(content, sum(array.nbytes for array in inputs.values()))
        everything = InterpreterConfig.kPreserveAllTensors
        _held["interpreter"] = Interpreter.from_bytes(content, arena_size=size, intrepreter_config=everything)
    peer = _held["interpreter"]
    for position, number in enumerate(bindings.Model.GetRootAs(content).Subgraphs(0).InputsAsNumpy().tolist()):
        peer.set_input(inputs[number], position)
    peer.invoke()
    return [np.array(peer.GetTensor(number, 0)["tensor_data"]) for number in read]
