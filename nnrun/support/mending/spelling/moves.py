"""The operations that only move elements."""

from collections.abc import Sequence

from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Node, Operation, Refusal
from nnrun.ops import diagonals, flex_views, joins, padding, views
from nnrun.ops.flex_views import REST, by_letter
from nnrun.support.mending.draft import INT32, Draft, constant
from nnrun.support.mending.spelling.speller import NO_TWIN, Rules, Speller

RULES = Rules()


@RULES.handles(flex_views.Same)
def _same(speller: Speller, node: Node) -> Sequence[Tensor]:
    return speller.inputs(node)


@RULES.handles(views.Reshape)
def _reshape(speller: Speller, node: Node) -> Sequence[Tensor]:
    x, shape = speller.inputs(node)
    return speller.emit("RESHAPE", node, x, speller.draft.cast(shape, "int32"))


@RULES.handles(views.BroadcastTo)
def _broadcast(speller: Speller, node: Node) -> Sequence[Tensor]:
    x, shape = speller.inputs(node)
    is_scalar = not speller.rank(node.inputs[0])
    return speller.emit("FILL", node, shape, x) if is_scalar else speller.emit("BROADCAST_TO", node, x, shape)


@RULES.handles(views.StridedSlice)
def _strided_slice(speller: Speller, node: Operation[views.StridedSlice]) -> Sequence[Tensor]:
    cut = node.operator
    masks = {"begin_mask": cut.open_begin, "end_mask": cut.open_end, "shrink_axis_mask": cut.shrink}
    masks |= {"new_axis_mask": cut.new_axis, "ellipsis_mask": cut.ellipsis}
    return speller.emit("STRIDED_SLICE", node, **masks)


@RULES.handles(joins.Pack)
def _pack(speller: Speller, node: Operation[joins.Pack]) -> Sequence[Tensor]:
    return speller.emit("PACK", node, axis=node.operator.axis, values_count=len(node.inputs))


@RULES.handles(views.Unpack)
def _unpack(speller: Speller, node: Operation[views.Unpack]) -> Sequence[Tensor]:
    return speller.emit("UNPACK", node, axis=node.operator.axis, num=len(node.outputs))


@RULES.handles(views.Split)
def _split(speller: Speller, node: Node) -> Sequence[Tensor]:
    return speller.emit("SPLIT", node, *speller.inputs(node)[::-1], num_splits=len(node.outputs))


@RULES.handles(views.SplitSizes)
def _split_sizes(speller: Speller, node: Node) -> Sequence[Tensor]:
    return speller.emit("SPLIT_V", node, num_splits=len(node.outputs))


@RULES.handles(padding.Pad)
def _pad(speller: Speller, node: Node) -> Sequence[Tensor]:
    return speller.emit("PADV2" if node.inputs[2] else "PAD", node)


@RULES.handles(views.AlignRows)
def _align_rows(speller: Speller, node: Node) -> Sequence[Tensor]:
    x = speller.inputs(node)[0]
    before, after = map(speller.rank, (node.inputs[0], node.output))
    return [x if before == after else speller.draft.reshape(x, [-1, *[1] * (after - 1)])]


def _in_order(draft: Draft, x: Tensor, rank: int, letters: str, wanted: str) -> Tensor:
    axes = by_letter(letters, range(rank))
    order = [axis for letter in wanted for axis in axes.get(letter, ())]
    return x if order == sorted(order) else draft.op("TRANSPOSE", x, order)


def _extents(draft: Draft, shape: Tensor, rank: int) -> list[Tensor]:
    return draft.several("UNPACK", shape, likes=[INT32] * rank, num=rank)


@RULES.handles(flex_views.GroupAxes)
def _group(speller: Speller, node: Operation[flex_views.GroupAxes]) -> Sequence[Tensor]:
    draft = speller.draft
    letters = node.operator.letters
    groups = node.operator.groups
    (x,) = speller.inputs(node)
    rank = speller.rank(node.inputs[0])
    ordered = _in_order(draft, x, rank, letters, "".join(groups))
    if all(len(group) == 1 for group in groups):
        return [ordered]
    extents = by_letter(letters, _extents(draft, draft.shape(x), rank))
    shape: list[Tensor | int] = []
    for group in groups:
        if group == REST:
            shape += extents.get(REST, ())
            continue
        product, *others = [extents[letter][0] for letter in group] or [constant(1)]
        for factor in others:
            product = draft.op("MUL", product, factor)
        shape.append(product)
    return [draft.reshape(ordered, shape)]


@RULES.handles(flex_views.UngroupAxes)
def _ungroup(speller: Speller, node: Operation[flex_views.UngroupAxes]) -> Sequence[Tensor]:
    draft = speller.draft
    operator = node.operator
    x, *shapes = speller.inputs(node)
    extents: dict[str, Sequence[Tensor]] = {}
    for letters, shape, like in zip(operator.operands, shapes, node.inputs[1:], strict=True):
        extents |= by_letter(letters, _extents(draft, shape, speller.facts.probed(like)[0].size))
    letters = "".join(operator.groups)
    leading = _extents(draft, draft.shape(x), speller.rank(node.inputs[0]))[: -len(operator.groups)]
    parted = draft.reshape(x, [*leading, *(extents[letter][0] for letter in letters)])
    return [_in_order(draft, parted, len(leading) + len(letters), REST + letters, operator.wanted)]


@RULES.handles(flex_views.EqualParts)
def _equal_parts(speller: Speller, node: Node) -> Sequence[Tensor]:
    draft = speller.draft
    x, lengths = speller.inputs(node)
    rest = _extents(draft, draft.shape(x), speller.rank(node.inputs[0]))[1:]
    return [draft.reshape(x, [draft.extent(lengths, 0), -1, *rest])]


@RULES.handles(flex_views.Roll)
def _roll(speller: Speller, node: Node) -> Sequence[Tensor]:
    draft = speller.draft
    x, shifts, _ = speller.inputs(node)
    axes = speller.facts.value(node.inputs[2])
    if axes is None:
        raise Refusal(f"{NO_TWIN} unless its axes are constant")
    shifts = draft.reshape(draft.cast(shifts, "int32"), [-1])
    for position, axis in enumerate(axes.ravel() % speller.rank(node.inputs[0])):
        extent = draft.extent(x, int(axis))
        sources = draft.op("SUB", draft.op("RANGE", 0, extent, 1), draft.entry(shifts, position))
        x = draft.op("GATHER", x, draft.op("FLOOR_MOD", sources, extent), axis=int(axis))
    return [x]


@RULES.handles(diagonals.SetDiagonal)
def _diagonal(speller: Speller, node: Node) -> Sequence[Tensor]:
    diagonal, matrices = speller.inputs(node)
    return speller.emit("MATRIX_SET_DIAG", node, matrices, diagonal) if matrices else speller.emit("MATRIX_DIAG", node)
