"""Element-wise steps, reductions, and changes of type."""

from collections.abc import Sequence
from typing import Any

from tools.builder import Quantization, Tensor, custom_op, flex_options, multi_op
from tools.differential.extents import Shape, declared, replaced, size_of
from tools.differential.scope import LARGEST_INTEGER, Scope, Step, Value, apply, requantized

_UNARY = {
    "float32": "ABS COS ELU GELU HARD_SWISH LOGISTIC NEG RELU RELU RELU6 RELU_N1_TO_1 SIN TANH TANH",
    "int8": "ABS HARD_SWISH LOGISTIC RELU RELU6 TANH",
    "int32": "ABS NEG",
}
_BINARY = {
    "float32": "ADD ADD ADD MAXIMUM MINIMUM MUL MUL SUB SQUARED_DIFFERENCE",
    "int8": "ADD ADD MAXIMUM MINIMUM MUL SUB SQUARED_DIFFERENCE",
    "int32": "ADD MAXIMUM MINIMUM SUB",
}
# The runtimes demand these of an int8 output.
_PROBABILITIES = Quantization(1 / 256, -128)
_OUTPUT_SCALES = {"LOGISTIC": _PROBABILITIES, "SOFTMAX": _PROBABILITIES, "TANH": Quantization(1 / 128, 0)}


def function_of(operator: str, x: Value, **options: Any) -> Value:
    return apply(operator, x, quantization=x.quantization and _OUTPUT_SCALES.get(operator, x.quantization), **options)


