"""The state of one lowering: where each operand lives."""

import math
import weakref
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from nnrun import mapping
from nnrun.backends.cpu import formula
from nnrun.backends.cpu.assembler import Assembler
from nnrun.backends.cpu.view import Buffer, View, aligned_zeros, dense_strides
from nnrun.graph import Array, Layer, Operand, Operation, Quantization, Shape, Variable
from nnrun.ops.base import Refusal
from nnrun.ops.reference import failure

Rule = Callable[["Builder", Operation], None]
RuleT = TypeVar("RuleT", bound=Rule)
RULES: dict[type, Rule] = {}


def lowers(*operators: type) -> Callable[[RuleT], RuleT]:
    """Register a function as the lowering of these operators and their subclasses."""

    def register(rule: RuleT) -> RuleT:
        RULES.update(dict.fromkeys(operators, rule))
        return rule

    return register


class Clock:
    """For profiling: the ticks that each layer has taken, in the CPU's own unit."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.slots = {layer: slot for slot, layer in enumerate(layers, 2)}
        self.ticks = np.zeros(len(layers) + 2, np.int64)  # The last reading and the time between runs come first.


@dataclass(frozen=True)
class Context:
    """What all the plans of a model have in common."""

    variables: Mapping[str, Variable]
    dim_correction: bool
    clock: Clock | None = None
    # Weights in the form that kernels want. They go when the last plan that uses them does.
    weights: MutableMapping[Hashable, Array] = field(default_factory=weakref.WeakValueDictionary)
    parts: MutableMapping[Hashable, Operand] = field(default_factory=weakref.WeakValueDictionary)


class NoKernelError(Exception):
    """Why an operation must run on its reference. A rule raises it before it adds any step."""


class LoadTime:
    """Does at once, on arrays, what a Builder's methods of the same names leave to the program."""

    zeros = empty = staticmethod(aligned_zeros)
    copy = staticmethod(np.copyto)
    reshape = staticmethod(np.reshape)
    dense = staticmethod(np.ascontiguousarray)

    @staticmethod
    def row_sums(matrix: Array) -> Array:
        return matrix.sum(-1, np.int32 if matrix.itemsize == 1 else np.int64)


class Builder(Assembler):
    def __init__(self, context: Context, threads: int) -> None:
        super().__init__(threads)
        self.context = context
        self.views: dict[Operand, View] = {}
        self.variables: dict[str, Operand] = {}
        self.fallbacks: dict[Layer, str] = {}

    def view(self, operand: Operand) -> View:
        view = self.views.get(operand)
        if view is None:
            view = self.views[operand] = View.of(operand.value)
        return view

    def output(self, operand: Operand) -> View:
        view = self.views[operand] = self.empty(operand.shape, operand.dtype)
        return view

    def operand_for(self, view: View, whole: Operand, quantization: Quantization | None) -> Operand:
        """An operand that stands for a part of another."""
        operand = Operand(view.dtype, view.shape, quantization, view.array if view.is_constant else None)
        if view.is_constant:  # The same part of the same weights is the same operand in every plan, and is packed once.
            operand = self.context.parts.setdefault(
                (whole, view.offset, view.shape, view.strides, quantization), operand
            )
        self.views[operand] = view
        return operand

    def row_sums(self, matrix: View) -> View:
        sums = self.empty(matrix.shape[:1], np.int32 if matrix.itemsize == 1 else np.int64)
        self.call("reductions.along_rows", "add", x=matrix, out=sums, start=sums.dtype.type(0), divisor=None)
        return sums

    def variable(self, name: str, like: Operand) -> View:
        self.variables[name] = like
        return View(
            Buffer(like.size * like.dtype.itemsize, variable=name), like.dtype, like.shape, dense_strides(like.shape)
        )

    def prepared(self, prepare: Callable[..., Any], operands: Sequence[Operand], *settings: Hashable) -> View:
        """`prepare(xp, tensors, *settings)`: once at load for constants, else in the program on each run."""
        if any(operand.data is None for operand in operands):
            view: View = prepare(self, [self.view(operand) for operand in operands], *settings)
            return view
        key = prepare, *operands, settings
        array = self.context.weights.get(key)
        if array is None:
            array = self.context.weights[key] = prepare(LoadTime, [operand.value for operand in operands], *settings)
            mapping.release(operands[0].value)
        self.kept.append(array)
        return View.of(array)

    def guard(self, kernel: str, layer: Layer, explain: Callable[[Array], None], values: View, **more: int) -> None:
        """Add a kernel that may stop the program. `explain` then sees the values, and may raise a Refusal."""

        def on_stop(_: object, found: Array) -> None:
            try:
                explain(found)
            except Refusal as refusal:
                raise failure(layer, refusal) from None

        self.call(kernel, on_stop=on_stop, values=values, **more)

    def charge(self, layer: Layer | None) -> None:
        """When profiling, put the time since the last such step down to a layer."""
        if clock := self.context.clock:
            self.call("control.charge", ticks=View.of(clock.ticks), slot=clock.slots[layer] if layer else 1)

    def copy(self, target: View, source: View | np.generic) -> None:
        formula.copy(self, target, source)

    def zeros(self, shape: Shape, dtype: Any) -> View:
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
        return view if view.shape[-1] == 1 or view.strides[-1] == 1 else self.clone(view)

    def reshape(self, view: View, shape: Sequence[int]) -> View:
        if -1 in shape:
            shape = [view.size // -math.prod(shape) if extent == -1 else extent for extent in shape]
        shape = tuple(shape)
        reshaped = view.reshaped(shape)
        return self.clone(view).restrided(shape, dense_strides(shape)) if reshaped is None else reshaped

    def rows(self, view: View, width: int) -> View:
        """The view as a matrix whose rows are each dense."""
        return self.with_dense_rows(self.reshape(view, (-1, width)))

    broadcast_to = staticmethod(View.broadcast_to)
