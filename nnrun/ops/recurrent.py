"""What the recurrent layers share: the layout of their sequences and the size of their state."""

import enum
from collections.abc import Sequence
from typing import Any

from nnrun.graph import ABSENT, Operand, Operation, format_shape
from nnrun.ops.base import FLOAT, Operator, Refusal, require_rank, require_same_type, require_type
from nnrun.ops.products import check_product
from nnrun.ops.quantization import require_quantized


class Layout(enum.Enum):
    STEP = "single step"  # [batch, features]
    TIME_MAJOR = "time-major"  # [time, batch, features]
    BATCH_MAJOR = "batch-major"  # [batch, time, features]

    @property
    def batch_axis(self) -> int:
        return 1 if self is Layout.TIME_MAJOR else 0


class Recurrent(Operator):
    state_slots: tuple[int, ...]  # The inputs that hold its state, in the order of its further outputs.

    def __init__(self, layout: Layout, activation: str, asymmetric: bool = False) -> None:
        self.layout, self.activation = layout, activation
        self.asymmetric = asymmetric  # How a hybrid layer quantises its input and state.

    def check_real(self, node: Operation, matrices: Sequence[Operand]) -> None:
        """All is float32, but for the matrices of a hybrid layer."""
        x = node.inputs[0]
        require_type(x, FLOAT)
        require_same_type(x, *node.outputs, *(operand for operand in node.inputs if operand not in matrices))
        require_same_type(*matrices)
        for matrix in matrices:
            check_product(x, matrix, ABSENT, x)
            if matrix.dtype.kind != "f":
                require_quantized(matrix)

    def extents(self, x: Operand) -> tuple[int, int, int]:
        """Time steps, batch size and features."""
        rank = 2 if self.layout is Layout.STEP else 3
        require_rank(x, rank, rank)
        steps = 1 if self.layout is Layout.STEP else x.shape[1 - self.layout.batch_axis]
        return steps, x.shape[self.layout.batch_axis], x.shape[-1]

    def to_time_major(self, x: Any) -> Any:
        return x[None] if self.layout is Layout.STEP else self._swap(x)

    def from_time_major(self, x: Any) -> Any:
        return x[0] if self.layout is Layout.STEP else self._swap(x)

    def _swap(self, x: Any) -> Any:
        return x.transpose((1, 0, 2)) if self.layout is Layout.BATCH_MAJOR else x

    @staticmethod
    def require_state(state: Operand, batch: int, width: int, role: str) -> None:
        # Files give states all sorts of shapes, so only the number of elements counts.
        if state.size != batch * width:
            raise Refusal(f"its {role} is {format_shape(state.shape)}, but {format_shape((batch, width))} is needed")
