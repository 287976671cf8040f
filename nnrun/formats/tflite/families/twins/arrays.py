"""TensorFlow's operators that make, move and pick elements."""

from nnrun.expr import functions
from nnrun.formats import compositions
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation, reordered
from nnrun.formats.tflite.families.twins.parts import Rows, configured, fixed, in_float32
from nnrun.graph import Operand, Operator, constant, require, tensor
from nnrun.graph.types import ANY_ELEMENT
from nnrun.ops import diagonals, flex_functions, indexing, joins, lists, padding, searching, shapes, variables, views
from nnrun.ops.checks import require_type
from nnrun.ops.elementwise import Select
from nnrun.ops.flex_views import Roll, Same
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.scatter import Scatter, ScatterInto, Segments, SparseToDense


def _pairs(source: TfliteEmitter) -> list[tuple[Operand, Operand]]:
    return list(zip(source.given, source.outputs(len(source.given)), strict=True))


def _identity(source: TfliteEmitter) -> None:
    for x, output in _pairs(source):
        source.emit(lists.SameList() if lists.is_blank(x) else Same(), [x], [output])


def _shapes(source: TfliteEmitter) -> None:
    for x, output in _pairs(source):
        source.emit(shapes.ShapeOf(), [x], [output])


def _size(source: TfliteEmitter) -> None:
    shape = source.derive(shapes.ShapeOf(), source.inputs(1)[0], like=source.outputs(1)[0])
    source.emit(Reduce(Reduction.PRODUCT, keep_dims=False), [shape, constant(0)])


