"""Feeds frames in order with state carried, whether the model hides it or passes it through inputs and outputs."""

import numbers
import os
from collections.abc import Collection, Container, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nnrun import data
from nnrun.errors import InputError
from nnrun.graph import Array, Operand, Shape, applies, format_shape
from nnrun.jobs import state_files, windows
from nnrun.jobs.stream_caches import Caches
from nnrun.ops.control import Initialise, nested_operations
from nnrun.ops.quantization import dequantize, quantize
from nnrun.ops.variables import AssignVariable, ReadVariable, VariableAccess
from nnrun.runtime import binding, samples
from nnrun.runtime.by_shapes import SHAPES_KEPT
from nnrun.runtime.clipping import Clipping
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
        for name, rows in ("window", window), ("hop", hop):
            if rows is not None and not (isinstance(rows, numbers.Integral) and rows > 0):
                raise InputError(f"The {name} is a whole number of rows, 1 or more, not {rows!r}.")
        if hop and not window:
            raise InputError("A hop needs a window.")
        for name in returned:
            if name not in model.entry.outputs:
                raise InputError(f"The model has no output {name!r}. It has {_listed(list(model.entry.outputs))}.")
        self._model = model
        self._caches = Caches(model, returned)
        self._state = self._caches.state
        self._asked = dict(feed or {})
        self._window = window
        self._hop = hop or window or 1
        self._routes: dict[Hashable, _Route] = {}
        self._last_route: _Route | None = None
        self._fed: dict[str, Array] = {}
        self._unused_rows: dict[str, Array] = {}  # Of each recording: those that the next window starts with.
        self._skip = 0  # Rows to pass over before the next window, when the hop is longer than the window.

    def reset(self) -> None:
        self._state.reset()
        self._fed = {}
        self._unused_rows = {}
        self._skip = 0

    def rows_waiting(self, name: str) -> int:
        """How many rows of earlier recordings the next window starts with. Negative for rows that it passes over."""
        return len(self._unused_rows.get(name, ())) - self._skip

    def output_names(self, framed: Container[str]) -> list[str]:
        """Those that `run` gives, if these inputs have frames."""
        entry = self._model.entry
        feeds = self._feeds([name for name in entry.inputs if name not in framed])
        inside = self._caches.inside({name: source for source, name in feeds.items()})
        return [name for name in entry.outputs if name not in inside.values()]

    def _feeds(self, state_names: Container[str]) -> dict[str, str]:
        return self._caches.pairs(state_names, self._asked) | self._asked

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

    def pieces(self, frames: Mapping[str, Any]) -> Iterator[samples.Piece]:
        entry = self._model.entry
        analysis = self._model.engine.analysis
        frames = self._by_name([frames], {})
        self._last_route = None
        state_names = [name for name in entry.inputs if name not in frames]
        arrays = binding.by_name(list(entry.inputs), [{**frames, **dict.fromkeys(state_names, 0)}], {})
        arrays = {name: arrays[name] for name in arrays if name in frames}
        if not arrays:
            raise InputError("A stream needs frames for at least one input.")
        sources = pair(entry.outputs, {name: entry.inputs[name] for name in state_names}, self._feeds(state_names))
        session, inside = self._caches.session_for(sources, self._fed)
        sources = {name: source for name, source in sources.items() if name not in inside}
        if self._window:
            arrays = self._cut(arrays, self._window)
            if not all(map(len, arrays.values())):
                return
        arrays = {name: _one_at_a_time(array, entry.inputs[name]) for name, array in arrays.items()}
        divided = samples.divide(arrays, entry.inputs, self._model.settings.dim_correction)
        if divided.count % divided.group:
            raise InputError(f"A frame is a batch of {divided.group}, so {divided.count} rows are not whole frames.")
        shapes = dict(zip(arrays, divided.shapes, strict=True))
        shapes |= {name: self._fed[name].shape for name in sources if name in self._fed}
        shapes = {name: _state_shape(entry.inputs[name], shapes, entry.inputs) for name in state_names} | shapes
        for name in sources.keys() - self._fed.keys():
            like = entry.inputs[name]
            self._fed[name] = np.full(shapes[name], b"" if like.is_text else like.zero_point, like.dtype)
        calls = (
            samples.calls_in_block(self._model.engine, tuple(map(shapes.__getitem__, entry.inputs)))
            if divided.count > 1
            else 1
        )
        clipping = Clipping(analysis.quantized_inside)
        done = 0
        for block, count, *_ in divided.blocks(entry.inputs, calls, clipping):
            each = (dict(zip(arrays, frame, strict=True)) for frame in zip(*block, strict=True))
            results = [self._step(session, frame, sources) for frame in each]
            done += count
            yield samples.Piece(join(results), done / divided.count, len(results))
        # A session would take state for the caller's own values, to be scaled, watched for clipping or decoded.
        converts_state = any(
            entry.outputs[source].is_quantized
            or entry.outputs[source].is_text
            or entry.inputs[name] in analysis.quantized_inside
            for name, source in sources.items()
        )
        if divided.count == divided.group and not self._window and not converts_state:
            self._last_route = _Route(dict(zip(arrays, divided.shapes, strict=True)), sources, session)
        clipping.warn()

    def _step(self, session: Session, frame: Mapping[str, Array], sources: Mapping[str, str]) -> dict[str, Array]:
        stored = session.call([(frame if name in frame else self._fed)[name] for name in session.inputs])
        self._feed(dict(zip(session.outputs, stored, strict=True)), sources)
        return session.deliver(stored)

    def _feed(self, stored: Mapping[str, Array], sources: Mapping[str, str]) -> None:
        entry = self._model.entry
        for name, source in sources.items():
            like = entry.inputs[name]
            origin = entry.outputs[source]
            value = stored[source]
            if value.size != self._fed[name].size:
                raise InputError(
                    f"The output {source!r} is {format_shape(value.shape)}, so it cannot feed {name!r}, "
                    f"which is {like}."
                )
            if origin.is_quantized and like.is_quantized and origin.quantization != like.quantization:
                value = quantize(dequantize(value, origin), like)
            self._fed[name] = value.reshape(self._fed[name].shape).copy()

    def _cut(self, recordings: Mapping[str, Array], window: int) -> dict[str, Array]:
        frames = {}
        skip = self._skip
        for name, recording in recordings.items():
            rows = windows.as_rows(binding.encoded(name, recording) if binding.is_text(recording) else recording)
            if len(earlier := self._unused_rows.get(name, rows[:0])):
                if earlier.shape[1:] != rows.shape[1:]:
                    raise InputError(
                        f"The rows for {name!r} were {format_shape(earlier.shape[1:])}, "
                        f"and are now {format_shape(rows.shape[1:])}."
                    )
                rows = np.concatenate([earlier, rows])
            frames[name] = windows.cut(rows[skip:], self._model.entry.inputs[name], window, self._hop)
            start = skip + len(frames[name]) * self._hop
            self._unused_rows[name] = np.array(rows[start:])
            self._skip = max(start - len(rows), 0)
        return frames

    def state(self) -> dict[str, Array]:
        """A copy of what the inputs that are state now hold, as stored values. Those still at zero may be missing."""
        return {name: value.copy() for name, value in (self._caches.values() | self._fed).items()}

    def set_state(self, values: Mapping[str, Any]) -> None:
        """Give stored values to inputs that are state, such as the caches that a prompt has filled."""
        inputs = self._model.entry.inputs
        arrays = {name: binding.as_array(name, value) for name, value in values.items()}
        for name, array in arrays.items():
            if name not in inputs:
                raise InputError(f"The model has no input {name!r}. It has {_listed(list(inputs))}.")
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
        sections = {"variables": variables, "inputs": self._caches.values() | self._fed, "rows": self._unused_rows}
        state_files.write(file, self._model.network, sections | {"counts": {"skip": np.array(self._skip)}})

    def load(self, path: str | os.PathLike[str]) -> None:
        network = self._model.network
        sections = state_files.read(path, network)
        likes = {name: variable.initial for name, variable in network.variables.items()}
        for section, known in ("variables", likes), ("inputs", self._model.entry.inputs):
            for name, value in sections.get(section, {}).items():
                if name not in known or (known[name] and value.dtype != known[name].dtype):
                    raise InputError(f"{path} has a value for {name!r} that this model or signature has no place for.")
        self.reset()
        for name, value in sections.get("variables", {}).items():
            self._state.assign(name, value)
        self._fed = dict(sections.get("inputs", {}))
        self._unused_rows = dict(sections.get("rows", {}))
        self._skip = int(sections.get("counts", {}).get("skip", 0))


