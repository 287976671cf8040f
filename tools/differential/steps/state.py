"""Steps that remember earlier calls: variables, and layers with a state of their own."""

from typing import Any

import numpy as np

from tools.builder import Tensor, constant, loops, op, variable
from tools.builder.layers import lstm_weights, random_weights, sequence_lstm, step_lstm
from tools.builder.quantized import hybrid_lstm_weights, integer_lstm_operands
from tools.differential.extents import BATCH, Extent, Open, declared, replaced, stored, total
from tools.differential.scope import Scope, Step, Value, apply
from tools.differential.steps.arithmetic import fed_back, shrunk
from tools.differential.steps.views import sliced, updated


def _new_variable(scope: Scope, first: Value) -> tuple[str, Value]:
    """Its name, and what it holds."""
    name = f"v{len(scope.variables)}"
    scope.variables[name] = first.tensor
    return name, _read(name, first)


def _read(name: str, like: Value) -> Value:
    tensor = loops.read(name, *stored(like.shape), dtype=like.dtype)
    tensor.quantization = like.quantization
    return Value(tensor, like.shape)


def accumulate(scope: Scope, x: Value) -> Value:
    """It goes on with the old value, the new one, or a second reading."""
    name, old = _new_variable(scope, scope.constant(x, x.shape))
    new = fed_back(scope, old)
    scope.effects.append(loops.assign(name, new.tensor))
    return apply("ADD", x, scope.rng.choice([old, old, new, _read(name, old)]))


def delay(scope: Scope, x: Value) -> Value:
    """The last rows of earlier calls go before the new ones, as in a streaming convolution."""
    axis = scope.axis(x)
    kept = scope.rng.randint(1, 4)
    name, old = _new_variable(scope, scope.constant(x, replaced(x.shape, axis, kept)))
    rows = shrunk(scope, x, replaced(old.shape, axis, x.shape[axis]))
    joined = apply("CONCATENATION", old, rows, axis=axis, shape=replaced(old.shape, axis, total(kept, x.shape[axis])))
    last = sliced(joined, axis, np.s_[-kept:])
    scope.effects.append(loops.assign(name, last.tensor))
    return joined


def ring(scope: Scope, x: Value) -> Value:
    """One row of a cache is replaced in each call, as in a decoder."""
    axis = scope.axis(x)
    length = scope.rng.randint(2, 6)
    name, old = _new_variable(scope, scope.constant(x, replaced(x.shape, axis, length)))
    position_name, position = _new_variable(scope, Value(constant(0), ()))
    new = updated(old, shrunk(scope, x, replaced(old.shape, axis, 1)), axis, position)
    following = apply("FLOOR_MOD", apply("ADD", position, 1), length)
    scope.effects += [loops.assign(name, new.tensor), loops.assign(position_name, following.tensor)]
    if scope.chance(0.3):
        scope.values.append(old)
    return new


def _can_hold_state(batch: Extent) -> bool:
    """A session may not change its batch size, and only `BATCH` can be held still."""
    return batch == BATCH or not isinstance(batch, Open)


def lstm(scope: Scope, x: Value) -> Value | None:
    is_time_major = x.rank == 3 and scope.chance(0.3)
    depth = x.shape[-1]
    if x.dtype == "int32" or x.rank not in (2, 3) or isinstance(depth, Open):
        return None
    batch = x.shape[is_time_major]
    if not _can_hold_state(batch):
        return None
    units = max(scope.extent(), 3)
    projection = min(scope.extent(), units) if scope.chance(0.2) else None  # LiteRT crashes on a wider one.
    parts = {part: scope.chance(0.2) for part in ("cifg", "peepholes", "layer_norm")}
    plain = lstm_weights(depth, units, projection=projection, seed=scope.seed(), **parts)
    weights: dict[str, Any] = plain
    options: dict[str, Any] = {}
    if x.dtype == "int8":
        weights, options = integer_lstm_operands(x.tensor, stored((batch,))[0], plain)
    elif scope.has_hybrids:
        weights = hybrid_lstm_weights(plain)
        options = {"asymmetric_quantize_inputs": scope.chance(0.5)}
    if x.rank == 2:
        y = step_lstm(x.tensor, weights, **options)
    else:
        y = sequence_lstm(x.tensor, weights, time_major=is_time_major, **options)
    return Value(y, (*x.shape[:-1], projection or units))


def simple_layer(scope: Scope, x: Value) -> Value | None:
    """RNN or SVDF."""
    depth = x.shape[-1]
    if x.dtype != "float32" or x.rank not in (2, 3) or isinstance(depth, Open) or not _can_hold_state(x.shape[0]):
        return None
    units = scope.extent()
    shape = (*x.shape[:-1], units)

    def layer(operator: str, second_depth: int, state_width: int, **options: Any) -> Tensor:
        weights = (
            random_weights(*sizes, seed=scope.seed()) for sizes in [(units, depth), (units, second_depth), (units,)]
        )
        state = variable(declared(shape)[0], state_width)
        return op(operator, x.tensor, *weights, state, shape=declared(shape), **options)

    if x.rank == 2 and scope.chance(0.5):
        return Value(layer("SVDF", 3, 3 * units, rank=1, fused_activation_function="RELU"), shape)
    operator = "RNN" if x.rank == 2 else "UNIDIRECTIONAL_SEQUENCE_RNN"
    return Value(layer(operator, units, units, fused_activation_function="TANH"), shape)


STEPS: dict[Step, float] = {accumulate: 3, delay: 2, ring: 2, lstm: 8, simple_layer: 3}
