"""The Flex operators that become one built-in or custom operator, though nnrun makes many operations of each."""

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.formats.tflite.document.options import custom_options
from nnrun.graph import Refusal, applies, require
from nnrun.ops.volumes import VolumeConvolution
from nnrun.support.mending.draft import FLOAT32, INT32, Draft
from nnrun.support.mending.spelling.speller import NO_TWIN

Twin = Callable[[Draft, Operation, Attributes], Sequence[Tensor]]
_TABLE_TYPES = {7: "string", 9: "int64"}  # By TensorFlow's numbers.


def _random(name: str, draft: Draft, operation: Operation, attributes: Attributes) -> Sequence[Tensor]:
    seeds = {seed: attributes.integer(seed, 0) for seed in ("seed", "seed2")}
    require(all(-(2**31) <= seed < 2**31 for seed in seeds.values()), f"{NO_TWIN} with a seed of more than 32 bits")
    return draft.several(name, *operation.inputs, likes=operation.outputs, **seeds)


def _custom(
    defaults: Mapping[str, int], draft: Draft, operation: Operation, attributes: Attributes
) -> Sequence[Tensor]:
    """LiteRT reads each attribute as an integer, and a missing one as 0."""
    values = {name: attributes.real(name, default) for name, default in defaults.items()}
    require(all(value.is_integer() for value in values.values()), f"{NO_TWIN} unless its frequencies are whole")
    outputs = draft.again(operation, operation.inputs)
    draft.operations[-1].custom_code = operation.name.removeprefix("Flex")
    draft.operations[-1].custom_options = custom_options({name: int(value) for name, value in values.items()})
    return outputs


def _suppression(draft: Draft, operation: Operation, attributes: Attributes) -> Sequence[Tensor]:
    """The built-in operators always pad their results, and suppress an overlap that only equals the threshold."""
    inputs: list[Any] = [*operation.inputs, *[np.float32(-np.inf)] * (len(operation.inputs) == 4)]
    overlap, *softness = map(draft.facts.value, (inputs[3], *inputs[5:]))
    if overlap is None or overlap >= 1 or any(sigma is None or sigma > 0 for sigma in softness):
        raise Refusal(f"{NO_TWIN} unless it is not soft, and its threshold of overlap is a constant below 1")
    inputs[3] = np.nextafter(overlap, 1, dtype=np.float32)
    pads = attributes.flag("pad_to_max_output_size")
    if not pads:  # Models give a huge number for no limit.
        inputs[2] = draft.op("MINIMUM", inputs[2], draft.extent(inputs[0], 0))
    likes = [INT32, *[FLOAT32] * len(softness), INT32]
    *picked, count = draft.several(f"NON_MAX_SUPPRESSION_V{4 + len(softness)}", *inputs, likes=likes)
    if not pads:
        picked = [draft.op("SLICE", x, [0], draft.reshape(count, [1])) for x in picked]
    return [*picked, count][: len(operation.outputs)]


def _volume_convolution(draft: Draft, operation: Operation, _: Attributes) -> Sequence[Tensor]:
    windows = next(node.operator.windows for node in draft.facts.nodes(operation) if applies(node, VolumeConvolution))
    strides = {f"stride_{axis}": n for axis, n in zip("dhw", windows.strides, strict=True)}
    dilation = {f"dilation_{axis}_factor": n for axis, n in zip("dhw", windows.dilation, strict=True)}
    options = strides | dilation | {"padding": "SAME" if windows.same_padding else "VALID"}
    return draft.several("CONV_3D", *operation.inputs, likes=operation.outputs, **options)


def _table(draft: Draft, operation: Operation, attributes: Attributes) -> Sequence[Tensor]:
    types = {side: _TABLE_TYPES.get(attributes.integer(side, 0)) for side in ("key_dtype", "value_dtype")}
    require(set(types.values()) == set(_TABLE_TYPES.values()), "LiteRT's own tables map only between strings and int64")
    name = attributes.raw("shared_name", b"") or (operation.outputs[0].name or "").encode()
    number = zlib.crc32(attributes.raw("container", b"") + b"/" + name) >> 1
    return draft.several("HASHTABLE", likes=operation.outputs, table_id=number, **types)


def _on_table(name: str, draft: Draft, operation: Operation, _: Attributes) -> Sequence[Tensor]:
    outputs = draft.several(name, *operation.inputs, likes=operation.outputs)
    return [draft.reshape(outputs[0], [])] if name == "HASHTABLE_SIZE" else outputs


_MFCC = {
    "lower_frequency_limit": 20,
    "upper_frequency_limit": 4000,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 13,
}
TWINS: dict[str, Twin] = {
    "FlexAudioSpectrogram": functools.partial(_custom, {"window_size": 0, "stride": 0, "magnitude_squared": 0}),
    "FlexConv3D": _volume_convolution,
    "FlexHashTableV2": _table,
    "FlexInitializeTableV2": functools.partial(_on_table, "HASHTABLE_IMPORT"),
    "FlexLookupTableFindV2": functools.partial(_on_table, "HASHTABLE_FIND"),
    "FlexLookupTableImportV2": functools.partial(_on_table, "HASHTABLE_IMPORT"),
    "FlexLookupTableSizeV2": functools.partial(_on_table, "HASHTABLE_SIZE"),
    "FlexMfcc": functools.partial(_custom, _MFCC),
    "FlexMultinomial": functools.partial(_random, "MULTINOMIAL"),
    **{f"FlexNonMaxSuppressionV{version}": _suppression for version in range(2, 6)},
    "FlexRandomStandardNormal": functools.partial(_random, "RANDOM_STANDARD_NORMAL"),
    "FlexRandomUniform": functools.partial(_random, "RANDOM_UNIFORM"),
}
