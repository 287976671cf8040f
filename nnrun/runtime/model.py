"""A loaded model."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from nnrun import formats
from nnrun.backends.catalogue import BackendName, DeviceChoice, Precision
from nnrun.errors import InputError, ModelError, explains_memory
from nnrun.formats.tflite.metadata import Metadata, read_metadata
from nnrun.graph import Array, Network, Operand, Shape, Signature, applies
from nnrun.graph.network import CustomOps
from nnrun.graph.types import integer_range
from nnrun.ops.base import Refused
from nnrun.ops.elementwise import Cast
from nnrun.runtime import binding, entry
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.engine import Engine
from nnrun.runtime.entry import TensorInfo
from nnrun.runtime.pool import SessionPool
from nnrun.runtime.samples import Piece, Samples, calls_in_block
from nnrun.runtime.session import Session
from nnrun.runtime.settings import Settings

_WORDS = "one", "two words", "Three more words."


@explains_memory
def load(
    source: formats.ModelSource,
    backend: BackendName = "native",
    threads: int = 1,
    dim_correction: bool = True,
    signature: str | None = None,
    raw: bool = False,
    *,
    device: DeviceChoice = None,
    precision: Precision = "float32",
    custom_ops: CustomOps | None = None,
) -> "Model":
    """Read a model from a path or from bytes."""
    settings = Settings(backend, threads, dim_correction, device, precision)
    return Model(formats.read(source, custom_ops), settings, signature, raw)


def _reload(
    files: tuple[bytes, CustomOps, dict[str, bytes]], settings: Settings, signature: str | None, raw: bool
) -> "Model":
    return Model(formats.read(*files), settings, signature, raw)


class Model:
    """Immutable, and safe to run from any number of threads at once."""

    def __init__(self, network: Network, settings: Settings, signature: str | None = None, raw: bool = False) -> None:
        self.network = network
        self.settings = settings
        self.signature = signature
        self.raw = raw
        if signature is not None or len(network.signatures) < 2:
            analysis = self.engine.analysis
            if any(isinstance(node.operator, Refused) for graph in network.graphs for node in graph.operations):
                analysis.checked(analysis.example.shapes)

    @functools.cached_property
    def entry(self) -> Signature:
        return entry.choose(self.network, self.signature)

    @functools.cached_property
    def engine(self) -> Engine:
        return Engine(self.network, entry.graph_of(self.network, self.entry), self.settings)

    @functools.cached_property
    def metadata(self) -> Metadata:
        return read_metadata(self.network)

    @functools.cached_property
    def _pool(self) -> SessionPool:
        return SessionPool(self.engine, self.entry, self.raw)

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

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles as its files and its settings."""
        network = self.network
        copy = functools.cache(bytes)  # One file may have several names.
        external = {name: copy(content) for name, content in network.external.items()}
        files = bytes(network.content), network.custom_ops, external
        return _reload, (files, self.settings, self.signature, self.raw)

    def session(self) -> Session:
        return Session(self.engine, self.entry.inputs, self.entry.outputs, self.raw)

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """Run each sample from fresh state. Give the only input, or each by name, or a dict.

        Arrays that hold many samples give outputs that are joined on axis 0. Lists of sequences of different lengths
        give lists. A model that packs its tokeniser takes text.
        """
        if self.takes_tokens and len(given := (*inputs, *named.values())) == 1 and binding.starts_with_text(given[0]):
            return self._pool.run([self.tokenise(given[0])], {})
        return self._pool.run(inputs, named)

    @functools.cached_property
    def takes_tokens(self) -> bool:
        """Whether the model names a tokeniser that lies outside its layers."""
        has_strings = any(like.is_text for like in self.entry.inputs.values())
        return not has_strings and readable_metadata(self).tokeniser is not None

    @explains_memory
    def tokenise(self, texts: Any) -> dict[str, Array]:
        """The inputs for a text, or for each of a list."""
        return self._tokeniser(binding.encoded("text", binding.as_array("text", texts)).ravel().tolist())

    @functools.cached_property
    def _tokeniser(self) -> Callable[[list[bytes]], dict[str, Array]]:
        from nnrun.runtime.tokenisers import tokeniser_of

        return tokeniser_of(self.network, self.metadata, self.entry.inputs)

    def run_one(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """As a new session's `run`."""
        return self._pool.run_one(inputs)

    def run_in_blocks(self, inputs: Mapping[str, Any]) -> Iterator[tuple[dict[str, Array], float]]:
        """As `run`, in bounded memory. Yields the outputs piece by piece, each with the share that is then done."""
        return self._pool.blocks(binding.by_name(list(self.entry.inputs), [inputs], {}))

    def pieces(self, inputs: Mapping[str, Any], clipping: Clipping | None = None) -> Iterator[Piece]:
        """As `run_in_blocks`, for a job that counts samples and clipped values over many runs."""
        return self._pool.pieces(binding.by_name(list(self.entry.inputs), [inputs], {}), clipping)

    def divided(self, inputs: Mapping[str, Any]) -> tuple[Samples | None, tuple[Shape, ...]]:
        """How `run` divides these arrays: their samples, or None if they run as one call; and the shapes of a call."""
        return self._pool.divided(binding.by_name(list(self.entry.inputs), [inputs], {}))

    @explains_memory
    def warm(self) -> None:
        """Compile and load the kernels for shapes that run, for one sample and for many."""
        shapes = self.engine.analysis.example.shapes
        session = self.session()
        session.warm(shapes)
        samples = calls_in_block(self.engine, shapes)
        if self.engine.plan_for_samples(shapes, samples):
            session.executor.executable(shapes, samples)

    @explains_memory
    def random_inputs(self, seed: int = 0, shapes: tuple[Shape, ...] | None = None) -> dict[str, Array]:
        """By default of shapes that run. Plain integers are 0 or 1, a valid index or length nearly anywhere."""
        shapes = self.engine.analysis.example.shapes if shapes is None else shapes
        self.engine.plan(shapes)  # A model past a limit is refused before its inputs are made.
        generator = np.random.default_rng(seed)
        # Keras takes token numbers as floats, and casts them.
        casts = (node for node in self.engine.graph.operations if applies(node, Cast) and node.output.dtype.kind == "i")
        indices = {node.inputs[0] for node in casts if node.inputs[0].dtype.kind == "f"}

        def draw(like: Operand, shape: Shape) -> Array:
            if like.is_text:
                return binding.encoded(like.name, generator.choice(_WORDS, shape))
            if like in indices:
                return generator.integers(0, 1, shape, endpoint=True)
            if like.dtype.kind == "f":
                return generator.standard_normal(shape)
            low, high = integer_range(like.dtype) if like.is_quantized else (0, 1)
            return generator.integers(low, high, shape, endpoint=True)

        inputs = zip(self.entry.inputs.items(), shapes, strict=True)
        return {name: np.asarray(draw(like, shape), like.dtype) for (name, like), shape in inputs}


def readable_metadata(model: Model, remark: Callable[[str], object] = lambda _: None) -> Metadata:
    """Empty if it is damaged, for a caller who can do without it."""
    try:
        return model.metadata
    except ModelError:
        remark("The model's metadata is damaged, and is not used.")
        return Metadata()


def require_loaded(*models: object) -> None:
    """Other jobs take a path, so one is easily given in a model's place."""
    for model in models:
        if not isinstance(model, Model):
            raise InputError(f"This takes a model from nnrun.load, not a {type(model).__name__}.")
