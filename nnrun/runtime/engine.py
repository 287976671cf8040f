"""Plans a graph once for each set of input shapes, and runs it in a caller's memory."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nnrun import limits
from nnrun.backends.cpu import cpu
from nnrun.backends.cpu.lowering import Clock, Context, lower
from nnrun.backends.cpu.plan import Plan
from nnrun.backends.cpu.program import Program
from nnrun.backends.cpu.team import Team
from nnrun.backends.cpu.view import aligned_zeros
from nnrun.errors import InputError, RunError, UnsupportedError, explains_memory
from nnrun.graph import Array, Graph, Network, Operand, Shape, format_shape
from nnrun.ops.reference import Reference
from nnrun.ops.state import State
from nnrun.passes.independence import rows_are_independent
from nnrun.passes.rewriter import FoldedWeights
from nnrun.passes.samples import for_samples
from nnrun.passes.specialise import Specialiser
from nnrun.passes.tidy import prune, tidy
from nnrun.runtime import clipping, lengths

Backend = Literal["native", "reference"]
PLANS_KEPT = 256


@dataclass(frozen=True)
class Settings:
    backend: Backend = "native"
    threads: int = 1
    dim_correction: bool = True

    def __post_init__(self) -> None:
        if self.backend not in ("native", "reference"):
            raise InputError(f"The backend is 'native' or 'reference', not {self.backend!r}.")
        if not isinstance(self.threads, int) or self.threads < 1:
            raise InputError(f"The number of threads is 1 or more, not {self.threads!r}.")


class Engine:
    """Immutable, so any number of threads may share it."""

    def __init__(self, network: Network, graph: Graph, settings: Settings, clock: Clock | None = None) -> None:
        self.network, self.graph, self.settings = network, graph, settings
        self.threads = min(settings.threads, cpu.cores())
        self.stored_shapes = tuple(operand.shape for operand in graph.inputs)
        self._folded, self._context = FoldedWeights(network), Context(network.variables, settings.dim_correction, clock)
        self.plan = functools.lru_cache(PLANS_KEPT)(self._plan)
        self.call_bytes = functools.lru_cache(PLANS_KEPT)(self._call_bytes)
        self.extents = functools.lru_cache(PLANS_KEPT)(self._extents)
        self.can_pad = functools.lru_cache(PLANS_KEPT)(self._can_pad)
        self.can_split = functools.lru_cache(PLANS_KEPT)(self._can_split)

    @functools.cached_property
    def quantized_inside(self) -> clipping.Ranges:
        return clipping.quantized_inside(self.graph)

    @functools.cached_property
    @explains_memory
    def example(self) -> lengths.Example:
        return lengths.find_example(self.network, self.graph, self._specialised)

    def _specialised(self, inputs: Sequence[Operand]) -> Specialiser:
        specialiser = Specialiser(self.network, self._folded)
        specialiser.specialise(self.graph, inputs)
        return specialiser

    @explains_memory
    def specialise(self, shapes: Sequence[Shape]) -> tuple[Graph, Specialiser]:
        for like, shape in zip(self.graph.inputs, shapes, strict=True):
            if excess := limits.excess(shape):
                raise InputError(f"The input {like.name!r} {excess}.")
        specialiser = Specialiser(self.network, self._folded)
        inputs = list(map(Operand.with_shape, self.graph.inputs, shapes))
        return specialiser.specialise(self.graph, inputs), specialiser

    @explains_memory
    def lower(self, graph: Graph, threads: int = 1) -> Plan:
        plan = lower(tidy(graph), self._context, threads)
        if plan.arena_bytes > limits.MOST_ARENA_BYTES:
            raise UnsupportedError(
                f"The model needs {plan.arena_bytes:,} bytes to work in, and the limit is {limits.MOST_ARENA_BYTES:,}."
            )
        return plan

    def unusable_ends(self) -> list[Operand]:
        """The inputs and outputs that no array can stand for, and for which no layer is refused."""
        inputs, outputs = self.graph.inputs, self.graph.outputs
        return [x for x in (*inputs, *outputs) if x.dtype.names or (x.dtype.hasobject and x in inputs and x in outputs)]

    def checked(self, shapes: tuple[Shape, ...]) -> tuple[Graph, Specialiser]:
        for tensor in self.unusable_ends():
            raise UnsupportedError(f"The model's input or output {tensor.name!r} is not a tensor of numbers.")
        graph, specialiser = self.specialise(shapes)
        try:
            specialiser.raise_refusals()
        except UnsupportedError:
            if self.specialise(self.example.shapes)[1].refusals.keys() - self.example.misfits:
                raise
            layer, reason = next(iter(specialiser.refusals.items()))
            given = ", ".join(map(format_shape, shapes))
            raise RunError(f"The model cannot run on inputs of shape {given}: in {layer}, {reason}.") from None
        return graph, specialiser

    def _plan(self, shapes: tuple[Shape, ...], repeats: int = 0) -> tuple[Plan | None, Sequence[Operand]]:
        """The native plan, if there is one, and operands like the outputs.

        With `repeats`, the plan makes that many calls from fresh state, along a new leading axis. It has
        one thread, because blocks of samples run side by side.
        """
        graph, specialiser = self.checked(shapes)
        if self.settings.backend != "native":
            return None, graph.outputs
        planned = for_samples(specialiser, graph, self.network.variables, repeats) if repeats else graph
        return self.lower(planned, 1 if repeats else self.threads) if planned else None, graph.outputs

    def _call_bytes(self, shapes: tuple[Shape, ...]) -> int | None:
        """About what one call holds at once: inputs, outputs and the largest layer. None if it is refused."""
        graph, specialiser = self.specialise(shapes)
        if specialiser.refusals:
            return None
        if any(x.dynamic for x in graph.outputs):  # Nothing bounds them.
            return limits.MOST_ARENA_BYTES

        def held(operands: Sequence[Operand]) -> int:
            return sum(x.size * x.dtype.itemsize for x in operands if x.data is None)

        layers = [held((*node.inputs, *node.outputs)) for node in graph.operations]
        layers += [held(node.inputs) for node in specialiser.visited]  # Those in loops and branches too.
        return held((*graph.inputs, *graph.outputs)) + max(layers, default=0)

    def _extents(self, shapes: tuple[Shape, ...]) -> set[int]:
        """The size of every axis that a layer meets."""
        return {extent for node in self.specialise(shapes)[1].visited for x in node.inputs for extent in x.shape}

    def _can_pad(self, shapes: tuple[Shape, ...]) -> bool:
        """Whether spare rows on axis 0 provably leave the others' results alone."""
        return rows_are_independent(prune(self.checked(shapes)[0]), shapes[0][0])

    @explains_memory
    def _can_split(self, row_shapes: tuple[Shape, ...]) -> bool:
        """Whether any number of rows of these shapes, on an open axis 0, provably give what each gives alone."""
        from nnrun.passes.splitting import splits_by_rows  # Most runs never split a batch.

        inputs = list(map(Operand.with_shape, self.graph.inputs, row_shapes))
        return splits_by_rows(self.graph, inputs, Specialiser(self.network, self._folded))


