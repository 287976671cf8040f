"""What runtimes check in a TFLite file's tensors, but nnrun's reader forgives and so leaves out of the graph."""

from dataclasses import dataclass

import tflite

from nnrun.graph import Network, Operand


@dataclass(frozen=True)
class Stored:
    variable: bool = False
    sparse: bool = False
    channel_axis: int = 0  # As the file has it, even where the tensor has no such axis.


def stored_details(network: Network) -> dict[Operand, Stored]:
    if network.format != "tflite":
        return {}
    model, details = tflite.Model.GetRootAs(network.content), {}
    for index, operands in enumerate(network.tensors):
        subgraph = model.Subgraphs(index)
        for number, operand in enumerate(operands):
            tensor = subgraph.Tensors(number)
            axis = tensor.Quantization().QuantizedDimension() if operand.quantization else 0
            details[operand] = Stored(tensor.IsVariable(), bool(tensor.Sparsity()), axis)
    return details
