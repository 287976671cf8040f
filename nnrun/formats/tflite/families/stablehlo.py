"""The StableHLO operators that LiteRT has kernels for, and the two built-ins that were made for its windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun import limits
from nnrun.expr import functions
from nnrun.expr.activations import Activation
from nnrun.formats import windows
from nnrun.formats.emitter import Emitter
from nnrun.formats.terms import WIDE, deliver, extent_of, flattened, widened
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.formats.tflite.fields import listed
from nnrun.graph import ABSENT, Graph, Operand, Refusal, applies, constant, require, tensor
from nnrun.graph.types import INDEX
from nnrun.ops import placement
from nnrun.ops.base import Refused
from nnrun.ops.checks import integers, require_same_type, require_type
from nnrun.ops.combining import LOGICAL, Combine, for_type, left_shift
from nnrun.ops.control import If
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.indexing import Gather
from nnrun.ops.placement import Placement
from nnrun.ops.reductions import Reduction
from nnrun.ops.views import Reshape

_FLAG = tensor(bool)
_BINARY = {
    "STABLEHLO_ADD": Reduction.SUM,
    "STABLEHLO_AND": Reduction.ALL,
    "STABLEHLO_MAXIMUM": Reduction.MAX,
    "STABLEHLO_MINIMUM": Reduction.MIN,
    "STABLEHLO_MULTIPLY": Reduction.PRODUCT,
}
_BODIES = _BINARY | {
    "ADD": Reduction.SUM,
    "LOGICAL_AND": Reduction.ALL,
    "LOGICAL_OR": Reduction.ANY,
    "MAXIMUM": Reduction.MAX,
    "MINIMUM": Reduction.MIN,
    "MUL": Reduction.PRODUCT,
}
_WINDOW_FUNCTIONS = dict(
    enumerate([Reduction.SUM, Reduction.PRODUCT, Reduction.MIN, Reduction.MAX, Reduction.ALL, Reduction.ANY], 1)
)
_ANY_WIDTH = -limits.MOST_ELEMENTS
_MOST_BRANCHES = 1024


def _numbers(options: Any, field: str) -> tuple[int, ...]:
    return tuple(listed(getattr(options, f"{field}AsNumpy")()))


def _reduction(body: Graph) -> Reduction:
    layers = {node.layer for node in body.operations}
    if len(layers) != 1 or (layer := layers.pop()).name not in _BODIES:
        raise Refusal("its body is not a single sum, product, maximum, minimum, AND or OR")
    takes_both = len(body.inputs) == 2 and set(layer.inputs) == set(body.inputs)
    require(takes_both and layer.outputs == body.outputs, "its body does not combine its two inputs")
    for node in body.operations:
        if applies(node, Refused):
            raise Refusal(f"of {layer} inside it, {node.operator.reason}")
        require(not applies(node, Elementwise) or node.operator.activation is Activation.NONE, "its body is clamped")
    return _BODIES[layer.name]


# Windows.


def _with_fill(source: TfliteEmitter, x: Operand, fill: Operand) -> tuple[Operand, Operand]:
    require(x and fill, "it lacks an input")
    require_same_type(x, fill, *source.outputs(1))
    return x, source.derive(Reshape(), fill, constant([]))


def _dilate(source: TfliteEmitter) -> None:
    x, factors, fill = source.inputs(3)
    x, fill = _with_fill(source, x, fill)
    require_type(factors, INDEX, "dilations")
    if factors.data is not None:
        windows.checked(integers(factors), x.rank or factors.size, 1, "dilations")
    deliver(source, windows.dilated(source, x, factors, fill))


def _spread(
    source: TfliteEmitter, x: Operand, fill: Operand, factors: Sequence[int], lows: Sequence[int], highs: Sequence[int]
) -> Operand:
    for widths in lows, highs:
        windows.checked(widths, len(factors), _ANY_WIDTH, "paddings")
    return windows.padded(source, windows.dilated(source, x, constant(factors), fill), lows, highs, fill)


def _pad(source: TfliteEmitter) -> None:
    x, fill = _with_fill(source, *source.inputs(2))
    options = source.options("StablehloPad")
    gaps = _numbers(options, "InteriorPadding")
    factors = [gap + 1 for gap in windows.checked(gaps, x.rank or len(gaps), 0, "interior paddings")]
    windows.checked(factors, len(gaps), 1, "dilations")
    edges = _numbers(options, "EdgePaddingLow"), _numbers(options, "EdgePaddingHigh")
    deliver(source, _spread(source, x, fill, factors, *edges))


def _over_windows(
    source: TfliteEmitter, x: Operand, start: Operand, reduction: Reduction, *geometry: Sequence[int]
) -> None:
    """The geometry is the window's sizes, strides and dilations."""
    for values, role in zip(geometry, ("window sizes", "strides", "window dilations"), strict=True):
        windows.checked(values, len(geometry[0]), 1, role)
    x = source.real(x)
    for axis, along_axis in enumerate(zip(*geometry, strict=True)):
        x = windows.reduced(source, x, Combine(reduction), axis, *along_axis)
    deliver(source, source.derive(Combine(reduction), x, start))