def activation(scope: Scope) -> dict[str, Any]:
    return {"fused_activation_function": scope.rng.choice(["NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])}


def unary(scope: Scope, x: Value) -> Value:
    return function_of(scope.rng.choice(_UNARY[x.dtype].split()), x)


def _broadcast_operand(scope: Scope, x: Value) -> Value:
    if scope.chance(0.55):
        return scope.operand(x, x.shape)
    shape = tuple(scope.rng.choice([1, extent]) for extent in x.shape)
    return scope.operand(x, scope.rng.choice([shape, shape, x.shape[-1:], ()]))


def binary(scope: Scope, x: Value) -> Value:
    operator = scope.rng.choice(_BINARY[x.dtype].split())
    other = _broadcast_operand(scope, x)
    if operator in ("MAXIMUM", "MINIMUM"):
        return apply(operator, *scope.rng.sample([x, requantized(other, x)], 2), shape=x.shape)
    options = activation(scope) if operator != "SQUARED_DIFFERENCE" and x.dtype != "int32" else {}
    pair = scope.rng.sample([x, other], 2)
    return apply(operator, *pair, shape=x.shape, quantization=scope.quantization(x.dtype), **options)


def outer_sum(scope: Scope, x: Value) -> Value | None:
    """Each operand is broadcast."""
    if 1 not in x.shape:
        return None
    axis = x.shape.index(1)
    extent = scope.rng.choice([scope.extent(), *x.shape])
    other = scope.operand(x, replaced((1,) * x.rank, axis, extent))
    return apply("ADD", x, other, shape=replaced(x.shape, axis, extent))


def scale(scope: Scope, x: Value) -> Value | None:
    if x.dtype == "float32":
        return apply(scope.rng.choice(["MUL", "DIV"]), x, scope.rng.choice([1.0, -1.0, 0.5, 0.7, 2.0]))
    if x.dtype == "int32":
        return apply(scope.rng.choice(["MUL", "FLOOR_DIV", "FLOOR_MOD"]), x, scope.rng.choice([-3, 1, 2, 5]))
    return apply("QUANTIZE", x, quantization=scope.quantization(x.dtype))


def select(scope: Scope, x: Value) -> Value:
    operator = scope.rng.choice(["GREATER", "GREATER_EQUAL", "LESS"])
    flags = apply(operator, x, scope.constant(x, scope.rng.choice([(), x.shape[-1:]])), dtype="bool")
    pair = scope.rng.sample([x, requantized(_broadcast_operand(scope, x), x)], 2)
    return apply("SELECT_V2", flags, *pair, dtype=x.dtype, quantization=x.quantization)


def flex(scope: Scope, x: Value) -> Value | None:
    if x.dtype != "float32":
        return None
    name = scope.rng.choice(["AddV2", "Atan", "Erf", "Mul", "Selu", "Softplus", "Softsign"])
    operands = [x.tensor, _broadcast_operand(scope, x).tensor] if name in ("AddV2", "Mul") else [x.tensor]
    (result,) = custom_op(f"Flex{name}", *operands, outputs=[x.tensor], options=flex_options(name, T="float32"))
    return Value(result, x.shape)


def reduced(operator: str, x: Value, axes: Sequence[int], keep: bool) -> Value:
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keep or axis not in axes)
    return apply(operator, x, list(axes), keep_dims=keep, shape=shape)


def reduce(scope: Scope, x: Value) -> Value:
    axes = sorted({scope.axis(x), scope.axis(x)} if scope.chance(0.3) else {scope.axis(x)})
    operator = scope.rng.choice(["MEAN", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"])
    y = reduced(operator, x, axes, keep=scope.chance(0.5))
    if operator == "SUM" and x.dtype == "float32":
        return apply("MUL", y, (size_of(y.shape) / size_of(x.shape)) ** 0.5)
    return y


def normalise(scope: Scope, x: Value) -> Value:
    axes = [x.rank - 1 if scope.chance(0.7) else scope.axis(x)]
    centred = apply("SUB", x, reduced("MEAN", x, axes, keep=True))
    if x.dtype != "float32" or scope.chance(0.3):
        return centred
    variance = reduced("MEAN", apply("SQUARE", centred), axes, keep=True)
    return apply("MUL", centred, apply("RSQRT", apply("ADD", variance, 0.1)))


def softmax(scope: Scope, x: Value) -> Value | None:
    if x.dtype == "float32" and scope.chance(0.3):
        return apply(scope.rng.choice(["LOG_SOFTMAX", "L2_NORMALIZATION"]), x)
    return None if x.dtype == "int32" else function_of("SOFTMAX", x, beta=scope.rng.choice([1.0, 1.0, 0.5, 2.0]))


def cumulative_sum(scope: Scope, x: Value) -> Value | None:
    if x.dtype == "int8":
        return None
    return bounded(apply("CUMSUM", x, scope.axis(x), exclusive=scope.chance(0.5), reverse=scope.chance(0.5)))


def top(scope: Scope, x: Value) -> Value:
    if scope.chance(0.6):
        axis = scope.axis(x)
        operator = scope.rng.choice(["ARG_MAX", "ARG_MIN"])
        return apply(operator, x, axis, dtype="int32", output_type="INT32", shape=replaced(x.shape, axis))
    count = scope.rng.randint(1, min(declared(x.shape)[-1] or 1, 4))
    like = x.like((*x.shape[:-1], count))
    values, _ = multi_op("TOPK_V2", x.tensor, count, outputs=[like.tensor, Tensor(like.tensor.shape, "int32")])
    return Value(values, like.shape)


def change_type(scope: Scope, x: Value) -> Value:
    if x.dtype == "int8":
        return apply("DEQUANTIZE", x, dtype="float32")
    if x.dtype == "int32":
        return apply("MUL", apply("CAST", bounded(x), dtype="float32"), 0.21)
    if scope.chance(0.7):
        return apply("QUANTIZE", x, dtype="int8", quantization=scope.quantization("int8"))
    return apply("CAST", apply("MUL", x, 3.3), dtype="int32")


def bounded(x: Value) -> Value:
    if x.dtype == "int32":
        return apply("MINIMUM", apply("MAXIMUM", x, -LARGEST_INTEGER), LARGEST_INTEGER)
    return apply("TANH", x) if x.dtype == "float32" else x


def shrunk(scope: Scope, x: Value, shape: Shape) -> Value:
    """Reduced until it broadcasts to that shape."""
    operator = scope.rng.choice(["MEAN", "REDUCE_MAX"])
    if x.rank > len(shape):
        x = reduced(operator, x, range(x.rank - len(shape)), keep=False)
    axes = [axis for axis, extent in enumerate(x.shape) if extent not in (1, shape[axis - x.rank])]
    return reduced(operator, x, axes, keep=True) if axes else x


def join(scope: Scope, x: Value) -> Value:
    """With an earlier value of any shape."""
    other = scope.rng.choice([y for y in scope.values if y.dtype == x.dtype])
    return apply(scope.rng.choice(["ADD", "SUB"]), x, shrunk(scope, other, x.shape))


def fed_back(scope: Scope, old: Value) -> Value:
    """A value that can take the place of `old` any number of times. It follows from the newest of that type."""
    new = next(x for x in reversed(scope.values) if x.dtype == old.dtype)
    if new.shape != old.shape or scope.chance(0.5):
        new = apply("SUB", old, shrunk(scope, new, old.shape))
    return requantized(bounded(new), old)


STEPS: dict[Step, float] = {
    unary: 8,
    binary: 12,
    outer_sum: 2,
    scale: 2,
    select: 2,
    flex: 1.5,
    reduce: 4,
    normalise: 2,
    softmax: 3,
    cumulative_sum: 0.7,
    top: 1,
    change_type: 2.5,
    join: 3,
}
