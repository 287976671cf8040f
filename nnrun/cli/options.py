"""The options that several commands share."""

import functools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from nnrun.backends.catalogue import BACKENDS, PRECISIONS
from nnrun.cli.help import Section, option
from nnrun.cli.terminal import remark
from nnrun.data.reading import HEADERLESS_FORMATS
from nnrun.errors import ClippingWarning
from nnrun.jobs.datasets.dataset import DataSet, column_names, split_name

Decorator = Callable[[Any], Any]
FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(1)
NOT_NEGATIVE = click.FloatRange(0)


class Amount(click.ParamType):  # type: ignore[type-arg]
    """A number, perhaps with a unit. The unit "" is that of a bare number."""

    def __init__(self, name: str, units: Mapping[str, float], example: str, most: float = float("inf")) -> None:
        self.name = name
        self._units = units
        self._example = example
        self._most = most

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> float:
        found = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?(\D*)", str(value).strip().lower())
        if found and found[2] in self._units:
            from decimal import Decimal  # So that 95% is exactly what 0.95 is.

            if (amount := float(Decimal(found[1]) * Decimal(str(self._units[found[2]])))) <= self._most:
                return amount
        self.fail(f"{value!r} is not a {self.name}, such as {self._example}.", parameter, context)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


model_argument = click.argument("path", metavar="MODEL", type=click.Path())
models_argument = click.argument("paths", metavar="MODEL...", nargs=-1, required=True, type=click.Path())
json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
_reading_option = functools.partial(option, section=Section.READING)
stream_option = functools.partial(option, section=Section.STREAMS)
output_option = functools.partial(option, section=Section.OUTPUT)
gate_option = functools.partial(option, section=Section.GATES)
_running_option = functools.partial(option, section=Section.RUNNING)

_reading_options = together(
    _reading_option("--columns", metavar="LIST", help="A table's features, by name or number: x,y,z or 2-4."),
    _reading_option(
        "--header/--no-header", default=None, help="Whether a table's first row is names, where it is unclear."
    ),
    _reading_option(
        "--pixel-range",
        type=(float, float),
        metavar="LOW HIGH",
        help="The values of black and white.  [default: the model's own, or 0 1]",
    ),
    _reading_option(
        "--sample-rate", type=COUNT, metavar="HZ", help="The rate that the model takes.  [default: the model's own]"
    ),
    _reading_option(
        "--input-format",
        type=click.Choice(list(HEADERLESS_FORMATS)),
        help="For data without a header: the input's own values, or 16-bit sound.",
    ),
)
_sequence_options = together(
    stream_option("--window", type=COUNT, metavar="ROWS", help="Cut a long recording into samples of this length."),
    stream_option("--hop", type=COUNT, metavar="ROWS", help="The distance between windows.  [default: their length]"),
    stream_option("--pad", is_flag=True, help="Fill a short recording, or the last window, with zeros."),
    stream_option(
        "--stream/--no-stream", default=None, help="Carry state from each sample to the next, or start each afresh."
    ),
    stream_option("--feed", multiple=True, metavar="OUT=IN", help="In a stream, an output that feeds an input."),
)
label_options = together(
    option("--labels", type=FILE, help="A class on each line.  [default: the model's own]"),
    output_option("--locale", metavar="CODE", help="The language of the model's own labels.  [default: the first]"),
)
backend_options = together(
    _running_option(
        "--backend",
        type=click.Choice(BACKENDS),
        default="native",
        metavar="NAME",
        help="native for the CPU, opencl for a GPU, or reference for NumPy.  [default: native]",
    ),
    _running_option("--device", metavar="NUMBER|NAME", help="Which OpenCL device.  [default: the first GPU]"),
    _running_option(
        "--precision",
        type=click.Choice(PRECISIONS),
        default="float32",
        metavar="TYPE",
        help="float32 or float16, for what OpenCL stores.  [default: float32]",
    ),
)
threads_option = _running_option(
    "--threads", type=COUNT, default=1, show_default=True, metavar="N", help="How many cores to use."
)
correction_option = _running_option(
    "--dim-correction/--no-dim-correction",
    default=True,
    help="Whether leading 1s may be added or dropped to make a shape fit.  [default: yes]",
)


