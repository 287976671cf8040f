"""A loaded model, and the sessions that run it."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnrun import readers
from nnrun.graph import Array, Network, Operand, Signature
from nnrun.ops.base import Refused
from nnrun.ops.quantization import dequantize, limits
from nnrun.ops.state import State
from nnrun.runtime import binding, entry
from nnrun.runtime.engine import Backend, Engine, Executor, Settings
from nnrun.runtime.entry import TensorInfo


def load(
    source: readers.Source,
    backend: Backend = "native",
    threads: int = 1,
    dim_correction: bool = True,
    signature: str | None = None,
    raw: bool = False,
) -> "Model":
    """Read a model from a path or from bytes."""
    settings = Settings(backend, threads, dim_correction)
    return Model(readers.read(source), settings, signature, raw)


class Model:
    """Immutable, and safe to run from any number of threads at once."""

    def __init__(self, network: Network, settings: Settings, signature: str | None = None, raw: bool = False) -> None:
        self.network, self.settings, self.signature, self.raw = network, settings, signature, raw
        self._idle_sessions: list[Session] = []
        if signature is not None or len(network.signatures) < 2:
            engine = self.engine
            if any(isinstance(node.operator, Refused) for graph in network.graphs for node in graph.operations):
                engine.specialise(engine.stored_shapes)[1].raise_refusals()

    @functools.cached_property
    def entry(self) -> Signature:
        return entry.choose(self.network, self.signature)

    @functools.cached_property
    def engine(self) -> Engine:
        return Engine(self.network, entry.graph_of(self.network, self.entry), self.settings)

    @property
    def signatures(self) -> list[str]:
        return list(self.network.signatures)

    @property
    def inputs(self) -> list[TensorInfo]:
        return [TensorInfo.of(*pair) for pair in self.entry.inputs.items()]

    @property
    def outputs(self) -> list[TensorInfo]:
        return [TensorInfo.of(*pair) for pair in self.entry.outputs.items()]

    def with_signature(self, signature: str | None) -> "Model":
        return Model(self.network, self.settings, signature, self.raw)

    def session(self) -> "Session":
        return Session(self)

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Run from fresh state. Give the only input, or each by name, or a dict."""
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = self.session()
        try:
            return session.run(*inputs, **named)
        finally:
            session.reset()
            self._idle_sessions.append(session)

    def random_inputs(self, seed: int = 0) -> dict[str, Array]:
        """Inputs of the stored shapes. Plain integers are 0 or 1, a valid index or length nearly anywhere."""
        generator = np.random.default_rng(seed)

        def draw(like: Operand) -> Array:
            if like.dtype.kind == "f":
                return generator.standard_normal(like.shape)
            low, high = limits(like.dtype) if like.is_quantized else (0, 1)
            return generator.integers(low, high, like.shape, endpoint=True)

        return {name: np.asarray(draw(like), like.dtype) for name, like in self.entry.inputs.items()}


class Session:
    """Runs a model with its state carried from call to call. It is for one thread at a time."""

    def __init__(self, model: Model) -> None:
        self._entry, self._dim_correction = model.entry, model.settings.dim_correction
        self._raw = model.raw
        self._names = list(self._entry.inputs)
        self._state = State(model.network.variables)
        self._executor = Executor(model.engine, self._state)

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        arrays = self._fit(binding.by_name(self._names, inputs, named))
        program = self._executor.program(tuple([array.shape for array in arrays]))
        for target, array in zip(program.inputs, arrays, strict=True):
            target[...] = array
        program.run()
        return {
            name: dequantize(array, like) if like.is_quantized and not self._raw else array.copy()
            for (name, like), array in zip(self._entry.outputs.items(), program.outputs, strict=True)
        }

    def reset(self) -> None:
        """Return to the state that a new session has."""
        self._state.reset()

    def _fit(self, given: Mapping[str, Any]) -> list[Array]:
        arrays = []
        for name, like in self._entry.inputs.items():
            array = binding.as_array(name, given[name])
            if array.shape != like.shape:
                shape = binding.one_sample(array.shape, like.open_shape, self._dim_correction)
                if shape is None:
                    raise binding.misfit(name, array.shape, like.open_shape)
                array = array.reshape(shape)
            arrays.append(binding.convert(name, array, like))
        return arrays
