"""The operations that are one built-in operator, on the same operands."""

from collections.abc import Callable, Sequence
from typing import Any

from nnrun.formats.tflite import OPERATORS
from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Node, Operator, Refusal, applies
from nnrun.graph.operation import Wanted
from nnrun.ops import (
    blocks,
    indexing,
    joins,
    normalisation,
    padding,
    ranking,
    reductions,
    resizing,
    searching,
    shapes,
    variables,
    views,
)
from nnrun.support.mending.spelling.gathering import gathered
from nnrun.support.mending.spelling.speller import NO_TWIN, Rules, Speller

RULES = Rules()
_SAME_OPERANDS = {operator: name for name, operator in OPERATORS.items() if isinstance(operator, Operator)}


@RULES.handles(Operator)
def without_options(speller: Speller, node: Node) -> Sequence[Tensor]:
    """For any operation that has no rule of its own."""
    if node.operator in _SAME_OPERANDS:
        return speller.emit(_SAME_OPERANDS[node.operator], node)
    if applies(node, views.Rearrange):
        return gathered(speller.draft, node, speller.inputs(node)[0])
    raise Refusal(NO_TWIN)


def _with_options(kind: type[Wanted], name: str, options: Callable[[Wanted], dict[str, Any]]) -> None:
    RULES.handles(kind)(lambda speller, node: speller.emit(name, node, **options(node.operator)))


def _resizing(operator: resizing.ResizeImage) -> dict[str, Any]:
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
