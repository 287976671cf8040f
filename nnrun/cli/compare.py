"""nnrun compare"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nnrun
from nnrun.cli import options
from nnrun.cli.help import command, option
from nnrun.cli.pictures import picture_file
from nnrun.cli.terminal import conclude, print_json, print_table, progress_bar, say
from nnrun.jobs import gates
from nnrun.jobs.datasets.dataset import DataSet

if TYPE_CHECKING:
    from nnrun.jobs.comparison import Comparison


@command(short_help="Find the layer where two models or runtimes part.")
@options.model_argument
@options.data_options
@option(
    "--against",
    default="reference",
    show_default=True,
    type=click.Path(),
    metavar="TWIN|RUNTIME",
    help="What to take as right: a twin, such as the float model; reference, which is NumPy; or an installed litert "
    "or tflm.",
)
@options.gate_option("--limit", type=options.NOT_NEGATIVE, metavar="X", help="Exit 1 if an output's error is larger.")
@options.plot_option("the error by layer")
@options.format_options("table", "json", "junit")
@options.load_options
def compare(
    path: str,
    against: str,
    data: DataSet,
    stream: bool | None,
    feed: Sequence[str],
    limit: float | None,
    plot: Path | None,
    form: str | None,
    settings: Mapping[str, Any],
) -> None:
    """Compare a model with a twin or another runtime, layer by layer, on a sample, a data set or a stream.

    \b
    Example: nnrun compare int8.tflite --against float.tflite -i samples.npy
    """
    if form == "junit" and limit is None:
        raise click.UsageError("--format junit goes with --limit.")
    model = nnrun.load(path, **settings)
    is_twin = against not in ("reference", "litert", "tflm")
    baseline = nnrun.load(against, **{**settings, "precision": "float32"}) if is_twin else against
    draw = picture_file(plot, data, [path, against])
    with progress_bar() as advance:
        pairs = options.parsed_feed(feed, list(model.entry.outputs))
        found = nnrun.compare(model, data, baseline, stream=stream, feed=pairs, progress=advance)
    checks = []
    if limit is not None:
        checks.append(gates.at_most("error at the outputs", found.output_error, limit, "{:.3g}".format))
    if form == "json":
        print_json(
            {"model": path, "against": against, **dataclasses.asdict(found), "checks": [x._asdict() for x in checks]}
        )
    elif form != "junit":
        _print(found)
    draw(found, path)
    conclude("compare", path, checks, form)


def _print(found: "Comparison") -> None:
    rows = []
    for row in found.layers:
        marks = {"first grows here": found.first_growth, "errs most by itself": found.worst_layer}
        mark = ", ".join(words for words, index in marks.items() if index == row.index)
        own = "-" if row.own_error is None else f"{row.own_error:.2e}"
        rows.append((row.index, row.op, own, f"{row.error:.2e}", f"{row.largest:.2e}", mark and f"<- {mark}"))
    print_table(("#", "operator", "own error", "accumulated", "largest difference", ""), rows)
    if found.kernels:
        say(f"LiteRT ran its built-in kernels, without XNNPACK ({found.kernels}).")
    if found.first_growth is None:
        say(f"No layer differs by more than rounding; at the outputs it is {found.output_error:.2e}.")
    else:
        say(f"The error first grows at layer {found.first_growth}; at the outputs it is {found.output_error:.2e}.")
    if found.worst_sample is not None:
        say(f"The worst of {found.samples:,} samples, {found.worst_sample}, has {found.worst_sample_error:.2e}.")
    if found.deny_list:
        say(f"For the quantiser's deny list: {json.dumps(found.deny_list, ensure_ascii=False)}")
