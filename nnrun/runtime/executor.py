"""Loads an engine's plans into one caller's memory."""

from nnrun.backends.interface import Executable, Workspace
from nnrun.errors import explains_memory
from nnrun.runtime.by_shapes import SHAPES_KEPT, Shapes
from nnrun.runtime.engine import Engine


class Executor:
    """The plans that it has loaded share one arena."""

    def __init__(self, engine: Engine, workspace: Workspace) -> None:
        self.engine = engine
        self._state = workspace.state
        self._workspace = workspace
        self._loaded: dict[tuple[Shapes, int], Executable] = {}
        self._generation = self._state.generation

    def executable(self, shapes: Shapes, samples: int = 0) -> Executable:
        """With `samples`, the engine must have a plan for that many."""
        if self._generation != self._state.generation:
            self._loaded.clear()
        return self._loaded.get((shapes, samples)) or self._load(shapes, samples)

    @explains_memory
    def _load(self, shapes: Shapes, samples: int) -> Executable:
        plan = self.engine.plan_for_samples(shapes, samples) if samples else self.engine.plan(shapes)
        assert plan
        if plan.arena_bytes > len(self._workspace.arena) or len(self._loaded) == SHAPES_KEPT:
            self._loaded.clear()  # So that the old arena goes.
        generation = self._state.generation
        executable = plan.load(self._workspace)
        if generation != self._state.generation:  # A variable has moved.
            self._loaded.clear()
        self._generation = self._state.generation
        self._loaded[shapes, samples] = executable
        return executable
