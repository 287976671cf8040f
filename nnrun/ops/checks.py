"""The checks that operators make of their operands. Each refuses in words that go on from the layer's name."""

from collections.abc import Container, Iterable, Sequence

from nnrun import limits
from nnrun.graph import Operand, Refusal, Shape, format_shape
from nnrun.graph.symbols import alike
from nnrun.graph.types import Elements


def require_within_limits(shape: Shape, role: str) -> None:
    if excess := limits.excess(shape):
        raise Refusal(f"its {role} {excess}")


def require_type(operand: Operand, elements: Elements, role: str = "input") -> None:
    if operand and operand.type.name not in elements:
        raise Refusal(f"its {role} is {operand.type.name}; nnrun takes {', '.join(elements)} there")


def have_one_type(a: Operand, b: Operand) -> bool:
    return a.dtype == b.dtype and type(a.type) is type(b.type)


def require_same_type(first: Operand, *others: Operand) -> None:
    for other in others:
        if other and not have_one_type(first, other):
            raise Refusal(f"it mixes {first.type.name} and {other.type.name}")


def require_shape(operand: Operand, shape: Shape, role: str) -> None:
    if operand and operand.shape != shape:
        raise Refusal(f"the shape of its {role} is {format_shape(operand.shape)}, but must be {format_shape(shape)}")


def require_bias(bias: Operand, count: int, noun: str) -> None:
    """Files give a bias all sorts of shapes, so only the number of elements counts."""
    if bias and bias.size != count:
        raise Refusal(f"its bias has {bias.size} elements for {count} {noun}")


def require_rank(operand: Operand, least: int, most: int, role: str = "input") -> None:
    if not least <= operand.rank <= most:
        wanted = least if least == most else f"{least} to {most}"
        raise Refusal(f"the rank of its {role} {format_shape(operand.shape)} is {operand.rank}, but must be {wanted}")


def integers(operand: Operand) -> list[int]:
    """The elements of a constant or of sizes, in one list."""
    return (operand.value if operand.sizes is None else operand.sizes).ravel().tolist()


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
    if any(extent < 0 for extent in extents):
        raise Refusal(f"it calls for a tensor of the impossible shape {format_shape(extents)}")
    require_within_limits(tuple(extents), "output")
    return tuple(extents)


def reduced_shape(shape: Shape, axes: Container[int], keep_dims: bool) -> Shape:
    if keep_dims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def broadcast(shapes: Iterable[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shapes))
    if len(distinct) == 1:
        return distinct[0]
    result = [1] * max(map(len, distinct), default=0)
    for shape in distinct:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if alike(result[axis], 1):
                result[axis] = extent
            elif not (alike(extent, 1) or extent == result[axis] or extent == 1):
                if result[axis] != 1:
                    raise Refusal(f"the shapes {' and '.join(map(format_shape, distinct))} do not broadcast")
                result[axis] = extent
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(alike(extent, 1) or extent in (wanted, 1) for extent, wanted in pairs)