def _stablehlo_reduce_window(source: TfliteEmitter) -> None:
    x, start = _with_fill(source, *source.inputs(2))
    options = source.options("StablehloReduceWindow")
    reduction = _reduction(source.scope.subgraph(options.BodySubgraphIndex()))
    sizes = _numbers(options, "WindowDimensions")
    rank = len(windows.checked(sizes, x.rank or len(sizes), 1, "window sizes"))
    strides, factors, gaps = (
        _numbers(options, field) or (1,) * rank for field in ("WindowStrides", "BaseDilations", "WindowDilations")
    )
    widths = _numbers(options, "Padding") or (0, 0) * rank
    start = source.real(start)
    windows.checked(factors, rank, 1, "dilations")
    x = _spread(source, source.real(x), start, factors, widths[::2], widths[1::2])
    _over_windows(source, x, start, reduction, sizes, strides, gaps)


def _reduce_window(source: TfliteEmitter) -> None:
    x, start, *geometry = source.inputs(5)
    x, start = _with_fill(source, x, start)
    number = source.options("ReduceWindow").ReduceFunction()
    require(number in _WINDOW_FUNCTIONS, f"its function, number {number}, is not known")
    for operand in geometry:
        require(operand and operand.data is not None, "its window is not constant")
        require_type(operand, INDEX, "window")
    windows.checked(integers(geometry[0]), x.rank or geometry[0].size, 1, "window sizes")
    if _WINDOW_FUNCTIONS[number] in LOGICAL:
        x, start = (source.derive(Cast(), source.real(operand), like=_FLAG) for operand in (x, start))
    _over_windows(source, x, start, _WINDOW_FUNCTIONS[number], *map(integers, geometry))


# Gathers and scatters.


def _offsets(source: TfliteEmitter, place: Placement, x: Operand, indices: Operand, updates: Operand) -> Operand:
    """A gather moves a window that sticks out back inside. A scatter drops the elements that lie outside."""
    offsets = constant(0, np.int64)
    wide = widened(source, indices)
    for axis in range(place.rank):
        steps = source.derive(placement.Steps(place, axis), x, indices, updates, like=WIDE)
        starts = source.derive(placement.Starts(place, axis), wide) if axis in place.indexed_axes else 0
        extent = extent_of(source, x, axis)
        if place.sizes:
            last = source.apply(functions.subtract, extent, place.sizes[axis])
            offsets = source.apply(placement.offset_moved_inside, offsets, extent, starts, steps, last)
        else:
            offsets = source.apply(placement.offset_if_inside, offsets, extent, starts, steps)
    return offsets


