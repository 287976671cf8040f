"""A plan bound to a session's memory."""

import ctypes
from collections.abc import Callable

import numpy as np

from nnrun.backends.cpu.plan import Plan
from nnrun.backends.cpu.team import CALL, Team
from nnrun.backends.cpu.view import View
from nnrun.errors import explains_memory
from nnrun.graph import Array, Operand
from nnrun.ops.state import State

_START = 1  # The word that tells `control.run` where to begin.


class Program:
    """Write `inputs`, call `run`, read `outputs`."""

    def __init__(self, plan: Plan, arena: Array, state: State, team: Callable[[], Team]) -> None:
        self.plan, self.state, self._arena = plan, state, arena
        self.dynamic: dict[Operand, Operand] = {}  # The values of operands whose shapes depend on data.
        self._words = plan.words.copy()
        self._words[plan.arena_positions] += arena.ctypes.data
        self._variables = {name: state.array(name, like) for name, like in plan.variables.items()}
        for name, array in self._variables.items():
            self._words[plan.variable_positions[name]] += array.ctypes.data
        self._enter: Callable[[ctypes.c_void_p], int] = CALL(int(self._words[0]))
        if plan.forks:
            self._words[plan.forks] = team().board.ctypes.data
            self._enter = team().around(self._enter)
        self._pristine = self._words.copy()
        self.inputs = [self._array(view) for view in plan.inputs]
        # Until the first run, an output whose shape depends on data has the file's.
        self.outputs = [self._array(x) if isinstance(x, View) else np.zeros(x.shape, x.dtype) for x in plan.outputs]
        self._first_step, self._end = ctypes.c_void_p(self._words.ctypes.data), plan.end

    def run(self) -> None:
        position = self._enter(self._first_step)
        if position != self._end:
            self._finish(position)

    @explains_memory
    def _finish(self, position: int) -> None:
        """Serve the program's stops until it ends. Between them, Python sees Ctrl-C."""
        try:
            while position != self._end:
                action, views, self._words[_START] = self.plan.stops[position]
                if action:
                    action(self, *(view.at(int(self._words[address])) for address, view in views))
                position = self._enter(self._first_step)
            for index, output in enumerate(self.plan.outputs):
                if isinstance(output, Operand):
                    self.outputs[index] = self.dynamic[output].value
        finally:
            self._words[:] = self._pristine  # A loop that was cut short has left its addresses moved.
            self.dynamic.clear()

    def _array(self, view: View) -> Array:
        """A dense view as an array that keeps its memory alive."""
        if view.buffer.constant is not None:
            return view.array.copy()
        start = self.plan.offsets[view.buffer] + view.offset * view.dtype.itemsize if view.size else 0
        return np.ndarray(view.shape, view.dtype, self._arena, start)
