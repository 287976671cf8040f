"""Stores floats in float16. A view of that type stands for float32 values: all arithmetic stays in float32."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nnrun.backends.opencl.kernels import is_state
from nnrun.graph import Array
from nnrun.schedule.buffers import Buffer, Constant, Scratch
from nnrun.schedule.steps import Call, HostCall, Map, Repeat, Schedule, Step, Steps, While, views_of, walk, with_blocks
from nnrun.schedule.view import View

LARGEST_HALF = float(np.finfo(np.float16).max)
_HALF = np.dtype(np.float16)


def saturated(array: Array) -> Array:
    """Only an infinity becomes one, so that a large mask times zero is still zero."""
    return np.where(np.isinf(array), array, array.clip(-LARGEST_HALF, LARGEST_HALF)).astype(_HALF)


def in_halves(schedule: Schedule, wanted: Iterable[int]) -> Schedule:
    """Of the wanted buffers, those that hold only floats, that the host never sees, and in which no total grows."""
    numbers = set(wanted)
    numbers -= {x.buffer.number for x in (*schedule.inputs, *schedule.outputs) if isinstance(x, View)}
    for step in walk(schedule.steps):
        numbers -= {x.buffer.number for x in views_of(step) if x.dtype != np.float32 or isinstance(step, HostCall)}
        numbers -= {x.buffer.number for x in _carried_by(step) if isinstance(x.buffer, Scratch)}
    numbers &= {view.buffer.number for step in walk(schedule.steps) for view in views_of(step)}
    buffers = tuple(_halved(x) if x.number in numbers else x for x in schedule.buffers)

    def moved(view: View) -> View:
        number = view.buffer.number
        return replace(view, buffer=buffers[number], dtype=_HALF) if number in numbers else view

    def changed(steps: Steps) -> Steps:
        return tuple(
            step.with_views(moved) if isinstance(step, Map | Call) else with_blocks(step, changed) for step in steps
        )

    return replace(schedule, buffers=buffers, steps=changed(schedule.steps))


def _carried_by(step: Step) -> list[View]:
    """What may pass to a later call or iteration. In float16, 2048 + 1 is 2048."""
    if isinstance(step, While) or (isinstance(step, Repeat) and step.interruptible):
        return [view for inner in walk((step,)) for view in views_of(inner)]
    views = views_of(step)
    return views if isinstance(step, Map) and any(map(is_state, views)) else []


def _halved(buffer: Buffer) -> Buffer:
    if isinstance(buffer, Constant):
        return Constant(buffer.number, saturated(buffer.array))
    return Scratch(buffer.number, buffer.size // 2)
