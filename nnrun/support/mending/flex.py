"""Replaces the Flex operators."""

from collections.abc import Sequence

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.document import Operation, Tensor
from nnrun.support.mending import spectra, spelling
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.editor import Editor
from nnrun.support.mending.lists import Lists
from nnrun.support.mending.spelling.speller import Rules, Speller
from nnrun.support.mending.twins import TWINS


def is_flex(operation: Operation) -> bool:
    return operation.operator == "CUSTOM" and operation.name.startswith("Flex")


def replace_flex(editor: Editor) -> None:
    if not any(map(is_flex, editor.operations())):
        return
    lists = Lists(editor.facts)
    lists.retype(editor.facts.graphs)
    rules = Rules(spelling.RULES.handlers, spectra.RULES.handlers, lists.rules.handlers)

    def change(draft: Draft, operation: Operation) -> Sequence[Tensor] | None:
        if operation.operator in ("IF", "WHILE"):
            return lists.filled(draft, operation)
        if operation.name in TWINS:
            return TWINS[operation.name](draft, operation, Attributes.of_node(bytes(operation.custom_options)))
        return Speller(draft, operation, rules).outputs() if is_flex(operation) else None

    editor.rewrite(change, is_news=is_flex)
    editor.prune()
