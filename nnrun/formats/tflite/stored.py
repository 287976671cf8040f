"""What a TFLite file stores of a tensor, and the graph leaves out because no result depends on it."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from nnrun.formats.tflite import bindings, sparsity
from nnrun.formats.tflite.encodings import Encoded
from nnrun.formats.tflite.external import external_number
from nnrun.formats.tflite.fields import buffer_bytes, listed, reporting_damage
from nnrun.graph import Array, Format, Network, Operand, Quantization
from nnrun.graph.network import Content
from nnrun.records import frozen

TensorKey = tuple[int, int]  # A subgraph, and a tensor's number in it.


@frozen()
class Stored:
    variable: bool = False
    sparsity: Mapping[str, Any] = field(default_factory=dict)  # As LiteRT's Interpreter gives it.
    quantization: Quantization | None = None  # Even on a float, and with an axis that the tensor may lack.
    external: bool = False


def stored_tensor(network: Network, subgraph: int, number: int) -> Stored:
    if network.format is not Format.TFLITE:
        return Stored()
    with reporting_damage("The model"):
        tensor = bindings.Model.GetRootAs(network.content).Subgraphs(subgraph).Tensors(number)
        table = tensor.Quantization()
        quantization = None
        if table and (scales := listed(table.ScaleAsNumpy())):
            zero_points = listed(table.ZeroPointAsNumpy()) or [0]
            quantization = Quantization(tuple(scales), tuple(zero_points), table.QuantizedDimension())
        return Stored(
            tensor.IsVariable(), sparsity.described(tensor.Sparsity()), quantization, bool(external_number(tensor))
        )


def stored_details(network: Network) -> dict[Operand, Stored]:
    return {
        operand: stored_tensor(network, subgraph, number)
        for subgraph, operands in enumerate(network.tensors)
        for number, operand in enumerate(operands)
    }


def is_stored_plainly(network: Network, subgraph: int, number: int) -> bool:
    """Whether the file itself holds a constant densely and in its own type."""
    stored = stored_tensor(network, subgraph, number)
    operand = network.tensors[subgraph][number]
    is_encoded = isinstance(operand, Encoded) or not operand.is_tensor
    return network.format is Format.TFLITE and not (stored.sparsity or stored.external or is_encoded)


def with_constants(content: Content, values: Mapping[TensorKey, Array]) -> bytearray:
    """The file with other values in these tensors, which it must store plainly."""
    edited = bytearray(content)
    model = bindings.Model.GetRootAs(edited)
    for (subgraph, number), value in values.items():
        buffer = model.Buffers(model.Subgraphs(subgraph).Tensors(number).Buffer())
        buffer_bytes(buffer, edited)[: value.nbytes] = value.ravel().view("u1")
    return edited
