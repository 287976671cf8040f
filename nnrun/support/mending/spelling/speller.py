"""Writes the operations that nnrun made of a layer as built-in operators. This is the reader's table, backwards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnrun.formats.tflite import OPERATORS, document
from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Dispatch, Node, Operand, Operation, Operator, Refusal, applies, require
from nnrun.graph.operation import Wanted
from nnrun.ops import (
    blocks,
    convolution,
    diagonals,
    flex_views,
    indexing,
    joins,
    lists,
    matrix,
    normalisation,
    padding,
    pooling,
    ranking,
    reductions,
    resizing,
    scatter,
    searching,
    shapes,
    variables,
    views,
)
from nnrun.ops.arranging import ArrayArranger
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.flex_views import REST, by_letter
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Windows
from nnrun.support.mending import formulas
from nnrun.support.mending.draft import BOOL, FLOAT32, INT32, Draft, constant, typed_as

NO_TWIN = "no built-in operators do the same"
MOST_GATHERED = 1 << 20
_SAME_OPERANDS = {operator: name for name, operator in OPERATORS.items() if isinstance(operator, Operator)}
_REDUCTIONS = {Reduction.MEAN: "MEAN", Reduction.SUM: "SUM", Reduction.PRODUCT: "REDUCE_PROD"}


class Speller:
    """For one layer."""

    def __init__(self, draft: Draft, operation: document.Operation, rules: "Rules") -> None:
        self.draft = draft
        self.facts = draft.facts
        self._operation = operation
        self._rules = rules
        self._layer = self.facts.layer(operation)
        self._tensors = dict(zip(self._layer.inputs, operation.inputs, strict=True))
        self._widened: Node | None = None
        self.ranks: dict[Operand, int] = {}  # Of operands inside the layer, whose shapes data decides.

    def rank(self, x: Operand) -> int:
        return self.ranks.get(x) or self.facts.rank(x)

    def outputs(self) -> list[Tensor]:
        require(not self.facts.encoded(self._operation), f"{NO_TWIN} in its types")
        for node in self.facts.nodes(self._operation):
            self._tensors |= zip(node.outputs, self._spelt(node), strict=True)
        return [self._tensors[x] for x in self._layer.outputs]

    def _spelt(self, node: Node) -> Sequence[Tensor]:
        """Few kernels take float16, so it is computed as float32 and then rounded."""
        keeps_type = isinstance(node.operator, Cast | lists.ListOperator | shapes.ShapeOf | variables.VariableAccess)
        self._widened = None if keeps_type else node
        results = (self._rules.find(node.operator) or _plain)(self, node)
        pairs = zip(results, node.outputs, strict=True)
        return [self.draft.cast(x, "float16") if like.dtype == np.float16 else x for x, like in pairs]

    def inputs(self, node: Node) -> list[Any]:
        """None for an absent one."""
        found = [self._tensors.get(x) or typed_as(x) if x else None for x in node.inputs]
        widens = node is self._widened
        return [self.draft.cast(x, "float32") if widens and x and x.dtype == "float16" else x for x in found]

    def like(self, x: Operand) -> Tensor:
        return FLOAT32 if x.dtype == np.float16 and self._widened else typed_as(x)

    def emit(self, name: str, node: Node, *inputs: Any, **options: Any) -> list[Tensor]:
        """By default on the operation's own inputs, without the absent ones at their end."""
        given = list(inputs or self.inputs(node))
        while not inputs and given and given[-1] is None:
            given.pop()
        return self.draft.several(name, *given, likes=list(map(self.like, node.outputs)), **options)


Rules = Dispatch[Speller, Sequence[Tensor]]
RULES = Rules()


def _plain(speller: Speller, node: Node) -> Sequence[Tensor]:
    if node.operator in _SAME_OPERANDS:
        return speller.emit(_SAME_OPERANDS[node.operator], node)
    if applies(node, views.Rearrange):
        return gathered(speller.draft, node, speller.inputs(node)[0])
    raise Refusal(NO_TWIN)


def sources_of(draft: Draft, node: Operation[views.Rearrange]) -> Sequence[np.ndarray]:
    """For each element of each output, its position in the input."""
    shape = draft.facts.shape(node.inputs[0])
    values = [draft.facts.value(x) for x in node.inputs[1:]]
    if shape is None or any(value is None for value in values):
        raise Refusal(f"{NO_TWIN} unless its sizes are fixed")
    require(np.prod(shape) <= MOST_GATHERED, f"{NO_TWIN} for so large a tensor")
    fixed = node.with_inputs([draft.facts.probed(x)[0] for x in node.inputs])
    fixed = fixed.with_outputs([draft.facts.probed(x)[0] for x in node.outputs])
    return node.operator.arrange(fixed, np.arange(np.prod(shape), dtype=np.int32).reshape(shape), ArrayArranger())


