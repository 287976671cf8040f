"""Write TFLite models as expressions, for tests, sample models and benchmarks.

    x = placeholder(None, 3, name="x")
    y = op("ADD", x, [1.0, 2.0, 3.0], fused_activation_function="RELU")
    content = build(Graph({"y": y}, signature="serving_default"))

Operands are not checked, so a model can be wrong on purpose. Whole layers are in `tools.builder.layers`.
"""

from tools.builder.flex import flex_options
from tools.builder.graph import Graph, Operation, Outputs, Quantization, Tensor, as_graph
from tools.builder.operators import custom_op, flex_effect, flex_op, multi_op, op, operation
from tools.builder.tensors import Operand, constant, placeholder, variable
from tools.builder.writer import build

__all__ = [
    "Graph",
    "Operand",
    "Operation",
    "Outputs",
    "Quantization",
    "Tensor",
    "as_graph",
    "build",
    "constant",
    "custom_op",
    "flex_effect",
    "flex_op",
    "flex_options",
    "multi_op",
    "op",
    "operation",
    "placeholder",
    "variable",
]
