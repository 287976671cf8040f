"""nnrun bench"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import click

from nnrun.cli import options
from nnrun.cli.terminal import print_json, print_table, say
from nnrun.data import ReadOptions


@click.command()
@options.model_argument
@options.input_options
@click.option(
    "--seconds", type=click.FloatRange(0), default=1.0, show_default=True, metavar="X", help="How long to run."
)
@click.option("--profile", is_flag=True, help="Also time each layer.")
@click.option("--against", type=click.Choice(["litert"]), help="Also time an installed LiteRT.")
@options.json_option
@options.load_options
def bench(
    path: str,
    inputs: Sequence[str],
    reading: ReadOptions,
    against: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Time a model on one sample, and say how much memory it takes.

    Example: nnrun bench model.tflite --against litert
    """
    from nnrun.jobs import bench as job

    result = job.bench(
        path, lambda model: options.read_inputs(model, inputs, reading), against_litert=bool(against), **settings
    )
    if as_json:
        print_json({"model": path, **dataclasses.asdict(result)})
        return
    say(f"load        {_duration(result.load_seconds)}, then {_duration(result.first_call_seconds)} for the first call")
    say("latency     " + "  ".join(f"{name} {_duration(seconds)}" for name, seconds in result.latency.items()))
    say(f"throughput  {result.calls_per_second:,.0f} calls a second, over {result.calls:,} calls")
    say(f"memory      arena {result.arena_bytes:,} bytes, weights {result.weight_bytes:,} bytes")
    if peer := result.litert:
        say(
            f"LiteRT      p50 {_duration(peer.seconds)} on its {peer.kernels} kernels: "
            f"nnrun is {peer.ratio:.2f} times as fast"
        )
    if result.profile:
        say()
        rows = [
            (f"{row.subgraph}.{row.index}", row.op, _duration(row.seconds), f"{row.share:.1%}")
            for row in result.profile
        ]
        print_table(("#", "operator", "time", "share"), rows)


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"
