"""The commands that get a refused model onto a device. Each is offered only once its rewriting has been tried."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from nnrun import formats
from nnrun.backends.cpu.target import Target
from nnrun.errors import NnrunError
from nnrun.graph import Network, Shape
from nnrun.runtime import entry
from nnrun.runtime.libraries import plan_library
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.support.mending import TARGETS, mend
from nnrun.support.survey import Survey
from nnrun.support.targets import catalogue
from nnrun.support.targets.engine import judge
from nnrun.support.targets.subject import subjects

LARGEST_TRIED = 64 << 20  # A larger file, or tensor, would keep the report waiting.
_CPUS = {"litert": "cortex-a53", "tflm": "cortex-m4"}


def commands_for(source: formats.ModelSource, network: Network, target: str) -> Iterator[str]:
    if len(network.content) > LARGEST_TRIED or network.custom_ops:
        return
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "model.tflite"
    file = f"./{path}" if path.startswith("-") else path
    stem = Path(path).stem.lstrip("-")
    with contextlib.suppress(Exception):  # Whatever stops a command, it is not offered, and the report stands.
        model = Model(network, Settings("reference"), entry.given_or_first(network, None))
        if _has_large_tensor(model):
            return
        example = dict(zip(model.entry.inputs, model.engine.analysis.example.shapes, strict=True))
        shapes = {name: example[name] for name, like in model.entry.inputs.items() if like.open_axes}
        if options := _conversion(network, target, shapes):
            yield shlex.join(["nnrun", "convert", file, *options, "-o", f"{stem}_{target.replace(':', '')}.tflite"])
        if target in _CPUS:
            plan_library(model, shapes, Target.named(_CPUS[target]))
            chosen = ["--signature", model.signature or ""] if len(network.signatures) > 1 else []
            yield shlex.join(
                ["nnrun", "export", file, "--cpu", _CPUS[target], *_given(shapes), *chosen, "-o", f"{stem}_c"]
            )


def _has_large_tensor(model: Model) -> bool:
    analysis = model.engine.analysis
    computed = analysis.specialise(analysis.example.shapes).resolved.values()
    return any(x.is_tensor and x.size * x.dtype.itemsize > LARGEST_TRIED for x in computed)


def _given(shapes: Mapping[str, Shape]) -> list[str]:
    return [f"--shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]


def _conversion(network: Network, target: str, shapes: Mapping[str, Shape]) -> list[str]:
    """The options that serve, if any do. A delegate runs inside LiteRT, and takes neither loops nor open axes."""
    is_delegate = target not in TARGETS
    runtime = "litert" if is_delegate else target
    shapes = {} if target == "litert" else shapes
    try:
        mended = mend(network, runtime, shapes, is_delegate, None)
    except NnrunError:
        return []
    if not mended.changes or (is_delegate and _has_refusals(formats.read(mended.content), target)):
        return []
    return ["--target", runtime, *_given(shapes), *["--unroll"] * is_delegate]


def _has_refusals(network: Network, target: str) -> bool:
    layers = subjects(network, Survey(network, Settings("reference")), dim_correction=True)
    return any(judge(catalogue.find(target, network.format), layer).verdict == "no" for layer in layers.values())
