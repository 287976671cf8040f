"""Fourier transforms as products with a matrix, for the lengths and the kinds that LiteRT lacks."""

import math
from collections.abc import Sequence

import numpy as np

from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.graph import Node, Refusal, applies, require
from nnrun.graph.symbols import is_symbolic
from nnrun.ops import reference
from nnrun.ops.fourier import Fourier, RealFourier
from nnrun.support.mending.draft import FLOAT32, Draft
from nnrun.support.mending.spelling.speller import NO_TWIN, Rules, Speller

_LARGEST_MATRIX = 1 << 24
COMPLEX = Tensor(dtype="complex64")


def by_matrix(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
    if operation.operator != "RFFT2D":
        return None
    return [_transformed(draft, draft.facts.nodes(operation)[0], operation.inputs[0])]


def _spell(speller: Speller, node: Node) -> Sequence[Tensor]:
    return [_transformed(speller.draft, node, speller.inputs(node)[0])]


RULES = Rules(dict.fromkeys([Fourier, RealFourier], _spell))


def _transformed(draft: Draft, node: Node, x: Tensor) -> Tensor:
    """The matrix is what the transform makes of each unit vector, over the floats of its last axes."""
    facts = draft.facts
    axes = -node.operator.axis if applies(node, Fourier) else 2
    shapes = {shape[-axes:] for shape in facts.shapes(node.inputs[0]) or ()}
    lengths = [facts.probed(given)[0] for given in node.inputs[1:]]
    has_fixed_lengths = all(facts.value(given) is not None for given in node.inputs[1:] if given)
    if len(shapes) != 1 or is_symbolic(*min(shapes)) or not has_fixed_lengths:
        raise Refusal(f"{NO_TWIN} unless its length is fixed")
    (shape,) = shapes
    floats = math.prod(shape) * (2 if x.dtype == "complex64" else 1)
    results = math.prod(facts.probed(node.output)[0].shape[-axes:])
    require(2 * floats * max(floats, results) <= _LARGEST_MATRIX, f"{NO_TWIN} at such a length")
    require(floats, f"{NO_TWIN} on an empty input")
    units = np.eye(floats, dtype=np.float32).view(x.dtype).reshape(floats, *shape)
    (images,) = reference.compute(node.with_inputs([node.inputs[0].holding(units), *lengths]))
    matrix = np.ascontiguousarray(images.value).reshape(floats, -1).view(np.float32).T
    leading = draft.op("SLICE", draft.shape(x), [0], [facts.rank(node.inputs[0]) - axes])
    rows = draft.reshape(draft.op("BITCAST", x, like=FLOAT32) if x.dtype == "complex64" else x, [-1, floats])
    is_complex = node.output.dtype.kind == "c"
    shape_of_floats = draft.op("CONCATENATION", leading, [*images.shape[1:], *[2] * is_complex])
    result = draft.op("RESHAPE", draft.op("FULLY_CONNECTED", rows, matrix, None), shape_of_floats)
    return draft.op("BITCAST", result, like=COMPLEX) if is_complex else result
