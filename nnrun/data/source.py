"""What the reader of every format is given."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple, TypeVar

from nnrun.errors import InputError
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import Operand
from nnrun.records import frozen

Member = TypeVar("Member")
Waiting = Callable[[], contextlib.AbstractContextManager[object]]
# The names under which a file of outputs says where each result came from. Reading it back passes over them.
ORIGIN_NAMES = {"file": "input.file", "row": "input.row", "seconds": "input.seconds"}


@frozen()
class Cells:
    """Some columns of a table, as they were written."""

    source: str
    columns: Sequence[Sequence[Any]]
    numbers: Sequence[Any]  # Of each row's line or record.
    unit: str = "line"
    delimiter: str = ","
    names: Sequence[str] = ()  # Of the columns, if they have a header.

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}" if self.unit else f"{self.source} {self.numbers[row]}"

    def with_rows(self, rows: Sequence[int]) -> "Cells":
        columns = [[column[row] for row in rows] for column in self.columns]
        return replace(self, columns=columns, numbers=[self.numbers[row] for row in rows])

    def with_columns(self, positions: Sequence[int]) -> "Cells":
        names = [self.names[position] for position in positions] if self.names else []
        return replace(self, columns=[self.columns[position] for position in positions], names=names)


class TruthColumns(NamedTuple):
    """Those of a table that go into the notes."""

    names: tuple[str, ...] = ()
    may_be_features: bool = False  # As for a forecast.

    def __bool__(self) -> bool:
        return bool(self.names)

    def __str__(self) -> str:
        return ",".join(self.names)


NO_TRUTH = TruthColumns()


@dataclass
class Notes:
    """What a reader finds out besides the values, of the file that it read last."""

    format: str = ""
    is_live: bool = False
    rate: int = 0  # Rows a second.
    features: Sequence[str] | None = None  # The names of a table's columns that are used, if it has any.
    truth: Cells | None = None


@frozen()
class ReadOptions:
    columns: tuple[str, ...] = ()  # A table's features, each a header name, a 1-based number or a range such as 2-4.
    pixel_range: tuple[float, float] | None = None  # The values of black and of white.
    as_recording: bool = False  # A table's rows are time steps, so they are never reshaped into samples.
    as_frames: bool = False  # The file feeds a stream, so a recording need not be one sample.
    window: int | None = None  # The rows in a sample, if the user has said.
    truth_columns: TruthColumns = NO_TRUTH
    input_format: str | None = None  # For data without a header: "raw" or "pcm".
    header: bool | None = None  # Whether a table has one, if the user has said.
    sample_rate: int | None = None  # That the model takes, if the user has said.
    may_be_text: bool = False  # The model has a tokeniser, so it takes text as well as numbers.
    keeps_text: bool = False  # Whether members that are text are wanted like any other.
    names: tuple[str, ...] = ()  # The members that are wanted, of a file that has several.
    text_names: tuple[str, ...] = ()  # Those of them that are strings.
    declared: Callable[[], TensorMetadata] = TensorMetadata  # What the model's file says of the input.
    quantized_as: Operand | None = None  # What a float input becomes, if the model quantises it itself.
    remark: Callable[[str], object] = str  # Is told what was assumed, or left out.
    waiting: Waiting = contextlib.nullcontext  # Is entered whenever a live stream has to wait for data.
    notes: Notes = field(default_factory=Notes)


@frozen()
class Source:
    """An open file, and the name by which messages call it. Unless it is live, it is seekable."""

    name: str
    file: IO[bytes]
    is_live: bool = False

    def require_input(self, like: Operand) -> None:
        """For formats that cannot be read without knowing the model's input."""
        if not like:
            raise InputError(f"Say which input {self.name} is for, as -i NAME=FILE.")

    def chosen(
        self, members: Mapping[str, Member], options: ReadOptions, is_text: Callable[[Member], bool]
    ) -> Mapping[str, Member]:
        """The wanted members if all are there. Otherwise one may be misnamed, so only text, such as labels, goes."""
        members = {name: x for name, x in members.items() if name in options.names or name not in ORIGIN_NAMES.values()}
        is_complete = bool(options.names) and members.keys() >= set(options.names)
        kept = {
            name: member
            for name, member in members.items()
            if name in options.names or not (is_complete or (not options.keeps_text and is_text(member)))
        } or dict(members)
        if unused := [name for name in members if name not in kept]:
            options.remark(f"Not used from {self.name}: {', '.join(unused)}.")
        return kept

    def refuse_columns(self, options: ReadOptions) -> None:
        if options.columns:
            raise InputError(
                f"{self.name} has no columns to pick. Leave out --columns, which is for CSV files and JSON records."
            )
