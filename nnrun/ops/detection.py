"""Operators that turn a detector's boxes and scores into its detections. What is left of an output is zeros."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nnrun.graph import Array, Node, Operand, Refusal, Shape, format_shape, require
from nnrun.graph.types import FLOAT, INDEX
from nnrun.ops.base import TensorOperator, values
from nnrun.ops.checks import integer, require_rank, require_shape, require_type
from nnrun.ops.suppression import Boxes, Rule, suppress
from nnrun.records import frozen

_FEW_CLASSES = 16


def _count(operand: Operand, role: str) -> int:
    count = integer(operand, role)
    require(count >= 0, f"its {role} is negative")
    return count


def _padded(rows: Array, count: int) -> Array:
    padded = np.zeros((count, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return padded


def _of_each_class(boxes: Array) -> Boxes:
    return lambda classes, indices: boxes[indices, classes]


def _best_of_rows(scores: Array) -> Array:
    """NumPy's `max` is slow on short rows."""
    if scores.shape[1] <= _FEW_CLASSES:
        return functools.reduce(np.maximum, scores.T)
    return scores[np.arange(len(scores)), scores.argmax(1)]


def _overlap_threshold(threshold: float) -> float:
    require(0 <= threshold <= 1, f"its overlap threshold is {threshold:g}, but must be from 0 to 1")
    return threshold


class Detector(TensorOperator):
    """Inputs after the boxes and the scores are single numbers. Those whose names start with "limit" are counts."""

    needs_real_values = True

    def _roles(self, node: Node) -> list[tuple[str, Operand]]:
        names = (name.rstrip("?").replace("_", " ") for name in self.input_names.split())
        return list(zip(names, node.inputs, strict=True))

    def check_operands(self, node: Node, outputs: Sequence[str]) -> None:
        for role, operand in self._roles(node):
            require_type(operand, INDEX if role.startswith("limit") else FLOAT, role)
        for operand, dtype in zip(node.outputs, outputs, strict=True):
            require_type(operand, (dtype,), "output")

    def require_numbers(self, node: Node) -> None:
        for role, operand in self._roles(node)[2:]:
            require(not operand or operand.size == 1, f"its {role} is not a single number")


@frozen()
class Suppress(Detector):
    """For one class: the chosen boxes' indices, their scores, and their number."""

    # TFLite's operator drops a box at the overlap threshold, even if soft. TensorFlow's soft one has no such threshold.
    is_builtin: bool
    pads: bool = True  # If not, the outputs will be cut, and need be no longer than the input.

    input_names = "boxes scores limit overlap_threshold score_threshold? sigma?"
    output_count = 3

    def check(self, node: Node) -> None:
        self.check_operands(node, ("int32", "float32", "int32"))

    def shapes(self, node: Node) -> Sequence[Shape]:
        boxes, scores, limit = node.inputs[:3]
        require_rank(scores, 1, 1, "scores")
        require_shape(boxes, (scores.size, 4), "boxes")
        self.require_numbers(node)
        most = _count(limit, "limit")
        length = most if self.pads else min(most, scores.size)
        return [(length,), (length,), ()]

    def evaluate(self, node: Node) -> Sequence[Array]:
        boxes, scores, _, overlap, least, softness = node.inputs
        most = node.output.size
        sigma = softness.value.item() if softness else 0
        require(sigma >= 0, "its sigma is negative")
        threshold = overlap.value.item()
        if not self.is_builtin:
            _overlap_threshold(threshold)
            threshold = math.inf if sigma else threshold
        least_score = least.value.item() if least else -math.inf
        rule = Rule(most, most, least_score, threshold, sigma, drops_equal_overlap=self.is_builtin)
        chosen = suppress(lambda _, indices: boxes.value[indices], scores.value[None], rule)
        return [_padded(chosen.indices, most), _padded(chosen.scores, most), np.array(len(chosen.indices))]


