"""Loops and branches, whose subgraphs are random too."""

from collections.abc import Callable, Sequence
from typing import get_args

from tools.builder import Graph, Tensor, constant, multi_op, op
from tools.builder.keras import Form, gru_cell, keras_layer, lstm_cell, simple_cell, write_row
from tools.builder.layers import lstm_weights
from tools.builder.loops import tensor_list
from tools.differential.extents import Extent, Open, declared, replaced
from tools.differential.scope import Scope, Step, Value, apply
from tools.differential.steps.arithmetic import fed_back, reduced
from tools.differential.steps.views import transposed, updated

_DEEPEST = 2


def _graph(scope: Scope, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    return Graph([y.tensor for y in outputs], inputs=[x.tensor for x in inputs], effects=scope.effects)


def _results(operator: str, operands: Sequence[Value], likes: Sequence[Value], **graphs: Graph) -> list[Value]:
    tensors = multi_op(operator, *(x.tensor for x in operands), outputs=[x.tensor for x in likes], **graphs)
    return [Value(tensor, like.shape) for tensor, like in zip(tensors, likes, strict=True)]


def _flag_from_data(scope: Scope, x: Value) -> Value:
    mean = reduced("MEAN" if x.dtype == "float32" else "REDUCE_MAX", x, range(x.rank), keep=False)
    if x.dtype == "int8":
        mean = apply("DEQUANTIZE", mean, dtype="float32")
    threshold = {"float32": 0.03, "int8": 1.5, "int32": 7}[x.dtype]
    return apply(scope.rng.choice(["GREATER", "LESS"]), mean, threshold, dtype="bool")


def _while(
    scope: Scope,
    count: Value,
    initial: Sequence[Value],
    body: Callable[[Value, list[Value]], tuple[Scope, list[Value]]],
    may_stop_early: bool = False,
) -> list[Value]:
    """`body` gets the counter and the carried values, and gives its scope and the next values."""
    operands = [Value(constant(0), ()), count, *initial]

    def parameters() -> list[Value]:
        return [Value(Tensor(x.tensor.shape, x.dtype, x.quantization), x.shape) for x in operands]

    counter, limit, *carried = inputs = parameters()
    flag = apply("LESS", counter, limit, dtype="bool")
    if may_stop_early:
        flag = apply("LOGICAL_AND", flag, _flag_from_data(scope, carried[0]))
    condition = _graph(scope.inner([]), inputs, [flag])

    counter, limit, *carried = inputs = parameters()
    inner, results = body(counter, carried)
    graph = _graph(inner, inputs, [apply("ADD", counter, 1), limit, *results])
    return _results("WHILE", operands, operands, cond_subgraph_index=condition, body_subgraph_index=graph)[2:]


def _next(scope: Scope, old: Value, start: Value) -> Value:
    scope.grow(start, scope.rng.randint(1, 3))
    return fed_back(scope, old)


def repeat(scope: Scope, x: Value) -> Value | None:
    """It carries further values, which it updates, leaves alone, or replaces with the first one's last value."""
    if scope.depth >= _DEEPEST:
        return None

    def body(counter: Value, carried: list[Value]) -> tuple[Scope, list[Value]]:
        inner = scope.inner(carried, counter)
        first, *others = carried
        results = [_next(inner, first, scope.rng.choice(carried))]
        for other in others:
            is_alike = (other.shape, other.dtype, other.quantization) == (x.shape, x.dtype, x.quantization)
            if is_alike and scope.chance(0.3):
                results.append(first)
            else:
                results.append(fed_back(inner, other) if scope.chance(0.4) else other)
        return inner, results

    counts: list[Extent] = [scope.rng.randint(0, 4)]
    counts += [extent for extent in x.shape if isinstance(extent, Open) and not scope.depth]
    initial = [x, *scope.rng.choices(scope.values, k=scope.rng.randint(0, 2))]
    result, *others = _while(scope, scope.size(scope.rng.choice(counts)), initial, body, scope.chance(0.35))
    scope.values += others
    return result


def scan(scope: Scope, x: Value) -> Value | None:
    """It reads a row in each iteration, updates a state, and collects rows as converters do."""
    if scope.depth >= _DEEPEST or x.rank < 2:
        return None
    axis = scope.rng.randrange(x.rank - 1)
    if (declared(x.shape)[axis] or 1) > 17:
        return None
    rows = transposed(x, [axis, *(other for other in range(x.rank) if other != axis)]) if axis else x
    row_shape = rows.shape[1:]
    item_shape = [extent or -1 for extent in declared(row_shape)]
    form = scope.rng.choice(["slices", "update_slice", *["list"] * (x.dtype != "int8")])
    reads_list = form == "list" and scope.chance(0.5)
    count = scope.size(rows.shape[0])

    def listed(operator: str, *operands: Value | list[int], like: Value) -> Value:
        result = tensor_list(operator, *(y.tensor if isinstance(y, Value) else y for y in operands), dtype=x.dtype)
        result.shape = () if result.dtype == "variant" else declared(like.shape)
        return Value(result, like.shape)

    def body(counter: Value, carried: list[Value]) -> tuple[Scope, list[Value]]:
        state, source, buffer = carried
        if reads_list:
            row = listed("GetItem", source, counter, item_shape, like=state)
        else:
            row = apply("GATHER", source, counter, shape=row_shape)
        inner = scope.inner([state, row], counter)
        new_state = _next(inner, state, row)
        result = new_state if scope.chance(0.6) else _next(inner, row, scope.rng.choice([row, state]))
        if form == "list":
            buffer = listed("SetItem", buffer, counter, result, like=rows)
        elif form == "slices" and x.dtype != "int8":
            buffer = Value(write_row(buffer.tensor, counter.tensor, result.tensor, x.rank), rows.shape)
        else:
            buffer = updated(buffer, apply("EXPAND_DIMS", result, 0, shape=(1, *row_shape)), 0, counter)
        return inner, [new_state, source, buffer]

    source = listed("FromTensor", rows, item_shape, like=rows) if reads_list else rows
    if form == "list":
        buffer = listed("Reserve", item_shape, count, like=rows)
    else:
        zeros = [] if x.dtype == "int8" else [apply("ZEROS_LIKE", rows)]
        buffer = scope.rng.choice([rows, scope.filled(x, rows.shape), *zeros])
    state, _, buffer = _while(scope, count, [scope.filled(x, row_shape), source, buffer], body)
    scope.values.append(state)
    if scope.chance(0.25):
        return state
    return listed("Stack", buffer, item_shape, like=rows) if form == "list" else buffer


def keras_loop(scope: Scope, x: Value) -> Value | None:
    depth = x.shape[-1]
    if scope.depth or x.dtype != "float32" or x.rank != 3 or isinstance(depth, Open):
        return None
    units = scope.extent()
    seed = scope.seed()
    cells = lstm_cell(lstm_weights(depth, units, seed=seed)), gru_cell(depth, units, seed), simple_cell(depth, units)
    form = scope.rng.choice(get_args(Form))
    mask = None
    if scope.chance(0.2):
        mask = op("GREATER", reduced("MEAN", x, [2], keep=False).tensor, -0.1, dtype="bool")
    is_sequence = form != "last_step" and scope.chance(0.7)
    y, *_ = keras_layer(
        x.tensor, scope.rng.choice(cells), form, return_sequences=is_sequence, backwards=scope.chance(0.2), mask=mask
    )
    return Value(y, replaced(x.shape, 2, units) if is_sequence else (x.shape[0], units))


def branch(scope: Scope, x: Value) -> Value | None:
    if scope.depth >= _DEEPEST:
        return None
    flags = [_flag_from_data(scope, scope.rng.choice(scope.values))] * 2
    flags.append(apply("GREATER", scope.counter or scope.size(scope.rng.choice(x.shape)), 2, dtype="bool"))
    operands = [x, *scope.rng.choices(scope.values, k=scope.rng.randint(0, 1))]

    def side() -> Graph:
        inputs = [operand.like() for operand in operands]
        inner = scope.inner(inputs)
        return _graph(inner, inputs, [_next(inner, inputs[0], inputs[0]) if scope.chance(0.85) else inputs[0]])

    flag = scope.rng.choice(flags)
    (result,) = _results("IF", [flag, *operands], [x], then_subgraph_index=side(), else_subgraph_index=side())
    return result


STEPS: dict[Step, float] = {repeat: 4, scan: 6, keras_loop: 7, branch: 3}
