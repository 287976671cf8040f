"""A loaded model."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from nnrun import readers
from nnrun.errors import InputError, RunError, explains_memory
from nnrun.graph import Array, Network, Operand, Signature
from nnrun.native.compiler.loader import addresses_of
from nnrun.native.team import SERVE
from nnrun.ops.base import Refused
from nnrun.ops.quantization import limits
from nnrun.runtime import binding, entry
from nnrun.runtime.engine import Backend, Engine, Settings
from nnrun.runtime.entry import TensorInfo
from nnrun.runtime.samples import Block, Samples, calls_in_block, divide
from nnrun.runtime.session import Session

OPEN_BATCH = 48
Result = TypeVar("Result")


@explains_memory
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
        return entry.checked(entry.choose(self.network, self.signature))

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

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles as its file and its settings."""
        settings = self.settings
        return load, (
            bytes(self.network.content),
            settings.backend,
            settings.threads,
            settings.dim_correction,
            self.signature,
            self.raw,
        )

    def session(self) -> Session:
        return Session(self.engine, self.entry.inputs, self.entry.outputs, self.raw)

    def _borrow(self) -> Session:
        try:
            return self._idle_sessions.pop()
        except IndexError:
            return self.session()

    def _give_back(self, session: Session) -> None:
        session.reset()
        self._idle_sessions.append(session)

    @explains_memory
    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Run each sample from fresh state. Give the only input, or each by name, or a dict.

        Arrays that hold many samples give outputs that are joined on axis 0.
        """
        arrays = binding.by_name(list(self.entry.inputs), inputs, named)
        session = self._borrow()
        try:
            fitted = session.fit(arrays)
            if fitted is not None:
                return session.deliver(session.call(fitted))
        finally:
            self._give_back(session)
        return join([block for block, _ in self.run_in_blocks(arrays)])

    def run_in_blocks(self, inputs: Mapping[str, Any]) -> Iterator[tuple[dict[str, Array], float]]:
        """As `run`, in bounded memory. Yields the outputs piece by piece, each with the share that is then done."""
        arrays, likes = binding.by_name(list(self.entry.inputs), [inputs], {}), self.entry.inputs
        samples = divide(arrays, likes, self.settings.dim_correction) if arrays else None
        if samples is None or (samples.count, samples.group) == (1, 1):
            samples = samples and self._in_pieces(samples)
            if samples is None:
                yield self.run(arrays), 1
                return
        elif samples.count % samples.group and not self.engine.can_pad(samples.shapes):
            raise InputError(
                f"The model takes batches of {samples.group}, and its rows may affect one another, "
                f"so {samples.count} samples cannot be padded. Give a multiple of {samples.group}."
            )
        clipping, done = binding.Clipping(), 0
        for outputs, count in _in_order(self._run_block, samples.blocks(likes, clipping), self.engine.threads):
            if count % samples.group:
                outputs = {name: array[:count] for name, array in outputs.items()}
            done += count
            yield outputs, done / samples.count
        clipping.warn()

    def _in_pieces(self, whole: Samples) -> Samples | None:
        """A very large batch on an open axis as many smaller ones, where that changes no result."""
        sizes = {
            shape[0] if 0 in like.open_axes else 0
            for shape, like in zip(whole.shapes, self.entry.inputs.values(), strict=True)
        }
        if len(sizes) > 1 or sizes.pop() <= 8 * OPEN_BATCH:
            return None
        shapes = tuple((OPEN_BATCH, *shape[1:]) for shape in whole.shapes)
        arrays = {
            name: array.reshape(shape) for (name, array), shape in zip(whole.arrays.items(), whole.shapes, strict=True)
        }
        return Samples(arrays, shapes, OPEN_BATCH) if self.engine.can_split(shapes) else None

    def _run_block(self, piece: Block) -> tuple[dict[str, Array], int]:
        return self._run_calls(piece.arrays, piece.first_call), piece.samples

    @explains_memory
    def _run_calls(self, block: Sequence[Array], first_call: int) -> dict[str, Array]:
        session, calls = self._borrow(), len(block[0])
        try:
            if self.engine.plan(tuple(array.shape[1:] for array in block), calls)[0]:
                with contextlib.suppress(RunError):  # One call at a time, below, finds which it was.
                    outputs = session.call(block, calls)
                    return session.deliver(
                        [x.reshape(calls * x.shape[1], *x.shape[2:]) if x.ndim > 1 else x for x in outputs]
                    )
            results = []
            for call, arrays in enumerate(zip(*block, strict=True), first_call):
                try:
                    results.append(session.deliver(session.call(arrays)))
                except RunError as error:
                    raise RunError(f"{error} That was in call {call}, counting from 0.") from None
                session.reset()
            return join(results)
        finally:
            self._give_back(session)

    @explains_memory
    def warm(self) -> None:
        """Compile and load the kernels for the stored shapes, for one sample and for many."""
        shapes, executor = self.engine.stored_shapes, self.session().executor
        executor.program(shapes)
        executor.program(shapes, calls_in_block(shapes, self.entry.inputs.values()))
        if self.engine.threads > 1:
            addresses_of([SERVE])

    @explains_memory
    def random_inputs(self, seed: int = 0) -> dict[str, Array]:
        """Inputs of the stored shapes. Plain integers are 0 or 1, a valid index or length nearly anywhere."""
        generator = np.random.default_rng(seed)

        def draw(like: Operand) -> Array:
            if like.dtype.kind == "f":
                return generator.standard_normal(like.shape)
            low, high = limits(like.dtype) if like.is_quantized else (0, 1)
            return generator.integers(low, high, like.shape, endpoint=True)

        return {name: np.asarray(draw(like), like.dtype) for name, like in self.entry.inputs.items()}


def join(results: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    try:
        return {name: np.concatenate([np.atleast_1d(result[name]) for result in results]) for name in results[0]}
    except ValueError:
        raise RunError(
            "The outputs' shapes differ from sample to sample, so they cannot be joined. Run each alone."
        ) from None


def _in_order(run: Callable[[Block], Result], blocks: Iterator[Block], threads: int) -> Iterator[Result]:
    """Runs blocks side by side, and reads no further ahead than the threads need."""
    if threads == 1:
        yield from map(run, blocks)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(run, block))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