def _ones_like(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    shape = source.shape_of(x)
    source.emit(views.BroadcastTo(), [constant(1, x.dtype), shape])


def _concatenate(axis_slot: int) -> Translation:
    def translate(source: TfliteEmitter) -> None:
        parts = list(source.given)
        require(len(parts) > 1, "it has nothing to join")
        axis = fixed(parts.pop(axis_slot), "axis")
        source.emit(joins.Concatenate(axis), parts)

    return translate


def _gather(source: TfliteEmitter) -> None:
    x, indices, axis = source.inputs(3)
    source.emit(indexing.Gather(fixed(axis, "axis"), Attributes.of(source).integer("batch_dims", 0)), [x, indices])


def _mirror_pad(attributes: Attributes) -> Operator:
    mode = attributes.text("mode")
    require(mode in ("REFLECT", "SYMMETRIC"), f"its mode is {mode!r}")
    return padding.MirrorPad(repeats_edge=mode == "SYMMETRIC")


def _reverse_sequence(attributes: Attributes) -> Operator:
    return indexing.ReversePrefixes(attributes.integer("batch_dim", 0), attributes.integer("seq_dim"))


def _strided_slice(attributes: Attributes) -> Operator:
    masks = (attributes.integer(f"{name}_mask", 0) for name in ("begin", "end", "shrink_axis", "new_axis", "ellipsis"))
    begin, end, shrink, new_axis, ellipsis = masks
    # Unlike LiteRT, TensorFlow takes a single index as it stands, whatever the begin mask says.
    return views.StridedSlice(begin & ~shrink, end, shrink, new_axis, ellipsis)


def _band_part(source: TfliteEmitter) -> None:
    x, below, above = source.inputs(3)
    require_type(x, ANY_ELEMENT)
    shape = source.derive(shapes.ShapeOf(), x, like=below)

    def positions(axis: int) -> Operand:
        extent = source.sliced(shape, axis)
        return source.derive(shapes.Range(), constant(0, shape.dtype), extent, constant(1, shape.dtype))

    rows = source.derive(views.ExpandDims(), positions(-2), constant(1))
    kept = source.apply(flex_functions.in_band, rows, positions(-1), below, above, like=tensor(bool))
    source.emit(Select(), [kept, x, constant(0, x.dtype)])


def _require_main_diagonal(number: Operand) -> None:
    require(fixed(number, "diagonal's number") == 0, "it writes another diagonal than the main one")


def _diagonal_matrices(source: TfliteEmitter) -> None:
    diagonal, number, rows, columns, fill = source.inputs(5)
    _require_main_diagonal(number)
    options = fixed(rows, "height"), fixed(columns, "width"), fixed(fill, "padding", ANY_ELEMENT)
    require(options == (-1, -1, 0), "it chooses its matrices' size or padding, and nnrun's are square, with zeros")
    source.emit(diagonals.SetDiagonal(), [diagonal])


def _set_diagonal(source: TfliteEmitter) -> None:
    matrices, diagonal, number = source.inputs(3)
    _require_main_diagonal(number)
    source.emit(diagonals.SetDiagonal(), [diagonal, matrices])


def _scatter_into(reduction: Reduction | None, negates: bool = False) -> Translation:
    def translate(source: TfliteEmitter) -> None:
        x, indices, updates = source.inputs(3)
        if negates:
            updates = source.apply(functions.negate, updates)
        source.emit(ScatterInto(reduction), [updates, indices, source.shape_of(x), x])

    return in_float32(translate)


def _handle(attributes: Attributes) -> Operator:
    return variables.Handle("/".join(filter(None, [attributes.text("container", ""), attributes.text("shared_name")])))


ROWS: Rows = {
    "AssignVariableOp": variables.AssignVariable(),
    "Bitcast": views.Bitcast(),
    "BroadcastArgs": shapes.BroadcastShapes(),
    "BroadcastTo": views.BroadcastTo(),
    "Concat": _concatenate(axis_slot=0),
    "ConcatV2": _concatenate(axis_slot=-1),
    "ExpandDims": views.ExpandDims(),
    "Fill": reordered(views.BroadcastTo(), 1, 0),
    "Gather": indexing.Gather(),
    "GatherNd": indexing.GatherNd(),
    "GatherV2": _gather,
    "Identity IdentityN PreventGradient Snapshot StopGradient": _identity,
    "MatrixBandPart": _band_part,
    "MatrixDiag": reordered(diagonals.SetDiagonal(), 0),
    "MatrixDiagV2 MatrixDiagV3": _diagonal_matrices,
    "MatrixSetDiag": reordered(diagonals.SetDiagonal(), 1, 0),
    "MatrixSetDiagV2 MatrixSetDiagV3": _set_diagonal,
    "MirrorPad": configured(_mirror_pad),
    "OneHot": configured(lambda attributes: indexing.OneHot(attributes.integer("axis", -1))),
    "OnesLike": _ones_like,
    "Pack": configured(lambda attributes: joins.Pack(attributes.integer("axis", 0))),
    "Pad PadV2": padding.Pad(),
    "Range": shapes.Range(),
    "Rank": shapes.Rank(),
    "ReadVariableOp": variables.ReadVariable(),
    "Reshape": views.Reshape(),
    "ReverseSequence": configured(_reverse_sequence),
    "ReverseV2": views.Reverse(),
    "Roll": Roll(),
    "ScatterNd": reordered(Scatter(), 1, 0, 2),
    "SegmentSum": lambda source: compositions.segment_sum(source, *source.inputs(2)),
    "Select": lambda source: compositions.select_rows(source, *source.inputs(3)),
    "SelectV2": Select(),
    "Shape ShapeN": _shapes,
    "Size": _size,
    "Slice": views.Slice(),
    "SparseToDense": reordered(SparseToDense(), 2, 0, 1, 3),
    "Split": reordered(views.Split(), 1, 0),
    "SplitV": views.SplitSizes(),
    "Squeeze": configured(lambda attributes: views.Squeeze(attributes.listed("squeeze_dims", int, ()))),
    "StridedSlice": configured(_strided_slice),
    "TensorScatterAdd": _scatter_into(Reduction.SUM),
    "TensorScatterMax": _scatter_into(Reduction.MAX),
    "TensorScatterMin": _scatter_into(Reduction.MIN),
    "TensorScatterSub": _scatter_into(Reduction.SUM, negates=True),
    "TensorScatterUpdate": _scatter_into(None),
    "Tile": views.Tile(),
    "Transpose": views.Transpose(),
    "Unique": searching.Unique(),
    "Unpack": configured(lambda attributes: views.Unpack(attributes.integer("axis", 0))),
    "UnsortedSegmentMax": Segments(Reduction.MAX),
    "UnsortedSegmentMin": Segments(Reduction.MIN),
    "UnsortedSegmentProd": Segments(Reduction.PRODUCT),
    "UnsortedSegmentSum": Segments(Reduction.SUM),
    "VarHandleOp": configured(_handle),
    "Where": searching.Where(),
    "ZerosLike": shapes.ZerosLike(),
}
