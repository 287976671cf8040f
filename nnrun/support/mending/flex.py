"""Replaces the Flex operators."""

from collections.abc import Sequence

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.formats.tflite.document.options import custom_options
from nnrun.graph import require
from nnrun.support.mending import spectra
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.editor import Editor
from nnrun.support.mending.lists import Lists
from nnrun.support.mending.spelling import NO_TWIN, RULES, Rules, Speller

# These take the same operands as their twins, and nnrun makes many operations of each.
_TWINS = {
    "FlexMultinomial": "MULTINOMIAL",
    "FlexRandomStandardNormal": "RANDOM_STANDARD_NORMAL",
    "FlexRandomUniform": "RANDOM_UNIFORM",
}
# LiteRT has these as custom operators. It reads a missing attribute as 0.
_CUSTOM_TWINS: dict[str, dict[str, float]] = {
    "FlexAudioSpectrogram": {"window_size": 0, "stride": 0, "magnitude_squared": False},
    "FlexMfcc": {
        "lower_frequency_limit": 20.0,
        "upper_frequency_limit": 4000.0,
        "filterbank_channel_count": 40,
        "dct_coefficient_count": 13,
    },
}


def is_flex(operation: Operation) -> bool:
    return operation.operator == "CUSTOM" and operation.name.startswith("Flex")


def replace_flex(editor: Editor) -> None:
    if not any(map(is_flex, editor.operations())):
        return
    lists = Lists(editor.facts)
    lists.retype(editor.facts.graphs)
    rules = Rules(RULES.handlers, spectra.RULES.handlers, lists.rules.handlers)

    def change(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
        if operation.operator in ("IF", "WHILE"):
            return lists.filled(draft, operation)
        if operation.name in _TWINS | _CUSTOM_TWINS:
            return _twin(draft, operation)
        return Speller(draft, operation, rules).outputs() if is_flex(operation) else None

    editor.rewrite(change, is_news=is_flex)
    editor.prune()


def _twin(draft: Draft, operation: Operation) -> Sequence[Tensor]:
    attributes = Attributes.of_node(bytes(operation.custom_options))
    if operation.name in _TWINS:
        seeds = {name: attributes.integer(name, 0) for name in ("seed", "seed2")}
        return draft.several(_TWINS[operation.name], *operation.inputs, likes=operation.outputs, **seeds)
    values = {
        name: type(default)(attributes.values.get(name, default))
        for name, default in _CUSTOM_TWINS[operation.name].items()
    }
    require(all(value == int(value) for value in values.values()), f"{NO_TWIN} unless its frequencies are whole")
    outputs = draft.again(operation, operation.inputs)
    draft.operations[-1].custom_code = operation.name.removeprefix("Flex")
    draft.operations[-1].custom_options = custom_options(values)
    return outputs