def keeps_resource_variables(model: Model) -> bool:
    """Whether a call reads and assigns such a variable. Only a model that is made to be streamed does."""
    resources = {name for name, variable in model.network.variables.items() if not variable.is_generator}
    resources -= set(model.network.state_tensors.values())
    if not resources:
        return False
    used: dict[type, set[str]] = {ReadVariable: set(), AssignVariable: set()}
    once = {
        x.layer
        for node in model.engine.graph.operations
        if isinstance(node.operator, Initialise)
        for x in nested_operations(node.operator.graphs)
    }
    analysis = model.engine.analysis
    for node in analysis.specialise(analysis.example.shapes).visited:
        if applies(node, VariableAccess) and node.inputs[0].data is not None and node.layer not in once:
            used[type(node.operator)].add(node.operator.variable(node))
    return bool(resources & used[ReadVariable] & used[AssignVariable])


def _one_at_a_time(frames: Array, like: Operand) -> Array:
    """An open batch axis would take all the frames side by side, and carry no state between them."""
    if frames.ndim == 1 and like.rank > 1 and binding.sequence_axis(like.open_shape) == 0:
        frames = frames.reshape(-1, *like.shape[1:])
    has_open_batch = like.rank > 1 and 0 in like.open_axes
    return frames[:, None] if has_open_batch and frames.ndim == like.rank else frames


