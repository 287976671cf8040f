"""The highest scores of a classifier's outputs, by label."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnrun import data
from nnrun.errors import InputError
from nnrun.graph import Array, Network


class Ranked(NamedTuple):
    label: str  # The class's number, where there are no labels.
    score: float


class Ranking:
    """Labels come from a file, or else from the model's metadata. They name any output of their length."""

    def __init__(self, network: Network, count: int, labels: Path | None = None) -> None:
        self._count, self._file = count, labels
        self._label_sets = [data.read_labels(labels)] if labels else list(data.packed_labels(network.content).values())

    def rank(self, outputs: Mapping[str, Array]) -> dict[str, list[list[Ranked]]]:
        """For each output, the best classes of each row along its last axis."""
        rows = {name: np.atleast_1d(array) for name, array in outputs.items() if array.size}
        widths = sorted({array.shape[-1] for array in rows.values()})
        if self._file and len(self._label_sets[0]) not in widths:
            raise InputError(
                f"{self._file} has {len(self._label_sets[0])} labels, "
                f"but the model has {' or '.join(map(str, widths))} classes."
            )
        return {name: self._best(array.reshape(-1, array.shape[-1]).astype(float)) for name, array in rows.items()}

    def _best(self, scores: Array) -> list[list[Ranked]]:
        width = scores.shape[1]
        labels: Sequence[object] = next((labels for labels in self._label_sets if len(labels) == width), range(width))
        # NaN comes first, so that a broken row does not pass for a confident one.
        order = np.argsort(np.where(np.isnan(scores), -np.inf, -scores), kind="stable")[:, : self._count]
        pairs = zip(order.tolist(), np.take_along_axis(scores, order, 1).tolist(), strict=True)
        return [[Ranked(str(labels[index]), score) for index, score in zip(*pair, strict=True)] for pair in pairs]
