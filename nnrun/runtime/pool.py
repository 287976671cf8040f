"""Runs samples from fresh state, on sessions that are lent to one caller at a time."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnrun import workers
from nnrun.errors import InputError, RunError, explains_memory
from nnrun.graph import Array, Shape, Signature
from nnrun.runtime import batches, binding
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.engine import Engine
from nnrun.runtime.samples import Block, Piece, Samples, calls_in_block, divide
from nnrun.runtime.session import Session

Outputs = dict[str, Array]


class SessionPool:
    def __init__(self, engine: Engine, signature: Signature, raw: bool) -> None:
        self._engine = engine
        self._signature = signature
        self._raw = raw
        self._has_open_batch = bool(
            batches.open_rows(engine.analysis, batches.with_rows(engine.analysis.stored_shapes, 1))
        )
        self._idle: list[Session] = []

    def _borrow(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return Session(self._engine, self._signature.inputs, self._signature.outputs, self._raw)

    def _give_back(self, session: Session) -> None:
        session.reset()
        self._idle.append(session)

    def run(self, arrays: Mapping[str, Array]) -> Outputs:
        """What `pieces` gives, joined. One sample is spared the work of dividing."""
        outputs = None if self._may_divide(arrays) else self._run_one(arrays)
        if outputs is None:
            blocks = [block for block, _ in self._results(arrays, *self.divided(arrays))]
            return blocks[0] if len(blocks) == 1 else join(blocks)
        return outputs

    def _may_divide(self, arrays: Mapping[str, Array]) -> bool:
        if not self._has_open_batch:
            return False
        name, like = next(iter(self._signature.inputs.items()))
        shape: Shape | None = arrays[name].shape
        if shape != like.shape:
            shape = binding.one_sample(arrays[name].shape, like.open_shape, self._engine.settings.dim_correction)
        return shape is None or shape[0] > 1

    @explains_memory
    def _run_one(self, arrays: Mapping[str, Array]) -> Outputs | None:
        """None unless the arrays fit one call."""
        session = self._borrow()
        try:
            fitted = session.fit(arrays)
            return None if fitted is None else session.deliver(session.call(fitted))
        finally:
            self._give_back(session)

    def divided(self, arrays: Mapping[str, Array]) -> tuple[Samples | None, tuple[Shape, ...]]:
        """The samples, or None if the arrays run as one call; and the shapes of a call."""
        if not arrays:
            return None, ()
        samples = divide(arrays, self._signature.inputs, self._engine.settings.dim_correction)
        if (samples.count, samples.group) != (1, 1):
            return samples, samples.shapes
        if rows := batches.rows_in_call(self._engine.analysis, samples.shapes):
            batch = dict(zip(arrays, map(np.reshape, arrays.values(), samples.shapes), strict=True))
            shapes = batches.with_rows(samples.shapes, rows)
            return Samples(batch, shapes, rows), shapes
        return None, samples.shapes

    def pieces(self, arrays: Mapping[str, Array]) -> Iterator[Piece]:
        samples, shapes = self.divided(arrays)
        total, group = (samples.count, samples.group) if samples else (1, 1)
        done = 0
        for outputs, count in self._results(arrays, samples, shapes):
            done += count
            yield Piece(outputs, done / total, count * self._samples_in_call(shapes) // group)

    def _results(
        self, arrays: Mapping[str, Array], samples: Samples | None, shapes: tuple[Shape, ...]
    ) -> Iterator[tuple[Outputs, int]]:
        """Each block's outputs, and how many of the samples it held."""
        engine = self._engine
        if samples is None:
            whole = self._run_one(dict(zip(arrays, map(np.reshape, arrays.values(), shapes), strict=True)))
            yield whole or {}, 1
            return
        if samples.count % samples.group and not batches.rows_are_samples(engine.analysis, shapes):
            raise InputError(
                f"The model takes batches of {samples.group}, and its rows may affect one another, "
                f"so {samples.count} samples cannot be padded. Give a multiple of {samples.group}."
            )
        clipping = Clipping(engine.analysis.quantized_inside)
        blocks = samples.blocks(self._signature.inputs, calls_in_block(engine.analysis, shapes), clipping)
        for outputs, count in workers.in_order(self._run_block, blocks, engine.threads, ahead=engine.threads):
            if padding := -count % samples.group:
                outputs = {name: x[: len(x) * count // (count + padding)] for name, x in outputs.items()}
            yield outputs, count
        clipping.warn()

    def _samples_in_call(self, shapes: tuple[Shape, ...]) -> int:
        """A vector is one sample, even where its elements are independent."""
        matters = (
            any(like.rank < 2 for like in self._signature.outputs.values()) and max(map(len, shapes), default=0) > 1
        )
        return shapes[0][0] if matters and batches.rows_are_samples(self._engine.analysis, shapes) else 1

    @explains_memory
    def _run_block(self, block: Block) -> tuple[Outputs, int]:
        session = self._borrow()
        calls = len(block.arrays[0])
        try:
            if self._engine.plan_for_samples(tuple(array.shape[1:] for array in block.arrays), calls):
                with contextlib.suppress(RunError):  # One call at a time, below, finds which it was.
                    stacked = session.call(block.arrays, calls)
                    joined = [x.reshape(calls * x.shape[1], *x.shape[2:]) if x.ndim > 1 else x for x in stacked]
                    return session.deliver(joined), block.samples
            results = []
            for call, arrays in enumerate(zip(*block.arrays, strict=True), block.first_call):
                try:
                    results.append(session.deliver(session.call(arrays)))
                except RunError as error:
                    raise RunError(f"{error} That was in {_place(call, block.group)}, counting from 0.") from None
                session.reset()
            return join(results), block.samples
        finally:
            self._give_back(session)


def _place(call: int, group: int) -> str:
    return f"call {call}" + f", whose rows start at row {call * group}" * (group > 1)


def join(results: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    try:
        return {name: np.concatenate([np.atleast_1d(result[name]) for result in results]) for name in results[0]}
    except ValueError:
        raise RunError(
            "The outputs' shapes differ from sample to sample, so they cannot be joined. Run each alone."
        ) from None
