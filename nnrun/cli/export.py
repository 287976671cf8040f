"""nnrun export"""

import dataclasses
import textwrap
from pathlib import Path
from typing import Any

import click

import nnrun
from nnrun.backends.cpu.target import CPUS
from nnrun.cli import options
from nnrun.cli.help import command, option
from nnrun.cli.interruptions import orderly_termination
from nnrun.cli.terminal import print_json, remark, say

_CPU_LIST = "\b\nThe CPUs are:\n" + textwrap.fill(", ".join(CPUS), 76, break_on_hyphens=False)


@command(
    short_help="Write a model as a C library, for a board or a microcontroller.",
    epilog=_CPU_LIST,
)
@options.model_argument
@option("--cpu", default="host", metavar="CPU", help="The device's CPU, as listed below.  [default: host]")
@option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Where the files go.",
)
@option("--name", metavar="NAME", help="The prefix of the files and C names.  [default: the model's]")
@options.shape_option
@options.signature_option()
@options.json_option
def export(path: str, as_json: bool, **choices: Any) -> None:
    """Write a model as a C library: a header, a static library and an example.

    \b
    Example: nnrun export model.tflite --cpu cortex-m4 --name net -o out
    """
    with orderly_termination():
        made = nnrun.export(path, **choices)
    if not made.example:
        remark(f"{choices['folder'] / 'main.c'} is your own, so it is kept, and there is no example.")
    elif not made.example_checks_outputs:
        remark(f"The model fails on each input that was tried, so {made.example} will too. Put a real input in it.")
    if as_json:
        fields = {key: str(x) if isinstance(x, Path) else x for key, x in dataclasses.asdict(made).items()}
        print_json({"model": path, "cpu": choices["cpu"], **fields})
        return
    say("wrote  " + ", ".join(str(file) for file in (made.header, made.library, made.example) if file))
    say(f"flash  {made.flash_bytes:,} bytes, of which {made.weight_bytes:,} are weights")
    say(f"RAM    {made.context_bytes:,} bytes for each context, besides the inputs and outputs")
    say(f"stack  {made.stack_bytes:,} bytes")
