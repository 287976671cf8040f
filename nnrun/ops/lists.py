"""TensorFlow's tensor lists.

Converters leave the batch size out of a list's declared item shape. So a reserved list is blank, with only a length,
until its first item gives it a shape and a type. From then on it is a tensor whose first axis numbers the items.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nnrun.graph import Array, Axes, Node, Operand, ParallelAxis, Refusal, Shape, TensorList, format_shape, require
from nnrun.graph.types import ANY_ELEMENT, INDEX, Elements
from nnrun.ops.axes import across
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import integer, integers, require_same_type, require_type
from nnrun.ops.conditions import indices_within
from nnrun.records import frozen


def is_blank(operand: Operand) -> bool:
    return isinstance(operand.type, TensorList)


def _length(items: Operand) -> int:
    require(items.rank, "its list is an input of the model, and so has no length")
    return items.shape[0]


def _given_length(operand: Operand) -> int:
    length = integer(operand, "length")
    require(length >= 0, f"its length is {length}")
    return length


def zeros(shape: Shape, like: Operand) -> Operand:
    return like.holding(np.broadcast_to(np.zeros((), like.dtype), shape))


def _declared_item(operand: Operand) -> Shape:
    shape = tuple(integers(operand))
    if min(shape, default=0) < 0:
        raise Refusal(f"it reads a list that has no item yet, and whose item shape {format_shape(shape)} is open")
    return shape


class ListOperator(TensorOperator):
    gives: ClassVar[Elements | None] = None  # The types of its output, unless that is a list.

    def check(self, node: Node) -> None:
        if self.gives:
            require_type(node.output, self.gives, "output")
        else:
            require(is_blank(node.output), "its output is not a tensor list")
        for name, operand in zip(self.input_names.split(), node.inputs, strict=True):
            if name == "list":
                require(is_blank(operand), "its first input is not a tensor list")
            else:
                require_type(operand, ANY_ELEMENT if name in ("item", "tensor") else INDEX, name.replace("_", " "))


class Reserve(ListOperator):
    input_names = "item_shape length"

    def results(self, node: Node) -> tuple[Operand, ...]:
        return (Operand(TensorList(_given_length(node.inputs[1]))),)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [zeros(node.output.shape, node.output).value]


class ListConversion(ListOperator):
    """Between a tensor and the list of its rows."""

    def axes(self, node: Node) -> Axes:
        return across(node, [0])


class FromTensor(ListConversion):
    input_names = "tensor item_shape"

    def results(self, node: Node) -> tuple[Operand, ...]:
        require(node.inputs[0].rank, "its tensor is a scalar")
        return (node.inputs[0].fresh(),)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [node.inputs[0].value]


class SameList(ListConversion):
    input_names = "list"

    def results(self, node: Node) -> tuple[Operand, ...]:
        return (node.inputs[0].fresh(),)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [node.inputs[0].value]


class ItemShape(ListOperator):
    input_names = "list"
    gives = INDEX
    reads_only_shapes = True

    def shapes(self, node: Node) -> Sequence[Shape]:
        require(not is_blank(node.inputs[0]), "it asks for the item shape of a list that has no item yet")
        return [(node.inputs[0].rank - 1,)]

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.array(node.inputs[0].shape[1:])]


class Length(ListOperator):
    input_names = "list"
    gives = INDEX
    reads_only_shapes = True

    def shapes(self, node: Node) -> Sequence[Shape]:
        _length(node.inputs[0])
        return [()]

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [np.array(_length(node.inputs[0]))]


class Stack(ListConversion):
    input_names = "list item_shape"
    gives = ANY_ELEMENT

    def shapes(self, node: Node) -> Sequence[Shape]:
        items, item_shape = node.inputs
        if is_blank(items):
            return [(_length(items), *_declared_item(item_shape))]
        require_same_type(items, node.output)
        return [items.shape]

    def evaluate(self, node: Node) -> Sequence[Array]:
        items = node.inputs[0]
        return [(zeros(node.output.shape, node.output) if is_blank(items) else items).value]


def _check_index(items: Operand, index: Operand) -> None:
    require(index.size == 1, f"its index is {index}, not a single number")
    condition = indices_within(_length(items))
    if index.data is not None:
        condition.verify(index.data)


class GetItem(ListOperator):
    input_names = "list index item_shape"
    gives = ANY_ELEMENT

    def shapes(self, node: Node) -> Sequence[Shape]:
        items, index, item_shape = node.inputs
        _check_index(items, index)
        if is_blank(items):
            return [_declared_item(item_shape)]
        require_same_type(items, node.output)
        return [items.shape[1:]]

    def axes(self, node: Node) -> Axes:
        return across(node, [0], drops=True)

    def evaluate(self, node: Node) -> Sequence[Array]:
        items, index, _ = node.inputs
        return [zeros(node.output.shape, node.output).value if is_blank(items) else items.value[index.value.item()]]


@frozen()
class SetItem(ListOperator):
    in_place: bool = False  # Set by the loop pass, where nothing needs the old list.

    input_names = "list index item"

    def results(self, node: Node) -> tuple[Operand, ...]:
        items, index, item = node.inputs
        _check_index(items, index)
        if not is_blank(items) and (items.dtype, items.shape[1:]) != (item.dtype, item.shape):
            raise Refusal(f"it writes {item} as a row of {items}")
        return (item.with_shape((items.shape[0], *item.shape)),)

    def axes(self, node: Node) -> Axes:
        return Axes([ParallelAxis({0: axis + 1, 2: axis}, (axis + 1,)) for axis in range(node.inputs[2].rank)])

    def evaluate(self, node: Node) -> Sequence[Array]:
        items, index, item = node.inputs
        updated = (zeros(node.output.shape, item) if is_blank(items) else items).value.copy()
        updated[index.value.item()] = item.value
        return [updated]


class Resize(ListOperator):
    """Drops the last items, or adds items of zeros."""

    input_names = "list length"

    def length(self, node: Node) -> int:
        return _given_length(node.inputs[1])

    def results(self, node: Node) -> tuple[Operand, ...]:
        items = node.inputs[0]
        _length(items)
        return (items.with_shape((self.length(node), *items.shape[1:])),)

    def evaluate(self, node: Node) -> Sequence[Array]:
        empty = zeros(node.output.shape, node.output).value
        items = node.inputs[0].value[: len(empty)]
        return [empty if is_blank(node.output) else np.concatenate([items, empty[len(items) :]])]


class Grow(Resize):
    """Lengthens a list until it has the index."""

    input_names = "list index"

    def length(self, node: Node) -> int:
        items, index = node.inputs
        return max(_length(items), integer(index, "index") + 1)
