"""An installed LiteRT, as a peer to compare with. nnrun itself never needs it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.errors import InputError, UnsupportedError
from nnrun.graph import Array, Network, Operand


def start(
    network: Network, kernels: str, inputs: Mapping[Operand, Array], read: Sequence[Operand] | None, **options: Any
) -> tuple[list[Array], Callable[[], list[Array]]]:
    """Runs subgraph 0 once. Returns the values of `read`, or of the outputs, and a function that runs it again.

    `kernels` is the name of an OpResolverType.
    """
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        raise InputError("LiteRT is not installed. Get it with: pip install ai-edge-litert") from None
    numbers = {tensor: number for number, tensor in enumerate(network.tensors[0])}
    given = [(numbers[tensor], array) for tensor, array in inputs.items()]

    def invoke() -> None:
        for number, array in given:
            peer.set_tensor(number, array)
        peer.invoke()

    def call() -> list[Array]:
        invoke()
        return [peer.get_tensor(number) for number in wanted]

    def first_call() -> list[Array]:
        """LiteRT cannot hand over an empty tensor."""
        invoke()
        details = {x["index"]: x for x in peer.get_tensor_details()}
        return [
            peer.get_tensor(x["index"]) if x["shape"].all() else np.empty(x["shape"], x["dtype"])
            for x in map(details.__getitem__, wanted)
        ]

    try:
        peer = Interpreter(
            model_content=bytes(network.content), experimental_op_resolver_type=OpResolverType[kernels], **options
        )
        peer.allocate_tensors()
        wanted = [x["index"] for x in peer.get_output_details()] if read is None else [numbers[x] for x in read]
        for number, array in given:
            peer.resize_tensor_input(number, array.shape)
        peer.allocate_tensors()
        return first_call(), call
    except (ValueError, RuntimeError) as error:
        raise UnsupportedError(f"LiteRT cannot run this model: {' '.join(str(error).split())}") from None
