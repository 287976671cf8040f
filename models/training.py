"""Train an LSTM classifier in NumPy, by backpropagation through time and Adam."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

PEAK_LEARNING_RATE = 0.02
MAX_GRADIENT_NORM = 1.0


class Classifier(NamedTuple):
    """An LSTM, and a dense layer on its last output. Gates are stacked: input, forget, cell, output."""

    gate_weights: Array  # [4 * units, depth + units], for a sample followed by the previous output
    gate_bias: Array
    class_weights: Array  # [classes, units]
    class_bias: Array


class _Step(NamedTuple):
    """What the backward pass needs from one time step. Arrays are [features, batch]."""

    stacked_input: Array
    gates: tuple[Array, Array, Array, Array]
    previous_cell: Array
    squashed_cell: Array


def untrained(depth: int, units: int, classes: int, rng: np.random.Generator) -> Classifier:
    gate_weights = np.hstack(
        [rng.normal(0, depth**-0.5, (4 * units, depth)), rng.normal(0, units**-0.5, (4 * units, units))]
    )
    # Forget gates start open, so that gradients reach the early samples.
    gate_bias = np.repeat([0, 2, 0, 0], units)
    parts = gate_weights, gate_bias, rng.normal(0, units**-0.5, (classes, units)), np.zeros(classes)
    return Classifier(*(part.astype(np.float32) for part in parts))


def train(classifier: Classifier, draw_batch: Callable[[], tuple[Array, Array]], updates: int) -> None:
    """Update `classifier` in place, on a new batch of sequences and labels each time."""
    means = [np.zeros_like(part) for part in classifier]
    mean_squares = [np.zeros_like(part) for part in classifier]
    for update in range(1, updates + 1):
        gradients = _gradients(classifier, *draw_batch())
        norm = np.sqrt(sum(np.sum(gradient**2) for gradient in gradients))
        clipping = MAX_GRADIENT_NORM / max(norm, MAX_GRADIENT_NORM)
        rate = PEAK_LEARNING_RATE * (1 - update / updates)
        for part, gradient, mean, mean_square in zip(classifier, gradients, means, mean_squares, strict=True):
            mean += 0.1 * (clipping * gradient - mean)
            mean_square += 0.01 * ((clipping * gradient) ** 2 - mean_square)
            part -= rate * mean / (1 - 0.9**update) / (np.sqrt(mean_square / (1 - 0.99**update)) + 1e-8)


def predict(classifier: Classifier, sequences: Array) -> Array:
    """The likeliest class of each of the [batch, time, depth] sequences."""
    output, _ = _run_lstm(classifier, sequences)
    return np.asarray(_probabilities(classifier, output).argmax(axis=0))


def _run_lstm(classifier: Classifier, sequences: Array) -> tuple[Array, list[_Step]]:
    units = classifier.class_weights.shape[1]
    output = cell = np.zeros((units, len(sequences)), classifier.gate_weights.dtype)
    steps = []
    for sample in sequences.transpose(1, 2, 0):
        stacked_input = np.concatenate([sample, output])
        sums = (classifier.gate_weights @ stacked_input + classifier.gate_bias[:, None]).reshape(4, units, -1)
        admit, forget, emit = _sigmoid(sums[[0, 1, 3]])
        candidate = np.tanh(sums[2])
        previous_cell = cell
        cell = forget * cell + admit * candidate
        squashed_cell = np.tanh(cell)
        output = emit * squashed_cell
        steps.append(_Step(stacked_input, (admit, forget, candidate, emit), previous_cell, squashed_cell))
    return output, steps


def _gradients(classifier: Classifier, sequences: Array, labels: Array) -> Classifier:
    """The gradient of the mean cross-entropy. `d_x` is the gradient with respect to `x`."""
    output, steps = _run_lstm(classifier, sequences)
    d_logits = _probabilities(classifier, output)
    d_logits[labels, np.arange(len(labels))] -= 1
    d_logits /= len(labels)

    recurrent_weights = classifier.gate_weights[:, -len(output) :]
    d_weights = np.zeros_like(classifier.gate_weights)
    d_bias = np.zeros_like(classifier.gate_bias)
    d_output = classifier.class_weights.T @ d_logits
    d_cell = np.zeros_like(output)
    for stacked_input, (admit, forget, candidate, emit), previous_cell, squashed_cell in reversed(steps):
        d_cell += d_output * emit * (1 - squashed_cell**2)
        d_sums = np.concatenate(
            [
                d_cell * candidate * admit * (1 - admit),
                d_cell * previous_cell * forget * (1 - forget),
                d_cell * admit * (1 - candidate**2),
                d_output * squashed_cell * emit * (1 - emit),
            ]
        )
        d_weights += d_sums @ stacked_input.T
        d_bias += d_sums.sum(axis=1)
        d_output = recurrent_weights.T @ d_sums
        d_cell = d_cell * forget
    return Classifier(d_weights, d_bias, d_logits @ output.T, d_logits.sum(axis=1))


def _probabilities(classifier: Classifier, output: Array) -> Array:
    logits = classifier.class_weights @ output + classifier.class_bias[:, None]
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))  # Unlike 1 / (1 + exp(-x)), this cannot overflow.
