"""The shapes that a user gives for a model's open axes."""

import numbers
from collections.abc import Mapping, Sequence

from nnrun.errors import InputError
from nnrun.graph import Shape, format_shape
from nnrun.runtime import binding
from nnrun.runtime.model import Model


def fixed_shapes(model: Model, shapes: Mapping[str, Sequence[int]]) -> tuple[Shape, ...]:
    likes = model.entry.inputs
    for name in shapes:
        if name not in likes:
            raise InputError(f"The model has no input {name!r}. It takes {', '.join(map(repr, likes)) or 'none'}.")
    return tuple(_shape(model, name, shapes.get(name)) for name in likes)


def _shape(model: Model, name: str, given: Sequence[int] | None) -> Shape:
    like = model.entry.inputs[name]
    declared = like.open_shape
    option = f"--shape {name}={','.join('N' if extent is None else str(extent) for extent in declared)}"
    if given is None:
        if like.open_axes:
            fitting = model.engine.analysis.example.shapes[list(model.entry.inputs).index(name)]
            raise InputError(
                f"The input {name!r} is {format_shape(declared)}, but its sizes must be fixed. "
                f"Give {option} with a number for each N, as in {format_shape(fitting)}, or `shapes` in Python."
            )
        return like.shape
    if not isinstance(given, Sequence) or not all(isinstance(n, numbers.Integral) and n >= 0 for n in given):
        raise InputError(f"The shape of {name!r} is a list of sizes, not {given!r}.")
    shape = tuple(map(int, given))
    if not binding.fits(shape, declared):
        raise InputError(f"The input {name!r} is {format_shape(declared)}, not {format_shape(shape)}. Give {option}.")
    return shape