def _state_shape(like: Operand, known: Mapping[str, Shape], inputs: Mapping[str, Operand]) -> Shape:
    """An open batch axis takes the frame's size."""
    batches = [shape[0] for name, shape in known.items() if 0 in inputs[name].open_axes]
    return (batches[0], *like.shape[1:]) if batches and 0 in like.open_axes else like.shape


def pair(outputs: Mapping[str, Operand], state: Mapping[str, Operand], asked: Mapping[str, str]) -> dict[str, str]:
    """For each state input, the output that feeds it: as asked, or of its name, or the only one of its shape."""
    sources: dict[str, str] = {}
    for output, name in asked.items():
        if output not in outputs:
            raise InputError(f"The model has no output {output!r}. It has {', '.join(map(repr, outputs))}.")
        if name not in state or name in sources:
            raise InputError(
                f"{output!r} cannot feed {name!r}. The inputs that are left as state are {_listed(list(state))}."
            )
        if outputs[output].dtype != state[name].dtype:
            raise InputError(
                f"The output {output!r} is {outputs[output]}, so it cannot feed {name!r}, which is {state[name]}."
            )
        sources[name] = output
    free = {key: (x.dtype, x.shape) for key, x in outputs.items() if key not in asked}
    for name, like in state.items():
        if name not in sources and free.get(name) == (like.dtype, like.shape):
            sources[name] = name
            del free[name]
    candidates = {
        name: [key for key, kind in free.items() if kind == (like.dtype, like.shape)]
        for name, like in state.items()
        if name not in sources
    }
    for name, found in candidates.items():
        # Converters scramble the order, and a model runs without complaint with h and c swapped.
        if len(found) != 1 or sum(found == others for others in candidates.values()) > 1:
            raise InputError(
                f"The input {name!r} has no frames, so it is state, but which output feeds it is unclear: "
                f"those of its shape are {_listed(found)}. Say which, with --feed OUTPUT={name}, or feed= in Python."
            )
        sources[name] = found[0]
    return sources


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
