"""What a user names as a job's inputs."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

from nnrun.data.listing import listing_of
from nnrun.data.reading import HEADERLESS_FORMATS
from nnrun.data.source import Waiting
from nnrun.errors import InputError
from nnrun.jobs.windows import require_window
from nnrun.records import frozen


def _log(text: str) -> None:
    import logging

    logging.getLogger("nnrun").warning(text)


@frozen(eq=False)
class DataSet:
    """`inputs` is a file, a folder, a pattern or an array; or a dict of those by input; or a list of "NAME=FILE".

    Without any, they are seeded random data. The other fields are the command line's options of the same names.
    """

    inputs: Any = ()
    _: KW_ONLY
    columns: Sequence[str | int] = ()
    header: bool | None = None
    pixel_range: tuple[float, float] | None = None
    sample_rate: int | None = None
    input_format: str | None = None
    window: int | None = None
    hop: int | None = None
    pad: bool = False
    remark: Callable[[str], object] = _log  # Is told what was assumed, or left out.
    waiting: Waiting = contextlib.nullcontext  # Is entered whenever a live stream waits, which is between frames.

    def __post_init__(self) -> None:
        require_window(self.window, self.hop)
        if self.input_format not in (None, *HEADERLESS_FORMATS):
            raise InputError(f"The input format is 'raw' or 'pcm', not {self.input_format!r}.")

    @classmethod
    def of(cls, data: Any) -> "DataSet":
        return data if isinstance(data, DataSet) else cls(() if data is None else data)


def split_name(argument: str, names: Sequence[str]) -> tuple[str, str]:
    """NAME=FILE, or FILE alone. Names and files may both contain "="."""
    for name in sorted(names, key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return name, argument[len(name) + 1 :]
    name, _, file = argument.partition("=")
    if file and not os.path.exists(argument) and "/" not in name:
        raise InputError(f"The model has no {name!r}. The choices are {', '.join(map(repr, names))}.")
    return "", argument


def column_names(columns: str | Sequence[str | int]) -> tuple[str, ...]:
    return tuple(str(column).strip() for column in (columns.split(",") if isinstance(columns, str) else columns))


class Sources:
    """A data set's inputs for one model. An *item* is a file for each of the paths."""

    def __init__(self, data: DataSet, names: Sequence[str], others: Collection[str] = ()) -> None:
        """`others` are files that serve for something else, and so are no part of a folder."""
        given = data.inputs
        self.paths: list[tuple[str, str]] = []  # Each after the input that it is for, or after "".
        self.arrays: dict[str, Any] = {}
        if isinstance(given, Mapping):
            self.paths = [(name, os.fspath(x)) for name, x in given.items() if _is_path(x)]
            self.arrays = {name: x for name, x in given.items() if not _is_path(x)}
            if unknown := [name for name in given if name not in names]:
                raise InputError(f"The model has no input {unknown[0]!r}. It takes {', '.join(map(repr, names))}.")
        elif _is_path(given) or (isinstance(given, list | tuple) and all(map(_is_path, given))):
            self.paths = [split_name(os.fspath(x), names) for x in ([given] if _is_path(given) else given)]
        elif len(names) == 1:
            self.arrays = {names[0]: given}
        else:
            raise InputError(f"Name each input, because converters reorder them. The model takes {', '.join(names)}.")
        self._listings = [listing_of(x, others, bool(data.input_format), data.remark) for _, x in self.paths]
        self.listing = next(filter(None, self._listings), None)  # The first, whose files name the results.
        self._require_pairs()

    def _require_pairs(self) -> None:
        listings = list(filter(None, self._listings))
        if len(listings) < 2:
            return
        first, *others = ([os.path.splitext(x.parts(file)[-1])[0] for file in x.files] for x in listings)
        for listing, stems in zip(listings[1:], others, strict=True):
            if len(stems) != len(first):
                raise InputError(f"The inputs need as many files each, not {len(first):,} and {len(stems):,}.")
            if stems != first and not set(stems).isdisjoint(first):
                at = next(n for n, pair in enumerate(zip(first, stems, strict=True)) if pair[0] != pair[1])
                raise InputError(
                    f"{listings[0].files[at]} would be paired with {listing.files[at]}. Is a file missing?"
                )

    def __len__(self) -> int:
        return len(self.listing.files) if self.listing else 1

    def items(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each after the file by which its results are known."""
        pairs = zip(self.paths, self._listings, strict=True)
        columns = [listing.files if listing else [path] * len(self) for (_, path), listing in pairs]
        if not columns:
            return iter([("", ())])
        return zip(self.listing.files if self.listing else columns[0], zip(*columns, strict=True), strict=True)

    def files(self) -> Iterator[str]:
        return (file for _, item in self.items() for file in item)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
