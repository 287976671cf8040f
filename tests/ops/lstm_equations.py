"""The LSTM equations in float64: the oracle for the variants that LiteRT gets wrong."""

import numpy as np

ACTIVATIONS = {
    "NONE": lambda x: x,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "TANH": np.tanh,
    "SIGN_BIT": lambda x: np.signbit(x).astype(float),
}


class LstmEquations:
    """Call it with one step or a sequence. Like the operators, it keeps its state."""

    def __init__(self, weights, activation="TANH", cell_clip=0, proj_clip=0, time_major=False):
        self.weights = {slot: values.astype(np.float64) for slot, values in weights.items()}
        self.activate = ACTIVATIONS[activation]
        self.cell_limit = cell_clip or np.inf
        self.output_limit = proj_clip or np.inf
        self.time_axis = 0 if time_major else 1
        self.cell = np.zeros(len(weights["cell_bias"]))
        self.output = np.zeros(len(weights.get("projection", self.cell)))

    def __call__(self, x):
        if x.ndim == 2:
            return [self._step(x).astype(np.float32)]
        steps = [self._step(frame) for frame in np.moveaxis(x, self.time_axis, 0)]
        return [np.stack(steps, self.time_axis).astype(np.float32)]

    def _step(self, x):
        forget = _sigmoid(self._gate("forget", x))
        input_gate = _sigmoid(self._gate("input", x)) if "input_to_input" in self.weights else 1 - forget
        cell = forget * self.cell + input_gate * self.activate(self._gate("cell", x))
        self.cell = np.clip(cell, -self.cell_limit, self.cell_limit)
        self.output = _sigmoid(self._gate("output", x)) * self.activate(self.cell)
        if "projection" in self.weights:
            projected = self.output @ self.weights["projection"].T + self.weights.get("projection_bias", 0)
            self.output = np.clip(projected, -self.output_limit, self.output_limit)
        return self.output

    def _gate(self, gate, x):
        recurrent = self.weights[f"recurrent_to_{gate}"]
        total = x @ self.weights[f"input_to_{gate}"].T + self.cell * self.weights.get(f"cell_to_{gate}", 0)
        total += self.output * recurrent if recurrent.ndim == 1 else self.output @ recurrent.T
        if f"{gate}_norm" in self.weights:
            deviation = np.sqrt(total.var(-1, keepdims=True) + 1e-8)
            total = (total - total.mean(-1, keepdims=True)) / deviation * self.weights[f"{gate}_norm"]
        return total + self.weights[f"{gate}_bias"]


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))
