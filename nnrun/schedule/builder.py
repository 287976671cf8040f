"""The state of one lowering: where each operand lives."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

from numpy.typing import DTypeLike

from nnrun import mapping
from nnrun.expr import Expr, Load, numpy_renderer
from nnrun.expr.formula import trace_with_sources
from nnrun.expr.tables import Curve
from nnrun.graph import Array, Dispatch, Graph, Layer, Location, Node, Operand, Quantization, Shape, Tensor
from nnrun.ops.checks import broadcast, integers
from nnrun.ops.conditions import Condition
from nnrun.ops.effects import Effect
from nnrun.passes.queries import works_on_text
from nnrun.schedule.buffers import HostValue, Persistent
from nnrun.schedule.context import Context, SameMemory
from nnrun.schedule.steps import Check, Place, Schedule, Tick
from nnrun.schedule.view import View, dense_strides
from nnrun.schedule.writer import ScheduleWriter


def stays_on_host(operand: Operand) -> bool:
    return operand.dynamic or not operand.is_tensor


class Builder(ScheduleWriter):
    """A rule adds an operation's steps, and gives each of its outputs a view."""

    def __init__(self, context: Context, rules: Dispatch[Self, None]) -> None:
        super().__init__()
        self.context = context
        self.views: dict[Operand, View] = {}
        self.destinations: dict[Operand, View] = {}  # Dense room that `output` is to give, in place of new.
        self._rules: Dispatch[Self, None] = rules
        self._host_values: dict[Operand, HostValue] = {}

    def schedule(self, graph: Graph) -> Schedule:
        inputs = [self.new_place(operand) for operand in graph.inputs]
        self._tick(None)
        self.lower(graph)
        outputs = [self.place(x) if stays_on_host(x) else self._delivered(self.view(x)) for x in graph.outputs]
        return self.finish(inputs, outputs)

    def _delivered(self, view: View) -> View:
        """An output is dense, and never a variable's own memory."""
        return self.clone(view) if isinstance(view.buffer, Persistent) else self.dense(view)

    def lower(self: Self, graph: Graph) -> None:
        for node in graph.operations:
            before = len(self.steps)
            if needs_no_work(node):
                for operand in node.outputs:
                    self.output(operand)
            else:
                rule = self._rules.find(node.operator)
                assert rule, "Partitioning leaves only what has a rule."
                rule(self, node)
            if len(self.steps) > before:
                self._tick(node.layer.location)

    def _tick(self, location: Location | None) -> None:
        if self.context.profile:
            self.steps.append(Tick(location))

    # Operands.

    def view(self, operand: Operand) -> View:
        view = self.views.get(operand)
        if view is None:
            if operand.sizes is None:
                view = self.constant(operand.value)
            else:
                view = self.reshape(self.numbers(integers(operand), operand.dtype), operand.shape)
            self.views[operand] = view
        return view

    def output(self, operand: Operand) -> View:
        view = self.views[operand] = self.destinations.get(operand) or self.empty(operand.shape, operand.dtype)
        return view

    def output_like(self, operand: Operand, sources: Iterable[Operand]) -> View:
        """For a result that is computed element by element from the sources."""
        return self.output(operand)

    def place(self, operand: Operand) -> Place:
        if not stays_on_host(operand):
            return self.view(operand)
        return self._host_values.setdefault(operand, HostValue(len(self._host_values), operand.type))

    def new_place(self, operand: Operand) -> Place:
        return self.place(operand) if stays_on_host(operand) else self.output(operand)

    def load(self, operand: Operand) -> Expr:
        """For an expression. A single constant travels as a scalar."""
        return Load(operand.value.flat[0] if operand.data is not None and operand.size == 1 else self.view(operand))

    def operand_for(
        self, view: View, whole: Operand, quantization: Quantization | None, varies: bool = False
    ) -> Operand:
        """An operand that stands for a part of another. One that `varies` is never taken for a constant."""
        is_constant = view.is_constant and not varies
        operand = Operand(Tensor(view.dtype, view.shape, quantization), view.array if is_constant else None)
        if is_constant:
            key = whole, view.offset, view.shape, view.strides, quantization
            operand = self.context.weights.parts.setdefault(key, operand)
        self.views[operand] = view
        return operand

    def precomputed(self, what: Hashable, make: Callable[[list[Array]], Array], constants: Sequence[Operand]) -> View:
        """Made once for the model. `what` holds all that the result depends on, besides the constants' elements."""
        key = what, *[SameMemory(operand.value) for operand in constants]
        array = self.context.weights.arrays.get(key)
        if array is None:
            array = self.context.weights.arrays[key] = make([operand.value for operand in constants])
            for operand in constants:
                mapping.release(operand.value)
        return self.constant(array)

    # What the shared rules need a backend's own kernels for.

    def gather(self, table: View, indices: View, out: View) -> None:
        """From [batch, outer, gathered, inner] and [batch, count], to [batch, outer, count, inner]."""
        raise NotImplementedError

    def put(self, table: View, index: View, row: View) -> None:
        """table[index] = row, for a dense table."""
        raise NotImplementedError

    def look_up(self, table: Array, x: View) -> View:
        """The table is indexed by the bits of `x`."""
        raise NotImplementedError

    def row_sums(self, matrix: View, dtype: DTypeLike) -> View:
        raise NotImplementedError

    # Tensors. Each of these adds a step only if it must.

    def check(self, layer: Layer, condition: Condition, values: View) -> None:
        self.steps.append(Check(layer.location, condition, self.reshape(values, (values.size,)), values.shape))

    def materialise(self, x: Expr) -> View:
        """A view of an expression's values. Those of constants are worked out now."""
        if isinstance(x, Load) and isinstance(x.source, View):
            return x.source
        formula, sources = trace_with_sources(x)
        if all(source.is_constant for source in sources if isinstance(source, View)):
            arrays = [source.array if isinstance(source, View) else source for source in sources]
            return self.constant(numpy_renderer.run(formula, arrays))
        view = self.empty(broadcast([source.shape for source in sources if source.shape]), x.dtype)
        self.compute((view, x))
        return view

    def apply(self, curve: Curve, x: Expr) -> View:
        return self.look_up(curve.table, self.materialise(x))

    def zeros(self, shape: Shape, dtype: DTypeLike) -> View:
        view = self.empty(shape, dtype)
        self.copy(view, view.dtype.type(0))
        return view

    def clone(self, view: View) -> View:
        cloned = self.empty(view.shape, view.dtype)
        self.copy(cloned, view)
        return cloned

    def dense(self, view: View) -> View:
        return view if view.is_dense else self.clone(view)

    def with_dense_rows(self, view: View) -> View:
        return view if view.has_dense_rows else self.clone(view)

    def reshape(self, view: View, shape: Sequence[int], /) -> View:
        if -1 in shape:
            shape = [view.size // -math.prod(shape) if extent == -1 else extent for extent in shape]
        shape = tuple(shape)
        return view.reshaped(shape) or self.clone(view).restrided(shape, dense_strides(shape))

    def broadcast_to(self, view: View, shape: Sequence[int], /) -> View:
        return view.broadcast_to(shape)

    def rows(self, view: View, width: int) -> View:
        """The view as a matrix whose rows are each dense."""
        return self.with_dense_rows(self.reshape(view, (-1, width)))


def needs_no_work(node: Node) -> bool:
    """Whether it only makes empty tensors."""
    return not isinstance(node.operator, Effect) and all(0 in x.shape and not stays_on_host(x) for x in node.outputs)


def obstacle(node: Node, rules: Dispatch[Any, None]) -> str | None:
    """Why these rules cannot lower an operation to steps on buffers."""
    if works_on_text(node):
        return "it works on strings"
    if node.is_dynamic:
        return "its shapes depend on data, or change from one iteration to the next"
    if any(x.data is None and not x.is_tensor for x in (*node.inputs, *node.outputs)):
        return "it works on a value that is no tensor"
    return None if needs_no_work(node) or rules.find(node.operator) else "it has no kernel"
