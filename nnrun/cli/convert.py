"""nnrun convert"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

import nnrun
from nnrun.cli import options
from nnrun.cli.interruptions import orderly_termination
from nnrun.cli.terminal import say
from nnrun.data.drafts import require_writable, whole_file
from nnrun.jobs.converting import conversion
from nnrun.jobs.datasets.dataset import DataSet, split_name
from nnrun.jobs.datasets.parts import only_sample
from nnrun.support.mending import TARGETS


@click.command()
@options.model_argument
@click.option("--target", required=True, type=click.Choice(TARGETS), help="Stock LiteRT, or TFLite Micro.")
@click.option("-o", "--output", required=True, type=options.FILE, metavar="FILE", help="The new model.")
@options.shape_option
@click.option("--unroll", is_flag=True, help="Leave no loop, for delegates and quantisers.")
@click.option("--signature", metavar="NAME", help="What --shape and -i are for, and tflm keeps.  [default: the first]")
@options.input_options
def convert(
    path: str,
    target: str,
    output: Path,
    shapes: Mapping[str, Sequence[int]],
    unroll: bool,
    signature: str | None,
    data: DataSet,
) -> None:
    """Mend a model so that a stock runtime runs it, and check the result on seeded inputs or on yours.

    Example: nnrun convert model.tflite --target tflm --shape x=1,64,3 -o mended.tflite
    """
    model = nnrun.load(path, "reference", signature=signature)
    if signature is None and model.signatures:
        model = model.with_signature(model.signatures[0])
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
    for line in *(made.changes or ["Nothing needed to change"]), *made.checks:
        say(f"{line}.")
    say(f"Wrote {output}, of {len(made.content):,} bytes.")
