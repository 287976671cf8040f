"""Keeps a stream's caches inside its sessions, so that a frame does not copy them in and out."""

from collections.abc import Collection, Container, Mapping, MutableMapping

from nnrun.errors import InputError
from nnrun.graph import Array, format_shape
from nnrun.ops.state import State
from nnrun.runtime import caches
from nnrun.runtime.model import Model
from nnrun.runtime.session import Session


class Caches:
    """Which of them are state shows only once frames arrive. So each choice has a session, and all share one state."""

    def __init__(self, model: Model, returned: Collection[str]) -> None:
        self._model = model
        self._returned = frozenset(returned)
        inputs = list(model.entry.inputs)
        outputs = list(model.entry.outputs)
        found = caches.find_caches(model.engine.analysis)
        self._positions = {inputs[pair[0]]: pair for pair in found}
        self._sources = {inputs[before]: outputs[after] for before, after in found}
        self._sessions: dict[tuple[str, ...], Session] = {}
        self.state = State({**model.network.variables, **caches.cache_variables(model.engine.graph, found)})

    def _variable(self, name: str) -> str:
        return caches.variable_name(self._positions[name][0])

    def pairs(self, state: Container[str], asked: Mapping[str, str]) -> dict[str, str]:
        """Each output that updates an input feeds it, unless the caller says otherwise."""
        return {
            source: name
            for name, source in self._sources.items()
            if name in state and source not in asked and name not in asked.values()
        }

    def inside(self, sources: Mapping[str, str]) -> dict[str, str]:
        """Those that their own output feeds, unless the caller wants to see it. Each comes with that output."""
        inside = {
            name: source
            for name, source in self._sources.items()
            if sources.get(name) == source and source not in self._returned
        }
        return inside if len(inside) < len(self._model.entry.outputs) else {}  # Or a frame would give nothing.

    def session_for(
        self, sources: Mapping[str, str], fed: MutableMapping[str, Array]
    ) -> tuple[Session, tuple[str, ...]]:
        """And the caches that it keeps inside. Their values move there from `fed`."""
        entry = self._model.entry
        inside = tuple(self.inside(sources))
        for name in fed.keys() & inside:
            if fed[name].shape != entry.inputs[name].shape:
                raise InputError(
                    f"The state for {name!r} is {format_shape(fed[name].shape)}, not {entry.inputs[name]}."
                )
            self.state.assign(self._variable(name), fed.pop(name))
        if inside not in self._sessions:
            engine = self._model.engine.with_caches_inside(tuple(self._positions[name] for name in inside))
            kept = {self._sources[name] for name in inside}
            inputs = {name: x for name, x in entry.inputs.items() if name not in inside}
            outputs = {name: x for name, x in entry.outputs.items() if name not in kept}
            self._sessions[inside] = Session(engine, inputs, outputs, self._model.raw, state=self.state)
        return self._sessions[inside], inside

    def values(self) -> dict[str, Array]:
        """Of those that are in use, by the input's name."""
        held = self.state.values()
        return {name: held[self._variable(name)] for name in self._positions if self._variable(name) in held}
