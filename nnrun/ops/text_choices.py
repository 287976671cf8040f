"""What the element-wise operators do on strings, which no expression can hold."""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node
from nnrun.graph.types import BOOL, STRING
from nnrun.ops.base import Broadcasting, values
from nnrun.ops.checks import require_same_type, require_type
from nnrun.records import frozen


@frozen()
class SameText(Broadcasting):
    negated: bool

    input_names = "input second_input"

    def check(self, node: Node) -> None:
        require_same_type(*node.inputs)
        require_type(node.output, BOOL, "output")

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.equal(*values(node)) != self.negated]


class SelectText(Broadcasting):
    input_names = "condition if_true if_false"

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], BOOL, "condition")
        require_type(node.output, STRING, "output")
        require_same_type(*node.inputs[1:], node.output)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.where(*values(node))]