def gathered(draft: Draft, node: Operation[views.Rearrange], x: Tensor) -> list[Tensor]:
    """The last resort, which takes an index for each element."""
    flat = draft.reshape(x, [-1])
    return [draft.reshape(draft.op("GATHER", flat, each.ravel()), each.shape) for each in sources_of(draft, node)]


def _with_options(kind: type[Wanted], name: str, options: Callable[[Wanted], dict[str, Any]]) -> None:
    RULES.handles(kind)(lambda speller, node: speller.emit(name, node, **options(node.operator)))


def _resizing(operator: resizing.Resize) -> dict[str, Any]:
    return {"align_corners": operator.align_corners, "half_pixel_centers": operator.half_pixel_centres}


_with_options(blocks.DepthToSpace, "DEPTH_TO_SPACE", lambda x: {"block_size": x.block})
_with_options(blocks.SpaceToDepth, "SPACE_TO_DEPTH", lambda x: {"block_size": x.block})
_with_options(indexing.Gather, "GATHER", lambda x: {"axis": x.axis, "batch_dims": x.batch_dims})
_with_options(indexing.OneHot, "ONE_HOT", lambda x: {"axis": x.axis})
_with_options(
    indexing.ReversePrefixes, "REVERSE_SEQUENCE", lambda x: {"seq_dim": x.time_axis, "batch_dim": x.batch_axis}
)
_with_options(joins.Concatenate, "CONCATENATION", lambda x: {"axis": x.axis})
_with_options(
    normalisation.LocalResponse,
    "LOCAL_RESPONSE_NORMALIZATION",
    lambda x: dict(radius=x.radius, bias=x.bias, alpha=x.alpha, beta=x.beta),
)
_with_options(normalisation.Softmax, "SOFTMAX", lambda x: {"beta": x.beta})
_with_options(padding.MirrorPad, "MIRROR_PAD", lambda x: {"mode": "SYMMETRIC" if x.repeats_edge else "REFLECT"})
_with_options(reductions.RunningSum, "CUMSUM", lambda x: {"exclusive": x.exclusive, "reverse": x.reverse})
_with_options(resizing.ResizeBilinear, "RESIZE_BILINEAR", _resizing)
_with_options(resizing.ResizeNearest, "RESIZE_NEAREST_NEIGHBOR", _resizing)
_with_options(searching.Bucketize, "BUCKETIZE", lambda x: {"boundaries": x.boundaries})
_with_options(shapes.Rank, "RANK", lambda _: {})
_with_options(variables.Handle, "VAR_HANDLE", lambda x: {"container": "", "shared_name": x.name})
_with_options(views.Bitcast, "BITCAST", lambda _: {})
_with_options(views.Squeeze, "SQUEEZE", lambda x: {"squeeze_dims": x.squeezed})


def _typed_by_option(kind: type[Operator], option: str) -> None:
    """The option repeats the last output's type."""

    @RULES.handles(kind)
    def spell(speller: Speller, node: Node) -> Sequence[Tensor]:
        return speller.emit(_SAME_OPERANDS[node.operator], node, **{option: node.outputs[-1].dtype.name})


_typed_by_option(shapes.ShapeOf, "out_type")
_typed_by_option(searching.Unique, "idx_out_type")
_typed_by_option(ranking.ArgExtreme, "output_type")


# Arithmetic.


@RULES.handles(Elementwise)
def _elementwise(speller: Speller, node: Operation[Elementwise]) -> Sequence[Tensor]:
    require(type(node.operator) is Elementwise, NO_TWIN)
    return [formulas.applied(speller.draft, node.operator, speller.inputs(node))]


@RULES.handles(Cast)
def _cast(speller: Speller, node: Node) -> Sequence[Tensor]:
    return [speller.draft.cast(speller.inputs(node)[0], node.output.dtype.name)]


@RULES.handles(reductions.Reduce)
def _reduce(speller: Speller, node: Operation[reductions.Reduce]) -> Sequence[Tensor]:
    reduction = node.operator.reduction
    return speller.emit(_REDUCTIONS.get(reduction, f"REDUCE_{reduction.name}"), node, keep_dims=node.operator.keep_dims)


@RULES.handles(matrix.BatchMatmul)
def _product(speller: Speller, node: Operation[matrix.BatchMatmul]) -> Sequence[Tensor]:
    """With constant weights, FULLY_CONNECTED is what every delegate and quantiser knows."""
    operator = node.operator
    x, weights = speller.inputs(node)
    value = speller.facts.value(node.inputs[1])
    if value is None or operator.adjoint_left or not value.ndim == speller.rank(node.inputs[0]) == 2:
        return speller.emit("BATCH_MATMUL", node, x, weights, adj_x=operator.adjoint_left, adj_y=operator.adjoint_right)
    return speller.emit(
        "FULLY_CONNECTED", node, x, (value if operator.adjoint_right else value.T).astype(x.dtype), None
    )


