"""Runs samples from fresh state, on sessions that are lent to one caller at a time."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from nnrun import workers
from nnrun.errors import InputError, RunError, explains_memory, out_of_memory
from nnrun.graph import Array, Shape, Signature
from nnrun.runtime import batches, binding
from nnrun.runtime.clipping import Clipping, counting
from nnrun.runtime.engine import Engine
from nnrun.runtime.samples import Block, Piece, Samples, calls_in_block, divide
from nnrun.runtime.session import Session

Outputs = dict[str, Array]


class SessionPool:
    def __init__(self, engine: Engine, signature: Signature, raw: bool) -> None:
        self._engine = engine
        self._signature = signature
        self._raw = raw
        self._names = list(signature.inputs)
        self._has_state = bool(engine.network.variables)
        self._idle: list[Session] = []

    def _borrow(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return Session(self._engine, self._signature.inputs, self._signature.outputs, self._raw, self._runs_whole)

    def _give_back(self, session: Session) -> None:
        if self._has_state:
            session.state.reset()
        self._idle.append(session)

    def _runs_whole(self, shapes: tuple[Shape, ...]) -> bool:
        return not batches.rows_in_call(self._engine, shapes)

    def _try_one(self, arrays: Sequence[Array]) -> Outputs | None:
        """One sample is spared the work of dividing."""
        session = self._borrow()
        try:
            return session.try_one(arrays)
        finally:
            self._give_back(session)

    def _run_whole(self, arrays: Sequence[Array], clipping: Clipping | None = None) -> Outputs:
        """In one call, even if they are a batch that `run` would divide."""
        session = self._borrow()
        try:
            return session.run_unbound(arrays, clipping)
        finally:
            self._give_back(session)

    def run(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """As `Model.run`."""
        try:
            arrays = binding.as_arrays(self._names, inputs, named)
        except binding.RaggedError as error:
            return self._run_each(binding.in_order(self._names, inputs, named), error)
        except MemoryError as error:
            raise out_of_memory(error) from None
        outputs = self._try_one(arrays)
        return self._run_many(arrays) if outputs is None else outputs

    def run_one(self, inputs: Mapping[str, Any]) -> Outputs:
        arrays = binding.as_arrays(self._names, [inputs], {})
        outputs = self._try_one(arrays)
        return self._run_whole(arrays) if outputs is None else outputs

    def blocks(self, arrays: Mapping[str, Array]) -> Iterator[tuple[Outputs, float]]:
        """As `Model.run_in_blocks`, for arrays in the inputs' order."""
        outputs = self._try_one(list(arrays.values()))
        if outputs is None:
            yield from ((piece.outputs, piece.share) for piece in self.pieces(arrays))
        else:
            yield outputs, 1.0

    @explains_memory
    def _run_many(self, given: Sequence[Array]) -> Outputs:
        arrays = dict(zip(self._names, given, strict=True))
        blocks = [block for block, _ in self._results(arrays, *self.divided(arrays))]
        return blocks[0] if len(blocks) == 1 else join(blocks)

    def _run_each(self, lists: Mapping[str, Any], ragged: InputError) -> dict[str, list[Array]]:
        """Lists of sequences of different lengths. Each is a run of its own."""
        likes = self._signature.inputs.values()
        if not any(like.open_axes for like in likes) or not all(isinstance(x, Sized) for x in lists.values()):
            raise ragged
        if len(counts := set(map(len, lists.values()))) > 1:
            raise InputError(f"The inputs do not hold the same number of sequences: {sorted(counts)}.")

        def run(numbered: tuple[int, tuple[Any, ...]]) -> Outputs:
            number, sequences = numbered
            try:
                return self.run([], {name: binding.as_array(name, x) for name, x in zip(lists, sequences, strict=True)})
            except (InputError, RunError) as error:
                kind = InputError if isinstance(error, InputError) else RunError
                raise kind(f"{error} That was in sequence {number}, counting from 0.") from None

        threads = self._engine.threads
        results = list(workers.in_order(run, enumerate(zip(*lists.values(), strict=True)), threads, ahead=threads))
        return {name: [result[name] for result in results] for name in self._signature.outputs}

    def divided(self, arrays: Mapping[str, Array]) -> tuple[Samples | None, tuple[Shape, ...]]:
        """The samples, or None if the arrays run as one call; and the shapes of a call."""
        if not arrays:
            return None, ()
        samples = divide(arrays, self._signature.inputs, self._engine.settings.dim_correction)
        if samples.count > 1 or samples.group > 1:
            return samples, samples.shapes
        if rows := batches.rows_in_call(self._engine, samples.shapes):
            batch = dict(zip(arrays, map(np.reshape, arrays.values(), samples.shapes), strict=True))
            shapes = batches.with_rows(samples.shapes, rows)
            return Samples(batch, shapes, rows), shapes
        return None, samples.shapes

    def pieces(self, arrays: Mapping[str, Array], clipping: Clipping | None = None) -> Iterator[Piece]:
        samples, shapes = self.divided(arrays)
        total = samples.count if samples else 1
        group = samples.group if samples else 1
        done = 0
        for outputs, count in self._results(arrays, samples, shapes, clipping):
            done += count
            yield Piece(outputs, done / total, count * self._samples_in_call(shapes) // group)

    def _results(
        self,
        arrays: Mapping[str, Array],
        samples: Samples | None,
        shapes: tuple[Shape, ...],
        clipping: Clipping | None = None,
    ) -> Iterator[tuple[Outputs, int]]:
        """Each block's outputs, and how many of the samples it held."""
        engine = self._engine
        if samples is None:
            yield self._run_whole(list(map(np.reshape, arrays.values(), shapes)), clipping), 1
            return
        if samples.count % samples.group and not batches.rows_are_samples(engine.analysis, shapes):
            raise InputError(
                f"The model takes batches of {samples.group}, and its rows may affect one another, "
                f"so {samples.count} samples cannot be padded. Give a multiple of {samples.group}."
            )
        total = math.ceil(samples.count / samples.group)
        calls = calls_in_block(engine, shapes, total)
        threads = min(engine.block_threads, math.ceil(total / calls))
        with counting(clipping, engine.analysis.quantized_inside) as counted:
            blocks = samples.blocks(self._signature.inputs, calls, counted)
            for outputs, count in workers.in_order(self._run_block, blocks, threads, ahead=threads):
                if padding := -count % samples.group:
                    outputs = {name: x[: len(x) * count // (count + padding)] for name, x in outputs.items()}
                yield outputs, count

    def _samples_in_call(self, shapes: tuple[Shape, ...]) -> int:
        """A vector is one sample, even where its elements are independent."""
        gives_vector = any(like.rank < 2 for like in self._signature.outputs.values())
        has_rows = any(len(shape) > 1 for shape in shapes)
        is_batch = gives_vector and has_rows and batches.rows_are_samples(self._engine.analysis, shapes)
        return shapes[0][0] if is_batch else 1

    @explains_memory
    def _run_block(self, block: Block) -> tuple[Outputs, int]:
        session = self._borrow()
        calls = len(block.arrays[0])
        try:
            if self._engine.plan_for_samples(tuple(array.shape[1:] for array in block.arrays), calls):
                with contextlib.suppress(RunError):  # One call at a time, below, finds which it was.
                    stacked = session.deliver(session.call(block.arrays, calls))  # Axis 0 may have scales of its own.
                    return {name: _end_to_end(x) for name, x in stacked.items()}, block.samples
            results = []
            for call, arrays in enumerate(block.calls(), block.first_call):
                try:
                    results.append(session.deliver(session.call(arrays)))
                except RunError as error:
                    raise RunError(f"{error} That was in {_place(call, block.group)}, counting from 0.") from None
                session.reset()
            return join(results), block.samples
        finally:
            self._give_back(session)


def _end_to_end(stacked: Array) -> Array:
    """The output of each call, joined on its axis 0."""
    return stacked.reshape(len(stacked) * stacked.shape[1], *stacked.shape[2:]) if stacked.ndim > 1 else stacked


def _place(call: int, group: int) -> str:
    return f"call {call}, whose rows start at row {call * group}" if group > 1 else f"call {call}"


def join(results: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    try:
        return {name: np.concatenate([np.atleast_1d(result[name]) for result in results]) for name in results[0]}
    except ValueError:
        raise RunError(
            "The outputs' shapes differ from sample to sample, so they cannot be joined. Run each alone."
        ) from None
