"""Hash tables, built in and as Flex operators."""

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Refusal
from nnrun.ops.tables import Find, HashTable, SortedLookUp, TableHandle, TableSize


def _open(source: TfliteEmitter, name: str) -> None:
    (handle,) = source.outputs(1)
    shared = source.scope.shared
    shared[HashTable, handle] = shared.setdefault((HashTable, name), HashTable(name))
    source.emit(TableHandle(shared[HashTable, name]), [])


def _flex_table(source: TfliteEmitter) -> None:
    attributes = Attributes.of(source)
    name = attributes.text("shared_name", "") or source.outputs(1)[0].name
    _open(source, f"{attributes.text('container', '')}/{name}")


def _fill(source: TfliteEmitter) -> None:
    """Now, since the table is then the same in every call."""
    handle, keys, contents = source.inputs(3)
    source.outputs(0)
    if (HashTable, handle) not in source.scope.shared:
        raise Refusal("which table it fills is not known until it runs")
    source.scope.shared[HashTable, handle].fill(keys, contents)


OPERATORS: dict[str, Translation] = {
    "HASHTABLE": lambda source: _open(source, str(source.options("Hashtable").TableId())),
    "HASHTABLE_FIND": Find(),
    "HASHTABLE_IMPORT": _fill,
    "HASHTABLE_LOOKUP": SortedLookUp(),
    "HASHTABLE_SIZE": TableSize((1,)),
    "FlexHashTableV2": _flex_table,
    "FlexInitializeTableV2": _fill,
    "FlexLookupTableFindV2": Find(),
    "FlexLookupTableImportV2": _fill,
    "FlexLookupTableSizeV2": TableSize(()),
}
