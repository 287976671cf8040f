"""Arrays that hold many samples: how they divide into calls, and into blocks that bound the memory in use."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nnrun import mapping
from nnrun.errors import InputError
from nnrun.graph import Array, OpenShape, Operand, Shape, format_shape
from nnrun.records import frozen
from nnrun.runtime import binding
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.engine import Engine

SMALLEST_BLOCK_BYTES = 1 << 18  # A smaller block takes less time to run than to hand over, so it gets more calls.
MOST_GROUPS = 16


class Block(NamedTuple):
    arrays: list[Array]  # Each [calls, *shape], in its input's type.
    samples: int  # Not counting padding.
    first_call: int
    group: int  # Samples in a call.

    def calls(self) -> Iterator[list[Array]]:
        """The inputs of each. Without the ellipsis, a lone string would be no array."""
        return ([array[call, ...] for array in self.arrays] for call in range(len(self.arrays[0])))


class Piece(NamedTuple):
    """The outputs of some calls, joined on axis 0."""

    outputs: dict[str, Array]
    share: float  # Of all the work, that is done with this piece.
    samples: int  # How many equal parts an output of one axis has.


def calls_in_block(engine: Engine, shapes: tuple[Shape, ...], calls: int = 1) -> int:
    """Of that many in all."""
    blocking = engine.backend.blocking
    pairs = zip(shapes, engine.graph.inputs, strict=True)
    input_bytes = sum(math.prod(shape) * like.dtype.itemsize for shape, like in pairs)
    call_bytes = engine.analysis.call_bytes(shapes) or 1
    fitting = blocking.most_bytes // call_bytes
    least = blocking.least_input_bytes // max(input_bytes, 1) + 1
    most = blocking.most_input_bytes // max(input_bytes, 1) + 1
    wanted = max(least, math.ceil(calls / blocking.least_threads))
    groups = min(max(SMALLEST_BLOCK_BYTES // (call_bytes * blocking.most_calls), 1), MOST_GROUPS)
    return max(min(wanted, most, fitting, groups * blocking.most_calls), 1)


@frozen()
class Samples:
    """Each array has a sample at each index of axis 0, and `group` samples make a call."""

    arrays: Mapping[str, Array]
    shapes: tuple[Shape, ...]  # Of one call's inputs.
    group: int = 1

    @property
    def count(self) -> int:
        return len(next(iter(self.arrays.values())))

    def blocks(self, likes: Mapping[str, Operand], calls: int, clipping: Clipping) -> Iterator[Block]:
        size = self.group * calls
        for start in range(0, self.count, size):
            count = min(size, self.count - start)
            first_call = start // self.group
            block = []
            for (name, array), shape in zip(self.arrays.items(), self.shapes, strict=True):
                rows = np.asarray(array[start : start + count])
                like = likes[name]
                if like.is_per_channel:  # Its scales may lie along a call's rows.
                    block.append(binding.convert(name, self._in_calls(rows, shape), like, clipping, first_call))
                else:
                    block.append(self._in_calls(binding.convert(name, rows, like, clipping, start), shape))
            yield Block(block, count, first_call, self.group)
            for array in self.arrays.values():
                mapping.release(array)

    def _in_calls(self, rows: Array, shape: Shape) -> Array:
        if padding := -len(rows) % self.group:  # The last sample again, which is sure to be valid.
            rows = np.concatenate([rows, rows[-1:].repeat(padding, 0)])
        return rows.reshape(len(rows) // self.group, *shape)


def divide(arrays: Mapping[str, Array], likes: Mapping[str, Operand], dim_correction: bool) -> Samples:
    """An array with one more leading axis than its input, or that differs only in axis 0, holds many samples."""
    divided = {}
    shapes = []
    groups = set()
    for name, array in arrays.items():
        if not (division := _division(array.shape, likes[name], dim_correction)):
            raise binding.misfit(name, array.shape, likes[name].open_shape)
        divided[name] = array[None] if division.is_one_sample else array
        shapes.append(division.shape)
        groups.add(division.group)
    counts = {name: len(array) for name, array in divided.items()}
    if len(set(counts.values())) > 1 or len(groups) > 1:
        found = "; ".join(f"{name!r} is {format_shape(arrays[name].shape)} for {likes[name]}" for name in arrays)
        raise InputError(f"The inputs do not hold the same number of samples: {found}.")
    if 0 in counts.values():
        raise InputError(f"The input {next(iter(counts))!r} holds no samples.")
    return Samples(divided, tuple(shapes), groups.pop())


def holds_samples(shape: Shape, like: Operand, dim_correction: bool = True) -> bool:
    return _division(shape, like, dim_correction) is not None


class _Division(NamedTuple):
    shape: Shape  # Of one call.
    group: int = 1  # Samples in a call.
    is_one_sample: bool = False


def _division(given: Shape, like: Operand, dim_correction: bool) -> _Division | None:
    wanted = like.open_shape
    if (shape := binding.one_sample(given, wanted, dim_correction)) is not None:
        return _Division(shape, is_one_sample=True)
    has_fixed_batch = len(wanted) > 1 and (wanted[0] or 1) > 1
    if has_fixed_batch and binding.fits(given[1:], wanted[1:]):
        return _Division((like.shape[0], *given[1:]), group=like.shape[0])
    if given and (shape := _each_sample(given[1:], wanted, dim_correction)) is not None:
        return _Division(shape)
    return None


def _each_sample(shape: Shape, wanted: OpenShape, dim_correction: bool) -> Shape | None:
    if wanted[:1] == (1,) and binding.fits((1, *shape), wanted):
        return (1, *shape)
    fitted = binding.one_sample(shape, wanted, dim_correction)
    # An open axis that the array lacks would turn the steps of one sequence into sequences of one step.
    lacks_time = None in wanted[1 : len(wanted) - len(shape)] and math.prod(shape) == math.prod(filter(None, wanted))
    return None if lacks_time else fitted
