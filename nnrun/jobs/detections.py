"""A detector's boxes, where the model says which outputs hold them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.graph import Array, Operand
from nnrun.jobs.ranking import Ranking
from nnrun.runtime.model import Model, readable_metadata

_ROLES = "boxes", "classes", "scores", "count"
# The order of each layer's outputs.
_ROLES_BY_LAYER = {
    "TFLite_Detection_PostProcess": _ROLES,
    "FlexCombinedNonMaxSuppression": ("boxes", "scores", "classes", "count"),
}
_ROLE_BY_NAME = {
    **dict(zip(("location", "category", "score", "number of detections"), _ROLES, strict=True)),  # In metadata.
    **dict(zip(("detection_boxes", "detection_classes", "detection_scores", "num_detections"), _ROLES, strict=True)),
}


class Detections(NamedTuple):
    boxes: Array  # Top, left, bottom and right, as shares of the image.
    classes: Sequence[int]
    scores: Array
    labels: Sequence[str]
    threshold: float | None  # That the model declares.

    def name(self, position: int) -> str:
        index = self.classes[position]
        return self.labels[index] if 0 <= index < len(self.labels) else str(index)


def detections_in(model: Model, ranking: Ranking, outputs: Mapping[str, Array]) -> Detections | None:
    """Of one image."""
    metadata = readable_metadata(model)
    by_layer = _roles_by_layer(model)
    names = {}
    for name, like in model.entry.outputs.items():
        role = by_layer.get(like) or _ROLE_BY_NAME.get(metadata.of(like).name) or _ROLE_BY_NAME.get(name)
        if role and name in outputs:
            names[role] = name
    if not names.keys() >= set(_ROLES[:3]):
        return None
    boxes, classes, scores = (outputs[names[role]].ravel() for role in _ROLES[:3])
    if not len(boxes) == 4 * len(classes) == 4 * len(scores):
        return None
    count = int(np.nan_to_num(outputs[names["count"]]).max(initial=0)) if "count" in names else len(scores)
    labels = ranking.given_labels or ranking.packed_file(names["classes"], "value labels")[1]
    threshold = metadata.of(model.entry.outputs[names["scores"]]).threshold
    numbers = list(map(int, np.nan_to_num(classes[:count]).tolist()))
    return Detections(boxes.reshape(-1, 4)[:count], numbers, scores[:count], labels, threshold)


def _roles_by_layer(model: Model) -> dict[Operand, str]:
    roles: dict[Operand, str] = {}
    for layer in model.network.layers:
        roles |= zip(layer.outputs, _ROLES_BY_LAYER.get(layer.name, ()), strict=False)
        if layer.name in ("CAST", "QUANTIZE", "DEQUANTIZE", "RESHAPE") and layer.inputs[0] in roles:
            roles[layer.outputs[0]] = roles[layer.inputs[0]]
    return roles
