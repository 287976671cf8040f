"""nnrun inspect"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nnrun.cli import options
from nnrun.cli.help import command
from nnrun.cli.terminal import print_json, print_table, say
from nnrun.graph import format_shape
from nnrun.support import overview


@command(short_help="Show a model's inputs, outputs, metadata and costs.")
@options.model_argument
@options.shape_option
@options.signature_option(default="the first")
@options.json_option
def inspect(path: str, shapes: Mapping[str, Sequence[int]], signature: str | None, as_json: bool) -> None:
    """Show a model's inputs, outputs, metadata and state, and its multiply-adds, weights and memory by layer.

    \b
    Example: nnrun inspect model.tflite
    """
    found = overview.inspect(path, shapes, signature)
    if as_json:
        print_json(found)
        return
    say(f"{path}: {found['file_bytes']:,} bytes, {found['parameters']:,} parameters")
    for key, value in found["metadata"].items():
        say(f"  {key}: {' '.join(value.split())}")
    for entry in found["signatures"]:
        if entry["name"] is not None:
            say(f"signature {entry['name']}")
        for role in "input", "output":
            for tensor in entry[f"{role}s"]:
                say(f"  {role:7}{_describe(tensor)}")
                for line in _declared(tensor.get("metadata", {})):
                    say(f"{'':11}{line}")
    for tensor in found["state"]:
        say(f"  {'state':7}{_describe(tensor)}")
    say("operators " + ", ".join(f"{row['count']} {row['op']} v{row['version']}" for row in found["operators"]))
    for note in found["notes"]:
        say(note)
    if found["costs"]:
        _print_costs(found["costs"])


def _print_costs(costs: Mapping[str, Any]) -> None:
    def figures(row: Mapping[str, int]) -> list[str]:
        return [f"{row[key]:,}" if row[key] else "." for key in ("multiply_adds", "weight_bytes", "memory_bytes")]

    titles = "multiply-adds", "weight bytes", "tensor bytes"
    is_nested = len({row["subgraph"] for row in costs["layers"]}) > 1
    say()
    rows = [(f"{x['subgraph']}." * is_nested + str(x["index"]), x["op"], *figures(x)) for x in costs["layers"]]
    print_table(("#", "operator", *titles), rows, numbers=3)
    say()
    print_table(("operator", "layers", *titles), [(x["op"], x["layers"], *figures(x)) for x in costs["operators"]], 4)
    say()
    inputs = ", ".join(f"{name} {format_shape(shape)}" for name, shape in costs["shapes"].items())
    say(
        f"One call{f' on {inputs}' * bool(inputs)} takes {costs['multiply_adds']:,} multiply-adds, "
        f"{costs['weight_bytes']:,} bytes of weights, {costs['peak_bytes']:,} bytes of tensors at the peak "
        f"and {costs['state_bytes']:,} of state."
    )
    if not costs["is_complete"]:
        say("It may take more: data decides a shape or the length of a loop, or a layer is refused.")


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
