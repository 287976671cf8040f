"""The state of one lowering: where each operand lives."""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from nnrun.graph import Array, Layer, Operand, Operation, Shape
from nnrun.native import formula
from nnrun.native.assembler import Assembler
from nnrun.native.view import Buffer, View, aligned_zeros, dense_strides

# Weights in the form that kernels want. Plans share them, and they go when the last plan does.
PreparedWeights = weakref.WeakValueDictionary[Hashable, Array]
Rule = Callable[["Builder", Operation], None]
RuleT = TypeVar("RuleT", bound=Rule)
RULES: dict[type, Rule] = {}


def lowers(*operators: type) -> Callable[[RuleT], RuleT]:
    """Register a function as the lowering of these operators and their subclasses."""

    def register(rule: RuleT) -> RuleT:
        RULES.update(dict.fromkeys(operators, rule))
        return rule

    return register


class NoKernelError(Exception):
    """Why an operation must run on its reference. A rule raises it before it adds any step."""


class LoadTime:
    """Does at once, on arrays, what a Builder's methods of the same names leave to the program."""

    zeros = empty = staticmethod(aligned_zeros)
    copy = staticmethod(np.copyto)
    reshape = staticmethod(np.reshape)


class Builder(Assembler):
    def __init__(self, weights: PreparedWeights, dim_correction: bool) -> None:
        super().__init__()
        self.weights, self.dim_correction = weights, dim_correction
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

    def variable(self, name: str, like: Operand) -> View:
        self.variables[name] = like
        return View(Buffer(variable=name), like.dtype, like.shape, dense_strides(like.shape))

    def prepared(self, prepare: Callable[..., Any], operands: Sequence[Operand], *settings: Hashable) -> View:
        """`prepare(xp, tensors, *settings)`: once at load for constants, else in the program on each run."""
        if any(operand.data is None for operand in operands):
            view: View = prepare(self, [self.view(operand) for operand in operands], *settings)
            return view
        key = prepare, *operands, settings
        array = self.weights.get(key)
        if array is None:
            array = self.weights[key] = prepare(LoadTime, [operand.value for operand in operands], *settings)
        return View.of(array)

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
        reshaped = view.reshaped(shape)
        return self.clone(view).restrided(shape, dense_strides(shape)) if reshaped is None else reshaped

    def rows(self, view: View, width: int) -> View:
        """The view as a matrix whose rows are each dense."""
        return self.with_dense_rows(self.reshape(view, (-1, width)))

    broadcast_to = staticmethod(View.broadcast_to)
