"""Score calibration, as TFLite metadata declares it: a sigmoid for each class."""

from collections.abc import Sequence

import numpy as np

from nnrun.errors import ModelError
from nnrun.formats.tflite.metadata import Calibration
from nnrun.graph import Array

LEAST_UNDER_LOG = 1e-16


class Sigmoids:
    """A line is `scale,slope,offset`, perhaps with a least score. Below that, or without a line, the default holds."""

    def __init__(self, declared: Calibration, file_name: str, lines: Sequence[str], classes: int) -> None:
        self._declared = declared
        self._parameters = np.full((classes, 4), [0, 0, 0, np.inf])
        try:
            for row, line in zip(self._parameters[: len(lines)], lines, strict=True):
                if line:
                    numbers = list(map(float, line.split(",")))
                    row[:] = [*numbers, -np.inf] if len(numbers) == 3 else np.reshape(numbers, 4)
        except ValueError:
            raise ModelError(f"The model's {file_name} has the line {line!r}, which is not 3 or 4 numbers.") from None

    def apply(self, scores: Array) -> Array:
        """To [rows, classes]."""
        scale, slope, offset, least = self._parameters.T
        x = scores
        if self._declared.transformation != "identity":
            x = np.log(np.maximum(scores, LEAST_UNDER_LOG))
        if self._declared.transformation == "inverse logistic":
            x = x - np.log(np.maximum(1 - scores, LEAST_UNDER_LOG))
        with np.errstate(all="ignore"):
            return np.where(scores < least, self._declared.default_score, scale / (1 + np.exp(-slope * x - offset)))
