"""nnrun bench"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nnrun
from nnrun.cli import options
from nnrun.cli.help import command, option
from nnrun.cli.pictures import picture_file
from nnrun.cli.terminal import conclude, print_json, print_table, say
from nnrun.graph import format_shape
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.text import duration

if TYPE_CHECKING:
    from nnrun.jobs.bench import Benchmark

LAYERS_SHOWN = 30
TIME = options.Amount("time", {"": 1e-3, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}, "5ms or 200us")
_SIZES = {prefix + unit: 1024**power for power, prefix in enumerate("kmg", 1) for unit in ("", "b", "ib")}
SIZE = options.Amount("size", {"": 1, "b": 1, **_SIZES}, "256KiB or 2MiB")


@command(short_help="Time a model, and say how much memory it takes.")
@options.model_argument
@options.sample_options("The sample to time. May repeat.  [default: random data]")
@options.shape_option
@option("--seconds", type=options.NOT_NEGATIVE, default=1.0, show_default=True, metavar="X", help="How long to run.")
@option("--profile", is_flag=True, help="Also time each layer.")
@option("--against", type=click.Choice(["litert"]), metavar="litert", help="Also time an installed LiteRT.")
@options.gate_option("--max-latency", type=TIME, help="Exit 1 if the median is longer: 5ms, 200us.  [unit: ms]")
@options.gate_option(
    "--max-memory", type=SIZE, help="Exit 1 if nnrun's arena, weights and state take more: 256KiB, 2MiB."
)
@options.plot_option("the profile")
@options.format_options("table", "json", "junit")
@options.load_options
def bench(
    path: str,
    data: DataSet,
    shapes: Mapping[str, Sequence[int]],
    seconds: float,
    profile: bool,
    against: str | None,
    max_latency: float | None,
    max_memory: float | None,
    plot: Path | None,
    form: str | None,
    settings: Mapping[str, Any],
) -> None:
    """Time a model on one sample, and say how much memory it takes.

    \b
    Example: nnrun bench model.tflite --against litert --max-latency 5ms
    """
    if form == "junit" and max_latency is None and max_memory is None:
        raise click.UsageError("--format junit goes with --max-latency or --max-memory.")
    draw = picture_file(plot, data, [path])
    found = nnrun.bench(path, data, seconds, profile or bool(plot), bool(against), shapes, **settings)
    checks = found.checks(max_latency, max_memory)
    if form == "json":
        print_json({"model": path, **dataclasses.asdict(found), "checks": [check._asdict() for check in checks]})
    elif form != "junit":
        _print(found, settings["backend"])
    draw(found, path)
    conclude("bench", path, checks, form)


def _print(found: "Benchmark", backend: str) -> None:
    say("inputs      " + "  ".join(f"{name} {format_shape(shape)}" for name, shape in found.shapes.items()))
    say(f"load        {duration(found.load_seconds)}, then {duration(found.first_call_seconds)} for the first call")
    say("latency     " + "  ".join(f"{name} {duration(seconds)}" for name, seconds in found.latency.items()))
    say(f"throughput  {found.calls_per_second:,.0f} calls a second, over {found.calls:,} calls")
    say(
        f"memory      arena {found.arena_bytes:,} bytes, weights {found.weight_bytes:,} bytes, "
        f"state {found.state_bytes:,} bytes"
    )
    say(f"{'':12}That is nnrun's, on its {backend} backend and without Python. For a microcontroller's,")
    say(f"{'':12}see `nnrun validate --target tflm` or `nnrun export`.")
    if peer := found.litert:
        say(
            f"LiteRT      p50 {duration(peer.seconds)} on its {peer.kernels} kernels: "
            f"nnrun is {peer.ratio:.2f} times as fast"
        )
    if found.profile and found.operators:
        say()
        totals = [(row.op, row.layers, duration(row.seconds), f"{row.share:.1%}") for row in found.operators]
        print_table(("operator", "layers", "time", "share"), totals)
        say()
        shown = found.profile[:LAYERS_SHOWN]
        rows = [(f"{row.subgraph}.{row.index}", row.op, duration(row.seconds), f"{row.share:.1%}") for row in shown]
        print_table(("#", "operator", "time", "share"), rows)
        if rest := found.profile[LAYERS_SHOWN:]:
            say(f"The other {len(rest):,} layers take {sum(row.share for row in rest):.1%}. --json gives them all.")
