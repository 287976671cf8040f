"""Fits a user's arrays to a model's inputs, or says why they do not fit."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.errors import InputError
from nnrun.graph import Array, OpenShape, Operand, Shape, correct_dimensions, format_shape
from nnrun.runtime.clipping import Clipping

LARGEST_EXACT_INTEGER = 1 << 53  # In float64.


class RaggedError(InputError):
    """What was given for an input is no array, because its parts differ in shape."""


class MisfitError(InputError):
    """An array has a shape that its input does not take."""

    def __init__(self, message: str, shape: Shape = (), name: str = "") -> None:
        super().__init__(message)
        self.shape = shape
        self.name = name  # Of the input, if that is known.


def by_name(names: Sequence[str], positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Array]:
    """The arguments of `run`, in the order of the model's inputs."""
    return {name: as_array(name, value) for name, value in in_order(names, positional, keywords).items()}


def as_arrays(names: Sequence[str], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Array]:
    """As `by_name` without the names, and quick for a lone array."""
    if len(positional) == len(names) == 1 and type(positional[0]) is np.ndarray and not keywords:
        return positional
    return list(by_name(names, positional, keywords).values())


def in_order(names: Sequence[str], positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    given = dict(keywords)
    if len(positional) == 1 and isinstance(positional[0], Mapping):
        if twice := given.keys() & positional[0].keys():
            raise InputError(f"The input {min(twice)!r} is given twice.")
        given |= positional[0]
    elif len(positional) == 1 and len(names) == 1 and not given:
        return {names[0]: positional[0]}
    elif positional:
        raise InputError(f"Name each input, because converters reorder them. The model takes {_listed(names)}.")
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"The model has no input {unknown[0]!r}. It takes {_listed(names)}.")
    if missing := [name for name in names if name not in given]:
        raise InputError(f"No value is given for {_listed(missing)}. The model takes {_listed(names)}.")
    return {name: given[name] for name in names}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "no inputs"


def as_array(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value, object if starts_with_text(value) else None)  # Or each is as wide as the longest.
    except ValueError:
        raise RaggedError(f"The input {name!r} has rows of different lengths.") from None
    if array.dtype.kind not in "fiubc" and not is_text(array):
        raise InputError(f"The input {name!r} holds {array.dtype.name} values, not numbers or text.")
    return unrounded(value, array) if isinstance(value, list | tuple) else array


def unrounded(numbers: Sequence[Any], array: Array) -> Array:
    """NumPy makes floats of [2**63 + 1, 1] and [2**60 + 1, 1.0]. These become integers, if one type holds them all."""
    if array.dtype != np.float64 or not np.count_nonzero(abs(array) >= LARGEST_EXACT_INTEGER):
        return array
    cells = np.array(numbers, object).ravel()
    if all(isinstance(x, float) for x in cells) or not (np.isfinite(array) & (array == array.round())).all():
        return array
    whole = list(map(int, cells))
    for limits in np.iinfo(np.int64), np.iinfo(np.uint64):
        if limits.min <= min(whole) and max(whole) <= limits.max:
            return np.array(whole, limits.dtype).reshape(array.shape)
    return array


def is_text(array: Array) -> bool:
    return array.dtype.kind in "SUT" or (array.dtype == object and all(isinstance(x, str | bytes) for x in array.flat))


