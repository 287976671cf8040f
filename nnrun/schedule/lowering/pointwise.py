"""Pointwise operations become formulas, and a fused chain becomes one."""

from collections.abc import Mapping, Sequence

from nnrun.expr import Expr, Load, cast
from nnrun.graph import Dispatch, Node, Operand, Operation
from nnrun.ops.arranging import along
from nnrun.ops.base import Pointwise
from nnrun.ops.elementwise import Fused
from nnrun.ops.indexing import OneHot
from nnrun.ops.staged import Staged
from nnrun.schedule.builder import Builder

RULES = Dispatch[Builder, None]()


@RULES.handles(Fused)
def _fused(builder: Builder, node: Operation[Fused]) -> None:
    _compute(builder, node, node.operator.members)


@RULES.handles(Pointwise)
def _pointwise(builder: Builder, node: Operation[Pointwise]) -> None:
    for slot, condition in node.operator.conditions(node).items():
        builder.check(node.layer, condition, builder.view(node.inputs[slot]))
    _compute(builder, node, [node])


def expressions_of(members: Sequence[Operation[Pointwise]], inputs: Mapping[Operand, Expr]) -> dict[Operand, Expr]:
    known = dict(inputs)
    for member in members:
        result = member.operator.expression(member, *map(known.__getitem__, member.inputs))
        known[member.output] = cast(result, member.output.dtype)
    return known


def _compute(builder: Builder, node: Node, members: Sequence[Operation[Pointwise]]) -> None:
    known = expressions_of(members, {operand: builder.load(operand) for operand in node.inputs})
    builder.compute(*[(builder.output_like(operand, node.inputs), known[operand]) for operand in node.outputs])


@RULES.handles(Staged)
def _staged(builder: Builder, node: Operation[Staged]) -> None:
    node.operator.stages(list(map(builder.view, node.inputs)), list(map(builder.output, node.outputs)), builder)


@RULES.handles(OneHot)
def _one_hot(builder: Builder, node: Operation[OneHot]) -> None:
    indices, _, on, off = map(builder.view, node.inputs)
    indices = indices[along(node.operator.axis % node.output.rank, None)]
    operands = indices, builder.reshape(on, ()), builder.reshape(off, ())
    builder.compute((builder.output(node.output), node.operator.expression(node, *map(Load, operands))))
