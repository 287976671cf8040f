"""Why an operation stays on the CPU."""

from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.lowering import RULES
from nnrun.expr import functions
from nnrun.graph import Node, applies
from nnrun.ops.control import Control
from nnrun.ops.convolution import Convolution
from nnrun.ops.elementwise import Elementwise, Fused
from nnrun.ops.integer_lstm import BasicIntegerLstm
from nnrun.ops.matrix import BatchMatmul, EncodedFullyConnected, FullyConnected
from nnrun.ops.normalisation import Softmax
from nnrun.ops.pooling import Pool
from nnrun.ops.quantization import Quantize
from nnrun.ops.recurrent import Recurrent
from nnrun.ops.reductions import IntegerSum
from nnrun.ops.resizing import ResizeBilinear
from nnrun.schedule.builder import obstacle

_ONLY_ON_FLOATS = (
    BasicIntegerLstm,
    BatchMatmul,
    Convolution,
    FullyConnected,
    IntegerSum,
    Pool,
    Recurrent,
    ResizeBilinear,
    Softmax,
)
_FOREIGN_TYPES = "float16", "float64", "complex64", "uint64"


def refusal(node: Node, limits: Limits) -> str | None:
    if isinstance(node.operator, _ONLY_ON_FLOATS) and node.inputs[0].dtype.kind != "f":
        return "it is an integer layer, and the OpenCL kernels take floats"
    if reason := obstacle(node, RULES):
        return "it has no OpenCL kernel" if not node.is_dynamic and not RULES.find(node.operator) else reason
    decoded = node.inputs[1::2] if applies(node, EncodedFullyConnected) else ()  # To float32, as they are loaded.
    for operand in (*node.inputs, *node.outputs):
        if operand.is_tensor and operand.dtype.name in _FOREIGN_TYPES and operand not in decoded:
            return f"the OpenCL kernels do not compute in {operand.dtype}"
        if operand.data is None:
            continue
        itemsize = 4 if operand in decoded else operand.dtype.itemsize
        if operand.size * itemsize > limits.memory_bytes:
            return f"its weights are larger than the {limits.memory_bytes:,} bytes that the device holds in one buffer"
    if applies(node, Control):  # A trip to the CPU in each iteration would cost more than the device gains.
        for inner in (inner for graph in node.operator.graphs for inner in graph.operations):
            if reason := refusal(inner, limits):
                return f"of {inner.layer} inside it, {reason}"
    if applies(node, Fused):
        return next(filter(None, (refusal(member, limits) for member in node.operator.members)), None)
    return _inexactness(node, limits)


def _inexactness(node: Node, limits: Limits) -> str | None:
    """These round a quotient to a whole number, so an error in its last place would be an error of 1."""
    if not node.inputs or node.inputs[0].dtype.kind != "f":
        return None
    if applies(node, Quantize) and not limits.divides_exactly:
        return "the device does not divide exactly"
    if applies(node, Elementwise) and node.operator.function is functions.floor_divide and not limits.has_doubles:
        return "the device has no double precision"
    return None
