"""A model's memory and state, for one caller."""

from collections.abc import Mapping, Sequence
from typing import Any

from nnrun.errors import explains_memory
from nnrun.graph import Array, Operand
from nnrun.ops.quantization import dequantize
from nnrun.ops.state import State
from nnrun.runtime import binding
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.engine import Engine
from nnrun.runtime.executor import Executor


class Session:
    """Runs a model with its state carried from call to call. It is for one thread at a time."""

    def __init__(
        self, engine: Engine, inputs: Mapping[str, Operand], outputs: Mapping[str, Operand], raw: bool
    ) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._raw = raw
        self._names = list(inputs)
        self._dim_correction = engine.settings.dim_correction
        self.state = State(engine.network.variables)
        self.executor = Executor(engine, self.state)

    @explains_memory
    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Run one sample. Give the only input, or each by name, or a dict."""
        arrays = binding.by_name(self._names, inputs, named)
        fitted = self.fit(arrays)
        if fitted is None:
            name = next(name for name, like in self._inputs.items() if self._shape_of(arrays[name], like) is None)
            raise binding.misfit(name, arrays[name].shape, self._inputs[name].open_shape)
        return self.deliver(self.call(fitted))

    def reset(self) -> None:
        """Return to the state that a new session has."""
        self.state.reset()

    def _shape_of(self, array: Array, like: Operand) -> tuple[int, ...] | None:
        if array.shape == like.shape:
            return like.shape
        return binding.one_sample(array.shape, like.open_shape, self._dim_correction)

    def fit(self, arrays: Mapping[str, Array]) -> list[Array] | None:
        """The arrays in the inputs' shapes and types, if each is one sample."""
        fitted = []
        clipping = Clipping(self.executor.engine.analysis.quantized_inside)
        for name, like in self._inputs.items():
            shape = self._shape_of(arrays[name], like)
            if shape is None:
                return None
            fitted.append(binding.convert(name, arrays[name], like, clipping).reshape(shape))
        clipping.warn()
        return fitted

    def call(self, arrays: Sequence[Array], samples: int = 0) -> Sequence[Array]:
        """Stored values in and out. The outputs last until the next call. `samples` counts calls on a leading axis."""
        shapes = tuple([array.shape[1:] if samples else array.shape for array in arrays])
        executable = self.executor.executable(shapes, samples)
        for target, array in zip(executable.inputs, arrays, strict=True):
            target[...] = array
        executable.run()
        return executable.outputs

    def deliver(self, stored: Sequence[Array]) -> dict[str, Array]:
        """The outputs by name, as the caller's own arrays."""
        return {
            name: dequantize(array, like) if like.is_quantized and not self._raw else array.copy()
            for (name, like), array in zip(self._outputs.items(), stored, strict=True)
        }
