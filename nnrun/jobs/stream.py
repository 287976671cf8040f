"""Feeds frames in order with state carried, whether the model hides it or passes it through inputs and outputs."""

import contextlib
import os
from collections.abc import Collection, Container, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nnrun import data
from nnrun.errors import InputError, NnrunError
from nnrun.graph import Array, Shape, format_shape
from nnrun.jobs import state_files, windows
from nnrun.jobs.stream_caches import Caches
from nnrun.jobs.stream_inputs import divide_frames, first_state, framed, listed, next_state, pair, state_shape
from nnrun.runtime import binding, samples
from nnrun.runtime.by_shapes import SHAPES_KEPT
from nnrun.runtime.clipping import Clipping, counting
from nnrun.runtime.model import Model
from nnrun.runtime.pool import join
from nnrun.runtime.session import Session


class _Route(NamedTuple):
    """How arguments of one kind make a single frame."""

    shapes: Mapping[str, Shape]
    sources: Mapping[str, str]  # As `pair` gives them, less the caches.
    session: Session


def _kind_of(inputs: Sequence[Any], named: Mapping[str, Any]) -> Hashable:
    """None unless they are plain arrays."""
    if not inputs and all([type(x) is np.ndarray for x in named.values()]):
        return tuple([(name, x.shape) for name, x in named.items()])
    return (None, inputs[0].shape) if len(inputs) == 1 and type(inputs[0]) is np.ndarray and not named else None


