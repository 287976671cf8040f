"""Compares the `litert` and `tflm` verdicts with really loading each model in those runtimes.

    python tools/check_targets.py FOLDER [--target litert] [--target tflm]

Exits with 1 if a verdict is unknown or differs from the runtime's. A refusal of a model that loads stands only if
the runtime then computes other outputs than LiteRT does. Needs ai-edge-litert and tflite-micro.
"""

import importlib.util
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

import nnrun
from nnrun.cli.terminal import say
from nnrun.graph import Array

PATIENCE_SECONDS = 120
WRONG_BY = 0.01  # Far beyond float32 rounding.
PACKAGES = {"litert": "ai_edge_litert", "tflm": "tflite_micro"}
# Both runtimes put off some checks until the first call, and LiteRT looks for Flex operators only then.
# Inputs of 1 are valid as indices, too.
PROGRAMS = {
    "litert": """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1], num_threads=1)
model.allocate_tensors()
for tensor in model.get_input_details():
    model.set_tensor(tensor["index"], numpy.ones(tensor["shape"], tensor["dtype"]))
model.invoke()
numpy.savez(sys.argv[2], *(model.get_tensor(tensor["index"]) for tensor in model.get_output_details()))
""",
    "tflm": """
import pathlib, sys, numpy, tflite
from tflite_micro.python.tflite_micro.runtime import Interpreter
graph = tflite.Model.GetRootAs(pathlib.Path(sys.argv[1]).read_bytes()).Subgraphs(0)
model = Interpreter.from_file(sys.argv[1], arena_size=256 << 20)
for index in range(graph.InputsLength()):
    tensor = model.get_input_details(index)
    model.set_input(numpy.ones(tensor["shape"], tensor["dtype"]), index)
model.invoke()
numpy.savez(sys.argv[2], *map(model.get_output, range(graph.OutputsLength())))
""",
}


def run(target: str, model: Path) -> list[Array] | str:
    """The outputs of one call, or why there are none. A child process contains the runtime's crashes."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "outputs.npz")
        command = [sys.executable, "-c", PROGRAMS[target], str(model), str(outputs)]
        try:
            child = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            return f"no answer in {PATIENCE_SECONDS} s"
        if not child.returncode:
            with np.load(outputs) as arrays:
                return list(arrays.values())
    messages = [line for line in child.stderr.splitlines() if line and not line.startswith((" ", "Traceback", "INFO"))]
    return f"exit {child.returncode}: {' '.join(messages)}"[:400]


def differs_from_litert(outputs: Sequence[Array], model: Path) -> bool:
    expected = run("litert", model)
    return not isinstance(expected, str) and not all(
        x.size == y.size and np.allclose(x.ravel(), y.ravel(), rtol=0, atol=WRONG_BY)
        for x, y in zip(outputs, expected, strict=True)
    )


def compare(target: str, models: Sequence[Path]) -> bool:
    """Print each exception and the counts, and return whether every verdict stands."""
    counts = Counter[str]()
    for model in models:
        verdict, result = nnrun.validate(model, [target]).targets[target].verdict, run(target, model)
        if verdict == ("no" if isinstance(result, str) else "yes"):
            counts[verdict] += 1
        elif verdict == "no" and not isinstance(result, str) and differs_from_litert(result, model):
            counts["wrong outputs"] += 1
            say(target, model.name, "rightly refused", "it loads, but its outputs are wrong")
        else:
            counts["differ"] += 1
            say(target, model.name, f"nnrun says {verdict}", result if isinstance(result, str) else "it runs")
    say(
        f"{target}: of {len(models)} verdicts, {counts['yes'] + counts['no']} agree with loading "
        f"({counts['yes']} yes, {counts['no']} no), {counts['wrong outputs']} refuse a model that loads but computes "
        f"wrong outputs, and {counts['differ']} differ."
    )
    return not counts["differ"]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--target", "targets", multiple=True, type=click.Choice(list(PROGRAMS)), default=list(PROGRAMS))
def main(folder: Path, targets: Sequence[str]) -> None:
    models = sorted(folder.glob("*.tflite"))
    if not models:
        raise click.UsageError(f"{folder} has no .tflite file.")
    # A missing runtime would look like one that refuses every model.
    if missing := [PACKAGES[target] for target in targets if not importlib.util.find_spec(PACKAGES[target])]:
        raise click.UsageError(f"Install {' and '.join(missing)} first.")
    agreements = [compare(target, models) for target in targets]
    sys.exit(0 if all(agreements) else 1)


if __name__ == "__main__":
    main()
