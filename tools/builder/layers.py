"""Whole layers, with seeded random weights or weights of your own."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tools.builder.graph import Shape, Tensor
from tools.builder.operators import multi_op, op
from tools.builder.tensors import constant, variable

Array: TypeAlias = NDArray[np.float32]
Store: TypeAlias = Callable[[Array], Tensor]
"""How weights reach a layer: `constant`, `float16_constant`, or a function that makes an input."""

GATES = ("input", "forget", "cell", "output")
LSTM_SLOTS = (
    "input",
    *(f"input_to_{gate}" for gate in GATES),
    *(f"recurrent_to_{gate}" for gate in GATES),
    *(f"cell_to_{gate}" for gate in GATES if gate != "cell"),
    *(f"{gate}_bias" for gate in GATES),
    "projection",
    "projection_bias",
    "output_state",
    "cell_state",
    *(f"{gate}_norm" for gate in GATES),
)


def random_weights(*shape: int, seed: int | np.random.Generator = 0) -> Array:
    """Weights that keep a product over the last axis about as large as its input."""
    depth = shape[-1] if len(shape) > 1 else 4
    return np.random.default_rng(seed).normal(0, depth**-0.5, shape).astype(np.float32)


def float16_constant(values: Array) -> Tensor:
    """Weights as float16 quantisation leaves them: stored as halves, and widened by DEQUANTIZE."""
    return op("DEQUANTIZE", constant(values, "float16"), dtype="float32", shape=values.shape)


def dense(
    x: Tensor, units: int, *, bias: bool = True, store: Store = constant, seed: int = 0, **options: Any
) -> Tensor:
    """FULLY_CONNECTED over the last axis of `x`."""
    *leading, depth = _declared_shape(x)
    if depth is None:
        raise ValueError("A dense layer needs an input whose last axis is not open.")
    if not options.get("keep_num_dims"):
        leading = [None if None in leading else int(np.prod(np.array(leading)))]
    rng = np.random.default_rng(seed)
    weights = store(random_weights(units, depth, seed=rng))
    biases = store(random_weights(units, seed=rng)) if bias else None
    return op("FULLY_CONNECTED", x, weights, biases, shape=(*leading, units), **options)


def lstm_weights(
    depth: int,
    units: int,
    *,
    cifg: bool = False,
    peepholes: bool = False,
    projection: int | None = None,
    projection_bias: bool = False,
    layer_norm: bool = False,
    diagonal: bool = False,
    seed: int = 0,
) -> dict[str, Array]:
    """Random weights of one LSTM variant, keyed by `LSTM_SLOTS`. `projection` is the output's width."""
    width = projection or units
    shapes: dict[str, tuple[int, ...]] = {}
    for gate in GATES[1:] if cifg else GATES:
        shapes[f"input_to_{gate}"] = (units, depth)
        shapes[f"recurrent_to_{gate}"] = (units,) if diagonal else (units, width)
        shapes[f"{gate}_bias"] = (units,)
        if peepholes and gate != "cell":
            shapes[f"cell_to_{gate}"] = (units,)
        if layer_norm:
            shapes[f"{gate}_norm"] = (units,)
    if projection:
        shapes["projection"] = (width, units)
    if projection_bias:
        shapes["projection_bias"] = (width,)
    rng = np.random.default_rng(seed)
    return {slot: random_weights(*shape, seed=rng) for slot, shape in shapes.items()}


def sequence_lstm(
    x: Tensor, weights: Mapping[str, Array | Tensor | None], *, time_major: bool = False, **options: Any
) -> Tensor:
    """UNIDIRECTIONAL_SEQUENCE_LSTM over [batch, time, depth], or [time, batch, depth]. See `step_lstm`."""
    batch = _declared_shape(x)[1 if time_major else 0]
    return _lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", x, weights, batch, time_major=time_major, **options)


def step_lstm(x: Tensor, weights: Mapping[str, Array | Tensor | None], **options: Any) -> Tensor:
    """LSTM over [batch, depth], with its state in new variables unless `weights` fills those slots.

    Besides the operator's options, this takes `activation` (default TANH), `store`, and `slots` (20 or 24).
    """
    return _lstm("LSTM", x, weights, _declared_shape(x)[0], **options)


def basic_lstm(
    x: Tensor, output_state: Tensor, cell_state: Tensor, *, store: Store = constant, seed: int = 0
) -> list[Tensor]:
    """The BASIC kernel's results: the output, the cell state and two temporaries."""
    depth = _declared_shape(x)[-1]
    units = _declared_shape(cell_state)[-1]
    if depth is None or units is None:
        raise ValueError("A BASIC LSTM needs an input and a state whose last axes are not open.")
    rng = np.random.default_rng(seed)
    weights = store(random_weights(4 * units, depth + units, seed=rng))
    biases = store(random_weights(4 * units, seed=rng))
    operands = x, output_state, weights, biases, cell_state
    return multi_op("LSTM", *operands, outputs=4, kernel_type="BASIC", fused_activation_function="TANH")


def _lstm(
    operator: str,
    x: Tensor,
    weights: Mapping[str, Array | Tensor | None],
    batch: int | None,
    *,
    activation: str = "TANH",
    store: Store = constant,
    slots: int = 24,
    **options: Any,
) -> Tensor:
    given = {
        slot: value if isinstance(value, Tensor) else store(value)
        for slot, value in weights.items()
        if value is not None
    }
    if unknown := given.keys() - LSTM_SLOTS[:slots]:
        raise ValueError(f"An LSTM with {slots} inputs has no slot for {', '.join(sorted(unknown))}.")
    units = _declared_shape(given["input_to_output"])[0]
    width = _declared_shape(given["projection"])[0] if "projection" in given else units
    operands = {"input": x, "output_state": variable(batch, width), "cell_state": variable(batch, units)}
    operands |= given
    return op(
        operator,
        *(operands.get(slot) for slot in LSTM_SLOTS[:slots]),
        shape=(*_declared_shape(x)[:-1], width),
        fused_activation_function=activation,
        **options,
    )


def _declared_shape(tensor: Tensor) -> Shape:
    if tensor.shape is None:
        raise ValueError("A layer sizes its weights from its input, so give that tensor a shape.")
    return tensor.shape
