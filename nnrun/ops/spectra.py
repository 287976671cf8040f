"""Frames and spectra as TFLite Micro's Signal operators hold them: a complex number is two neighbouring elements."""

from collections.abc import Sequence

import numpy as np

from nnrun.expr import Expr, Load, Primitive, cast, clamp, functions, select
from nnrun.expr.expression import complex_of, function, imaginary_part, real_part
from nnrun.graph import Node, Shape, require
from nnrun.graph.types import COMPLEX, FLOAT, Elements, integer_range
from nnrun.ops.checks import require_rank, require_type
from nnrun.ops.staged import S, Staged, Stager
from nnrun.records import frozen

SAMPLES: Elements = ("int16",)


def saturated(x: Expr) -> Expr:
    return cast(clamp(x, *integer_range(np.dtype(np.int16))), np.int16)


@function(SAMPLES)
def windowed(x: Expr, weight: Expr, shift: Expr) -> Expr:
    return saturated(cast(x, np.int32) * cast(weight, np.int32) >> shift)


@function(SAMPLES)
def amplitude(x: Expr) -> Expr:
    return abs(cast(x, np.int32))


@function(("int32",))
def headroom(peak: Expr) -> Expr:
    """How far samples up to this amplitude can be shifted. Silence stays as it is."""
    return select(peak > 0, functions.maximum(15 - Primitive.BIT_LENGTH(peak), 0), 0)


@function(SAMPLES)
def amplified(x: Expr, bits: Expr) -> Expr:
    return x << cast(bits, x.dtype)


def _width(node: Node) -> int:
    require(node.inputs[0].rank, "its input has no axis of samples")
    return node.inputs[0].shape[-1]


@frozen()
class PadTo(Staged):
    """Adds zeros to the end of the last axis."""

    length: int

    elements = ("int16", "int32", *FLOAT)

    def shapes(self, node: Node) -> Sequence[Shape]:
        require(_width(node) <= self.length, f"its input {node.inputs[0]} is longer than its length, {self.length}")
        return [(*node.inputs[0].shape[:-1], self.length)]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        (x,) = inputs
        (out,) = outputs
        xp.compute((out[..., : x.shape[-1]], Load(x)))
        xp.compute((out[..., x.shape[-1] :], Load(x.dtype.type(0))))


class Interleave(Staged):
    def check(self, node: Node) -> None:
        require_type(node.inputs[0], COMPLEX)
        require_type(node.output, FLOAT, "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        return [(*node.inputs[0].shape[:-1], 2 * _width(node))]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        z = Load(inputs[0])
        xp.compute((outputs[0][..., ::2], real_part(z)), (outputs[0][..., 1::2], imaginary_part(z)))


@frozen()
class PairUp(Staged):
    """The inverse of `Interleave`."""

    bins: int

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], FLOAT)

    def shapes(self, node: Node) -> Sequence[Shape]:
        return spectra_of(node, self.bins, self.bins)

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        xp.compute((outputs[0], complex_of(Load(inputs[0][..., ::2]), Load(inputs[0][..., 1::2]))))


def spectra_of(node: Node, bins: int, width: int) -> Sequence[Shape]:
    """The shape of an output with rows of this width, for an input whose rows must have these bins."""
    require(_width(node) == 2 * bins, f"its input {node.inputs[0]} does not have the two parts of {bins} bins")
    return [(*node.inputs[0].shape[:-1], width)]


@frozen()
class Energy(Staged):
    """The squared magnitudes of a range of bins, and zero for the others."""

    start: int
    end: int

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], SAMPLES)
        require_type(node.output, ("uint32",), "output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        require_rank(node.inputs[0], 1, 1)
        bins = node.inputs[0].size // 2
        require(self.end <= bins, f"its bins end at {self.end}, but its input has {bins}")
        return [(bins,)]

    def stages(self, inputs: Sequence[S], outputs: Sequence[S], xp: Stager[S]) -> None:
        (x,) = inputs
        (out,) = outputs
        real, imaginary = (cast(Load(x[..., 2 * self.start + part : 2 * self.end : 2]), np.int32) for part in (0, 1))
        xp.compute((out, Load(np.uint32(0))))
        xp.compute((out[..., self.start : self.end], real * real + imaginary * imaginary))
