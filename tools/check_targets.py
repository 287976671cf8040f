"""Holds the `litert` and `tflm` verdicts against the values that those runtimes really compute.

    python -m tools.check_targets [--target litert] [--operator ADD] [MODEL...]

Without models, it sweeps every operator in every type and form. nnrun's reference backend gives the right values.
Exits with 1 if a yes fails or is wrong, or a no is right. Needs ai-edge-litert and tflite-micro.
"""

import contextlib
import functools
import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import nnrun
from nnrun.cli.terminal import say
from nnrun.formats.tflite import OPERATORS
from nnrun.graph import Array
from tools import runtimes
from tools.builder import build
from tools.operator_forms import forms
from tools.runtimes import Calls

CALLS = 4
# As shares of an output's largest value. They part wrong values from another way of rounding.
FLOAT_TOLERANCE = 1e-3
ROUGH_TOLERANCE = 0.04
STEPS = 2
DEEP = 10  # Layers.


class Case(NamedTuple):
    label: str
    content: bytes
    calls: Calls
    expected: Calls | None  # None if nnrun refuses the model.


class Finding(NamedTuple):
    target: str
    label: str
    verdict: str
    problem: str  # Empty if the runtime's values are right.

    @property
    def is_false(self) -> bool:
        return self.verdict != "unknown" and (self.verdict == "no") != bool(self.problem)


def _draw(tensor: Mapping[str, Any], rng: np.random.Generator, attempt: int, call: int) -> Array:
    """Later attempts keep to values that more operators take: positive ones, and then those that are indices.

    The first call's quantised values lie close together, where rounding decides a comparison.
    """
    dtype = np.dtype(tensor["dtype"])
    shape = tensor["shape"]
    if dtype.kind in "fc":
        return np.asarray(rng.uniform(-8, 8, shape) * rng.choice([0.1, 1], shape), dtype)
    if len(tensor["quantization_parameters"]["scales"]) and dtype.itemsize <= 2:
        low = min(tensor["quantization"][1] + 8, np.iinfo(dtype).max) if attempt else np.iinfo(dtype).min
        high = np.iinfo(dtype).max
        low, high = (low, high) if call else (high - 8, high)
        return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)
    low, high = (0, 1) if dtype.kind == "b" else [(-9 * (dtype.kind == "i"), 9), (1, 4), (0, 1)][attempt]
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def _case(label: str, content: bytes, fixed: Sequence[Array | None] = ()) -> Case:
    for attempt in range(3):
        interpreter = nnrun.Interpreter(model_content=content, backend="reference")
        rng = np.random.default_rng(0)
        calls = [
            [_draw(tensor, rng, attempt, call) for tensor in interpreter.get_input_details()] for call in range(CALLS)
        ]
        for inputs in calls:
            for position, values in enumerate(fixed):
                inputs[position] = inputs[position] if values is None else values
        with contextlib.suppress(nnrun.NnrunError):
            return Case(label, content, calls, runtimes.with_interpreter(interpreter, calls))
    return Case(label, content, calls, None)


def operator_cases(operator: str) -> Iterator[Case]:
    """Those that nnrun runs, with the outputs' shapes stated as converters state them."""
    seen: set[bytes] = set()
    for label, graph, fixed in forms(operator):
        is_new = (content := build(graph)) not in seen
        seen.add(content)
        if is_new and nnrun.validate(content, commands=False).supported:
            case = _case(label, content, [fixed.get(tensor) for _, tensor in graph.inputs])
            if case.expected:
                for position, (_, tensor) in enumerate(graph.outputs):
                    shapes = {outputs[position].shape for outputs in case.expected}
                    tensor.shape = shapes.pop() if len(shapes) == 1 else (None,) * len(shapes.pop())
                yield case._replace(content=build(graph))


def _problem(case: Case, found: Calls | str) -> str:
    if isinstance(found, str):
        return found or "it fails"
    if case.expected is None:
        return ""
    network = nnrun.load(case.content).network
    computing = [layer for layer in network.layers if layer.name != "DEQUANTIZE"]  # Widening a value is exact.
    operands = [x for layer in computing for x in (*layer.inputs, *layer.outputs) if x]
    is_rough = any(x.quantization or x.dtype == np.float16 for x in operands)
    for position, like in enumerate(network.graphs[0].outputs):
        with np.errstate(invalid="ignore"):
            right, got = (
                np.concatenate([call[position].ravel() for call in side]).astype(complex) - like.zero_point
                for side in (case.expected, found)
            )
        if right.shape != got.shape:
            return f"output {position} has {got.size // CALLS} values, not {right.size // CALLS}"
        finite = np.isfinite(right)
        errors = np.abs(got[finite] - right[finite])
        right = np.abs(right[finite])
        allowed = right.max(initial=0) * (ROUGH_TOLERANCE if is_rough else FLOAT_TOLERANCE)
        allowed = max(allowed, STEPS) if like.is_quantized else allowed * (like.dtype.kind in "fc")
        # In a deep quantised network, a tie that rounds the other way moves a few outputs far.
        error = np.sqrt(np.square(errors).mean()) if is_rough and len(network.layers) > DEEP else errors.max(initial=0)
        if not error <= allowed:
            return f"output {position} is off by {error:.3g}, where {allowed:.3g} is allowed"
    return ""


def judge(case: Case, targets: Sequence[str]) -> list[Finding]:
    report = nnrun.validate(case.content, targets, commands=False)
    return [
        Finding(
            name,
            case.label,
            found.verdict.replace("corrected", "yes"),
            _problem(case, runtimes.run(name, case.content, case.calls)),
        )
        for name, found in report.targets.items()
    ]


def findings(subject: str | Path, targets: Sequence[str]) -> list[Finding]:
    """For a model file, or for every form of an operator."""
    cases = [_case(subject.name, subject.read_bytes())] if isinstance(subject, Path) else operator_cases(subject)
    return [finding for case in cases for finding in judge(case, targets)]


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--target", "targets", multiple=True, type=click.Choice(list(runtimes.RUNTIMES)), default=list(runtimes.RUNTIMES)
)
@click.option("--operator", "operators", multiple=True, type=click.Choice(sorted(OPERATORS)), metavar="NAME")
@click.option("--unknown", "shows_unknown", is_flag=True, help="Also list what happens where the verdict is unknown.")
def main(models: Sequence[Path], targets: Sequence[str], operators: Sequence[str], shows_unknown: bool) -> None:
    subjects: list[str | Path] = [*models, *operators] or [*sorted(OPERATORS)]
    with multiprocessing.Pool() as pool:
        found = [x for part in pool.imap(functools.partial(findings, targets=targets), subjects) for x in part]
    for target in targets:
        own = [finding for finding in found if finding.target == target]
        for finding in own:
            if finding.is_false or (shows_unknown and finding.verdict == "unknown"):
                say(target, finding.label, f"nnrun says {finding.verdict}", finding.problem or "it is right")
        counts = Counter("false" if finding.is_false else finding.verdict for finding in own)
        say(
            f"{target}: of {len(own)} verdicts, "
            + ", ".join(f"{counts[x]} {x}" for x in ("yes", "no", "unknown", "false"))
        )
    sys.exit(any(finding.is_false for finding in found))


if __name__ == "__main__":
    main()