def _gather(source: TfliteEmitter) -> None:
    x, indices = source.inputs(2)
    options = source.options("StablehloGather")
    place = Placement(
        _numbers(options, "OffsetDims"),
        _numbers(options, "CollapsedSliceDims"),
        _numbers(options, "StartIndexMap"),
        options.IndexVectorDim(),
        _numbers(options, "SliceSizes"),
    )
    place.check()
    windows.checked(place.sizes, place.rank, 0, "window sizes")
    require(all(place.sizes[axis] == 1 for axis in place.dropped_axes), "it drops an axis whose size is not 1")
    source.emit(Gather(), [flattened(source, x), _offsets(source, place, x, indices, ABSENT)])


def _scatter(source: TfliteEmitter) -> None:
    x, indices, updates = source.inputs(3)
    require(updates, "it lacks its updates")
    require_same_type(x, updates, *source.outputs(1))
    options = source.options("StablehloScatter")
    place = Placement(
        _numbers(options, "UpdateWindowDims"),
        _numbers(options, "InsertedWindowDims"),
        _numbers(options, "ScatterDimsToOperandDims"),
        options.IndexVectorDim(),
    )
    place.check()
    body = source.scope.subgraph(options.UpdateComputationSubgraphIndex())
    replaces = not body.operations and len(body.inputs) == 2 and body.outputs == body.inputs[1:]
    reduction = None if replaces else for_type(_reduction(body), x.dtype)
    require(reduction not in LOGICAL or x.dtype.kind == "b", "its body is logic, but its input is not bool")
    parts = source.real(updates), _offsets(source, place, x, indices, updates), source.real(x)
    values, offsets, vector = (flattened(source, part) for part in parts)
    vector = source.derive(placement.ScatterElements(reduction), values, offsets, vector)
    deliver(source, source.derive(Reshape(), vector, source.shape_of(x, np.int64)))


# Branches.


def _choose(emitter: Emitter, branches: Sequence[Graph], first: int) -> None:
    """Halves the branches, which are numbered from `first`. The emitter's first input is the index."""
    index = emitter.given[0]
    middle = len(branches) // 2
    flag = emitter.apply(placement.comes_before, index, constant(first + middle, index.dtype), like=_FLAG)
    early = _as_branch(emitter, branches[:middle] or branches, first)
    emitter.emit(If(early, _as_branch(emitter, branches[middle:], first + middle)), [flag, *emitter.given])


def _as_branch(outer: Emitter, branches: Sequence[Graph], first: int) -> Graph:
    if len(branches) == 1:
        return Graph((outer.given[0].fresh(), *branches[0].inputs), branches[0].outputs, branches[0].operations)
    inner = Emitter(outer.layer)
    inner.given = tuple(map(Operand.fresh, outer.given))
    inner.wanted = tuple(map(Operand.fresh, outer.wanted))
    _choose(inner, branches, first)
    return Graph(inner.given, inner.wanted, tuple(inner.operations))


def _case(source: TfliteEmitter) -> None:
    numbers = _numbers(source.options("StablehloCase"), "BranchSubgraphIndices")
    require(0 < len(numbers) <= _MOST_BRANCHES, f"it has {len(numbers)} branches, but takes 1 to {_MOST_BRANCHES}")
    require(source.given and all(source.given), "it lacks an input")
    require_type(source.given[0], ("int32",), "index")
    _choose(source, [source.scope.subgraph(number, len(numbers).bit_length()) for number in numbers], 0)


OPERATORS: dict[str, Translation] = {
    **{name: Combine(reduction) for name, reduction in _BINARY.items()},
    "DILATE": _dilate,
    "REDUCE_WINDOW": _reduce_window,
    "STABLEHLO_CASE": _case,
    "STABLEHLO_GATHER": _gather,
    "STABLEHLO_PAD": _pad,
    "STABLEHLO_REDUCE_WINDOW": _stablehlo_reduce_window,
    "STABLEHLO_SCATTER": _scatter,
    "STABLEHLO_SHIFT_LEFT": Elementwise(left_shift),
}
