"""The reference backend with rounding errors of its own, which show how far a right result may lie from it."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import numpy as np

from nnrun.graph import Node, Operand
from nnrun.ops import reference
from nnrun.ops.views import Rearrange

ERROR = 2.0**-20  # 8 units in the last place of a float32 near 1.


@contextlib.contextmanager
def rounding_errors(seed: int, sign: int) -> Iterator[None]:
    """Each float operation gets a relative error on its inputs, and on its outputs an absolute one too.

    The other `sign` gives the opposite errors, so one of the two crosses any threshold that lies near.
    """
    generator = np.random.default_rng(seed)
    evaluate = reference.evaluate

    def disturbed(x: Operand, absolute: float) -> Operand:
        if not x or not _is_float(x):
            return x
        errors = sign * ERROR * (np.abs(x.value) + absolute)
        return x.holding(np.asarray(x.value + np.where(generator.random(x.shape) < 0.5, errors, -errors)))

    def evaluate_with_errors(node: Node) -> list[Operand]:
        # An integer layer is exact, even if it has floats inside.
        if isinstance(node.operator, Rearrange) or not any(map(_is_float, (*node.layer.inputs, *node.layer.outputs))):
            return evaluate(node)
        return [disturbed(y, 1) for y in evaluate(node.with_inputs(disturbed(x, 0) for x in node.inputs))]

    with mock.patch.object(reference, "evaluate", evaluate_with_errors):
        yield


def _is_float(x: Operand) -> bool:
    return x.is_tensor and x.dtype == np.float32
