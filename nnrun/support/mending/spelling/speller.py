"""Walks the operations of one layer, and keeps the tensor that stands for each operand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.formats.tflite import document
from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Dispatch, Node, Operand, Refusal, require
from nnrun.ops import lists, shapes, variables
from nnrun.ops.elementwise import Cast
from nnrun.support.mending.draft import FLOAT32, Draft, typed_as

NO_TWIN = "no built-in operators do the same"


class Speller:
    """For one layer."""

    def __init__(self, draft: Draft, operation: document.Operation, rules: "Rules") -> None:
        self.draft = draft
        self.facts = draft.facts
        self._operation = operation
        self._rules = rules
        self._layer = self.facts.layer(operation)
        self._tensors = dict(zip(self._layer.inputs, operation.inputs, strict=True))
        self._widened: Node | None = None
        self.ranks: dict[Operand, int] = {}  # Of operands inside the layer, whose shapes data decides.

    def rank(self, x: Operand) -> int:
        return self.ranks.get(x) or self.facts.rank(x)

    def outputs(self) -> list[Tensor]:
        require(not self.facts.encoded(self._operation), f"{NO_TWIN} in its types")
        for node in self.facts.nodes(self._operation):
            self._tensors |= zip(node.outputs, self._spelt(node), strict=True)
        return [self._tensors[x] for x in self._layer.outputs]

    def _spelt(self, node: Node) -> Sequence[Tensor]:
        """Few kernels take float16, so it is computed as float32 and then rounded."""
        keeps_type = isinstance(node.operator, Cast | lists.ListOperator | shapes.ShapeOf | variables.VariableAccess)
        self._widened = None if keeps_type else node
        if not (rule := self._rules.find(node.operator)):
            raise Refusal(NO_TWIN)
        results = rule(self, node)
        pairs = zip(results, node.outputs, strict=True)
        return [self.draft.cast(x, "float16") if like.dtype == np.float16 else x for x, like in pairs]

    def inputs(self, node: Node) -> list[Any]:
        """None for an absent one."""
        found = [self._tensors.get(x) or typed_as(x) if x else None for x in node.inputs]
        widens = node is self._widened
        return [self.draft.cast(x, "float32") if widens and x and x.dtype == "float16" else x for x in found]

    def like(self, x: Operand) -> Tensor:
        return FLOAT32 if x.dtype == np.float16 and self._widened else typed_as(x)

    def emit(self, name: str, node: Node, *inputs: Any, **options: Any) -> list[Tensor]:
        """By default on the operation's own inputs, without the absent ones at their end."""
        given = list(inputs or self.inputs(node))
        while not inputs and given and given[-1] is None:
            given.pop()
        return self.draft.several(name, *given, likes=list(map(self.like, node.outputs)), **options)


Rules = Dispatch[Speller, Sequence[Tensor]]
