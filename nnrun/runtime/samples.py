"""Arrays that hold many samples: how they divide into calls, and into blocks that bound the memory in use."""

import math
import mmap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, Operand, Shape, format_shape
from nnrun.runtime import binding

BLOCK_BYTES = 1 << 19  # Of input. A block's activations then stay near the cache.
MOST_CALLS_IN_BLOCK = 96


@dataclass(frozen=True)
class Samples:
    """Each array has a sample at each index of axis 0, and `group` samples make a call."""

    arrays: Mapping[str, Array]
    shapes: tuple[Shape, ...]  # Of one call's inputs.
    group: int = 1

    @property
    def count(self) -> int:
        return len(next(iter(self.arrays.values())))

    def blocks(self, likes: Mapping[str, Operand], clipping: binding.Clipping) -> Iterator[tuple[list[Array], int]]:
        """Arrays of [calls, *shape] in the inputs' types, and how many of their samples are not padding."""
        call_bytes = sum(
            math.prod(shape) * likes[name].dtype.itemsize for name, shape in zip(self.arrays, self.shapes, strict=True)
        )
        size = self.group * min(BLOCK_BYTES // max(call_bytes, 1) + 1, MOST_CALLS_IN_BLOCK)
        for start in range(0, self.count, size):
            count, block = min(size, self.count - start), []
            for (name, array), shape in zip(self.arrays.items(), self.shapes, strict=True):
                rows = binding.convert(name, np.asarray(array[start : start + count]), likes[name], clipping, start)
                if padding := -count % self.group:  # The last sample again, which is sure to be valid.
                    rows = np.concatenate([rows, rows[-1:].repeat(padding, 0)])
                block.append(rows.reshape(len(rows) // self.group, *shape))
            yield block, count
            for array in self.arrays.values():
                _release(array)


def _release(array: Any) -> None:
    """Pages of a mapped file count as the process's memory until they are given back."""
    shared = False
    while array is not None and not isinstance(array, mmap.mmap):
        shared = shared or getattr(array, "mode", None) in ("r", "r+", "w+")
        array = getattr(array, "base", None)
    if array is not None and shared and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


def divide(arrays: Mapping[str, Array], likes: Mapping[str, Operand], dim_correction: bool) -> Samples:
    """An array with one more leading axis than its input, or that differs only in axis 0, holds many samples."""
    divided, shapes, groups = {}, [], set()
    for name, array in arrays.items():
        wanted = likes[name].open_shape
        if (shape := binding.one_sample(array.shape, wanted, dim_correction)) is not None:
            divided[name], group = array[None], 1
        elif (
            len(wanted) > 1
            and (wanted[0] or 1) > 1
            and array.ndim == len(wanted)
            and binding.fits(array.shape[1:], wanted[1:])
        ):
            divided[name], shape, group = array, (likes[name].shape[0], *array.shape[1:]), likes[name].shape[0]
        elif array.ndim and (shape := _each_sample(array.shape[1:], wanted, dim_correction)) is not None:
            divided[name], group = array, 1
        else:
            raise binding.misfit(name, array.shape, wanted)
        shapes.append(shape)
        groups.add(group)
    counts = {name: len(array) for name, array in divided.items()}
    if len(set(counts.values())) > 1 or len(groups) > 1:
        found = "; ".join(f"{name!r} is {format_shape(arrays[name].shape)} for {likes[name]}" for name in arrays)
        raise InputError(f"The inputs do not hold the same number of samples: {found}.")
    if 0 in counts.values():
        raise InputError(f"The input {next(iter(counts))!r} holds no samples.")
    return Samples(divided, tuple(shapes), groups.pop())


def _each_sample(shape: Shape, wanted: tuple[int | None, ...], dim_correction: bool) -> Shape | None:
    if wanted[:1] == (1,) and binding.fits((1, *shape), wanted):
        return (1, *shape)
    return binding.one_sample(shape, wanted, dim_correction)