def signature_option(section: Section = Section.MAIN, default: str = "") -> Decorator:
    fallback = f"  [default: {default}]" if default else ""
    return option(
        "--signature", metavar="NAME", section=section, help=f"The entry point, if the model has several.{fallback}"
    )


def plot_option(what: str) -> Decorator:
    return option("--plot", type=FILE, help=f"Draw {what}, as .png or .svg.")


def _input_option(purpose: str) -> Decorator:
    return option("-i", "--input", "inputs", multiple=True, type=click.Path(), metavar="[NAME=]FILE", help=purpose)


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


shape_option = option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parsed_shapes,
    metavar="INPUT=1,64,3",
    help="An input's sizes, where the model leaves them open. May repeat.",
)


def _gathering(options: Decorator, gather: Callable[[dict[str, Any]], None]) -> Decorator:
    """`gather` replaces the options' values, among the command's arguments, by one that holds them."""

    def apply(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def gathered(**arguments: Any) -> None:
            gather(arguments)
            command(**arguments)

        return options(gathered)

    return apply


def _gather_data(arguments: dict[str, Any]) -> None:
    if arguments.get("hop") and not arguments["window"]:
        raise click.UsageError("--hop goes with --window.")
    if (arguments.get("window") or arguments.get("pad")) and not arguments["inputs"]:
        raise click.UsageError("--window and --pad need a recording, given with -i.")
    if arguments.get("feed") and not arguments["stream"]:
        raise click.UsageError("--feed goes with --stream.")
    if not arguments["inputs"]:
        warnings.simplefilter("ignore", ClippingWarning)  # That random values are clipped says nothing.
    names = "inputs", "header", "pixel_range", "sample_rate", "input_format", "window", "hop", "pad"
    fields = {name: arguments.pop(name) for name in names if name in arguments}
    arguments["data"] = DataSet(**fields, columns=column_names(arguments.pop("columns") or ()), remark=remark)


def _gather_settings(arguments: dict[str, Any]) -> None:
    names = "signature", "backend", "device", "precision", "threads", "dim_correction"
    arguments["settings"] = {name: arguments.pop(name) for name in names}


def sample_options(purpose: str) -> Decorator:
    """The command gets `data`."""
    return _gathering(together(_input_option(purpose), _reading_options), _gather_data)


# The command gets `data`, `stream` and `feed`.
data_options = _gathering(
    together(
        _input_option("An array, table, text, WAV or image; a folder or pattern of them; - for stdin. May repeat."),
        _reading_options,
        _sequence_options,
    ),
    _gather_data,
)
# The command gets `settings`, for `nnrun.load`.
load_options = _gathering(
    together(signature_option(Section.RUNNING), backend_options, threads_option, correction_option), _gather_settings
)


def format_options(*forms: str, default: str = "table") -> Decorator:
    """The command gets `form`, which is None unless the user has chosen."""

    def gather(arguments: dict[str, Any]) -> None:
        if arguments.pop("as_json"):
            if arguments["form"] not in (None, "json"):
                raise click.UsageError(f"Choose either --json or --format {arguments['form']}.")
            arguments["form"] = "json"

    choices = f"Print {', '.join(forms[:-1])} or {forms[-1]}.  [default: {default}]"
    format_option = option("--format", "form", type=click.Choice(forms), metavar="NAME", help=choices)
    return _gathering(together(format_option, json_option), gather)


def parsed_feed(pairs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    feed = dict(split_name(pair, outputs) for pair in pairs)
    if "" in feed or len(feed) < len(pairs):
        raise click.UsageError("--feed takes OUTPUT=INPUT, and each output once.")
    return feed
