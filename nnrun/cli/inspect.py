"""nnrun inspect"""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from nnrun.cli import options
from nnrun.cli.terminal import print_json, say
from nnrun.graph import format_shape
from nnrun.support import overview


@click.command()
@options.model_argument
@options.json_option
def inspect(path: str, as_json: bool) -> None:
    """Show a model's inputs, outputs, metadata, state, size and operators.

    Example: nnrun inspect model.tflite
    """
    found = overview.inspect(path)
    if as_json:
        print_json(found)
        return
    say(f"{path}: {found['file_bytes']:,} bytes, {found['parameters']:,} parameters")
    for key, value in found["metadata"].items():
        say(f"  {key}: {' '.join(value.split())}")
    for signature in found["signatures"]:
        if signature["name"] is not None:
            say(f"signature {signature['name']}")
        for role in "input", "output":
            for tensor in signature[f"{role}s"]:
                say(f"  {role:7}{_describe(tensor)}")
                for line in _declared(tensor.get("metadata", {})):
                    say(f"{'':11}{line}")
    for tensor in found["state"]:
        say(f"  {'state':7}{_describe(tensor)}")
    say("operators " + ", ".join(f"{row['count']} {row['op']} v{row['version']}" for row in found["operators"]))
    for note in found["notes"]:
        say(note)


def _describe(tensor: Mapping[str, Any]) -> str:
    if "dtype" not in tensor:
        return f"{tensor['name']}: unassigned at first"
    text = f"{tensor['name']}: {tensor['dtype']}{format_shape(tensor['shape'])}"
    if quantization := tensor["quantization"]:
        scale, *others = quantization["scales"]
        text += ", per-channel" if others else f", scale {scale:.6g}, zero point {quantization['zero_points'][0]}"
    return text


def _declared(metadata: Mapping[str, Any]) -> Iterator[str]:
    for key, value in metadata.items():
        if key == "files":
            yield from (f"{x['role']}: {x['name']}" + f" ({x['locale']})" * bool(x["locale"]) for x in value)
        elif key == "calibration":
            yield f"calibration: {value['transformation']}, default score {value['default_score']:g}"
        elif key in ("mean", "deviation"):
            yield f"{key}: {', '.join(f'{number:g}' for number in value)}"
        else:
            yield f"{key.replace('_', ' ')}: {' '.join(str(value).split())}"
