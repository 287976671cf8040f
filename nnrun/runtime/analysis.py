"""What is known of a graph at given input shapes, whatever backend runs it."""

import functools
from collections.abc import Sequence

from nnrun import limits
from nnrun.errors import InputError, RunError, UnsupportedError, explains_memory
from nnrun.graph import Graph, Network, Operand, Resource, TensorList, Unsupported, format_shape
from nnrun.graph.symbols import maximum
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.independence import rows_are_independent
from nnrun.passes.rewriter import FoldedWeights
from nnrun.passes.specialise import Specialised, specialise
from nnrun.runtime import clipping, lengths
from nnrun.runtime.by_shapes import SHAPES_KEPT, ByShapes, NeedsNumbers, Shapes, has_symbols

SPECIALISED_KEPT = 2  # Several questions about the same shapes come in a row. These hold their folded constants.


class Analysis:
    """Immutable, so any number of threads may share it."""

    def __init__(self, network: Network, graph: Graph, weights: FoldedWeights | None = None) -> None:
        self.network = network
        self.graph = graph
        self.stored_shapes = tuple(operand.shape for operand in graph.inputs)
        self.weights = weights or FoldedWeights(network)
        self.open_axes = [operand.open_axes for operand in graph.inputs]
        self._specialised = functools.lru_cache(SPECIALISED_KEPT)(self._specialise)
        self._bytes = ByShapes(self.open_axes, self._call_bytes)
        self.extents = functools.lru_cache(SHAPES_KEPT)(self._extents)
        self.can_pad = functools.lru_cache(SHAPES_KEPT)(self._can_pad)
        self.can_split = functools.lru_cache(SHAPES_KEPT)(self._can_split)

    @functools.cached_property
    def quantized_inside(self) -> clipping.Ranges:
        return clipping.quantized_inside(self.graph)

    @functools.cached_property
    @explains_memory
    def example(self) -> lengths.Example:
        return lengths.find_example(self.network, self.graph, self._at)

    def _at(self, shapes: Shapes | None) -> Specialised:
        """None for shapes that are all unknown."""
        if shapes is None:
            return specialise(self.network, self.weights, self.graph, [x.as_dynamic() for x in self.graph.inputs])
        return self.specialise(shapes)

    def _inputs(self, shapes: Shapes) -> list[Operand]:
        for like, shape in zip(self.graph.inputs, shapes, strict=True):
            if excess := limits.excess(shape):
                raise InputError(f"The input {like.name!r} {excess}.")
        return list(map(Operand.with_shape, self.graph.inputs, shapes))

    def specialise(self, shapes: Shapes) -> Specialised:
        """Symbolic shapes are never looked up, since that would not note what their result assumes."""
        return self._specialise(shapes) if has_symbols(shapes) else self._specialised(shapes)

    @explains_memory
    def _specialise(self, shapes: Shapes) -> Specialised:
        return specialise(self.network, self.weights, self.graph, self._inputs(shapes))

    def unusable_ends(self) -> list[Operand]:
        """The inputs and outputs that no array can stand for, and for which no layer is refused."""
        inputs = self.graph.inputs
        outputs = self.graph.outputs
        handles = [x for x in (*inputs, *outputs) if isinstance(x.type, TensorList | Resource)]
        return handles + [x for x in inputs if isinstance(x.type, Unsupported) and x in outputs]

    def checked(self, shapes: Shapes) -> Specialised:
        """As `specialise`, but a refusal is an error."""
        if unusable := self.unusable_ends():
            raise UnsupportedError(f"The model's input or output {unusable[0].name!r} is not a tensor of numbers.")
        model = self.specialise(shapes)
        if not model.refusals:
            return model
        if has_symbols(shapes):
            raise NeedsNumbers
        layer, reason = next(iter(model.refusals.items()))
        runs_at_other_shapes = self.specialise(self.example.shapes).refusals.keys() <= self.example.misfits
        if runs_at_other_shapes:
            given = ", ".join(map(format_shape, shapes))
            raise RunError(f"The model cannot run on inputs of shape {given}: in {layer}, {reason}.")
        others = f" and {len(model.refusals) - 1} more" if len(model.refusals) > 1 else ""
        raise UnsupportedError(f"Cannot run {layer}{others}: {reason}. `nnrun validate` reports on every layer.")

    def call_bytes(self, shapes: Shapes) -> int | None:
        """About what one call holds at once: inputs, outputs and the largest layer. None if it is refused."""
        count, sizes = self._bytes.get(shapes)
        return None if count is None else sizes.of(count)

    def _call_bytes(self, shapes: Shapes) -> int | None:
        model = self.specialise(shapes)
        graph = model.graph
        if has_symbols(shapes) and (model.refusals or any(x.dynamic for x in graph.outputs)):
            raise NeedsNumbers
        if model.refusals:
            return None
        if any(x.dynamic for x in graph.outputs):  # Nothing bounds them.
            return limits.MOST_ARENA_BYTES

        def held(operands: Sequence[Operand]) -> int:
            return sum(x.size * x.dtype.itemsize for x in operands if x.data is None)

        layers = [held((*node.inputs, *node.outputs)) for node in remove_dead_code(graph).operations]
        layers += [held(node.inputs) for node in model.visited]  # Those in loops and branches too.
        return held((*graph.inputs, *graph.outputs)) + functools.reduce(maximum, dict.fromkeys(layers), 0)

    def _extents(self, shapes: Shapes) -> set[int]:
        """The size of every axis that a layer meets."""
        return {extent for node in self.specialise(shapes).visited for x in node.inputs for extent in x.shape}

    def _can_pad(self, shapes: Shapes) -> bool:
        """Whether spare rows on axis 0 provably leave the others' results alone."""
        return rows_are_independent(remove_dead_code(self.checked(shapes).graph), shapes[0][0])

    @explains_memory
    def _can_split(self, row_shapes: Shapes) -> bool:
        """Whether any number of rows of these shapes, on an open axis 0, provably give what each gives alone."""
        from nnrun.passes.splitting import splits_by_rows  # Most runs never split a batch.

        return splits_by_rows(self.network, self.weights, self.graph, self._inputs(row_shapes))
