"""TensorFlow's tensor lists, as Flex operators. Most work on the list as one tensor, whose rows are its items."""

import numpy as np

from nnrun.expr import functions
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operand, TensorList, constant, tensor
from nnrun.ops import lists, views
from nnrun.ops.elementwise import Cast
from nnrun.ops.flex_views import REST, EqualParts, GroupAxes
from nnrun.ops.indexing import Gather
from nnrun.ops.joins import Concatenate
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.scatter import ScatterInto
from nnrun.ops.shapes import ShapeOf

_LIST = Operand(TensorList())
_ANY_SHAPE = constant(-1)


def _rows_like(source: TfliteEmitter, items: Operand, rows: Operand) -> Operand:
    """The list as a tensor. One that is blank takes its item shape from the rows."""
    item_shape = source.sliced(source.shape_of(rows), slice(1, None))
    return source.derive(lists.Stack(), items, item_shape, like=rows)


def _emit_list(source: TfliteEmitter, rows: Operand) -> None:
    source.emit(lists.FromTensor(), [rows, _ANY_SHAPE])


def _set_item(source: TfliteEmitter) -> None:
    items, index, item = source.inputs(3)
    if Attributes.of(source).flag("resize_if_index_out_of_bounds"):
        items = source.derive(lists.Grow(), items, index)
    source.emit(lists.SetItem(), [items, index, item])


def _concatenate(source: TfliteEmitter) -> None:
    items, item_shape, _ = source.inputs(1, 3)
    joined, lengths = source.outputs(2)
    rows = source.derive(lists.Stack(), items, item_shape or _ANY_SHAPE, like=joined)
    source.emit(GroupAxes(f"ij{REST}", ("ij", REST)), [rows], [joined])
    shape = source.derive(ShapeOf(), rows, like=lengths)
    source.emit(views.BroadcastTo(), [source.sliced(shape, slice(1, 2)), source.sliced(shape, slice(0, 1))], [lengths])


def _gather(source: TfliteEmitter) -> None:
    items, indices, item_shape = source.inputs(3)
    source.emit(Gather(), [source.derive(lists.Stack(), items, item_shape, like=source.outputs(1)[0]), indices])


def _grown_to_hold(source: TfliteEmitter, items: Operand, indices: Operand) -> Operand:
    highest = source.derive(Reduce(Reduction.MAX, keep_dims=False), indices, constant(0))
    return source.derive(lists.Grow(), items, highest)


def _emit_scattered(source: TfliteEmitter, items: Operand, rows: Operand, indices: Operand) -> None:
    old = _rows_like(source, items, rows)
    positions = source.derive(views.ExpandDims(), indices, constant(-1))
    shape = source.shape_of(old)
    new = source.derive(ScatterInto(None), source.real(rows), positions, shape, source.real(old))
    _emit_list(source, source.derive(Cast(), new, like=rows))


def _scatter(source: TfliteEmitter) -> None:
    """Without a length, or with one of -1, the indices decide."""
    rows, indices, item_shape, length = source.inputs(3, 4)
    length = length or constant(-1)
    least = source.apply(functions.maximum, length, constant(0))
    items = source.derive(lists.Reserve(), item_shape, least, like=_LIST)
    if length.data is None or (length.data < 0).any():
        items = _grown_to_hold(source, items, indices)
    _emit_scattered(source, items, rows, indices)


def _scatter_into(source: TfliteEmitter) -> None:
    items, rows, indices = source.inputs(3)
    _emit_scattered(source, _grown_to_hold(source, items, indices), rows, indices)


def _split(source: TfliteEmitter) -> None:
    x, _, lengths = source.inputs(3)
    _emit_list(source, source.derive(EqualParts(), x, lengths))


def _push(source: TfliteEmitter) -> None:
    items, item = source.inputs(2)
    row = source.derive(views.ExpandDims(), item, constant(0))
    _emit_list(source, source.derive(Concatenate(0), _rows_like(source, items, row), row))


def _pop(source: TfliteEmitter) -> None:
    items, item_shape = source.inputs(2)
    rest, item = source.outputs(2)
    length = source.derive(lists.Length(), items, like=tensor(np.int32))
    last = source.apply(functions.subtract, length, constant(1))
    source.emit(lists.GetItem(), [items, last, item_shape], [item])
    rows = source.derive(lists.Stack(), items, item_shape, like=item)
    source.emit(lists.FromTensor(), [source.sliced(rows, slice(0, -1)), item_shape], [rest])


OPERATORS: dict[str, Translation] = {
    "FlexEmptyTensorList": lambda source: source.emit(lists.Reserve(), [source.inputs(2)[0], constant(0)]),
    "FlexTensorListConcat": _concatenate,
    "FlexTensorListConcatV2": _concatenate,
    "FlexTensorListElementShape": lists.ItemShape(),
    "FlexTensorListFromTensor": lists.FromTensor(),
    "FlexTensorListGather": _gather,
    "FlexTensorListGetItem": lists.GetItem(),
    "FlexTensorListLength": lists.Length(),
    "FlexTensorListPopBack": _pop,
    "FlexTensorListPushBack": _push,
    "FlexTensorListReserve": lists.Reserve(),
    "FlexTensorListResize": lists.Resize(),
    "FlexTensorListScatter": _scatter,
    "FlexTensorListScatterIntoExistingList": _scatter_into,
    "FlexTensorListScatterV2": _scatter,
    "FlexTensorListSetItem": _set_item,
    "FlexTensorListSplit": _split,
    "FlexTensorListStack": lists.Stack(),
}
