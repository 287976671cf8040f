"""Interpolation between the pixels of an image."""

from typing import Any

from nnrun.backends.cpu.kernels.language import Strided, exact


@exact
def bilinear(
    x: Strided, rows: Strided, row_weights: Strided, columns: Strided, column_weights: Strided, out: Strided, half: Any
) -> None:
    """`half` rounds the results of an integer image, and is None for floats."""
    for row in range(len(out)):
        upper = x[rows[row, 0]]
        lower = x[rows[row, 1]]
        for column in range(out.shape[1]):
            left = columns[column, 0]
            right = columns[column, 1]
            left_weight = column_weights[column, 0]
            right_weight = column_weights[column, 1]
            for channel in range(out.shape[2]):
                above = upper[left, channel] * left_weight + upper[right, channel] * right_weight
                below = lower[left, channel] * left_weight + lower[right, channel] * right_weight
                blend = above * row_weights[row, 0] + below * row_weights[row, 1]
                if half is not None:
                    blend += half if blend > 0 else -half
                out[row, column, channel] = blend
