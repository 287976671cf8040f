"""Whether nnrun runs each layer, and how."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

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
    scales: str | None  # "per-tensor", "per-channel" or "blockwise", if it is quantised.
    variant: str
    supported: bool
    backend: str | None  # "native", "opencl", "reference", or None for a refusal.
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
        return self.supported and self.passes_on_targets

    @property
    def passes_on_targets(self) -> bool:
        return not any(target.refused for target in self.targets.values())

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
