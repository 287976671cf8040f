"""Rearrangements that TensorFlow's operators need, and TFLite's do not."""

import math
from collections.abc import Sequence
from typing import TypeVar

from nnrun.graph import Node, Refusal, format_shape, require
from nnrun.ops.arranging import Arranger, X, along
from nnrun.ops.checks import axis_of, integers
from nnrun.ops.views import Rearrange
from nnrun.records import frozen

Entry = TypeVar("Entry")
REST = "."  # Among the letters that name axes, it stands for any number of further ones.


def by_letter(letters: str, entries: Sequence[Entry]) -> dict[str, Sequence[Entry]]:
    """Shares out one entry for each axis."""
    named = len(letters.replace(REST, ""))
    if len(entries) < named or (REST not in letters and len(entries) > named):
        least = "at least " * (REST in letters)
        raise Refusal(f"one of its operands has rank {len(entries)}, but must have {least}{named}")
    remaining = iter(entries)
    counts = {letter: len(entries) - named if letter == REST else 1 for letter in letters}
    return {letter: [next(remaining) for _ in range(count)] for letter, count in counts.items()}


def _in_order(x: X, letters: str, wanted: str) -> X:
    axes = by_letter(letters, range(x.ndim))
    if REST not in wanted:
        require(not axes.get(REST), "its equation leaves the axes of an ellipsis out of the output")
    return x.transpose([axis for letter in wanted for axis in axes.get(letter, ())])


class Same(Rearrange):
    keeps_order = True

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        return [x]


@frozen()
class GroupAxes(Rearrange):
    """Each group of the input's axes becomes one. REST is a group of its own, whose axes stay apart."""

    letters: str
    groups: tuple[str, ...]

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        extents = by_letter(self.letters, x.shape)
        x = _in_order(x, self.letters, "".join(self.groups))
        if all(len(group) == 1 for group in self.groups):
            return [x]
        shape: list[int] = []
        for group in self.groups:
            shape += extents.get(REST, ()) if group == REST else [math.prod(extents[letter][0] for letter in group)]
        return [xp.reshape(x, shape)]


@frozen()
class UngroupAxes(Rearrange):
    """Takes apart the last axes of a product of two grouped operands, and puts all in the wanted order."""

    operands: tuple[str, str]  # Their letters.
    groups: tuple[str, ...]
    wanted: str

    input_names = "input left_shape right_shape"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        shapes = list(map(integers, node.inputs[1:]))
        left, right = map(by_letter, self.operands, shapes)
        if any(left[letter] != right[letter] for letter in left if letter in right and letter != REST):
            raise Refusal(f"the shapes {' and '.join(map(format_shape, shapes))} do not fit its equation")
        letters = "".join(self.groups)
        shape = [*x.shape[: -len(self.groups)], *((left | right)[letter][0] for letter in letters)]
        return [_in_order(xp.reshape(x, shape), REST + letters, self.wanted)]


class EqualParts(Rearrange):
    """Divides the first axis, and numbers the parts along a new one."""

    input_names = "input lengths"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        lengths = integers(node.inputs[1])
        if not x.ndim or sum(lengths) != x.shape[0]:
            raise Refusal(f"its lengths do not add up to the first axis of {format_shape(x.shape)}")
        require(len(set(lengths)) < 2, "its lengths differ, and nnrun's lists hold items of one shape")
        return [xp.reshape(x, (len(lengths), max(lengths, default=0), *x.shape[1:]))]


class Roll(Rearrange):
    """Along each axis, a window on two copies of the input."""

    input_names = "input shifts axes"

    def arrange(self, node: Node, x: X, xp: Arranger[X]) -> Sequence[X]:
        shifts, axes = map(integers, node.inputs[1:])
        require(len(shifts) == len(axes), "it does not have a shift for each axis")
        totals: dict[int, int] = {}
        for shift, given in zip(shifts, axes, strict=True):
            axis = axis_of(given, x.ndim)
            totals[axis] = totals.get(axis, 0) + shift
        for axis, shift in totals.items():
            before = x.shape[:axis]
            extent, *after = x.shape[axis:]
            twice = xp.broadcast_to(x[along(axis, None)], (*before, 2, extent, *after))
            start = -shift % extent if extent else 0
            x = xp.reshape(twice, (*before, 2 * extent, *after))[along(axis, slice(start, start + extent))]
        return [x]
