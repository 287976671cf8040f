"""What several passes and backends ask of operations."""

from collections.abc import Iterable

from nnrun.graph import Node, Operand, applies
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.variables import VariableAccess


def operands_read(operations: Iterable[Node]) -> set[Operand]:
    return {operand for node in operations for operand in node.inputs}


def has_dynamic_input(node: Node) -> bool:
    return any(x.dynamic for x in node.inputs)


def works_on_text(node: Node) -> bool:
    return any(x.is_text for x in (*node.inputs, *node.outputs))


def reaches_variables(node: Node) -> bool:
    """Whether it reads or assigns one, or an operation inside it does."""
    inside = nested_operations(node.operator.graphs) if applies(node, Control) else ()
    return any(applies(x, VariableAccess) for x in (node, *inside))
