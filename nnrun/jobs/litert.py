"""An installed LiteRT, as a peer to be timed. nnrun itself never needs it."""

from collections.abc import Callable, Mapping

from nnrun.errors import InputError, UnsupportedError
from nnrun.graph import Array, Network, Operand


def start(network: Network, kernels: str, inputs: Mapping[Operand, Array], threads: int) -> Callable[[], list[Array]]:
    """Returns a function that runs subgraph 0. `kernels` is the name of an OpResolverType."""
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        raise InputError("LiteRT is not installed. Get it with: pip install ai-edge-litert") from None
    numbers = {tensor: number for number, tensor in enumerate(network.tensors[0])}
    given = [(numbers[tensor], array) for tensor, array in inputs.items()]
    wanted: list[int] = []

    def call() -> list[Array]:
        for number, array in given:
            peer.set_tensor(number, array)
        peer.invoke()
        return [peer.get_tensor(number) for number in wanted]

    try:
        resolver = OpResolverType[kernels]
        peer = Interpreter(
            model_content=bytes(network.content), experimental_op_resolver_type=resolver, num_threads=threads
        )
        peer.allocate_tensors()
        for number, array in given:
            peer.resize_tensor_input(number, array.shape)
        peer.allocate_tensors()
        call()
    except (ValueError, RuntimeError) as error:
        raise UnsupportedError(f"LiteRT cannot run this model: {' '.join(str(error).split())}") from None
    wanted += [x["index"] for x in peer.get_output_details() if x["shape"].all()]  # It cannot hand over an empty one.
    return call