class Stream:
    """The inputs that frames do not supply are state. They start at zero, and then take the value of an output.

    `feed` maps outputs to the inputs that they feed; it is needed only where several pairings are possible.
    A cache, which is state that DYNAMIC_UPDATE_SLICE updates, stays inside: `run` gives its output only if
    `returned` names that, which costs copies of the whole cache for each frame.
    With `window`, what `run` is given is a recording, which is cut into frames of that many rows, `hop` apart.
    """

    def __init__(
        self,
        model: Model,
        feed: Mapping[str, str] | None = None,
        window: int | None = None,
        hop: int | None = None,
        returned: Collection[str] = (),
    ) -> None:
        windows.require_window(window, hop)
        for name in returned:
            if name not in model.entry.outputs:
                raise InputError(f"The model has no output {name!r}. It has {listed(list(model.entry.outputs))}.")
        self._model = model
        self._caches = Caches(model, returned)
        self._state = self._caches.state
        self._asked = dict(feed or {})
        self._window = window
        self._hop = hop or window or 1
        self._routes: dict[Hashable, _Route] = {}
        self._last_route: _Route | None = None
        self._fed: dict[str, Array] = {}
        self.cutter = windows.Cutter(model.entry.inputs)

    def reset(self) -> None:
        self._state.reset()
        self._fed = {}
        self.cutter.reset()

    def output_names(self, with_frames: Container[str]) -> list[str]:
        """Those that `run` gives, if these inputs have frames."""
        inside = self._caches.inside(self.sources(with_frames))
        return [name for name in self._model.entry.outputs if name not in inside.values()]

    def sources(self, with_frames: Container[str]) -> dict[str, str]:
        """For each of the other inputs, the output that feeds it."""
        entry = self._model.entry
        state = {name: like for name, like in entry.inputs.items() if name not in with_frames}
        return pair(entry.outputs, state, self._caches.pairs(state, self._asked) | self._asked)

    def warm(self, with_frames: Container[str]) -> None:
        """Plan and load now what the first frame will need, if the inputs' stored shapes tell."""
        session, _ = self._caches.session_for(self.sources(with_frames), self._fed)
        with contextlib.suppress(NnrunError):  # The frames may have other shapes.
            session.executor.executable(tuple(like.shape for like in session.inputs.values()))

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """Run one frame, or many along axis 0, whose outputs are then joined. Empty if no window is complete."""
        if len(inputs) == 1 and type(inputs[0]) is dict and not named:
            named = inputs[0]
            inputs = ()
        key = _kind_of(inputs, named)
        if (route := self._routes.get(key)) and self._fed.keys() == route.sources.keys():
            return self._run_frame(route, dict.fromkeys(route.shapes, *inputs) if inputs else named)
        frames = self._by_name(inputs, named)
        blocks = [piece.outputs for piece in self.pieces(frames)]
        if key and self._last_route and len(self._routes) < SHAPES_KEPT:
            self._routes[key] = self._last_route
        return join(blocks) if blocks else {}

    def _run_frame(self, route: _Route, given: Mapping[str, Array]) -> dict[str, Array]:
        frame = [given[name].reshape(shape) for name, shape in route.shapes.items()]
        if len(frame) == 1 and not route.sources:
            outputs = route.session.run(*frame)
        else:
            outputs = route.session.run(dict(zip(route.shapes, frame, strict=True)) | self._fed)
        self._feed(outputs, route.sources)
        return {name: array if array.ndim else array[None] for name, array in outputs.items()}

    def _by_name(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        if len(inputs) <= 1 and all(isinstance(given, Mapping) for given in inputs):
            return dict(*inputs, **named)
        free = [name for name in self._model.entry.inputs if name not in self._asked.values()]
        return binding.by_name(free, inputs, named)

    def run_in_blocks(self, frames: Mapping[str, Any]) -> Iterator[tuple[dict[str, Array], float]]:
        """As `run`, in bounded memory. Yields the outputs piece by piece, each with the share that is then done."""
        return ((piece.outputs, piece.share) for piece in self.pieces(frames))

    def pieces(self, frames: Mapping[str, Any], clipping: Clipping | None = None) -> Iterator[samples.Piece]:
        entry = self._model.entry
        self._last_route = None
        arrays = framed(self._model, self._by_name([frames], {}))
        sources = self.sources(arrays)
        state_names = list(sources)
        session, inside = self._caches.session_for(sources, self._fed)
        sources = {name: source for name, source in sources.items() if name not in inside}
        if self._window:
            arrays = self.cutter.cut(windows.recorded_rows(arrays), self._window, self._hop)
            if not all(map(len, arrays.values())):
                return
        divided = divide_frames(self._model, arrays)
        frame_shapes = dict(zip(arrays, divided.shapes, strict=True))
        known = frame_shapes | {name: self._fed[name].shape for name in sources if name in self._fed}
        shapes = {name: state_shape(entry.inputs[name], known, entry.inputs) for name in state_names} | known
        for name in sources.keys() - self._fed.keys():
            self._fed[name] = first_state(entry.inputs[name], shapes[name])
        calls = 1
        if divided.count > 1:
            calls = samples.calls_in_block(self._model.engine, tuple(shapes[name] for name in entry.inputs))
        done = 0
        with counting(clipping, self._model.engine.analysis.quantized_inside) as counted:
            for block in divided.blocks(entry.inputs, calls, counted):
                each = (dict(zip(arrays, frame, strict=True)) for frame in block.calls())
                results = [self._step(session, frame, sources) for frame in each]
                done += block.samples
                yield samples.Piece(join(results), done / divided.count, len(results))
        if divided.count == divided.group and not self._window and not self._would_convert(sources):
            self._last_route = _Route(frame_shapes, sources, session)

    def _would_convert(self, sources: Mapping[str, str]) -> bool:
        """Whether `Session.run` would scale this state, watch it for clipping or decode it, as a caller's values."""
        entry = self._model.entry
        return any(
            entry.outputs[source].is_quantized
            or entry.outputs[source].is_text
            or entry.inputs[name] in self._model.engine.analysis.quantized_inside
            for name, source in sources.items()
        )

    def _step(self, session: Session, frame: Mapping[str, Array], sources: Mapping[str, str]) -> dict[str, Array]:
        stored = session.call([(frame if name in frame else self._fed)[name] for name in session.inputs])
        self._feed(dict(zip(session.outputs, stored, strict=True)), sources)
        return session.deliver(stored)

    def _feed(self, stored: Mapping[str, Array], sources: Mapping[str, str]) -> None:
        for name, source in sources.items():
            self._fed[name] = next_state(self._model, name, self._fed[name].shape, source, stored[source])

    def state(self) -> dict[str, Array]:
        """A copy of what the inputs that are state now hold, as stored values. Those still at zero may be missing."""
        return {name: value.copy() for name, value in (self._caches.values() | self._fed).items()}

    def set_state(self, values: Mapping[str, Any]) -> None:
        """Give stored values to inputs that are state, such as the caches that a prompt has filled."""
        inputs = self._model.entry.inputs
        arrays = {name: binding.as_array(name, value) for name, value in values.items()}
        for name, array in arrays.items():
            if name not in inputs:
                raise InputError(f"The model has no input {name!r}. It has {listed(list(inputs))}.")
            if array.dtype != inputs[name].dtype or not binding.fits(array.shape, inputs[name].open_shape):
                raise InputError(
                    f"The input {name!r} is {inputs[name]}, but its state is given as "
                    f"{array.dtype}{format_shape(array.shape)}."
                )
        self._fed |= {name: array.copy() for name, array in arrays.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that a new stream needs to go on as this one would."""
        with data.whole_file(Path(path)) as file:
            self.write_state(file)

    def write_state(self, file: BinaryIO) -> None:
        variables = {
            name: value for name, value in self._state.values().items() if name in self._model.network.variables
        }
        sections = {"variables": variables, "inputs": self._caches.values() | self._fed}
        sections |= {"rows": self.cutter.unused_rows, "counts": {"skip": np.array(self.cutter.skip)}}
        state_files.write(file, self._model.network, sections)

    def load(self, path: str | os.PathLike[str]) -> None:
        network = self._model.network
        sections = state_files.read(path, network)
        for section, arrays in sections.items():
            for name, value in arrays.items():
                if not self._has_place(section, name, value):
                    raise InputError(f"{path} has a value for {name!r} that this model or signature has no place for.")
        self.reset()
        for name, value in sections.get("variables", {}).items():
            self._state.assign(name, value)
        self._fed = dict(sections.get("inputs", {}))
        self.cutter.unused_rows = dict(sections.get("rows", {}))
        self.cutter.skip = int(sections.get("counts", {}).get("skip", 0))

    def _has_place(self, section: str, name: str, value: Array) -> bool:
        """For an array of a state file."""
        variable = self._model.network.variables.get(name)
        like = self._model.entry.inputs.get(name)
        if section == "variables":
            return variable is not None and (not variable.initial or value.dtype == variable.initial.dtype)
        if section == "inputs":
            return like is not None and value.dtype == like.dtype and binding.fits(value.shape, like.open_shape)
        if section == "rows":
            return like is not None and like.is_text == (value.dtype == object)
        return (section, name) == ("counts", "skip")