@frozen()
class SuppressClasses(Detector):
    """For each image: the chosen boxes of all classes, their scores, their classes, and their number."""

    pads_per_class: bool  # Whether the outputs are no longer than the classes can fill.
    clips: bool  # To the unit square.

    input_names = "boxes scores limit_for_a_class limit overlap_threshold score_threshold"
    output_count = 4

    def check(self, node: Node) -> None:
        self.check_operands(node, ("float32", "float32", "float32", "int32"))

    def shapes(self, node: Node) -> Sequence[Shape]:
        boxes, scores, class_limit, limit = node.inputs[:4]
        require_rank(scores, 3, 3, "scores")
        batch, count, classes = scores.shape
        require_shape(boxes, (batch, count, 1 if boxes.shape[2:3] == (1,) else classes, 4), "boxes")
        self.require_numbers(node)
        fillable = _count(class_limit, "limit for a class") * classes
        most = _count(limit, "limit")
        most = min(most, fillable) if self.pads_per_class else most
        return [(batch, most, 4), (batch, most), (batch, most), (batch,)]

    def evaluate(self, node: Node) -> Sequence[Array]:
        boxes, scores, class_limit, _, overlap, least = values(node)
        outputs = [np.zeros(output.shape, output.dtype) for output in node.outputs]
        rule = Rule(node.output.shape[1], class_limit.item(), least.item(), _overlap_threshold(overlap.item()))
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        for image in range(len(scores) if scores.size else 0):
            chosen = suppress(_of_each_class(boxes[image]), scores[image].T, rule)
            corners = boxes[image, chosen.indices, chosen.classes]
            found = len(corners)
            outputs[0][image, :found] = corners.clip(0, 1) if self.clips else corners
            outputs[1][image, :found] = chosen.scores
            outputs[2][image, :found] = chosen.classes
            outputs[3][image] = found
        return outputs


@frozen()
class DetectFromAnchors(Detector):
    """The end of a single-shot detector: its boxes, their classes, their scores, and their number, all as floats.

    The scores may have a first column for the background, which is left out.
    """

    rule: Rule
    classes: int
    by_class: bool  # If not, each anchor competes once, with its best score.
    classes_per_box: int  # Then, how many of a chosen anchor's best classes are given.
    scales: tuple[float, ...]  # Of the encodings: y, x, height and width.

    input_names = "boxes scores anchors"
    output_count = 4

    def check(self, node: Node) -> None:
        self.check_operands(node, ["float32"] * 4)
        _overlap_threshold(self.rule.overlap_threshold)
        counts = self.classes, self.classes_per_box, self.rule.most_in_class
        require(min(counts) > 0 and self.rule.most >= 0, "its numbers of classes and detections are not all positive")
        require(all(self.scales), "one of its scales is 0")

    def shapes(self, node: Node) -> Sequence[Shape]:
        boxes, scores, anchors = node.inputs
        require_rank(boxes, 3, 3, "boxes")
        batch, count, width = boxes.shape
        if batch != 1 or width < 4:
            raise Refusal(f"its boxes {format_shape(boxes.shape)} are not those of one image, with four numbers each")
        has_background = scores.shape[2:] == (self.classes + 1,)
        require_shape(scores, (1, count, self.classes + has_background), "scores")
        require_shape(anchors, (count, 4), "anchors")
        rows = self.rule.most * self.classes_per_box
        return [(1, rows, 4), (1, rows), (1, rows), (1,)]

    def _decoded(self, encodings: Array, anchors: Array) -> Array:
        """An anchor is a centre and a size. An encoding is a shift of the one and a log-factor for the other."""
        steps = encodings.T[:4] / np.array(self.scales)[:, None]
        sizes = anchors.T[2:]
        centres = (steps[:2] * sizes + anchors.T[:2]).astype(np.float32)
        halves = (0.5 * np.exp(steps[2:]) * sizes).astype(np.float32)
        return np.concatenate([centres - halves, centres + halves]).T

    def evaluate(self, node: Node) -> Sequence[Array]:
        encodings, scores, anchors = values(node)
        scores = scores[0, :, -self.classes :]

        def boxes(_: Array, indices: Array) -> Array:
            return self._decoded(encodings[0].take(indices, 0), anchors.take(indices, 0))

        if self.by_class:
            classes, indices, _ = suppress(boxes, scores.T, self.rule)
            rows = np.arange(len(indices))
            found = len(indices)
        else:
            chosen = suppress(boxes, _best_of_rows(scores)[None], self.rule).indices
            ranked = np.argsort(-scores[chosen], stable=True)[:, : self.classes_per_box]
            boxes_before, ranks = np.divmod(np.arange(ranked.size), ranked.shape[1])
            classes = ranked.ravel()
            indices = chosen[boxes_before]
            rows = boxes_before * self.classes_per_box + ranks
            found = len(chosen)
        outputs = [np.zeros(output.shape, np.float32) for output in node.outputs[:3]]
        for output, column in zip(outputs, (boxes(classes, indices), classes, scores[indices, classes]), strict=True):
            output[0, rows] = column
        return [*outputs, np.array([found])]

    def variant(self, node: Node) -> str:
        return "regular" if self.by_class else "fast"
