"""What the reader of every format is given."""

import io
from dataclasses import dataclass
from typing import IO

from nnrun.errors import InputError
from nnrun.graph import Operand

LEAST_STEPS = 8


@dataclass(frozen=True)
class ReadOptions:
    columns: tuple[str, ...] = ()  # A table's features, each a header name, a 1-based number or a range such as 2-4.
    pixel_range: tuple[float, float] | None = None  # The values of black and of white.
    as_recording: bool = False  # A table's rows are time steps, so they are never reshaped into samples.


@dataclass(frozen=True)
class Source:
    """An open, seekable file, and the name by which messages call it."""

    name: str
    file: IO[bytes]

    def require_input(self, like: Operand) -> None:
        """For formats that cannot be read without knowing the model's input."""
        if not like:
            raise InputError(f"Say which input {self.name} is for, as -i NAME=FILE.")

    def require_fine_steps(self, like: Operand, remedy: str) -> None:
        """For values from 0 to 1, which an input that was calibrated on whole numbers would flatten."""
        if like.is_quantized and like.scale > 1 / LEAST_STEPS:
            raise InputError(
                f"The input {like.name!r} has steps of {like.scale:.3g}, too coarse for the values of {self.name}, "
                f"which end at 1. {remedy}"
            )

    def refuse_columns(self, options: ReadOptions) -> None:
        if options.columns:
            raise InputError(
                f"{self.name} has no columns to pick. Leave out --columns, which is for CSV files and JSON records."
            )


def as_text(file: IO[bytes], errors: str = "strict") -> io.TextIOWrapper:
    """A file's text in UTF-8, UTF-16 or UTF-32, with every kind of line end read as a newline."""
    from json import detect_encoding

    encoding = detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors)