def starts_with_text(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "OSUT" and is_text(value)
    return isinstance(value[0] if isinstance(value, list | tuple) and value else value, str | bytes)


def encoded(name: str, array: Array) -> Array:
    """As a model holds strings: `bytes`, in UTF-8."""
    if array.dtype.kind == "S":
        return array.astype(object)
    if array.size and not is_text(array):
        raise InputError(f"The input {name!r} takes strings, not {array.dtype.name} values.")
    try:
        strings = [x.encode() if isinstance(x, str) else x for x in array.ravel().tolist()]
    except UnicodeError:
        raise InputError(f"The input {name!r} holds half of a surrogate pair, which UTF-8 has no form for.") from None
    return np.array(strings, object).reshape(array.shape)


def decoded(array: Array) -> Array:
    return np.array([x.decode(errors="replace") for x in array.flat], "T").reshape(array.shape)


def convert(name: str, array: Array, like: Operand, clipping: Clipping, first_row: int = 0) -> Array:
    """The array in the input's type. Floats may round, and real values are quantised; nothing else may change."""
    if like.is_text:
        return encoded(name, array)
    if array.dtype.kind not in "fiubc":
        raise InputError(
            f"The input {name!r} holds text, not numbers. `Model.tokenise` applies a model's own tokeniser."
        )
    if array.dtype.kind == "c" and like.dtype.kind != "c":
        raise InputError(f"The input {name!r} is {like.dtype}, so it cannot hold complex numbers.")
    clipping.watch(name, array, like)
    if array.dtype.newbyteorder("=") == like.dtype:
        return array
    if like.is_quantized:
        converted = clipping.quantize(name, array, like)
        changed = np.isnan(array)
    else:
        with np.errstate(all="ignore"):
            converted = array.astype(like.dtype)
        changed = np.isinf(converted) & np.isfinite(array) if like.dtype.kind in "fc" else converted != array
    if changed.any():
        position = np.argwhere(changed)[0]
        value = array[tuple(position)]
        position[:1] += first_row
        raise InputError(
            f"The input {name!r} is {like.dtype}, which cannot hold the value {value} at {format_shape(position)}."
        )
    return converted


def fits(shape: Shape, wanted: OpenShape) -> bool:
    return len(shape) == len(wanted) and all(want in (None, n) for n, want in zip(shape, wanted, strict=True))


def sequence_axis(wanted: OpenShape) -> int | None:
    """For an input with one value a step, such as [1,?,1], the axis that a vector lies along."""
    open_axes = [axis for axis, extent in enumerate(wanted) if extent is None]
    return open_axes[-1] if open_axes and set(wanted) <= {1, None} else None


def one_sample(shape: Shape, wanted: OpenShape, dim_correction: bool) -> Shape | None:
    """The shape under which an array is one sample of an input, if there is one."""
    if dim_correction and len(shape) == 1 and (axis := sequence_axis(wanted)) is not None:
        return tuple(shape[0] if position == axis else 1 for position in range(len(wanted)))
    if dim_correction:
        shape = (1,) * (len(wanted) - len(shape)) + correct_dimensions(shape, len(wanted))
    return shape if fits(shape, wanted) else None


def as_sequences(sequences: Array, like: Operand) -> Array | None:
    """[N, steps] or [N, steps, channels] as N samples, which may put the channels first, and have axes of 1."""
    axes = [axis for axis, extent in enumerate(like.open_shape) if extent != 1]
    if like.open_shape[:1] == (None,) and len(axes) >= sequences.ndim:  # An open batch holds one.
        axes = axes[1:]
    for arranged in sequences, sequences.swapaxes(1, -1):
        extents = dict(zip(axes, arranged.shape[1:], strict=False))
        shape = tuple(extents.get(axis, 1) for axis in range(like.rank))
        if math.prod(shape) == math.prod(arranged.shape[1:]) and fits(shape, like.open_shape):
            return arranged.reshape(len(arranged), *shape)
    return None


def misfit(name: str, shape: Shape, wanted: OpenShape) -> MisfitError:
    message = f"The input {name!r} has the shape {format_shape(wanted)}, but the array given is {format_shape(shape)}."
    if one_sample(shape, wanted, dim_correction=True) is not None:
        message += (
            " Dimension correction, which is off, would make it fit: "
            "leave out --no-dim-correction, or `dim_correction=False` in Python."
        )
    elif is_transposed(shape, wanted):
        message += " It would fit with its last two axes swapped; is it transposed?"
    return MisfitError(message, shape, name)


def is_transposed(shape: Shape, wanted: OpenShape) -> bool:
    return one_sample((*shape[:-2], *shape[:-3:-1]), wanted, dim_correction=True) is not None
