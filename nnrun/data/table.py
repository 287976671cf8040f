"""What all tables share, whether they come from CSV or from JSON records."""

import math
import re
from collections.abc import Sequence

from nnrun.data.source import ORIGIN_NAMES, Notes, ReadOptions
from nnrun.errors import InputError
from nnrun.graph import Array, Operand, Shape
from nnrun.runtime.binding import sequence_axis

NAMES_SHOWN = 12
REMARKS_NAME = re.compile(r"(remark|note|comment|description)s?", re.IGNORECASE)  # Of a column beside the truth.


def pick_columns(source_name: str, wanted: Sequence[str], header: Sequence[str], width: int) -> list[int]:
    """The 0-based positions of the wanted columns, by name, by number or by range."""
    numbers = {column: int(column) for column in wanted if re.fullmatch(r"[0-9]{1,9}", column)}
    if all(1 <= number <= width for number in numbers.values()):  # Otherwise they can only be names.
        for column, number in numbers.items():
            if column in header and (named := header.index(column) + 1) != number:
                raise InputError(
                    f"In {source_name}, {column} may be the name of column {named}, or column {number}. "
                    f"Pick by range, such as {named}-{named} or {number}-{number}."
                )
    return [position for column in wanted for position in _positions(source_name, column.strip(), header, width)]


def features_and_truth(
    source_name: str, options: ReadOptions, header: Sequence[str], width: int, first: int = 0
) -> tuple[list[int], list[int]]:
    """Unless they are picked, the features are all the other columns from `first` on."""
    try:
        truth = pick_columns(source_name, options.truth_columns.names, header, width)
    except InputError as error:
        raise InputError(f"{error} Nor is there a file {options.truth_columns}.") from None
    barred = [] if options.truth_columns.may_be_features else truth
    if options.columns:
        features = pick_columns(source_name, options.columns, header, width)
    else:
        unused = {*barred, *(position for position, name in enumerate(header) if name in ORIGIN_NAMES.values())}
        has_remarks = truth and not options.text_names  # For a text model, such a column may be the input.
        remarks = [position for position, name in enumerate(header) if has_remarks and REMARKS_NAME.fullmatch(name)]
        features = [position for position in range(first, width) if position not in unused and position not in remarks]
    if both := set(features) & set(barred):
        raise InputError(
            f"Column {min(both) + 1} of {source_name} is the truth. Leave it out of --columns, "
            "or for a forecast give --ahead."
        )
    if not features:
        raise InputError(f"{source_name} has no column left for the model's input.")
    _note_features(source_name, [header[position] for position in features if header], options.notes)
    return features, truth


def _note_features(source_name: str, names: list[str], notes: Notes) -> None:
    """A folder's tables are read by position, so one with the same columns in another order would be misread."""
    earlier = list(notes.features or names)
    if names and names != earlier and sorted(names) == sorted(earlier):
        raise InputError(
            f"{source_name} has its columns in another order than the files before it. Name them with --columns."
        )
    notes.features = names or earlier


def _positions(source_name: str, column: str, header: Sequence[str], width: int) -> Sequence[int]:
    named = [position for position, name in enumerate(header) if name == column]
    named = named or [position for position, name in enumerate(header) if name.casefold() == column.casefold()]
    if len(named) > 1:
        raise InputError(f"{source_name} has {len(named)} columns named {column!r}. Pick one by its number.")
    if named:
        return named
    if numbers := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", column):
        first = int(numbers[1])
        last = int(numbers[2] or numbers[1])
        if not 1 <= first <= last <= width:
            raise InputError(f"Cannot pick {column} from {source_name}, whose columns run from 1 to {width}.")
        return range(first - 1, last)
    if not header:
        raise InputError(f"{source_name} has no header, so no column {column!r}. Pick by number, from 1 to {width}.")
    names = ", ".join(map(repr, header[:NAMES_SHOWN])) + (" and more" if width > NAMES_SHOWN else "")
    raise InputError(f"{source_name} has no column {column!r}. It has {names}.")


def as_samples(table: Array, like: Operand, options: ReadOptions) -> Array:
    """A table of [rows, columns], reshaped where each row, or its only column, is one flattened sample or sequence."""
    if options.as_recording or not like:
        return table
    rows, columns = table.shape
    if columns == 1 and sequence_axis(like.open_shape) is not None:
        return table[:, 0]
    shapes = _sample_shapes(like)
    for shape in shapes:
        if columns == math.prod(shape):
            return table.reshape(rows, *shape)
    for shape in shapes:
        if columns == 1 and rows == math.prod(shape):
            return table.reshape(1, *shape)
    return table


def _sample_shapes(like: Operand) -> list[Shape]:
    """An input's shape without axis 0, which is usually the batch, and then with it."""
    if any(axis > 0 for axis in like.open_axes):
        return []
    if like.open_axes:
        return [like.shape[1:]]
    return [like.shape[1:], like.shape] if like.rank > 1 or like.size == 1 else [like.shape]
