"""Non-maximum suppression: choosing the best of boxes that overlap.

A box is two opposite corners, as [y, x, y, x]. Of equal scores, the lower class and then the lower index comes first.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nnrun.graph import Array
from nnrun.records import frozen

_BLOCK = 64  # So many candidates are compared with one another at once.
_FIRST_SORTED = 4 * _BLOCK
# The boxes at some classes and indices. Few are ever asked for, so few need be decoded.
Boxes = Callable[[Array, Array], Array]


@frozen()
class Rule:
    most: int
    most_in_class: int
    score_threshold: float
    overlap_threshold: float  # Of the intersection over the union.
    sigma: float = 0  # If positive, a lesser overlap lowers a score by a Gaussian of this variance. For one class.
    # The runtimes differ at the thresholds themselves.
    keeps_equal_score: bool = False
    drops_equal_overlap: bool = False

    def admits(self, scores: Array) -> Array:
        return scores >= self.score_threshold if self.keeps_equal_score else scores > self.score_threshold

    def drops(self, overlaps: Array) -> Array:
        return overlaps >= self.overlap_threshold if self.drops_equal_overlap else overlaps > self.overlap_threshold


class Chosen(NamedTuple):
    """The best first."""

    classes: Array
    indices: Array
    scores: Array


def suppress(boxes: Boxes, scores: Array, rule: Rule) -> Chosen:
    """Scores are [classes, count]. Only boxes of one class compete."""
    if rule.sigma > 0:
        return _soft(boxes, scores[0], rule)
    classes = indices = np.empty(0, np.intp)
    extents = np.empty((5, 0), np.float32)
    counts = Counter[int]()
    for block in _best_first(scores.ravel(), rule) if rule.most and rule.most_in_class else ():
        new_classes, new_indices = np.divmod(block, scores.shape[1])
        new_extents = _extents(boxes(new_classes, new_indices))
        if len(indices):
            free = ~_conflicts((classes, extents), (new_classes, new_extents), rule).any(0)
            new_classes = new_classes[free]
            new_indices = new_indices[free]
            new_extents = new_extents[:, free]
        conflicts = _conflicts((new_classes, new_extents), (new_classes, new_extents), rule)
        taken = np.array(_take(new_classes, conflicts, counts, rule), np.intp)
        classes = np.concatenate([classes, new_classes[taken]])
        indices = np.concatenate([indices, new_indices[taken]])
        if len(indices) == min(rule.most, rule.most_in_class * len(scores)):
            break
        extents = np.concatenate([extents, new_extents[:, taken]], 1)
    return Chosen(classes, indices, scores[classes, indices])


def _best_first(scores: Array, rule: Rule) -> Iterator[Array]:
    """Blocks of the candidates' positions. The first few usually suffice, so the rest are sorted only on demand."""
    left = rule.admits(scores)
    count = _FIRST_SORTED
    while len(values := scores[left]):
        least = np.partition(values, -count)[-count] if len(values) > count else -np.inf
        best = np.flatnonzero(left & (scores >= least))
        best = best[np.argsort(-scores[best], stable=True)]
        yield from (best[start : start + _BLOCK] for start in range(0, len(best), _BLOCK))
        left[best] = False
        count *= 8


def _conflicts(rows: tuple[Array, Array], columns: tuple[Array, Array], rule: Rule) -> Array:
    """A matrix, for two lists of classes and extents."""
    row_classes, row_extents = rows
    column_classes, column_extents = columns
    overlaps = _overlaps(row_extents[..., None], column_extents)
    return rule.drops(overlaps) & (row_classes[:, None] == column_classes)


def _take(classes: Array, conflicts: Array, counts: Counter[int], rule: Rule) -> list[int]:
    """The positions of those in a block that no better one suppresses, which are added to `counts`."""
    room = rule.most - counts.total()
    dropped = np.zeros(len(classes), bool)
    taken: list[int] = []
    for position, kind in enumerate(classes.tolist()):
        if not dropped[position] and counts[kind] < rule.most_in_class:
            dropped |= conflicts[position]
            counts[kind] += 1
            taken.append(position)
            if len(taken) == room:
                break
    return taken


def _soft(boxes: Boxes, scores: Array, rule: Rule) -> Chosen:
    """Each choice changes the order of the rest, so they are made one at a time."""
    candidates = np.flatnonzero(rule.admits(scores))
    extents = _extents(boxes(np.zeros_like(candidates), candidates))
    left = scores[candidates]
    chosen = {}
    for _ in range(min(rule.most, len(left))):
        best = left.argmax()
        if not rule.admits(left[best]):
            break
        chosen[candidates[best]] = left[best]
        overlaps = _overlaps(extents[:, best], extents)
        left *= np.exp(-0.5 / rule.sigma * overlaps * overlaps)
        left[rule.drops(overlaps) | np.isnan(left)] = -np.inf
        left[best] = -np.inf
    return Chosen(np.zeros(len(chosen), np.intp), np.array([*chosen], np.intp), np.array([*chosen.values()]))


def _extents(boxes: Array) -> Array:
    """A row each of the boxes' tops, lefts, bottoms, rights and areas."""
    extents = np.empty((5, len(boxes)), np.float32)
    low = np.minimum(boxes.T[:2], boxes.T[2:], out=extents[:2])
    high = np.maximum(boxes.T[:2], boxes.T[2:], out=extents[2:4])
    height, width = high - low
    extents[4] = height * width
    return extents


def _overlaps(a: Array, b: Array) -> Array:
    """The intersection over the union, or 0 for a box without an area."""
    height = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    width = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    shared = np.maximum(height, 0) * np.maximum(width, 0)
    return np.fmax(shared / (a[4] + b[4] - shared), 0)
