"""What every operator provides: checks, output shapes and a NumPy reference."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from nnrun import limits
from nnrun.graph import ABSENT, Array, Layer, Operand, Operation, Shape, format_shape

Types = tuple[str, ...]
FLOAT: Types = ("float32",)
INDEX: Types = ("int32", "int64")
BOOL: Types = ("bool",)
COMPLEX: Types = ("complex64",)
NUMBER: Types = FLOAT + INDEX
SMALL_INTEGER: Types = ("int8", "uint8", "int16")
INTEGER: Types = (*INDEX, *SMALL_INTEGER, "uint16", "uint32")
ARITHMETIC: Types = FLOAT + INTEGER
ANY_TYPE: Types = (*FLOAT, *INTEGER, "float16", "float64", *BOOL, *COMPLEX)
MOST_ELEMENTS = 2**31 - 1  # In a tensor whose size is only a number in the file.
_MOST_AXES = 32  # That NumPy can broadcast.


class Refusal(Exception):
    """Why an operation cannot run. Whoever catches it says where."""


class Operator:
    """An operator with its attributes. The methods take the operation, which holds the operands."""

    # The inputs' names. One that ends in "?" is optional; in "*", one or more.
    slots: ClassVar[str] = "input"
    output_count: ClassVar[int | None] = 1  # None if `shapes` decides.
    types: Types = FLOAT  # Of the data that it works on.
    reads_only_shapes: ClassVar[bool] = False
    keeps_order: ClassVar[bool] = False  # Whether it does no more than reshape or convert its first input.
    # Whether it has no integer form of its own, so that quantised operands pass through float32 and back.
    needs_real_values = False
    works_on_each_image: ClassVar[bool] = False  # Whether axis 0 of its first input is a batch of separate items.
    has_effects = False  # Whether it must run even if nothing reads its outputs.

    def check(self, node: Operation) -> None:
        """Refuse types and attributes. This runs once, before shapes are known."""
        require_type(node.inputs[0], self.types)
        require_same_type(node.inputs[0], *node.outputs)

    def shapes(self, node: Operation) -> Sequence[Shape]:
        """Check the inputs' shapes and derive the outputs'. Reading a `value` demands a constant."""
        return [node.inputs[0].shape]

    def evaluate(self, node: Operation) -> Sequence[Array]:
        """The reference. Every input has a value, and `shapes` has accepted them."""
        raise NotImplementedError

    def variant(self, node: Operation) -> str:
        """What sets this use of the operator apart, for the support report."""
        return ""

    def results(self, node: Operation) -> tuple[Operand, ...]:
        """New operands for the outputs, with their derived shapes."""
        shapes = self.shapes(node)
        if len(shapes) != len(node.outputs):
            raise Refusal(f"it has {len(node.outputs)} outputs but produces {len(shapes)}")
        return tuple(map(Operand.with_shape, node.outputs, shapes))

    def derived(self, node: Operation) -> Operation:
        """The operation with its results as outputs, once they are known to be within the limits."""
        results = self.results(node)
        for result in results:
            require_within_limits(result.shape, "output")
        return Operation(self, node.inputs, results, node.layer)


class Pointwise(Operator):
    """Each output element depends on the inputs' elements at its own position, so chains can fuse."""

    def shapes(self, node: Operation) -> Sequence[Shape]:
        return [broadcast([operand.shape for operand in node.inputs])]

    def fuses(self, node: Operation) -> bool:
        return True


class Refused(Operator):
    """Holds the place of a layer that cannot run, so that a report can list every refusal."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def shapes(self, node: Operation) -> Sequence[Shape]:
        raise Refusal(self.reason)


def operation(operator: Operator, inputs: Sequence[Operand], outputs: Sequence[Operand], layer: Layer) -> Operation:
    """A checked operation, with an input for every slot."""
    slots = operator.slots.split()
    if slots and slots[-1].endswith("*"):
        slots += slots[-1:] * (len(inputs) - len(slots))
    if len(inputs) > len(slots):
        raise Refusal(f"it has {len(inputs)} inputs but takes at most {len(slots)}")
    inputs = (*inputs, *[ABSENT] * (len(slots) - len(inputs)))
    for slot, operand in zip(slots, inputs, strict=True):
        if not operand and not slot.endswith("?"):
            raise Refusal(f"it lacks its {slot.rstrip('*').replace('_', ' ')}")
    if operator.output_count not in (None, len(outputs)):
        raise Refusal(f"it has {len(outputs)} outputs but produces {operator.output_count}")
    node = Operation(operator, inputs, tuple(outputs), layer)
    operator.check(node)
    return node


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


def require_within_limits(shape: Shape, role: str) -> None:
    if excess := limits.excess(shape):
        raise Refusal(f"its {role} {excess}")


def require_type(operand: Operand, types: Types, role: str = "input") -> None:
    if operand and operand.dtype.name not in types:
        raise Refusal(f"its {role} is {operand.dtype}; nnrun takes {', '.join(types)} there")


def require_same_type(first: Operand, *others: Operand) -> None:
    for other in others:
        if other and other.dtype != first.dtype:
            raise Refusal(f"it mixes {first.dtype} and {other.dtype}")


def require_shape(operand: Operand, shape: Shape, role: str) -> None:
    if operand and operand.shape != shape:
        raise Refusal(f"the shape of its {role} is {format_shape(operand.shape)}, but must be {format_shape(shape)}")


def require_rank(operand: Operand, least: int, most: int, role: str = "input") -> None:
    if not least <= operand.rank <= most:
        wanted = least if least == most else f"{least} to {most}"
        raise Refusal(f"the rank of its {role} {format_shape(operand.shape)} is {operand.rank}, but must be {wanted}")


def integers(operand: Operand) -> list[int]:
    """A constant's elements, in one list."""
    values: list[int] = operand.value.ravel().tolist()
    return values


def integer(operand: Operand, role: str) -> int:
    if operand.size != 1:
        raise Refusal(f"its {role} has {operand.size} elements, not one")
    return integers(operand)[0]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Refusal(f"its axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


def checked_shape(extents: Sequence[int]) -> Shape:
    """A shape made of an operand's values."""
    if min(extents, default=0) < 0 or math.prod(filter(None, extents)) > MOST_ELEMENTS or len(extents) > _MOST_AXES:
        raise Refusal(f"it calls for a tensor of the impossible shape {format_shape(extents)}")
    return tuple(extents)


def broadcast(shapes: Iterable[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shapes))
    try:
        return distinct[0] if len(distinct) == 1 else np.broadcast_shapes(*distinct)
    except ValueError:
        raise Refusal(f"the shapes {' and '.join(map(format_shape, distinct))} do not broadcast") from None


def values(node: Operation) -> list[Any]:
    return [operand.value for operand in node.inputs]
