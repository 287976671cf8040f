"""Tables, and the built-in operator on words."""

import functools

import numpy as np

from tools.builder import Graph, Operand, Tensor, flex_effect, flex_op, multi_op, op, operation, placeholder

VOCABULARY = [b"red", b"green", b"blue"]
NUMBERS = np.array([4, 5, 9], np.int64)


def built_in_table(keys: Operand, contents: Operand, wanted: Tensor, default: Operand, types: tuple[str, str]) -> Graph:
    """As converters write it: filled in a subgraph that runs once. The outputs are what is found, and the size."""

    def handle() -> Tensor:
        return op("HASHTABLE", dtype="resource", shape=(1,), table_id=7, key_dtype=types[0], value_dtype=types[1])

    first = Graph(effects=[operation("HASHTABLE_IMPORT", handle(), keys, contents)])
    fill = operation("CALL_ONCE", init_subgraph_index=first)
    table = handle()
    found = op("HASHTABLE_FIND", table, wanted, default, dtype=types[1])
    return Graph([found, op("HASHTABLE_SIZE", table, dtype="int64")], effects=[fill])


def flex_table(filler: str = "LookupTableImportV2") -> Graph:
    (table,) = flex_op("HashTableV2", outputs=[Tensor((), "resource")], shared_name=b"numbers")
    fill = flex_effect(filler, table, NUMBERS, np.array([0.5, 1.5, 2.5], np.float32))
    found = flex_op("LookupTableFindV2", table, placeholder(2, 2, dtype="int64"), -1.0, outputs=[Tensor()])
    return Graph([*found, *flex_op("LookupTableSizeV2", table, outputs=[Tensor((), "int64")])], effects=[fill])


def sorted_look_up(rows: Operand, dtype: str) -> list[Tensor]:
    outputs = [Tensor(dtype=dtype), Tensor(dtype="uint8")]
    return multi_op("HASHTABLE_LOOKUP", placeholder(4, dtype="int32"), [1, 4, 9], rows, outputs=outputs)


def _words_to_numbers() -> Graph:
    return built_in_table(VOCABULARY, NUMBERS, placeholder(3, dtype="string"), np.int64(-1), ("string", "int64"))


EXAMPLES = {
    **dict.fromkeys(("HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE"), _words_to_numbers),
    **dict.fromkeys(
        ("FlexHashTableV2", "FlexLookupTableFindV2", "FlexLookupTableImportV2", "FlexLookupTableSizeV2"), flex_table
    ),
    "FlexInitializeTableV2": functools.partial(flex_table, "InitializeTableV2"),
    "HASHTABLE_LOOKUP": functools.partial(sorted_look_up, np.ones((3, 2), np.float32), "float32"),
    "SKIP_GRAM": lambda: op("SKIP_GRAM", placeholder(1, dtype="string"), ngram_size=2, max_skip_size=1),
}
