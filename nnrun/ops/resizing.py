"""Operators that give an image another height and width."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnrun.graph import Array, Axes, Node, Shape, format_shape, require
from nnrun.graph.types import ANY_ELEMENT, FLOAT, INDEX, SMALL_INTEGER
from nnrun.ops.axes import each_image
from nnrun.ops.base import TensorOperator
from nnrun.ops.checks import checked_shape, integers, require_rank, require_type
from nnrun.ops.quantization import round_away
from nnrun.records import frozen


@frozen()
class ResizeImage(TensorOperator):
    align_corners: bool
    half_pixel_centres: bool

    input_names = "input size"
    elements = FLOAT + SMALL_INTEGER

    def check(self, node: Node) -> None:
        super().check(node)
        require_type(node.inputs[1], INDEX, "size")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x = node.inputs[0]
        size = integers(node.inputs[1])
        require_rank(x, 4, 4)
        require(len(size) == 2 and min(size) > 0, f"its size {format_shape(size)} is not a height and a width")
        require(min(x.shape[1:3]), "its input has no pixels")
        return [checked_shape((x.shape[0], *size, x.shape[3]))]

    def axes(self, node: Node) -> Axes:
        return each_image(node)

    def spans(self, node: Node, axis: int) -> tuple[int, int]:
        """The lengths in the input and in the output that correspond."""
        old = node.inputs[0].shape[axis]
        new = node.output.shape[axis]
        return (old - 1, new - 1) if self.align_corners and new > 1 else (old, new)

    def centres(self, node: Node, axis: int) -> Array:
        """Where the output's pixels fall in the input. float32's rounding decides which is nearest."""
        old, new = map(np.float32, self.spans(node, axis))
        return (np.arange(node.output.shape[axis], dtype=np.float32) + 0.5 * self.half_pixel_centres) * (old / new)


class ResizeNearest(ResizeImage):
    elements = ANY_ELEMENT

    def sources(self, node: Node, axis: int) -> Array:
        nearest = (round_away if self.align_corners else np.floor)(self.centres(node, axis))
        return np.minimum(nearest.astype(np.int32), node.inputs[0].shape[axis] - 1)

    def evaluate(self, node: Node) -> Sequence[Array]:
        return [node.inputs[0].value[:, self.sources(node, 1)[:, None], self.sources(node, 2)]]


class Neighbours(NamedTuple):
    """For each output index on an axis, the two input indices around it and their weights."""

    indices: Array
    weights: Array


class ResizeBilinear(ResizeImage):
    def check(self, node: Node) -> None:
        super().check(node)
        require(not (self.align_corners and self.half_pixel_centres), "it aligns both corners and half-pixel centres")

    def neighbours(self, node: Node, axis: int) -> Neighbours:
        x = node.inputs[0]
        if x.dtype.kind == "i":  # LiteRT walks signed images in whole 1024ths of a pixel.
            old, new = self.spans(node, axis)
            step = (1024 * old + new // 2) // new
            positions = (np.arange(node.output.shape[axis]) * step + (step // 2 - 512) * self.half_pixel_centres) / 1024
        else:
            positions = self.centres(node, axis) - 0.5 * self.half_pixel_centres
        positions = positions.astype(float).clip(0, x.shape[axis] - 1)
        lower, share = np.divmod(positions, 1)
        # Integers are blended in float64, which holds their sums exactly.
        return Neighbours(
            np.stack([lower, np.ceil(positions)], -1).astype(np.int32),
            np.stack([1 - share, share], -1).astype(np.float32 if x.dtype.kind == "f" else float),
        )

    def evaluate(self, node: Node) -> Sequence[Array]:
        image = node.inputs[0].value
        rows = self.neighbours(node, 1)
        columns = self.neighbours(node, 2)
        image = (image[:, :, columns.indices] * columns.weights[..., None]).sum(3)
        image = (image[:, rows.indices] * rows.weights[..., None, None]).sum(2)
        return [image if node.output.dtype.kind == "f" else round_away(image)]
