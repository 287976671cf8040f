"""Convolutions and pools."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.formats.tflite.document import Tensor
from nnrun.graph import Node, Operation, applies, require
from nnrun.ops import blocks, convolution, pooling
from nnrun.ops.reductions import Reduction
from nnrun.ops.windows import Windows
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.spelling.speller import NO_TWIN, Rules, Speller

RULES = Rules()


def _padded(draft: Draft, x: Tensor, windows: Windows, fill: float = 0) -> Tensor:
    """The built-in operators know only SAME and VALID."""
    if not np.any(windows.explicit):
        return x
    margins = [(0, 0), *windows.explicit, (0, 0)]
    return draft.op("PADV2", x, margins, np.array(fill, x.dtype)) if fill else draft.op("PAD", x, margins)


def _options(windows: Windows) -> dict[str, Any]:
    strides = dict(zip(["stride_h", "stride_w"], windows.strides, strict=True))
    return strides | {"padding": "SAME" if windows.same_padding else "VALID"}


@RULES.handles(convolution.Convolution)
def _convolution(speller: Speller, node: Operation[convolution.Convolution]) -> Sequence[Tensor]:
    x, weights, *rest = speller.inputs(node)
    windows = node.operator.windows
    if applies(node, convolution.TransposedConvolution):
        require(not np.any(windows.explicit), NO_TWIN)
        return speller.emit("TRANSPOSE_CONV", node, rest[-1], weights, x, **_options(windows))
    x = _padded(speller.draft, x, windows)
    options = _options(windows)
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
    x = _padded(speller.draft, speller.inputs(node)[0], pool.windows, -np.inf)
    options = _options(pool.windows)
    options |= zip(["filter_height", "filter_width"], pool.size, strict=True)
    return speller.emit("AVERAGE_POOL_2D" if is_mean else "MAX_POOL_2D", node, x, **options)


@RULES.handles(blocks.SpaceToBatch)
def _space_to_batch(speller: Speller, node: Node) -> Sequence[Tensor]:
    margins = np.zeros((speller.facts.probed(node.inputs[1])[0].size, 2), np.int32)
    return speller.emit("SPACE_TO_BATCH_ND", node, *speller.inputs(node), margins)
