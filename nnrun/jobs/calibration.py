"""Score calibration, as TFLite metadata declares it: a sigmoid for each class."""

from collections.abc import Sequence

import numpy as np

from nnrun.errors import ModelError
from nnrun.graph import Array
from nnrun.readers.tflite.metadata import Calibration

LEAST_UNDER_LOG = 1e-16


class Sigmoids:
    """A line is `scale,slope,offset`, perhaps with a least score. Below that, or without a line, the default holds."""

    def __init__(self, declared: Calibration, file_name: str, lines: Sequence[str]) -> None:
        self._declared = declared
        self._parameters = np.full((len(lines), 4), [0, 0, 0, np.inf])
        try:
            for row, line in zip(self._parameters, lines, strict=True):
                if line:
                    numbers = list(map(float, line.split(",")))
                    row[:] = [*numbers, -np.inf] if len(numbers) == 3 else np.reshape(numbers, 4)
        except ValueError:
            raise ModelError(f"The model's {file_name} has the line {line!r}, which is not 3 or 4 numbers.") from None

    def __len__(self) -> int:
        return len(self._parameters)

    def apply(self, scores: Array) -> Array:
        """To [rows, classes]. Classes past the last line have none."""
        missing = np.full((scores.shape[1] - len(self), 4), [0, 0, 0, np.inf])
        scale, slope, offset, least = np.concatenate([self._parameters, missing]).T
        x = scores
        if self._declared.transformation != "identity":
            x = np.log(np.maximum(scores, LEAST_UNDER_LOG))
        if self._declared.transformation == "inverse logistic":
            x = x - np.log(np.maximum(1 - scores, LEAST_UNDER_LOG))
        with np.errstate(all="ignore"):
            return np.where(scores < least, self._declared.default_score, scale / (1 + np.exp(-slope * x - offset)))