class ReferenceProgram:
    """Runs the graph as it was read, so that it is an oracle for the passes too."""

    def __init__(self, graph: Graph, shapes: Sequence[Shape], outputs: Sequence[Operand], state: State) -> None:
        self._graph, self._reference = graph, Reference(state)
        self.inputs: list[Array] = [
            np.zeros(shape, like.dtype) for shape, like in zip(shapes, graph.inputs, strict=True)
        ]
        self.outputs: list[Array] = [np.zeros(like.shape, like.dtype) for like in outputs]

    @explains_memory
    def run(self) -> None:
        inputs = list(map(Operand.holding, self._graph.inputs, self.inputs))
        self.outputs[:] = [result.value for result in self._reference.run(self._graph, inputs)]


class Executor:
    """One caller's memory for an engine: an arena, which all the plans that it has run share."""

    def __init__(self, engine: Engine, state: State) -> None:
        self.engine, self.state = engine, state
        self._arena = aligned_zeros((0,), np.uint8)
        self._programs: dict[object, Program | ReferenceProgram] = {}
        self._generation = state.generation
        self._team = functools.cache(lambda: Team(engine.threads))

    def program(self, shapes: tuple[Shape, ...], repeats: int = 0) -> Program | ReferenceProgram:
        if self._generation != self.state.generation:
            self._programs.clear()
        return self._programs.get((shapes, repeats)) or self._bind(shapes, repeats)

    @explains_memory
    def _bind(self, shapes: tuple[Shape, ...], repeats: int) -> Program | ReferenceProgram:
        plan, outputs = self.engine.plan(shapes, repeats)
        if plan is None:
            self._programs = {(shapes, repeats): ReferenceProgram(self.engine.graph, shapes, outputs, self.state)}
        else:
            if plan.arena_bytes > len(self._arena):
                self._programs.clear()
                self._arena = aligned_zeros((plan.arena_bytes,), np.uint8)
            generation, program = self.state.generation, Program(plan, self._arena, self.state, self._team)
            if generation != self.state.generation or len(self._programs) == PLANS_KEPT:
                self._programs.clear()
            self._programs[shapes, repeats] = program
        self._generation = self.state.generation
        return self._programs[shapes, repeats]
