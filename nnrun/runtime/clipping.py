"""Reports real values that fall outside the range to which an input is quantised."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from nnrun.errors import ClippingWarning
from nnrun.graph import Array, Graph, Operand
from nnrun.graph.types import integer_range
from nnrun.ops import quantization
from nnrun.ops.views import Rearrange

Ranges = Mapping[Operand, Operand]  # For a float input, the quantised tensor whose range bounds it.


def quantized_inside(graph: Graph) -> Ranges:
    """For each float input that the model only rearranges and quantises, the widest tensor that it becomes."""
    origins = {like: like for like in graph.inputs if like.dtype.kind == "f"}
    quantized: dict[Operand, list[Operand]] = {}
    read_as_floats = set()
    for node in graph.operations:
        for origin in (origins[x] for x in node.inputs if x in origins):
            if isinstance(node.operator, Rearrange):
                origins.update(dict.fromkeys(node.outputs, origin))
            elif isinstance(node.operator, quantization.Quantize):
                quantized.setdefault(origin, []).append(node.output)
            elif not node.operator.reads_only_shapes:
                read_as_floats.add(origin)
    return {x: max(found, key=lambda y: y.scale) for x, found in quantized.items() if x not in read_as_floats}


class Clipping:
    """Counts over any number of arrays, to report each input once."""

    def __init__(self, inside: Ranges) -> None:
        self._inside = inside
        self._counts: dict[tuple[str, Operand], tuple[int, int]] = {}

    def quantize(self, name: str, real: Array, like: Operand) -> Array:
        steps = quantization.nearest_steps(real, like, margin=1)
        stored = steps.clip(*integer_range(like.dtype))
        self.count(name, like, int(np.count_nonzero(stored != steps)), real.size)
        return np.asarray(stored, like.dtype)

    def watch(self, name: str, real: Array, like: Operand) -> None:
        """For a float input, which the model may quantise itself."""
        if (stored := self._inside.get(like)) is not None:
            low, high = quantization.real_range(stored)
            outside = (real < low - stored.scale / 2) | (real > high + stored.scale / 2)
            self.count(name, stored, int(np.count_nonzero(outside)), real.size)

    def count(self, name: str, like: Operand, clipped: int, total: int) -> None:
        earlier = self._counts.get((name, like), (0, 0))
        self._counts[name, like] = earlier[0] + clipped, earlier[1] + total

    def warn(self) -> bool:
        """Returns whether anything was clipped."""
        for (name, like), (clipped, total) in self._counts.items():
            if clipped:
                low, high = quantization.real_range(like)
                warnings.warn(
                    f"{clipped} of {total} values ({clipped / total:.1%}) of the input {name!r} were clipped "
                    f"to its range, {low:.4g} to {high:.4g}.",
                    ClippingWarning,
                    stacklevel=2,
                )
        return any(clipped for clipped, _ in self._counts.values())


@contextlib.contextmanager
def counting(clipping: Clipping | None, inside: Ranges) -> Iterator[Clipping]:
    """The caller's count, which the caller reports; or else a new one, which is reported at the end."""
    counted = clipping or Clipping(inside)
    yield counted
    if not clipping:
        counted.warn()
