"""Folds a PAD into the convolution that reads it, which pads its input anyway."""

import dataclasses
from collections.abc import Sequence

from nnrun.graph import Operand, Operation
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.padding import Pad
from nnrun.passes.rewriter import Rewriter, Rule


def _absorb_padding(rewriter: Rewriter, node: Operation) -> Sequence[Operand] | None:
    padded, operator = node.inputs[0], node.operator
    pad = rewriter.producers.get(padded)
    if not pad or type(pad.operator) is not Pad or padded.dynamic or padded.rank != 4 or pad.inputs[2]:
        return None
    batch, *sides, channels = pad.operator.widths(pad)
    if any(batch + channels) or pad.inputs[0].quantization != padded.quantization or not pad.inputs[0].size:
        return None
    explicit = tuple(
        (old[0] + new[0], old[1] + new[1]) for old, new in zip(operator.windows.explicit, sides, strict=True)
    )
    absorbed = type(operator)(dataclasses.replace(operator.windows, explicit=explicit), operator.activation)
    return rewriter.add(Operation(absorbed, (pad.inputs[0], *node.inputs[1:]), node.outputs, node.layer))


RULES: dict[type, Rule] = dict.fromkeys([Convolution, Depthwise], _absorb_padding)
