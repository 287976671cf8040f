"""Functions that are tables."""

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels import quantized
from nnrun.graph import Array, Dispatch, Operation
from nnrun.ops.integer_elementwise import LookUp
from nnrun.schedule.view import View

RULES = Dispatch[CpuBuilder, None]()


def look_up(builder: CpuBuilder, table: Array, x: View) -> View:
    out = builder.empty(x.shape, table.dtype)
    shape = (1, x.size) if x.is_dense else (-1, x.shape[-1])
    indices = builder.reshape(x, shape).view(f"u{x.itemsize}")
    entries = builder.constant(table).as_bits()
    builder.call(quantized.look_up, table=entries, x=indices, out=builder.reshape(out, shape).as_bits())
    return out


@RULES.handles(LookUp)
def _look_up(builder: CpuBuilder, node: Operation[LookUp]) -> None:
    x = builder.view(node.inputs[0])
    if condition := node.operator.condition(node):
        builder.check(node.layer, condition, x)
    builder.views[node.output] = look_up(builder, node.operator.table(node), x)
