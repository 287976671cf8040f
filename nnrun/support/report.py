"""Whether nnrun runs each layer, and how. The report takes the decisions that running would, but compiles nothing."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nnrun import formats
from nnrun.errors import UnsupportedError
from nnrun.graph import Layer, Network, Operand, Operation
from nnrun.runtime import entry
from nnrun.runtime.engine import Engine, Settings
from nnrun.support import precision, recurrence
from nnrun.support.verdicts import LayerVerdict, TargetReport


@dataclass(frozen=True)
class LayerReport:
    subgraph: int
    index: int
    op: str
    version: int
    inputs: tuple[str, ...]  # Such as "float32[1,28]", or "-" for one that is left out.
    outputs: tuple[str, ...]
    precision: str  # "float", "hybrid", "int8", "uint8" or "16x8"; else the plain type, or empty.
    scales: str | None  # "per-tensor" or "per-channel", if it is quantised.
    variant: str
    supported: bool
    backend: str | None  # "native", "reference", or None for a refusal.
    reason: str | None
    targets: Mapping[str, LayerVerdict] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Report:
    model: str
    supported: bool  # By nnrun, whatever the targets say.
    layers: tuple[LayerReport, ...]
    notes: tuple[str, ...]  # In plain words: the form of the recurrent layers, and any hidden state.
    targets: Mapping[str, TargetReport] = field(default_factory=dict, hash=False)

    @property
    def passes(self) -> bool:
        """Whether neither nnrun nor any target refuses a layer."""
        return self.supported and not any(target.refused for target in self.targets.values())

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class Survey:
    """What planning every entry point finds, at its stored shapes or at others that run."""

    def __init__(self, network: Network, dim_correction: bool = True) -> None:
        self.refusals: dict[Layer, str] = {}
        self.misfits: set[Layer] = set()  # Refused only at the lengths that were tried.
        self.objections: list[str] = []  # To the model as a whole.
        self.fallbacks: dict[Layer, str] = {}
        self.resolved: dict[Operand, Operand] = {}
        self.visited: dict[Layer, list[Operation]] = {}
        for signature in entry.entry_points(network).values():
            try:
                self._plan(Engine(network, entry.graph_of(network, signature), Settings(dim_correction=dim_correction)))
            except UnsupportedError as error:  # It is past a limit.
                self.objections.append(str(error))

    def _plan(self, engine: Engine) -> None:
        graph, specialiser = engine.specialise(engine.example.shapes)
        self.refusals |= specialiser.refusals
        self.misfits |= engine.example.misfits
        self.resolved |= specialiser.resolved
        for node in specialiser.visited:
            self.visited.setdefault(node.layer, []).append(node)
        for tensor in engine.unusable_ends():
            reason = f"model's input or output {tensor.name!r} is not a tensor of numbers"
            self.objections.append(f"The {reason}.")
            for layer in engine.network.layers:
                if tensor in (*layer.inputs, *layer.outputs):
                    self.refusals.setdefault(layer, f"the {reason}")
        self.fallbacks |= engine.lower(graph).fallbacks

    def operand(self, tensor: Operand) -> Operand:
        return self.resolved.get(tensor, tensor)

    def report(self, layer: Layer) -> LayerReport:
        backend, reason = ("reference", self.fallbacks[layer]) if layer in self.fallbacks else ("native", None)
        if layer not in self.visited and not self.objections:
            reason = "it never runs"
        reason = self.refusals.get(layer, reason)
        if layer in self.misfits:
            reason = f"it needs other lengths on the open axes: at the stored ones, {reason}"
        supported = layer not in self.refusals or layer in self.misfits
        variants = (node.operator.variant(node) for node in self.visited.get(layer, ()) if layer not in self.refusals)
        return LayerReport(
            layer.subgraph,
            layer.index,
            layer.name,
            layer.version,
            tuple(str(self.operand(tensor)) for tensor in layer.inputs),
            tuple(str(self.operand(tensor)) for tensor in layer.outputs),
            precision.label(layer),
            precision.scales(layer),
            next(filter(None, variants), ""),
            supported,
            backend if supported else None,
            reason,
        )


def validate(source: formats.Source, targets: Iterable[str] = (), dim_correction: bool = True) -> Report:
    """Report on every layer of a model, given as a path or as bytes, for nnrun and for targets such as "nnapi:29"."""
    names = [targets] if isinstance(targets, str) else list(targets)
    network = formats.read(source)
    survey = Survey(network, dim_correction)
    layers = tuple(map(survey.report, network.layers))
    notes = recurrence.describe(network, [layer for layer in network.layers if layer in survey.visited])
    notes += tuple(dict.fromkeys(survey.objections))
    if survey.misfits:
        notes += ("No length was found at which it runs, so later layers are checked without their shapes.",)
    supported = not survey.objections and all(layer.supported for layer in layers)
    report = Report(formats.describe(source), supported, layers, notes)
    if not names:
        return report
    from nnrun.support.targets import with_targets  # Most calls do without the rule tables.

    return with_targets(report, names, network, survey, dim_correction)
