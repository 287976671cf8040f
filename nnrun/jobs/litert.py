"""An installed LiteRT, as a peer to compare with. nnrun itself never needs it."""

from typing import Any

from nnrun.errors import InputError, UnsupportedError
from nnrun.graph import Network


def interpreter(network: Network, kernels: str, **options: Any) -> Any:
    """`kernels` is the name of an OpResolverType."""
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        raise InputError("LiteRT is not installed. Get it with: pip install ai-edge-litert") from None
    try:
        peer = Interpreter(
            model_content=bytes(network.content), experimental_op_resolver_type=OpResolverType[kernels], **options
        )
        peer.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise refusal(error) from None
    return peer


def refusal(error: Exception) -> UnsupportedError:
    return UnsupportedError(f"LiteRT cannot run this model: {' '.join(str(error).split())}")
