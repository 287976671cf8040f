"""Quantised layers, with seeded random weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tools.builder.graph import Blocks, Quantization, Tensor
from tools.builder.layers import GATES, Array, random_weights, step_lstm
from tools.builder.operators import op
from tools.builder.tensors import constant, variable


def quantized_weights(values: Array, dtype: str = "int8", axis: int | None = None) -> Tensor:
    """Symmetric, with a scale for each index of `axis` if that is given. uint8 gets a zero point off centre."""
    largest = {"int2": 1, "int4": 7, "uint4": 7, "int8": 127, "uint8": 100, "int16": 32767}[dtype]
    others = None if axis is None else tuple(other for other in range(values.ndim) if other != axis % values.ndim)
    scales = np.abs(values).max(others, keepdims=True) / largest
    zero_point = {"uint4": 8, "uint8": 140}.get(dtype, 0)
    quantization = Quantization(scales.ravel().tolist(), zero_point, (axis or 0) % values.ndim)
    return constant(np.round(values / scales) + zero_point, dtype, quantization=quantization)


def blockwise_weights(steps: Array, dtype: str, blocks: Blocks) -> Tensor:
    weights = constant(steps, dtype)
    weights.blocks = blocks
    return weights


def scales_of(tensor: Tensor) -> Any:
    assert tensor.quantization
    return np.atleast_1d(tensor.quantization.scale)


def quantized_bias(values: Array, x: Tensor, weights: Tensor) -> Tensor:
    """Float for a hybrid layer; else at the scale of the layer's sums."""
    if x.dtype in ("float32", "float16"):
        return constant(values, x.dtype)
    scales = scales_of(x) * scales_of(weights)
    dtype = "int64" if x.dtype == "int16" else "int32"
    return constant(np.round(values / scales), dtype, quantization=Quantization(scales.tolist()))


def quantized_dense(
    x: Tensor, units: int, *, weight_type: str = "int8", per_channel: bool = False, seed: int = 0, **options: Any
) -> Tensor:
    """FULLY_CONNECTED over a matrix. The output is quantised as the input is, unless `quantization` is given."""
    assert x.shape and x.shape[-1]
    rng = np.random.default_rng(seed)  # The same weights as `layers.dense` draws.
    weights = quantized_weights(random_weights(units, x.shape[-1], seed=rng), weight_type, 0 if per_channel else None)
    bias = quantized_bias(random_weights(units, seed=rng), x, weights)
    return op(
        "FULLY_CONNECTED", x, weights, bias, shape=(x.shape[0], units), **{"quantization": x.quantization, **options}
    )


def hybrid_lstm_weights(weights: Mapping[str, Array]) -> dict[str, Array | Tensor]:
    """For `sequence_lstm` or `step_lstm`, from `lstm_weights`."""
    return {
        slot: quantized_weights(values) if values.ndim == 2 or slot.startswith("cell_to") else values
        for slot, values in weights.items()
    }


def integer_lstm_operands(
    x: Tensor, batch: int, weights: Mapping[str, Array], *, cell_bits: int = 4, zero_point: int = 0
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights and the options for `sequence_lstm` or `step_lstm`, from `lstm_weights`."""
    output = Quantization(1 / 100, zero_point)
    gated = Quantization(1 / 120, zero_point // 2) if "projection" in weights else output
    operands = {
        slot: quantized_weights(values, "int8" if values.ndim == 2 else "int16")
        for slot, values in weights.items()
        if not slot.endswith("_bias")
    }
    for gate in GATES:
        if f"{gate}_norm" in weights:
            scale = scales_of(operands[f"{gate}_norm"])[0] / 1024
            operands[f"{gate}_bias"] = constant(
                np.round(weights[f"{gate}_bias"] / scale), "int32", quantization=Quantization(scale)
            )
        elif f"{gate}_bias" in weights:
            operands[f"{gate}_bias"] = quantized_bias(weights[f"{gate}_bias"], x, operands[f"input_to_{gate}"])
    if "projection_bias" in weights:
        operands["projection_bias"] = quantized_bias(
            weights["projection_bias"], Tensor((), "int8", gated), operands["projection"]
        )
    units = len(weights["output_bias"])
    width = len(weights["projection"]) if "projection" in weights else units
    operands["output_state"] = variable(batch, width, dtype="int8", quantization=output)
    operands["cell_state"] = variable(batch, units, dtype="int16", quantization=Quantization(2.0 ** (cell_bits - 15)))
    signals = [Tensor((0,), "int16", Quantization(0.0003 + 0.0001 * index)) for index in range(4)]
    return operands, {"intermediates": [*signals, Tensor((0,), "int8", gated)], "quantization": output}


def byte_lstm(x: Tensor, weights: Mapping[str, Array], *, zero_point: int = 0, **options: Any) -> Tensor:
    """The 8x8 to 8 LSTM over [batch, depth], from `lstm_weights`."""
    assert x.shape and x.shape[0]
    operands, stored = integer_lstm_operands(x, x.shape[0], weights, cell_bits=0, zero_point=zero_point)
    if "projection_bias" in weights:
        gated = Tensor((), "int8", Quantization(2.0**-15))
        operands["projection_bias"] = quantized_bias(weights["projection_bias"], gated, operands["projection"])
    # For each gate: the sum, the input's product and the state's.
    scales = [scale * (1 + gate / 10) for gate in range(4) for scale in (0.002, 0.025, 0.015)]
    stored["intermediates"] = [Tensor((0,), "int8", Quantization(scale, 2 * n - 9)) for n, scale in enumerate(scales)]
    return step_lstm(x, operands, **stored | options)
