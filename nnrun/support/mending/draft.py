"""New operations, in the order in which they run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nnrun.formats.roles import Role
from nnrun.formats.tflite.document import Operation, Quantization, Subgraph, Tensor
from nnrun.graph import Array, Operand, Refusal, Resource
from nnrun.support.mending.facts import NEW, Facts

Given: TypeAlias = Tensor | ArrayLike | None
BOOL = Tensor(dtype="bool")
FLOAT32 = Tensor(dtype="float32")
INT32 = Tensor(dtype="int32")


def constant(values: ArrayLike, quantization: Quantization | None = None) -> Tensor:
    """Arrays keep their type. Python's numbers become int32 or float32."""
    array = np.asarray(values)
    if not isinstance(values, np.ndarray | np.generic) and array.dtype.kind != "b":
        array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int32)
    return Tensor(array.shape, array.dtype.name, quantization, data=array.tobytes())


def value_of(x: Tensor | None) -> Array | None:
    """Of a constant that is stored plainly."""
    if not x or x.data is None or x.sparsity or x.dtype not in np.sctypeDict:
        return None
    shape = tuple(n or 0 for n in x.shape or ())
    return np.frombuffer(x.data, x.dtype, int(np.prod(shape))).reshape(shape)


def zero_like(x: Tensor) -> Tensor:
    zero_point = np.ravel(x.quantization.zero_point)[0] if x.quantization else 0
    return constant(np.array(zero_point, x.dtype), x.quantization)


def typed_as(x: Operand) -> Tensor:
    """With the operand's value, if it has one."""
    if isinstance(x.type, Resource):
        return Tensor(dtype="resource")
    if x.is_text:
        if x.data is not None:
            raise Refusal("it would need a new constant of strings")
        return Tensor(dtype="string")
    given = x.quantization
    quantization = Quantization(given.scales, given.zero_points, given.axis) if given else None
    return Tensor(None, x.dtype.name, quantization) if x.data is None else constant(x.data, quantization)


def fresh(like: Tensor) -> Tensor:
    return Tensor(None, like.dtype, like.quantization)


class Draft:
    """The facts are those of the document as it was, so they know nothing of the tensors that are made here."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.operations: list[Operation] = []

    def several(self, operator: str, *inputs: Given, likes: Sequence[Tensor], **options: Any) -> list[Tensor]:
        tensors = [x if x is None or isinstance(x, Tensor) else constant(x) for x in inputs]
        operation = Operation(operator, tensors, list(map(fresh, likes)), options=options, version=NEW)
        self.operations.append(operation)
        return operation.outputs

    def op(self, operator: str, *inputs: Given, like: Tensor | None = None, **options: Any) -> Tensor:
        """The result has by default the type of the first tensor."""
        like = like or next(x for x in inputs if isinstance(x, Tensor))
        return self.several(operator, *inputs, likes=[like], **options)[0]

    def again(
        self,
        operation: Operation,
        inputs: Sequence[Tensor | None],
        likes: Sequence[Tensor] | None = None,
        **options: Any,
    ) -> list[Tensor]:
        """On other operands, or with some other options."""
        outputs = list(map(fresh, operation.outputs if likes is None else likes))
        options = operation.options | options
        self.operations.append(replace(operation, inputs=list(inputs), outputs=outputs, options=options, version=NEW))
        return outputs

    def with_changed(
        self, operation: Operation, change: Callable[[Tensor], Tensor], roles: Sequence[Role] = tuple(Role)
    ) -> list[Tensor] | None:
        """Again, with the inputs of these roles changed. None if that changes none."""
        pairs = zip(operation.inputs, self.facts.roles(operation), strict=True)
        inputs = [change(x) if x and role in roles else x for x, role in pairs]
        return None if inputs == operation.inputs else self.again(operation, inputs)

    def inline(self, graph: Subgraph, inputs: Sequence[Tensor]) -> list[Tensor]:
        known: dict[Tensor | None, Any] = dict(zip(graph.inputs, inputs, strict=True))
        self.operations += [_copied(operation, known) for operation in graph.operations]
        return [known.get(x, x) for x in graph.outputs]

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        if x.dtype == dtype:
            return x
        if (value := value_of(x)) is not None:
            return constant(value.astype(dtype))
        return self.op("CAST", x, like=Tensor(dtype=dtype), in_data_type=x.dtype, out_data_type=dtype)

    def reshape(self, x: Tensor, shape: Sequence[Tensor | int]) -> Tensor:
        return self.op("RESHAPE", x, self.vector(shape))

    def vector(self, numbers: Sequence[Tensor | int]) -> Tensor:
        """Of int32 scalars."""
        values = [value_of(n) if isinstance(n, Tensor) else n for n in numbers]
        if all(value is not None for value in values):
            return constant(np.array(values, np.int32).reshape(-1))
        return self.op("PACK", *numbers, values_count=len(numbers))

    def shape(self, x: Tensor) -> Tensor:
        return self.op("SHAPE", x, like=INT32, out_type="int32")

    def copy(self, x: Tensor) -> Tensor:
        return self.op("RESHAPE", x, self.shape(x))

    def entry(self, x: Tensor, index: int, rank: int = 1) -> Tensor:
        """Along the first axis."""
        rest = [0] * (rank - 1)
        masks: dict[str, Any] = dict.fromkeys(["begin_mask", "end_mask"], (1 << rank) - 2)
        return self.op("STRIDED_SLICE", x, [index, *rest], [index + 1, *rest], [1] * rank, shrink_axis_mask=1, **masks)

    def extent(self, x: Tensor, axis: int) -> Tensor:
        return self.entry(self.shape(x), axis)

    def join(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        return parts[0] if len(parts) == 1 else self.op("CONCATENATION", *parts, axis=axis)

    def zeros(self, shape: Tensor, like: Tensor) -> Tensor:
        return self.op("FILL", shape, zero_like(like), like=like)

    def row_start(self, index: Tensor, rank: int) -> Tensor:
        """Of a row of a tensor of that rank. `index` is one number."""
        return self.op("MUL", index, [1, *[0] * (rank - 1)])


def copy_of(graph: Subgraph) -> Subgraph:
    """Only the constants are shared, and the graph that initialises the variables, which must run once."""
    known: dict[Tensor | None, Any] = {x: replace(x) for x in graph.inputs}
    operations = [_copied(operation, known) for operation in graph.operations]
    inputs, outputs = ([known.get(x, x) for x in side] for side in (graph.inputs, graph.outputs))
    return Subgraph(inputs, outputs, operations, graph.name)


def with_own_graphs(operation: Operation) -> dict[str, Any]:
    def own(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(own, value))
        return copy_of(value) if isinstance(value, Subgraph) and operation.operator != "CALL_ONCE" else value

    return {name: own(value) for name, value in operation.options.items()}


def _copied(operation: Operation, known: dict[Tensor | None, Any]) -> Operation:
    inputs = [known.get(x, x) for x in operation.inputs]
    known |= {x: replace(x, name=None) for x in operation.outputs}
    outputs = [known[x] for x in operation.outputs]
    return replace(operation, inputs=inputs, outputs=outputs, options=with_own_graphs(operation))
