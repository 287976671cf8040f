"""Decoders for connectionist temporal classification, from scores of [time, batch, class] to labels."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Shape, require
from nnrun.graph.types import INDEX
from nnrun.ops.base import SizedByData, TensorOperator, values
from nnrun.ops.checks import require_rank, require_shape, require_type, require_within_limits
from nnrun.ops.conditions import Condition
from nnrun.records import frozen

WIDEST_BEAM = 10_000
_NO_LABEL = -1


def _without_repeats(labels: Array) -> Array:
    return labels[np.diff(labels, prepend=_NO_LABEL) != 0]


@frozen()
class CtcDecoder(TensorOperator):
    """Gives labels of [path, batch, time], padded with -1, and a score for each path of each sequence."""

    merges_repeats: bool
    paths: int

    input_names = "input lengths"
    output_count = 2

    def check(self, node: Node) -> None:
        require_type(node.inputs[0], self.elements)
        require_type(node.inputs[1], INDEX, "lengths")
        require_type(node.outputs[1], self.elements, "last output")

    def shapes(self, node: Node) -> Sequence[Shape]:
        x, lengths = node.inputs
        require_rank(x, 3, 3)
        steps, batch, classes = x.shape
        require(classes, "its input has no classes")
        require_shape(lengths, (batch,), "lengths")
        return [(self.paths, batch, steps), (batch, self.paths)]

    def decode(self, scores: Array) -> Sequence[tuple[Array, float]]:
        """The labels and the score of each path, for one sequence of [time, class]."""
        raise NotImplementedError

    def evaluate(self, node: Node) -> Sequence[Array]:
        x, lengths = values(node)
        Condition(0, len(x), complaint=f"a sequence's length is not from 0 to {len(x)}").verify(lengths)
        labels = np.full(node.output.shape, _NO_LABEL)
        scores = np.empty(node.outputs[1].shape)
        for sequence, length in enumerate(lengths):
            for path, (found, score) in enumerate(self.decode(x[:length, sequence])):
                labels[path, sequence, : len(found)] = found
                scores[sequence, path] = score
        return [labels, scores]


@frozen()
class GreedyDecoder(CtcDecoder):
    """Takes the best class at each step. The score is the negated sum of theirs."""

    blank: int

    def shapes(self, node: Node) -> Sequence[Shape]:
        shapes = super().shapes(node)
        classes = node.inputs[0].shape[2]
        require(-classes <= self.blank < classes, f"its blank index {self.blank} is not one of its {classes} classes")
        return shapes

    def decode(self, scores: Array) -> Sequence[tuple[Array, float]]:
        best = scores.argmax(1)
        if self.merges_repeats:
            best = _without_repeats(best)
        return [(best[best != self.blank % scores.shape[1]], -scores.max(1).sum())]


@frozen()
class BeamDecoder(CtcDecoder):
    """Searches for the likeliest labellings. The last class is the blank, and the score is a log probability."""

    width: int

    def check(self, node: Node) -> None:
        super().check(node)
        require(0 < self.width <= WIDEST_BEAM, f"its beam width is {self.width}, but must be 1 to {WIDEST_BEAM:,}")
        require(0 < self.paths <= self.width, f"it wants {self.paths} paths from a beam of {self.width}")

    def shapes(self, node: Node) -> Sequence[Shape]:
        shapes = super().shapes(node)
        require_within_limits((self.width, node.inputs[0].shape[2]), "beam")
        return shapes

    def decode(self, scores: Array) -> Sequence[tuple[Array, float]]:
        scores = scores - scores.max(1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(1, keepdims=True))
        require(not np.isnan(scores).any(), "its scores at some step give no probabilities")
        beam = _Beam(self.width)
        for step in scores:
            beam.advance(step)
        require(len(beam.prefixes) >= self.paths, f"a sequence has fewer than the {self.paths} paths that it wants")
        found = map(beam.labels, range(self.paths))
        if self.merges_repeats:
            found = map(_without_repeats, found)
        return list(zip(found, beam.totals, strict=False))


class _Beam:
    """The likeliest prefixes so far, best first. Probabilities are logarithms."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.tree = [(-1, _NO_LABEL)]  # The parent and the last label of every prefix that has been in the beam.
        self.numbers: dict[tuple[int, int], int] = {}  # Its inverse.
        self.prefixes = [0]
        # The probability of each prefix: in all, with a blank at the last step, and with a label there.
        self.totals = np.zeros(1, np.float32)
        self.after_blank = np.zeros(1, np.float32)
        self.after_label = np.full(1, -np.inf, np.float32)

    def labels(self, rank: int) -> Array:
        found = []
        prefix = self.prefixes[rank]
        while prefix:
            prefix, label = self.tree[prefix]
            found.append(label)
        return np.array(found[::-1], np.int64)

    def advance(self, step: Array) -> None:
        ranks = {prefix: rank for rank, prefix in enumerate(self.prefixes)}
        last = np.array([self.tree[prefix][1] for prefix in self.prefixes])
        parents = np.array([ranks.get(self.tree[prefix][0], -1) for prefix in self.prefixes])
        extended = self.totals[:, None] + step
        after_blank = extended[:, -1].copy()
        extended[np.arange(len(last)), last] = self.after_blank + step[last]  # A repeat needs a blank before it.
        extended[:, -1] = -np.inf

        # An extension that is in the beam already adds to that prefix.
        (children,) = np.nonzero(parents >= 0)
        places = parents[children], last[children]
        after_label = self.after_label + step[last]
        after_label[children] = np.logaddexp(after_label[children], extended[places])
        extended[places] = np.inf
        totals = np.logaddexp(after_blank, after_label)

        known = dict(zip(zip(*(axis.tolist() for axis in places), strict=True), children.tolist(), strict=True))
        best = self._best(totals, extended, known)
        origins = np.array([rank for _, rank, _ in best])
        is_new = np.array([label != _NO_LABEL for _, _, label in best])
        self.prefixes = [self._extension(self.prefixes[rank], label) for _, rank, label in best]
        self.totals = np.array([total for total, _, _ in best], np.float32)
        self.after_blank = np.where(is_new, -np.inf, after_blank[origins])
        self.after_label = np.where(is_new, self.totals, after_label[origins])

    def _best(self, totals: Array, extended: Array, known: dict[tuple[int, int], int]) -> list[tuple[float, int, int]]:
        """Each one's probability, the rank of the prefix that it comes from, and the label that it adds, if any.

        Extensions are tried in TensorFlow's order, because a prefix that has been pushed out by the time that its
        parent comes to it is not extended there. `known` has the rank of each extension that is marked as infinite.
        """
        heap = sorted((total, rank, _NO_LABEL) for rank, total in enumerate(totals.tolist()))
        pushed_out: set[int] = set()
        closed: set[int] = set()
        least = heap[0][0] if len(heap) == self.width else -math.inf
        for rank, highest in enumerate(extended.max(1).tolist()):
            if highest <= least or rank in closed:
                continue
            row = extended[rank]
            (labels,) = (row > least).nonzero()
            for label, total in zip(labels.tolist(), row[labels].tolist(), strict=True):
                if total == math.inf:
                    closed.update(pushed_out & {known[rank, label]})
                elif total > least:
                    heapq.heappush(heap, (total, rank, label))
                    if len(heap) > self.width and (worst := heapq.heappop(heap))[2] == _NO_LABEL:
                        pushed_out.add(worst[1])
                    least = heap[0][0] if len(heap) == self.width else -math.inf
        return sorted(heap, key=lambda entry: (-entry[0], entry[1:]))

    def _extension(self, prefix: int, label: int) -> int:
        if label == _NO_LABEL:
            return prefix
        number = self.numbers.setdefault((prefix, label), len(self.tree))
        if number == len(self.tree):
            self.tree.append((prefix, label))
        return number


class SparseLabels(SizedByData):
    """Padded labels of [batch, time] as a sparse tensor: its indices, its values and its shape."""

    output_count = 3
    elements = ("int64",)

    def evaluate(self, node: Node) -> Sequence[Array]:
        labels = node.inputs[0].value
        present = labels != _NO_LABEL
        return [np.argwhere(present), labels[present], np.array([len(labels), present.sum(1).max(initial=0)])]
