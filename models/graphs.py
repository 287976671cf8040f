"""The layers of each sample model."""

import numpy as np

from models.training import Classifier
from models.waveforms import LABELS, SAMPLES
from tools.builder import Graph, keras, op, placeholder
from tools.builder.layers import GATES, dense, lstm_weights, sequence_lstm, step_lstm
from tools.builder.quantized import hybrid_lstm_weights

SIGNATURE = "serving_default"


def waveform_lstm(classifier: Classifier, hybrid: bool = False) -> Graph:
    weights = {}
    matrices = np.split(classifier.gate_weights, 4)
    biases = np.split(classifier.gate_bias, 4)
    for gate, matrix, bias in zip(GATES, matrices, biases, strict=True):
        weights[f"input_to_{gate}"], weights[f"recurrent_to_{gate}"] = np.hsplit(matrix, [1])
        weights[f"{gate}_bias"] = bias
    units = classifier.class_weights.shape[1]
    scores = 1, len(LABELS)

    steps = sequence_lstm(placeholder(1, SAMPLES, 1, name="wave"), hybrid_lstm_weights(weights) if hybrid else weights)
    last_step_bounds = [0, SAMPLES - 1, 0], [1, SAMPLES, units], [1, 1, 1]
    last_step = op("STRIDED_SLICE", steps, *last_step_bounds, shrink_axis_mask=0b010, shape=(1, units))
    logits = op("FULLY_CONNECTED", last_step, classifier.class_weights, classifier.class_bias, shape=scores)
    return Graph({"probabilities": op("SOFTMAX", logits, beta=1.0, shape=scores)}, signature=SIGNATURE)


def lstm_cell(depth: int = 8, units: int = 16, width: int = 12) -> Graph:
    weights = lstm_weights(depth, units, peepholes=True, layer_norm=True, projection=width, projection_bias=True)
    return Graph({"output": step_lstm(placeholder(1, depth, name="frame"), weights)}, signature=SIGNATURE)


def attention(length: int = 10, width: int = 16) -> Graph:
    tokens = placeholder(1, length, width, name="tokens")
    queries, keys, values = (dense(tokens, width, keep_num_dims=True, seed=seed) for seed in range(3))
    scores = op("BATCH_MATMUL", queries, keys, adj_y=True, shape=(1, length, length))
    weights = op("SOFTMAX", scores, beta=width**-0.5, shape=scores.shape)
    context = op("BATCH_MATMUL", weights, values, shape=tokens.shape)
    return Graph({"context": context, "weights": weights}, signature=SIGNATURE)


def flex_gru() -> Graph:
    return _flex(keras.gru_cell(3, 8))


def flex_lstm() -> Graph:
    return _flex(keras.lstm_cell(lstm_weights(3, 8)))


def _flex(cell: keras.Cell) -> Graph:
    """A layer with open batch and time axes, in the form that Keras 3 exports."""
    sequence, *_ = keras.keras_layer(placeholder(None, None, 3, name="sequence"), cell, "flex")
    sequence.shape = None, None, 8
    return Graph({"hidden": sequence}, signature=SIGNATURE)


def smoother() -> Graph:
    """Holt's smoothing, whose level and trend pass through inputs and outputs of one shape."""
    x, level, trend = (placeholder(1, 1, name=name) for name in ("x", "level", "trend"))
    forecast = op("ADD", level, trend)
    surprise = op("SUB", x, forecast)
    outputs = {
        "next_level": op("ADD", forecast, op("MUL", surprise, 0.5), shape=(1, 1)),
        "next_trend": op("ADD", trend, op("MUL", surprise, 0.125), shape=(1, 1)),
    }
    return Graph(outputs, signature=SIGNATURE)
