"""Runs samples from fresh state, on sessions that are lent to one caller at a time."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from nnrun.errors import InputError, RunError, explains_memory
from nnrun.graph import Array, Signature
from nnrun.runtime import binding
from nnrun.runtime.engine import Engine
from nnrun.runtime.samples import Block, Samples, divide
from nnrun.runtime.session import Session

OPEN_BATCH = 48
Result = TypeVar("Result")
Outputs = dict[str, Array]


class SessionPool:
    def __init__(self, engine: Engine, signature: Signature, raw: bool) -> None:
        self._engine, self._signature, self._raw = engine, signature, raw
        self._idle: list[Session] = []

    def _borrow(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return Session(self._engine, self._signature.inputs, self._signature.outputs, self._raw)

    def _give_back(self, session: Session) -> None:
        session.reset()
        self._idle.append(session)

    @explains_memory
    def run_one(self, arrays: Mapping[str, Array]) -> Outputs | None:
        """None unless the arrays are one sample."""
        session = self._borrow()
        try:
            fitted = session.fit(arrays)
            return None if fitted is None else session.deliver(session.call(fitted))
        finally:
            self._give_back(session)

    def run_many(self, arrays: Mapping[str, Array]) -> Iterator[tuple[Outputs, float]]:
        likes = self._signature.inputs
        samples = divide(arrays, likes, self._engine.settings.dim_correction) if arrays else None
        if samples is None or (samples.count, samples.group) == (1, 1):
            samples = samples and self._in_pieces(samples)
            if samples is None and (whole := self.run_one(arrays)) is not None:
                yield whole, 1
                return
        samples = samples or divide(arrays, likes, self._engine.settings.dim_correction)
        if samples.count % samples.group and not self._engine.can_pad(samples.shapes):
            raise InputError(
                f"The model takes batches of {samples.group}, and its rows may affect one another, "
                f"so {samples.count} samples cannot be padded. Give a multiple of {samples.group}."
            )
        clipping, done = binding.Clipping(), 0
        for outputs, count in _in_order(self._run_block, samples.blocks(likes, clipping), self._engine.threads):
            if count % samples.group:
                outputs = {name: array[:count] for name, array in outputs.items()}
            done += count
            yield outputs, done / samples.count
        clipping.warn()

    def _in_pieces(self, whole: Samples) -> Samples | None:
        """A very large batch on an open axis as many smaller ones, where that changes no result."""
        likes = self._signature.inputs.values()
        sizes = {shape[0] if 0 in like.open_axes else 0 for shape, like in zip(whole.shapes, likes, strict=True)}
        if len(sizes) > 1 or sizes.pop() <= 8 * OPEN_BATCH:
            return None
        shapes = tuple((OPEN_BATCH, *shape[1:]) for shape in whole.shapes)
        arrays = dict(zip(whole.arrays, map(np.reshape, whole.arrays.values(), whole.shapes), strict=True))
        return Samples(arrays, shapes, OPEN_BATCH) if self._engine.can_split(shapes) else None

    @explains_memory
    def _run_block(self, block: Block) -> tuple[Outputs, int]:
        session, calls = self._borrow(), len(block.arrays[0])
        try:
            if self._engine.plan(tuple(array.shape[1:] for array in block.arrays), calls)[0]:
                with contextlib.suppress(RunError):  # One call at a time, below, finds which it was.
                    stacked = session.call(block.arrays, calls)
                    joined = [x.reshape(calls * x.shape[1], *x.shape[2:]) if x.ndim > 1 else x for x in stacked]
                    return session.deliver(joined), block.samples
            results = []
            for call, arrays in enumerate(zip(*block.arrays, strict=True), block.first_call):
                try:
                    results.append(session.deliver(session.call(arrays)))
                except RunError as error:
                    raise RunError(f"{error} That was in call {call}, counting from 0.") from None
                session.reset()
            return join(results), block.samples
        finally:
            self._give_back(session)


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
