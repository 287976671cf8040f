"""Folds into a layer what it does anyway: a convolution pads its input, and a dense layer can decode its weights."""

from dataclasses import replace

from nnrun.graph import ABSENT, Operation, applies
from nnrun.ops.convolution import Convolution, TransposedConvolution
from nnrun.ops.matrix import EncodedFullyConnected, FullyConnected
from nnrun.ops.padding import Pad
from nnrun.ops.windows import Pair
from nnrun.passes.encoded_weights import decodes_weights
from nnrun.passes.rewriter import Replacement, Rewriter, Rewrites

REWRITES = Rewrites()


@REWRITES.handles(Convolution)
def _absorb_padding(rewriter: Rewriter, node: Operation[Convolution]) -> Replacement:
    padded = node.inputs[0]
    pad = rewriter.producers.get(padded)
    if isinstance(node.operator, TransposedConvolution) or not applies(pad, Pad) or padded.dynamic or padded.rank != 4:
        return None
    image, _, value = pad.inputs
    batch, rows, columns, channels = pad.operator.widths(pad)
    if value or any(batch + channels) or image.quantization != padded.quantization or not image.size:
        return None
    windows = node.operator.windows
    explicit = _summed(windows.explicit[0], rows), _summed(windows.explicit[1], columns)
    absorbed = replace(node.operator, windows=replace(windows, explicit=explicit))
    return rewriter.add(node.with_operator(absorbed).with_inputs([image, *node.inputs[1:]]))


def _summed(a: Pair, b: Pair) -> Pair:
    return a[0] + b[0], a[1] + b[1]


@REWRITES.handles(FullyConnected)
def _absorb_decoding(rewriter: Rewriter, node: Operation[FullyConnected]) -> Replacement:
    x, weights, bias = node.inputs[:3]
    decoding = rewriter.producers.get(weights)
    if not decoding or not decodes_weights(decoding):
        return None
    encoded = EncodedFullyConnected(node.operator.activation, node.operator.keep_dims)
    return rewriter.add(node.with_operator(encoded).with_inputs([x, decoding.inputs[0], bias, ABSENT]))