# Images.


def _windows(speller: Speller, x: Tensor, windows: Windows, fill: float = 0) -> tuple[Tensor, dict[str, Any]]:
    if np.any(windows.explicit):
        margins = [(0, 0), *windows.explicit, (0, 0)]
        x = (
            speller.draft.op("PADV2", x, margins, np.array(fill, x.dtype))
            if fill
            else speller.draft.op("PAD", x, margins)
        )
    strides = dict(zip(["stride_h", "stride_w"], windows.strides, strict=True))
    return x, strides | {"padding": "SAME" if windows.same_padding else "VALID"}


@RULES.handles(convolution.Convolution)
def _convolution(speller: Speller, node: Operation[convolution.Convolution]) -> Sequence[Tensor]:
    x, weights, *rest = speller.inputs(node)
    windows = node.operator.windows
    if applies(node, convolution.TransposedConvolution):
        require(not np.any(windows.explicit), NO_TWIN)
        return speller.emit("TRANSPOSE_CONV", node, rest[-1], weights, x, **_windows(speller, x, windows)[1])
    x, options = _windows(speller, x, windows)
    options |= zip(["dilation_h_factor", "dilation_w_factor"], windows.dilation, strict=True)
    channels = speller.facts.probed(node.output)[0].shape[3]
    bias = np.zeros(channels, x.dtype)
    if not applies(node, convolution.Depthwise):
        return speller.emit("CONV_2D", node, x, weights, bias, **options)
    multiplier = channels // speller.facts.probed(node.inputs[0])[0].shape[3]
    return speller.emit("DEPTHWISE_CONV_2D", node, x, weights, bias, depth_multiplier=multiplier, **options)


@RULES.handles(pooling.Pool)
def _pool(speller: Speller, node: Operation[pooling.Pool]) -> Sequence[Tensor]:
    pool = node.operator
    is_mean = pool.reduction is Reduction.MEAN
    require(not (is_mean and np.any(pool.windows.explicit)), NO_TWIN)
    x, options = _windows(speller, speller.inputs(node)[0], pool.windows, -np.inf)
    options |= zip(["filter_height", "filter_width"], pool.size, strict=True)
    return speller.emit("AVERAGE_POOL_2D" if is_mean else "MAX_POOL_2D", node, x, **options)


@RULES.handles(blocks.SpaceToBatch)
def _space_to_batch(speller: Speller, node: Node) -> Sequence[Tensor]:
    margins = np.zeros((speller.facts.probed(node.inputs[1])[0].size, 2), np.int32)
    return speller.emit("SPACE_TO_BATCH_ND", node, *speller.inputs(node), margins)


# Moves.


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


@RULES.handles(flex_views.Group)
def _group(speller: Speller, node: Operation[flex_views.Group]) -> Sequence[Tensor]:
    draft = speller.draft
    letters, groups = node.operator.letters, node.operator.groups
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


@RULES.handles(flex_views.Ungroup)
def _ungroup(speller: Speller, node: Operation[flex_views.Ungroup]) -> Sequence[Tensor]:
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


# Scatters.


@RULES.handles(scatter.Scatter)
def _scatter(speller: Speller, node: Node) -> Sequence[Tensor]:
    values, indices, *rest = speller.inputs(node)
    if applies(node, scatter.Segments):
        return _plain(speller, node)
    if applies(node, scatter.SparseToDense):
        return speller.emit("SPARSE_TO_DENSE", node, indices, rest[0], values, rest[1])
    draft = speller.draft
    indices, shape = (draft.cast(x, "int32") for x in (indices, rest[0]))
    spread = draft.op("SCATTER_ND", indices, values, shape, like=values)
    if not applies(node, scatter.ScatterInto):
        return [spread]
    if node.operator.reduction is Reduction.SUM:
        return [draft.op("ADD", rest[1], spread)]
    require(node.operator.reduction is None, NO_TWIN)
    places = speller.facts.value(node.inputs[1])
    rows = [] if places is None else places.reshape(-1, places.shape[-1]).tolist()
    # SCATTER_ND would add two values for one place.
    require(rows and len(set(map(tuple, rows))) == len(rows), f"{NO_TWIN} unless its indices are constant and distinct")
    counts = draft.op("SCATTER_ND", indices, draft.op("FILL", draft.shape(values), 1), shape)
    return [draft.op("SELECT_V2", draft.op("GREATER", counts, 0, like=BOOL), spread, rest[1], like=values)]
