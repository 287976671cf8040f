"""A program for one set of input shapes, before it has memory. Sessions share it."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.backends.cpu import arena
from nnrun.backends.cpu.assembler import Assembler
from nnrun.backends.cpu.compiler.loader import addresses_of
from nnrun.backends.cpu.view import View
from nnrun.graph import Array, Layer, Operand


class Plan:
    def __init__(
        self,
        code: Assembler,
        inputs: Sequence[View],
        outputs: Sequence[View | Operand],
        variables: Mapping[str, Operand],
        fallbacks: Mapping[Layer, str],
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs  # An operand stands for an output whose shape depends on data.
        self.variables, self.fallbacks = variables, fallbacks
        self.kernels, self.stops, self.end = code.kernels, code.stops, code.position
        self.forks = code.forks
        self._words = np.array([*code.words, 0], np.int64)
        for view in (*inputs, *outputs):
            if isinstance(view, View):
                view.buffer.last = self.end
        self.offsets, self.arena_bytes = arena.place(code.scratch)

        self._kept = code.kept
        self.variable_positions: dict[str, list[int]] = {name: [] for name in variables}
        in_arena = []
        for position, buffer in code.addresses.items():
            if buffer.constant is not None:
                self._kept.append(buffer.constant)
                self._words[position] += buffer.constant.ctypes.data
            elif buffer.variable is not None:
                self.variable_positions[buffer.variable].append(position)
            else:
                self._words[position] += self.offsets[buffer]
                in_arena.append(position)
        self.arena_positions = np.array(in_arena, np.intp)

    @property
    def constant_bytes(self) -> int:
        """Of weights and tables, in the form that the kernels read."""
        arrays = {array.ctypes.data: array for array in self._kept if isinstance(array, np.ndarray)}
        return sum(array.nbytes for array in arrays.values() if 0 not in array.strides)

    @functools.cached_property
    def words(self) -> Array:
        """The program with its kernels' addresses. This is where missing kernels are compiled."""
        self._words[list(self.kernels)] = addresses_of(list(self.kernels.values()))
        return self._words
