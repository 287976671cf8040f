"""TensorFlow's tensor lists, as plain tensors whose first axis numbers the items.

Converters leave the batch size out of a list's declared item shape. So a reserved list is blank, with
only a length, until its first item gives it a shape and a type.
"""

from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Operand, Operation, Shape, format_shape
from nnrun.ops.base import (
    ANY_TYPE,
    INDEX,
    Operator,
    Refusal,
    integer,
    integers,
    require,
    require_same_type,
    require_type,
)
from nnrun.ops.indexing import check_indices

LIST = np.dtype([("item", np.uint8)])  # What files declare for any list, and the type of a blank one.


def is_blank(operand: Operand) -> bool:
    return operand.dtype == LIST


def zeros(shape: Shape, like: Operand) -> Operand:
    return like.holding(np.broadcast_to(np.zeros((), like.dtype), shape))


def _declared_item(operand: Operand) -> Shape:
    shape = tuple(integers(operand))
    if min(shape, default=0) < 0:
        raise Refusal(f"it reads a list that has no item yet, and whose item shape {format_shape(shape)} is open")
    return shape


class ListOperator(Operator):
    types = ANY_TYPE

    def check(self, node: Operation) -> None:
        for slot, operand in zip(self.slots.split(), node.inputs, strict=True):
            if slot == "list":
                require(operand.dtype == LIST, "its first input is not a tensor list")
            else:
                require_type(operand, self.types if slot in ("item", "tensor") else INDEX, slot.replace("_", " "))


class Reserve(ListOperator):
    slots = "item_shape length"

    def results(self, node: Operation) -> tuple[Operand, ...]:
        length = integer(node.inputs[1], "length")
        require(length >= 0, f"its length is {length}")
        return (Operand(LIST, (length,)),)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [zeros(node.output.shape, node.output).value]


class FromTensor(ListOperator):
    slots = "tensor item_shape"

    def results(self, node: Operation) -> tuple[Operand, ...]:
        require(node.inputs[0].rank, "its tensor is a scalar")
        return (node.inputs[0].with_shape(node.inputs[0].shape),)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [node.inputs[0].value]


class Length(ListOperator):
    slots = "list"
    reads_only_shapes = True

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [()]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        return [np.array(node.inputs[0].shape[0])]


class Stack(ListOperator):
    slots = "list item_shape"

    def shapes(self, node: Operation) -> Sequence[Shape]:
        items, item_shape = node.inputs
        if is_blank(items):
            return [items.shape + _declared_item(item_shape)]
        require_same_type(items, node.output)
        return [items.shape]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        items = node.inputs[0]
        return [(zeros(node.output.shape, node.output) if is_blank(items) else items).value]


def _check_index(items: Operand, index: Operand) -> None:
    require(index.size == 1, f"its index is {index}, not a single number")
    if index.data is not None:
        check_indices(index.data, items.shape[0])


class GetItem(ListOperator):
    slots = "list index item_shape"

    def shapes(self, node: Operation) -> Sequence[Shape]:
        items, index, item_shape = node.inputs
        _check_index(items, index)
        if is_blank(items):
            return [_declared_item(item_shape)]
        require_same_type(items, node.output)
        return [items.shape[1:]]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        items, index, _ = node.inputs
        return [zeros(node.output.shape, node.output).value if is_blank(items) else items.value[index.value.item()]]


class SetItem(ListOperator):
    slots = "list index item"

    def __init__(self, in_place: bool = False) -> None:
        self.in_place = in_place  # Set by the loop pass, where nothing needs the old list.

    def results(self, node: Operation) -> tuple[Operand, ...]:
        items, index, item = node.inputs
        _check_index(items, index)
        if not is_blank(items) and (items.dtype, items.shape[1:]) != (item.dtype, item.shape):
            raise Refusal(f"it writes {item} as a row of {items}")
        return (item.with_shape((items.shape[0], *item.shape)),)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        items, index, item = node.inputs
        updated = (zeros(node.output.shape, item) if is_blank(items) else items).value.copy()
        updated[index.value.item()] = item.value
        return [updated]


class Grow(ListOperator):
    """Lengthens a list, with items of zeros, until it has the index."""

    slots = "list index"

    def results(self, node: Operation) -> tuple[Operand, ...]:
        items, index = node.inputs
        length = max(items.shape[0], integer(index, "index") + 1)
        return (items.with_shape((length, *items.shape[1:])),)

    def evaluate(self, node: Operation) -> Sequence[Array]:
        items = node.inputs[0].value
        return [np.concatenate([items, zeros(node.output.shape, node.output).value[len(items) :]])]
