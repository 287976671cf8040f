"""nnrun export"""

import textwrap
from pathlib import Path
from typing import Any

import click

import nnrun
from nnrun.backends.cpu.target import CPUS
from nnrun.cli import options
from nnrun.cli.interruptions import orderly_termination
from nnrun.cli.terminal import remark, say

_CHOICES = textwrap.fill(", ".join(CPUS), 76, break_on_hyphens=False)


@click.command(epilog=f"\b\nThe CPUs are:\n{_CHOICES}")
@options.model_argument
@click.option("--cpu", default="host", metavar="CPU", help="The device's.  [default: host]")
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Where the files go.",
)
@click.option("--name", metavar="NAME", help="Of the files, and the start of every name in C.  [default: the model's]")
@options.shape_option
@options.signature_option
def export(path: str, **choices: Any) -> None:
    """Write a model as a C library: a header, a static library and an example.

    Example: nnrun export model.tflite --cpu cortex-m4 --name net -o out
    """
    with orderly_termination():
        made = nnrun.export(path, **choices)
    if not made.example:
        remark(f"{choices['folder'] / 'main.c'} is your own, so it is kept, and there is no example.")
    elif not made.example_checks_outputs:
        remark(f"The model fails on each input that was tried, so {made.example} will too. Put a real input in it.")
    say("wrote  " + ", ".join(str(file) for file in (made.header, made.library, made.example) if file))
    say(f"flash  {made.flash_bytes:,} bytes, of which {made.weight_bytes:,} are weights")
    say(f"RAM    {made.context_bytes:,} bytes for each context, besides the inputs and outputs")
    say(f"stack  {made.stack_bytes:,} bytes")
