"""The options that several commands share, and reading the inputs that they name."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import nnrun
from nnrun import data
from nnrun.backends.catalogue import BACKENDS, PRECISIONS
from nnrun.cli.terminal import remark
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import ABSENT, Array, Operand
from nnrun.runtime.binding import starts_with_text
from nnrun.runtime.model import readable_metadata

Decorator = Callable[[Any], Any]
FILE = click.Path(dir_okay=False, path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


model_argument = click.argument("path", metavar="MODEL", type=click.Path())
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_input_options = together(
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        type=click.Path(),
        metavar="[NAME=]FILE",
        help="An array, table, text, recording or image; - is stdin. May repeat.",
    ),
    click.option("--columns", metavar="LIST", help="A table's features, by name or number: x,y,z or 2-4."),
    click.option(
        "--header/--no-header", default=None, help="Whether a table's first row is names, where it is unclear."
    ),
    click.option(
        "--pixel-range",
        type=(float, float),
        metavar="LOW HIGH",
        help="For black and white.  [default: the model's own]",
    ),
    click.option(
        "--sample-rate", type=click.IntRange(1), metavar="HZ", help="What the model takes.  [default: the model's own]"
    ),
)
backend_options = together(
    click.option(
        "--backend",
        type=click.Choice(BACKENDS),
        default="native",
        help="Kernels on the CPU, a GPU through OpenCL, or NumPy.",
    ),
    click.option("--device", metavar="NUMBER|NAME", help="For OpenCL.  [default: the first GPU]"),
    click.option(
        "--precision", type=click.Choice(PRECISIONS), default="float32", help="For OpenCL: how floats are stored."
    ),
)
signature_option = click.option("--signature", metavar="NAME", help="The entry point, if the model has several.")
load_options = together(
    signature_option,
    backend_options,
    click.option("--threads", type=click.IntRange(1), default=1, metavar="N", help="How many cores to use."),
    click.option("--dim-correction/--no-dim-correction", default=True, help="Add or drop leading 1s to fit."),
)


def _parsed_shapes(_context: click.Context, _option: object, arguments: Sequence[str]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for argument in arguments:
        found = re.fullmatch(r"(.+)=((?: *\d{1,18} *,)* *\d{1,18} *)", argument, re.DOTALL)
        if not found:
            raise click.BadParameter(f"{argument!r} is not an input's name and its sizes, such as x=1,64,3.")
        if found[1] in shapes:
            raise click.BadParameter(f"The input {found[1]!r} is given twice.")
        shapes[found[1]] = tuple(map(int, found[2].split(",")))
    return shapes


shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parsed_shapes,
    metavar="INPUT=1,64,3",
    help="The sizes of an input that has open axes. May repeat.",
)


def input_options(command: Callable[..., None]) -> Any:
    """The command gets `inputs`, and the other options together as `reading`."""

    @functools.wraps(command)
    def gathering(
        columns: str | None, header: bool | None, pixel_range: Any, sample_rate: int | None, **rest: Any
    ) -> None:
        picked = tuple(map(str.strip, columns.split(","))) if columns else ()
        command(
            reading=data.ReadOptions(picked, pixel_range, header=header, sample_rate=sample_rate, remark=remark), **rest
        )

    return _input_options(gathering)


def split_name(argument: str, names: Sequence[str]) -> tuple[str, str]:
    """NAME=FILE, or FILE alone. Names and files may both contain "="."""
    for name in sorted(names, key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return name, argument[len(name) + 1 :]
    name, _, file = argument.partition("=")
    if file and not Path(argument).exists() and "/" not in name:
        raise nnrun.InputError(f"The model has no {name!r}. The choices are {', '.join(map(repr, names))}.")
    return "", argument


def _read(model: nnrun.Model, file: str, like: Operand, options: data.ReadOptions) -> Array | dict[str, Array]:
    @functools.cache
    def declared() -> TensorMetadata:
        return (readable_metadata(model, remark) if options.sample_rate else model.metadata).of(like)

    if data.format_by_suffix(file) in ("audio", "delimited"):
        stated = readable_metadata(model, str).of(like)
        if any(stated.mean) or set(stated.deviation) - {1}:
            remark(f"The model declares a mean and a deviation, and {file} is taken as already normalised by them.")
    options = dataclasses.replace(
        options, declared=declared, quantized_as=model.engine.analysis.quantized_inside.get(like)
    )
    return data.read_input(file, like, options)


def read_for_twin(
    model: nnrun.Model, twin: nnrun.Model, arguments: Sequence[str], options: data.ReadOptions
) -> dict[str, Array]:
    """The images and recordings that a twin declares it takes otherwise, by the names of the model's inputs."""
    likes = model.entry.inputs
    twins = twin.entry.inputs
    found = {}
    for name, file in (split_name(argument, list(likes)) for argument in arguments):
        name = name or next(iter(likes))
        like = next(iter(twins.values())) if len(twins) == 1 else twins.get(name)
        if like and data.format_by_suffix(file) in ("audio", "image"):
            ours, theirs = (
                readable_metadata(m, str).of(x).preparation for m, x in ((model, likes[name]), (twin, like))
            )
            if any(theirs) and theirs != ours:
                found[name] = np.asarray(_read(twin, file, like, options))
    return found


def read_inputs(model: nnrun.Model, arguments: Sequence[str], options: data.ReadOptions) -> Mapping[str, Array]:
    if not arguments:
        remark("No input given; using seeded random data.")
        warnings.simplefilter("ignore", nnrun.ClippingWarning)  # That random values are clipped says nothing.
        return model.random_inputs()
    likes = model.entry.inputs
    given = dict[str, Array]()
    for argument in arguments:
        name, file = split_name(argument, list(likes))
        name = name or (next(iter(likes)) if len(likes) == 1 else "")
        like = likes.get(name, ABSENT)
        wanted = (name,) if name else tuple(likes)
        may_be_text = len(arguments) == 1 and model.takes_tokens
        texts = tuple(name for name in wanted if likes[name].is_text or may_be_text)
        asked = dataclasses.replace(options, names=wanted, text_names=texts, may_be_text=may_be_text)
        found = _read(model, file, like, asked)
        arrays = list(found.values()) if isinstance(found, dict) else [found]
        if may_be_text and len(arrays) == 1 and starts_with_text(arrays[0]):
            return model.tokenise(arrays[0])
        if not isinstance(found, dict):
            if not name:
                raise nnrun.InputError(
                    f"Say which input {file} is for, as -i NAME={file}. The model takes {', '.join(likes)}."
                )
            found = {name: found}
        elif name:
            if name not in found and len(found) != 1:
                raise nnrun.InputError(f"{file} has no array {name!r}. It has {', '.join(found) or 'none'}.")
            found = {name: found.get(name, next(iter(found.values())))}
        if twice := given.keys() & found.keys():
            raise nnrun.InputError(f"The input {min(twice)!r} is given twice.")
        given |= found
    return given
