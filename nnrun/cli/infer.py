"""nnrun infer"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import nnrun
from nnrun.cli.terminal import print_json, remark, say
from nnrun.data import files
from nnrun.graph import Array, format_shape

SHOWN_IN_FULL = 16


@click.command()
@click.argument("path", metavar="MODEL")
@click.option("-i", "--input", "inputs", multiple=True, metavar="[NAME=]FILE", help="A .npy or .npz file.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the outputs to a .npy or .npz file.")
@click.option("--json", "as_json", is_flag=True, help="Print every output value, as JSON.")
@click.option("--signature", help="The entry point, if the model has several.")
@click.option("--raw", is_flag=True, help="Give quantised outputs as their stored integers.")
@click.option("--backend", type=click.Choice(["native", "reference"]), default="native")
@click.option("--threads", type=click.IntRange(1), default=1)
@click.option("--dim-correction/--no-dim-correction", default=True, help="Add or drop leading 1s to fit.")
def infer(path: str, inputs: Sequence[str], output: Path | None, as_json: bool, **settings: Any) -> None:
    """Run a model. Without an input, run it on seeded random data, as a smoke test.

    Example: nnrun infer model.tflite -i sample.npy -o result.npz
    """
    model = nnrun.load(path, **settings)
    every_signature = not inputs and not output and model.signature is None and len(model.signatures) > 1
    if not inputs:
        remark("No input given; using seeded random data.")
    documents = []
    for entry in map(model.with_signature, model.signatures) if every_signature else [model]:
        results = entry.run(_read_inputs(entry, inputs) if inputs else entry.random_inputs())
        if output:
            files.write_arrays(output, results)
        if as_json:
            outputs = {name: _as_json(array) for name, array in results.items()}
            documents.append(
                {"model": path, "signature": entry.signature, "random_inputs": not inputs, "outputs": outputs}
            )
        else:
            _summarise(results, f"{entry.signature}/" if every_signature else "")
    if as_json:
        print_json(documents if every_signature else documents[0])


def _read_inputs(model: nnrun.Model, arguments: Sequence[str]) -> dict[str, Array]:
    names = [info.name for info in model.inputs]
    given: dict[str, Array] = {}
    for argument in arguments:
        name, _, file = (
            ("", "", argument) if Path(argument).exists() or "=" not in argument else argument.partition("=")
        )
        found = files.read_arrays(Path(file))
        if isinstance(found, dict) and len(found) == 1 and (name or len(names) == 1):
            (found,) = found.values()
        if not isinstance(found, dict):
            if not name and len(names) != 1:
                raise nnrun.InputError(
                    f"Say which input {file} is for, as -i NAME={file}. The model takes {', '.join(names)}."
                )
            found = {name or names[0]: found}
        elif name:
            if name not in found:
                raise nnrun.InputError(f"{file} has no array {name!r}. It has {', '.join(found)}.")
            found = {name: found[name]}
        if twice := given.keys() & found.keys():
            raise nnrun.InputError(f"The input {min(twice)!r} is given twice.")
        given |= found
    return given


def _as_json(array: Array) -> dict[str, Any]:
    values = array.astype(object)
    if array.dtype.kind == "f":  # JSON has no such numbers.
        for word, found in (
            ("NaN", np.isnan(array)),
            ("Infinity", array == math.inf),
            ("-Infinity", array == -math.inf),
        ):
            values[found] = word
    return {"dtype": array.dtype.name, "shape": array.shape, "values": values.tolist()}


def _summarise(results: Mapping[str, Array], prefix: str) -> None:
    for name, array in results.items():
        say(f"{prefix}{name}: {array.dtype}{format_shape(array.shape)}")
        flat = array.ravel()
        shown = " ".join(
            f"{value:.4g}" if array.dtype.kind == "f" else str(value) for value in flat[:SHOWN_IN_FULL].tolist()
        )
        say(f"  values  {shown}{' ...' if flat.size > SHOWN_IN_FULL else ''}")
        if bad := np.count_nonzero(~np.isfinite(flat)):
            say(f"  {bad} of {flat.size} values are NaN or infinite")
        elif flat.size > 1:
            mean = flat.mean(dtype=float)
            say(f"  min {flat.min():.4g}  mean {mean:.4g}  max {flat.max():.4g}  argmax {flat.argmax()}")
