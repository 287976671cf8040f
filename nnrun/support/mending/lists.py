"""Tensor lists as tensors whose rows are the items. Until it gets an item, a list is only its length."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.formats.tflite.document import Operation, Subgraph, Tensor
from nnrun.graph import Node, OpenShape, Operand, Refusal, TensorList, applies
from nnrun.ops import lists
from nnrun.support.mending.draft import INT32, Draft, constant, typed_as
from nnrun.support.mending.facts import Facts, common
from nnrun.support.mending.spelling.speller import Rules, Speller

_FIX_THE_AXES = "fix the open axes with --shape"


class Item(NamedTuple):
    dtype: str
    stated: OpenShape  # As the file has it for a layer's operand.

    @property
    def rank(self) -> int:
        return len(self.stated)


class Lists:
    """What is known of a document's lists. Those that one layer takes and gives have the same kind of item."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._relatives: dict[Operand, list[Operand]] = {}
        self._items: dict[Operand, Item] = {}
        self._declared: dict[Operand, Operand] = {}  # The blank lists, each with the item shape that the file states.
        for graph in facts.graphs:
            for operation in graph.operations:
                for node in facts.nodes(operation):
                    self._note(node)
                for slot in _slots(operation):
                    self._relate([facts.operand(x) for x in slot])
        self._settle()
        handlers: dict[type, Callable[[Speller, Node], Sequence[Tensor]]] = {
            lists.Reserve: self._reserve,
            lists.ListConversion: self._same,
            lists.Stack: self._stack,
            lists.ItemShape: self._item_shape,
            lists.Length: self._length,
            lists.GetItem: self._get,
            lists.SetItem: self._set,
            lists.Resize: self._resize,
        }
        self.rules = Rules(handlers)

    def _note(self, node: Node) -> None:
        if not isinstance(node.operator, lists.ListOperator):
            return
        self._relate([*node.inputs, *node.outputs])
        first = node.inputs[0]
        if applies(node, lists.Reserve):
            self._declared[node.output] = first
        elif first in self._declared and isinstance(node.operator, lists.SameList | lists.Resize):
            self._declared[node.output] = self._declared[first]
        for kind, items, tensor, outer in (
            (lists.FromTensor, node.output, first, 1),
            (lists.Stack, first, node.output, 1),
            (lists.GetItem, first, node.output, 0),
            (lists.SetItem, first, node.inputs[-1], 0),
        ):
            # Where data decides a shape, only the writer of an item knows its rank.
            if applies(node, kind) and (self._facts.shapes(tensor) or items is not first or kind is lists.SetItem):
                self._items[items] = Item(tensor.dtype.name, self._stated(tensor)[outer:])

    def _settle(self) -> None:
        """A list whose items' shape is wholly stated need never be blank."""
        for blank, item_shape in list(self._declared.items()):
            stated = self._facts.value(item_shape)
            if stated is None or stated.ndim != 1 or not (item := self._item(blank)):
                continue
            if item.rank != len(stated):  # Data decides, and the file states no shape for the item itself.
                self._items |= dict.fromkeys(self._relatives[blank], Item(item.dtype, (None,) * len(stated)))
            if (stated >= 0).all():
                del self._declared[blank]

    def _stated(self, x: Operand) -> OpenShape:
        rank = self._facts.rank(x)
        return x.open_shape if x.rank == rank else (None,) * rank

    def _relate(self, operands: Sequence[Operand]) -> None:
        groups = {id(group := self._relatives.get(x, [x])): group for x in operands if isinstance(x.type, TensorList)}
        joined = list(dict.fromkeys(x for group in groups.values() for x in group))
        self._relatives |= dict.fromkeys(joined, joined)

    def _item(self, items: Operand) -> Item | None:
        return next((self._items[x] for x in self._relatives.get(items, ()) if x in self._items), None)

    def retype(self, graphs: Sequence[Subgraph]) -> None:
        for x in (x for graph in graphs for x in graph.tensors() if x.dtype == "variant"):
            operand = self._facts.operand(x)
            item = None if operand in self._declared else self._item(operand)
            x.dtype = item.dtype if item else "int32"
            x.shape = None
            x.others = {}

    # At the door of a loop or a branch.

    def filled(self, draft: Draft, control: Operation) -> list[Tensor] | None:
        """Its outputs, once each blank list that goes in has become zeros."""
        operands = list(map(self._facts.operand, control.inputs))
        blanks = {slot: item for slot, x in enumerate(operands) if x in self._declared and (item := self._item(x))}
        if not blanks:
            return None
        inputs = list(control.inputs)
        for slot, item in blanks.items():
            shape = [inputs[slot], *self._extents(draft, control, slot, item)]
            inputs[slot] = draft.zeros(draft.vector(shape), Tensor(dtype=item.dtype))
        return draft.again(control, inputs)

    def _extents(self, draft: Draft, control: Operation, slot: int, item: Item) -> Iterator[Tensor | int]:
        """Converters leave the batch out of an item's shape. It is taken from a value that has it in each probe."""
        facts = self._facts
        blank = facts.operand(control.inputs[slot])
        own = [facts.operand(control.outputs[slot])] if control.operator == "WHILE" else []
        written = [x for x in (*own, *self._relatives[blank]) if facts.probed(x)[0].is_tensor]
        shapes = next(filter(None, map(facts.shapes, written)), None)
        stated = facts.value(self._declared[blank])
        for axis in range(item.rank):
            if stated is not None and stated.ndim and stated[axis] >= 0:
                yield int(stated[axis])
                continue
            if not shapes and (extent := item.stated[axis]) is not None:
                yield extent
                continue
            if not shapes and any(not probed.dynamic for x in written for probed in facts.probed(x)):
                raise Refusal("the shape of its list's items is known only at some sizes; " + _FIX_THE_AXES)
            if not shapes:
                raise Refusal("the shape of its list's items depends on data")
            extents = [shape[axis + 1] for shape in shapes]
            donors = (
                (x, own_axis)
                for x in control.inputs
                if facts.operand(x).is_tensor and (found := facts.shapes(x))
                for own_axis, column in enumerate(zip(*found, strict=True))
                if list(column) == extents
            )
            if common(extents) is not None:
                yield extents[0]
            elif donor := next(donors, None):
                yield draft.extent(*donor)
            else:
                raise Refusal("none of its inputs tells the shape of its list's items; " + _FIX_THE_AXES)

    # The operators.

    def _rows(self, speller: Speller, node: Node, item_shape: Tensor, like: Tensor) -> Tensor:
        """The first input as a tensor."""
        draft = speller.draft
        items: Tensor = speller.inputs(node)[0]
        if node.inputs[0] not in self._declared:
            return items
        return draft.zeros(draft.join([draft.reshape(items, [1]), draft.cast(item_shape, "int32")]), like)

    def _reserve(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        length = self._scalar(speller, node, 1)
        stated = self._facts.value(node.inputs[0])
        if node.output in self._declared or stated is None or not (item := self._item(node.output)):
            return [length]
        return [speller.draft.zeros(speller.draft.vector([length, *stated.tolist()]), Tensor(dtype=item.dtype))]

    def _scalar(self, speller: Speller, node: Node, slot: int) -> Tensor:
        x = speller.draft.cast(speller.inputs(node)[slot], "int32")
        return speller.draft.reshape(x, []) if self._facts.rank(node.inputs[slot]) else x

    def _same(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        return speller.inputs(node)[:1]

    def _stack(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        if item := self._item(node.inputs[0]):
            speller.ranks[node.output] = item.rank + 1
        return [self._rows(speller, node, speller.inputs(node)[1], typed_as(node.output))]

    def _item_shape(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        draft = speller.draft
        shape = draft.op("SLICE", draft.shape(speller.inputs(node)[0]), [1], [-1])
        return [draft.cast(shape, node.output.dtype.name)]

    def _length(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        items = speller.inputs(node)[0]
        return [items if node.inputs[0] in self._declared else speller.draft.extent(items, 0)]

    def _get(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        rows = self._rows(speller, node, speller.inputs(node)[2], typed_as(node.output))
        return [speller.draft.op("GATHER", rows, self._scalar(speller, node, 1))]

    def _set(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        draft = speller.draft
        item = speller.inputs(node)[2]
        row = draft.op("EXPAND_DIMS", item, 0)
        shapes = self._facts.shapes(node.output)
        if shapes and all(shape[0] == 1 for shape in shapes):  # Keras keeps a last step so.
            return [row]
        kind = self._item(node.output)
        start = draft.row_start(self._scalar(speller, node, 1), (kind.rank if kind else 0) + 1)
        rows = speller.inputs(node)[0]
        if node.inputs[0] in self._declared:
            rows = self._rows(speller, node, draft.shape(item), item)
        return [draft.op("DYNAMIC_UPDATE_SLICE", rows, row, start)]

    def _resize(self, speller: Speller, node: Node) -> Sequence[Tensor]:
        draft = speller.draft
        (length,) = self._length(speller, node)
        wanted = self._scalar(speller, node, 1)
        if applies(node, lists.Grow):
            wanted = draft.op("MAXIMUM", length, draft.op("ADD", wanted, 1))
        item = self._item(node.inputs[0])
        if node.inputs[0] in self._declared or not item:
            return [wanted]
        places = np.zeros((item.rank + 1, 2), np.int32)
        places[0, 1] = 1
        missing = draft.op("MAXIMUM", draft.op("SUB", wanted, length), 0)
        rows = draft.op("PAD", speller.inputs(node)[0], draft.op("MUL", missing, constant(places), like=INT32))
        if applies(node, lists.Grow):
            return [rows]
        return [draft.op("SLICE", rows, [0] * (item.rank + 1), draft.vector([wanted, *[-1] * item.rank]))]


def _slots(operation: Operation) -> Iterator[Sequence[Tensor]]:
    """The tensors that stand for one value in a loop or a branch, and around it."""
    graphs = operation.graphs
    if operation.operator == "WHILE":
        body = operation.options["body_subgraph_index"]
        yield from zip(operation.inputs, operation.outputs, body.outputs, *(x.inputs for x in graphs), strict=True)
    elif operation.operator == "IF":
        yield from zip(operation.inputs[1:], *(x.inputs for x in graphs), strict=True)
        yield from zip(operation.outputs, *(x.outputs for x in graphs), strict=True)
