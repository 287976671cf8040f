"""TFLite metadata: what a model's author declares about its inputs and outputs.

It is a flatbuffer of its own, in the buffer named TFLITE_METADATA. No package that is still kept has bindings for it,
so its tables are read here by slot number. The files that it names are in a zip archive at the model's end.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field

from flatbuffers.number_types import Float32Flags, Uint32Flags

from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.bindings import Table
from nnrun.formats.tflite.fields import buffer_bytes, reporting_damage, tables
from nnrun.graph import Format, Network, Operand
from nnrun.records import frozen

_ABOUT_SLOTS = {"name": 0, "description": 1, "version": 2, "author": 4, "licence": 5}
_ROLES = {1: "description", 2: "labels", 3: "value labels", 4: "score calibration", 5: "vocabulary", 6: "index"}
_COLOURS = {1: "RGB", 2: "grey"}
_TRANSFORMATIONS = ("identity", "log", "inverse logistic")
BERT = "BERT"
REGULAR_EXPRESSION = "regular expression"
_TOKENISERS = {4: BERT, 5: "SentencePiece", 6: REGULAR_EXPRESSION}
# Kinds of content.
_IMAGE = 2
_AUDIO = 4
# Kinds of process unit.
_NORMALISATION = 1
_CALIBRATION = 2
_THRESHOLD = 3
# The slots that hold tables: in the model's, in a subgraph's, and in a tensor's.
_SUBGRAPHS = 3
_INPUTS = 2
_OUTPUTS = 3
_INPUT_UNITS = 5
_CONTENT = 3
_UNITS = 4
_FILES = 6
_MOST_ENTRIES = 4096  # In one list of tables.


@frozen()
class PackedFile:
    name: str
    role: str
    locale: str


@frozen()
class Calibration:
    transformation: str
    default_score: float


@frozen()
class Tokeniser:
    kind: str
    vocabulary: str  # The name of a packed file.
    delimiters: str  # A regular expression, for that kind.


@frozen()
class TensorMetadata:
    """Empty or 0 where nothing is declared."""

    name: str = ""
    description: str = ""
    colour: str = ""
    mean: tuple[float, ...] = ()  # For all channels, or for each. A pixel of 0 to 255 becomes (it - mean) / deviation.
    deviation: tuple[float, ...] = ()
    sample_rate: int = 0
    channels: int = 0
    tokeniser: str = ""
    calibration: Calibration | None = None
    threshold: float | None = None
    files: tuple[PackedFile, ...] = ()  # The first of each role is the default.

    @property
    def preparation(self) -> tuple[object, ...]:
        """All that decides how an image or a recording becomes this tensor."""
        return self.mean, self.deviation, self.sample_rate, self.channels


@frozen()
class Metadata:
    about: Mapping[str, str] = field(default_factory=dict)  # Such as the name, the author and the licence.
    tensors: Mapping[Operand, TensorMetadata] = field(default_factory=dict)
    tokeniser: Tokeniser | None = None  # Of all the inputs together, or of the first.

    def of(self, tensor: Operand) -> TensorMetadata:
        return self.tensors.get(tensor) or TensorMetadata()


def read_metadata(network: Network) -> Metadata:
    """A ModelError if it is damaged. Only what needs it reads it, so such a model still runs on arrays."""
    if network.format is not Format.TFLITE:
        return Metadata()
    with reporting_damage("The model's metadata"):
        model = bindings.Model.GetRootAs(network.content)
        for entry in tables(model, "Metadata"):
            if entry.Name() == b"TFLITE_METADATA":
                buffer = tables(model, "Buffers")[entry.Buffer()]  # The bindings would not check the number.
                return _model(buffer_bytes(buffer, network.content).tobytes(), network)
    return Metadata()


def _model(content: bytes, network: Network) -> Metadata:
    if content[4:8] != b"M001":
        raise ValueError("not metadata")
    root = Table(content, int.from_bytes(content[:4], "little"))
    subgraph = next(iter(_entries(root, _SUBGRAPHS)), bindings.EMPTY)
    inputs = _entries(subgraph, _INPUTS)
    units = _entries(subgraph, _INPUT_UNITS)
    about = {key: root.text(slot) for key, slot in _ABOUT_SLOTS.items()} | {"tokeniser": _tokeniser_kind(units)}
    tokeniser = _tokeniser(units + _entries(inputs[0], _UNITS) if inputs else units)
    graph = network.graphs[0]
    tensors: dict[Operand, TensorMetadata] = {}
    # Entries go by position, so with another number of them none can be trusted.
    for operands, entries in (graph.outputs, _entries(subgraph, _OUTPUTS)), (graph.inputs, inputs):
        if entries:
            tensors.update(zip(operands, map(_tensor, entries), strict=True))
    return Metadata({key: value for key, value in about.items() if value}, tensors, tokeniser)


def _tokeniser(units: Sequence[Table]) -> Tokeniser | None:
    for unit in units:
        if kind := _TOKENISERS.get(unit.number(0)):
            options = unit.table(1)
            files = _entries(options, 0 if kind == BERT else 1)
            delimiters = options.text(0) if kind == REGULAR_EXPRESSION else ""
            return Tokeniser(kind, files[0].text(0) if files else "", delimiters)
    return None


def _tokeniser_kind(units: Sequence[Table]) -> str:
    tokeniser = _tokeniser(units)
    return tokeniser.kind if tokeniser else ""


def _tensor(entry: Table) -> TensorMetadata:
    content = entry.table(_CONTENT)
    properties = {content.number(0): content.table(1)}
    image = properties.get(_IMAGE, bindings.EMPTY)
    audio = properties.get(_AUDIO, bindings.EMPTY)
    units = _entries(entry, _UNITS)
    options = {unit.number(0): unit.table(1) for unit in reversed(units)}
    normalisation = options.get(_NORMALISATION, bindings.EMPTY)
    calibration = options.get(_CALIBRATION)
    threshold = options.get(_THRESHOLD)
    return TensorMetadata(
        name=entry.text(0),
        description=entry.text(1),
        colour=_COLOURS.get(image.number(0), ""),
        mean=_reals(normalisation, 0),
        deviation=_reals(normalisation, 1),
        sample_rate=audio.number(0, Uint32Flags),
        channels=audio.number(1, Uint32Flags),
        tokeniser=_tokeniser_kind(units),
        calibration=_calibration(calibration) if calibration else None,
        threshold=_real(threshold, 0) if threshold else None,
        files=tuple(map(_packed_file, _entries(entry, _FILES))),
    )


def _calibration(options: Table) -> Calibration:
    return Calibration(_TRANSFORMATIONS[options.number(0)], default_score=_real(options, 1))


def _packed_file(entry: Table) -> PackedFile:
    return PackedFile(name=entry.text(0), role=_ROLES.get(entry.number(2), "unknown"), locale=entry.text(3))


def _entries(owner: Table, slot: int) -> list[Table]:
    if owner.length(slot) > _MOST_ENTRIES:
        raise ValueError("too many entries")
    return owner.tables(slot)


def _real(owner: Table, slot: int) -> float:
    return _finite(owner.number(slot, Float32Flags))


def _reals(owner: Table, slot: int) -> tuple[float, ...]:
    return tuple(map(_finite, owner.numbers(slot, Float32Flags)))


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("not a number")
    return float(value)
