"""Control flow, variables and lists, written as Python functions.

    (eighth_power,) = for_loop(3, lambda i, x: [op("MUL", x, x)], x)

Each function becomes a subgraph, so it may close over constants only. Pass it everything else.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tools.builder.graph import Graph, Operation, Tensor
from tools.builder.operators import flex_op, multi_op, op, operation
from tools.builder.tensors import Operand, constant, placeholder

Results: TypeAlias = Tensor | Sequence[Operand | Operation]
"""A subgraph's outputs. Operations among them, such as ASSIGN_VARIABLE, are its effects."""


def subgraph(function: Callable[..., Results], like: Sequence[Tensor]) -> Graph:
    inputs = [Tensor(tensor.shape, tensor.dtype) for tensor in like]
    results = function(*inputs)
    results = [results] if isinstance(results, Tensor) else results
    outputs = [_tensor(result) for result in results if not isinstance(result, Operation)]
    return Graph(outputs, inputs=inputs, effects=[result for result in results if isinstance(result, Operation)])


def while_loop(condition: Callable[..., Results], body: Callable[..., Results], *initial: Operand) -> list[Tensor]:
    carried = list(map(_tensor, initial))
    graphs = {"cond_subgraph_index": subgraph(condition, carried), "body_subgraph_index": subgraph(body, carried)}
    return multi_op("WHILE", *carried, outputs=carried, **graphs)


def for_loop(
    iterations: Operand, body: Callable[..., Sequence[Operand | Operation]], *initial: Operand
) -> list[Tensor]:
    """`body` gets the iteration's number and the carried values, and returns the next values."""
    return while_loop(
        lambda i, limit, *_: op("LESS", i, limit, dtype="bool"),
        lambda i, limit, *carried: [op("ADD", i, 1), limit, *body(i, *carried)],
        0,
        iterations,
        *initial,
    )[2:]


def conditional(
    flag: Operand, if_true: Callable[..., Results], if_false: Callable[..., Results], *operands: Operand
) -> list[Tensor]:
    inputs = list(map(_tensor, operands))
    first = subgraph(if_true, inputs)
    second = subgraph(if_false, inputs)
    outputs = [tensor for _, tensor in first.outputs]
    return multi_op("IF", flag, *inputs, outputs=outputs, then_subgraph_index=first, else_subgraph_index=second)


def nested_branches(depth: int, calls: int = 1) -> Graph:
    """Subgraphs `depth` deep, each of which calls the next `calls` times."""
    x = placeholder(1)
    if not depth:
        return Graph(op("NEG", x))
    inner = nested_branches(depth - 1, calls)
    for _ in range(calls):
        branches = {"then_subgraph_index": inner, "else_subgraph_index": inner}
        (x,) = multi_op("IF", constant(True), x, outputs=[Tensor()], **branches)
    return Graph(x)


def handle(name: str, container: str = "") -> Tensor:
    return op("VAR_HANDLE", dtype="resource", shape=(), shared_name=name, container=container)


def read(name: str, *shape: int | None, dtype: str = "float32") -> Tensor:
    return op("READ_VARIABLE", handle(name), dtype=dtype, shape=shape)


def assign(name: str, value: Operand) -> Operation:
    return operation("ASSIGN_VARIABLE", handle(name), value)


def call_once(**initial: Operand) -> Operation:
    """Gives variables their first values. Make it before whatever reads them."""
    return operation("CALL_ONCE", init_subgraph_index=Graph(effects=[assign(*pair) for pair in initial.items()]))


def tensor_list(operator: str, *operands: Operand, dtype: str = "float32", **attributes: int | str) -> Tensor:
    """The result of "FlexTensorList" + `operator`, on a list of `dtype` items."""
    result = Tensor(dtype={"GetItem": dtype, "Stack": dtype, "Length": "int32"}.get(operator, "variant"))
    attributes |= {} if operator == "Length" else {"element_dtype": dtype}
    return flex_op(f"TensorList{operator}", *operands, outputs=[result], **attributes)[0]


def extent(x: Tensor, axis: int) -> Tensor:
    return op(
        "STRIDED_SLICE", op("SHAPE", x, dtype="int32", out_type="int32"), [axis], [axis + 1], [1], shrink_axis_mask=1
    )


def _tensor(operand: Operand) -> Tensor:
    if operand is None:
        raise ValueError("A subgraph's inputs and outputs cannot be absent.")
    return operand if isinstance(operand, Tensor) else constant(operand)
