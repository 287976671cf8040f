"""Operators that a recording has only inside another call: those of a variable, and batch normalisation."""

from functools import partial

from tools.builder import Graph, Operand, Tensor, flex_effect, flex_op, placeholder
from tools.family_examples import Example


def _handle() -> Tensor:
    return flex_op("VarHandleOp", outputs=[Tensor(dtype="resource")], shared_name=b"total")[0]


def stored_and_read(value: Operand) -> Graph:
    assignment = flex_effect("AssignVariableOp", _handle(), value)
    return Graph(flex_op("ReadVariableOp", _handle(), outputs=[Tensor()]), effects=[assignment])


def _batch_norm(name: str, outputs: int) -> list[Tensor]:
    return flex_op(name, placeholder(1, 2, 2, 3), *[[1.0, 2.0, 3.0]] * 4, outputs=outputs, is_training=False)


_OF_VARIABLES = "FlexAssignVariableOp", "FlexReadVariableOp", "FlexVarHandleOp"
_OUTPUTS = {"FusedBatchNorm": 5, "FusedBatchNormV2": 5, "FusedBatchNormV3": 6}
EXAMPLES: dict[str, Example] = dict.fromkeys(_OF_VARIABLES, lambda: stored_and_read(placeholder(2, 3)))
EXAMPLES |= {f"Flex{name}": partial(_batch_norm, name, outputs) for name, outputs in _OUTPUTS.items()}
