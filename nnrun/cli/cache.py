"""nnrun cache"""

from collections.abc import Sequence
from typing import Any

import click

import nnrun
from nnrun.backends.cpu.loading import cache as kernels
from nnrun.cli import options
from nnrun.cli.help import Command
from nnrun.cli.terminal import print_json, say


@click.group(invoke_without_command=True, short_help="Show, warm or clear the cache of compiled kernels.")
@options.json_option
def cache(as_json: bool) -> None:
    """Show, warm or clear the cache of compiled kernels.

    Example: nnrun cache warm models/*.tflite
    """


@cache.result_callback()
def show(subcommand_as_json: bool | None, as_json: bool) -> None:
    sizes = [entry.stat().st_size for entry in kernels.entries()]
    if as_json or subcommand_as_json:
        print_json({"directory": str(kernels.directory()), "kernels": len(sizes), "bytes": sum(sizes)})
    else:
        say(f"{kernels.directory()}: {len(sizes)} kernels, {sum(sizes):,} bytes")


@cache.command(cls=Command, short_help="Compile what these models need.")
@options.models_argument
@options.backend_options
@options.threads_option
@options.json_option
def warm(paths: Sequence[str], as_json: bool, **settings: Any) -> bool:
    """Compile what these models need for their usual shapes, one sample or many."""
    kernels.require_writable()
    for path in paths:
        model = nnrun.load(path, **settings)
        for entry in map(model.with_signature, model.signatures) if len(model.signatures) > 1 else [model]:
            entry.warm()
    kernels.require_stored()
    return as_json


@cache.command()
@options.json_option
def clear(as_json: bool) -> bool:
    """Delete every compiled kernel."""
    kernels.require_writable()
    for entry in kernels.entries():
        entry.unlink(missing_ok=True)
    return as_json
