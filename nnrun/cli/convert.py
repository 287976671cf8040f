"""nnrun convert"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

import nnrun
from nnrun.cli import options
from nnrun.cli.help import command, option
from nnrun.cli.interruptions import orderly_termination
from nnrun.cli.terminal import print_json, say
from nnrun.data.drafts import require_writable, whole_file
from nnrun.jobs.converting import conversion
from nnrun.jobs.datasets.dataset import DataSet, split_name
from nnrun.jobs.datasets.parts import only_sample
from nnrun.runtime.entry import given_or_first
from nnrun.support.mending import TARGETS


@command(short_help="Mend a model so that stock LiteRT or TFLite Micro runs it.")
@options.model_argument
@option("--target", required=True, type=click.Choice(TARGETS), help="Stock LiteRT, or TFLite Micro.")
@option("-o", "--output", required=True, type=options.FILE, metavar="FILE", help="The new model.")
@options.shape_option
@option("--unroll", is_flag=True, help="Leave no loop, for delegates and quantisers.")
@options.signature_option(default="the first")
@options.sample_options("Samples on which to check the result. May repeat.  [default: random data]")
@options.json_option
def convert(
    path: str,
    target: str,
    output: Path,
    shapes: Mapping[str, Sequence[int]],
    unroll: bool,
    signature: str | None,
    data: DataSet,
    as_json: bool,
) -> None:
    """Mend a model so that a stock runtime runs it, and check that it gives the same outputs.

    \b
    Example: nnrun convert old.tflite --target litert -o new.tflite
             nnrun convert old.tflite --target tflm --shape x=1,9 -o new.tflite
    """
    model = nnrun.load(path, "reference")
    model = model.with_signature(given_or_first(model.network, signature))
    sources = [path, *(os.path.join(os.path.dirname(path), name) for name in model.network.external)]
    sources += (split_name(argument, list(model.entry.inputs))[1] for argument in data.inputs)
    if output.exists() and any(os.path.exists(source) and output.samefile(source) for source in sources):
        raise nnrun.InputError(f"{output} is an input, and is never overwritten. Give -o another name.")
    require_writable(output)
    given = only_sample(model, data) if data.inputs else None
    with orderly_termination():
        made = conversion(path, target, shapes, unroll, signature, given)
        with whole_file(output) as file:
            file.write(made.content)
    if as_json:
        written = {"output": str(output), "file_bytes": len(made.content)}
        print_json({"model": path, "target": target, **written, "changes": made.changes, "trials": made.checks})
        return
    for line in *(made.changes or ["Nothing needed to change"]), *made.checks:
        say(f"{line}.")
    say(f"Wrote {output}, of {len(made.content):,} bytes.")
