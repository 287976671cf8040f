"""A model's memory and state, for one caller."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.errors import explains_memory, out_of_memory
from nnrun.graph import Array, DType, Operand, Shape
from nnrun.ops.quantization import dequantize
from nnrun.ops.reference import LayerError
from nnrun.ops.state import State
from nnrun.runtime import binding
from nnrun.runtime.by_shapes import SHAPES_KEPT, Shapes
from nnrun.runtime.calls import BoundCall, scaling_for
from nnrun.runtime.clipping import Clipping, counting
from nnrun.runtime.engine import Engine
from nnrun.runtime.executor import Executor, workspace_for
from nnrun.runtime.scaling import LAYER as SCALING_LAYER
from nnrun.runtime.scaling import Scaling

Call = Callable[[Sequence[Array]], dict[str, Array]]


class Session:
    """Runs a model with its state carried from call to call. It is for one thread at a time."""

    def __init__(
        self,
        engine: Engine,
        inputs: Mapping[str, Operand],
        outputs: Mapping[str, Operand],
        raw: bool,
        runs_whole: Callable[[Shapes], bool] = lambda _: True,
        state: State | None = None,
    ) -> None:
        """`runs_whole` lets `try_one` decline a batch that its caller would rather divide."""
        self.inputs = inputs
        self.outputs = outputs
        self._raw = raw
        self._runs_whole = runs_whole
        self._inside = engine.analysis.quantized_inside
        self._names = list(inputs)
        self._dim_correction = engine.settings.dim_correction
        self.state = state or State(engine.network.variables)
        self._workspace = workspace_for(engine, self.state)
        self.executor = Executor(engine, self._workspace)
        self._executors = {engine: self.executor}
        self._calls: dict[Hashable, Call | None] = {}  # By the arrays' shapes and types.
        self._generation = self.state.generation

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Run one sample. Give the only input, or each by name, or a dict."""
        try:
            arrays = binding.as_arrays(self._names, inputs, named)
        except MemoryError as error:
            raise out_of_memory(error) from None
        outputs = self.try_one(arrays)
        return self.run_unbound(arrays) if outputs is None else outputs  # That explains a misfit.

    def try_one(self, arrays: Sequence[Array]) -> dict[str, Array] | None:
        """As `run`, but None unless the arrays make one call. This path is as short as it can be."""
        key = (arrays[0].shape, arrays[0].dtype) if len(arrays) == 1 else tuple([(x.shape, x.dtype) for x in arrays])
        try:
            if self._generation != self.state.generation or key not in self._calls:
                self._bind(key, arrays)
            call = self._calls[key]
            return call(arrays) if call else None
        except LayerError as error:
            if error.location != SCALING_LAYER.location:
                raise
        except MemoryError as error:
            raise out_of_memory(error) from None
        # NumPy's scaling says where a NaN is, and warns before the run.
        return self.run_unbound(arrays)

    @explains_memory
    def run_unbound(self, arrays: Sequence[Array], clipping: Clipping | None = None) -> dict[str, Array]:
        """One sample on the model's own plan, with NumPy doing the scaling. Nothing is remembered for the next."""
        return self.deliver(self.call(self._fitted(arrays, clipping)))

    def _bind(self, key: Hashable, arrays: Sequence[Array]) -> None:
        evictions = self._evictions()
        call = self._bound_call(list(map(binding.as_array, self._names, arrays)))
        is_stale = self._generation != self.state.generation or evictions != self._evictions()
        if is_stale or len(self._calls) == SHAPES_KEPT:
            self._calls.clear()
        self._generation = self.state.generation
        self._calls[key] = call

    def _evictions(self) -> int:
        return sum(executor.evictions for executor in self._executors.values())

    def _bound_call(self, arrays: Sequence[Array]) -> Call | None:
        likes = list(self.inputs.values())
        shapes = tuple(shape for shape in map(self._shape_of, arrays, likes) if shape is not None)
        if len(shapes) < len(likes) or not self._runs_whole(shapes):
            return None
        if any(x.is_text for x in (*likes, *self.outputs.values())) or any(map(binding.is_text, arrays)):
            return self.run_unbound
        scaling = self._scaling([array.dtype for array in arrays])
        executable = self._executor_for(scaling).executable(shapes)
        return BoundCall(executable, arrays, self.inputs, list(self.outputs), scaling, self._inside)

    def _scaling(self, dtypes: Sequence[DType]) -> Scaling:
        outputs = not self._raw and any(like.is_quantized for like in self.outputs.values())
        return scaling_for(dtypes, list(self.inputs.values()), self._inside, outputs)

    def _executor_for(self, scaling: Scaling) -> Executor:
        engine = self.executor.engine.with_scaling(scaling)
        if engine not in self._executors:
            self._executors[engine] = Executor(engine, self._workspace)
        return self._executors[engine]

    def warm(self, shapes: Shapes) -> None:
        """Load what `call` needs, and what `run` does for stored values and for real ones."""
        self.executor.executable(shapes)
        likes = list(self.inputs.values())
        stored = [x.dtype for x in likes]
        real = [np.dtype(np.float32) if x.is_quantized else x.dtype for x in likes]
        for dtypes in stored, real:
            self._executor_for(self._scaling(dtypes)).executable(shapes)

    def reset(self) -> None:
        """Return to the state that a new session has."""
        self.state.reset()

    def _shape_of(self, array: Array, like: Operand) -> Shape | None:
        if array.shape == like.shape:
            return like.shape
        return binding.one_sample(array.shape, like.open_shape, self._dim_correction)

    def fit(self, arrays: Mapping[str, Array]) -> list[Array]:
        """One sample as `call` takes it: in the inputs' order, shapes and types."""
        return self._fitted([arrays[name] for name in self._names], None)

    def _fitted(self, arrays: Sequence[Array], clipping: Clipping | None) -> list[Array]:
        shapes = []
        for (name, like), array in zip(self.inputs.items(), arrays, strict=True):
            if (shape := self._shape_of(array, like)) is None:
                raise binding.misfit(name, array.shape, like.open_shape)
            shapes.append(shape)
        with counting(clipping, self._inside) as counted:
            return [
                binding.convert(name, array, like, counted).reshape(shape)
                for (name, like), array, shape in zip(self.inputs.items(), arrays, shapes, strict=True)
            ]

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
            name: array.copy() if self._raw else _real(array, like)
            for (name, like), array in zip(self.outputs.items(), stored, strict=True)
        }


def _real(stored: Array, like: Operand) -> Array:
    if like.is_text:
        return binding.decoded(stored)
    return dequantize(stored, like) if like.is_quantized else stored.copy()
