"""Write graphs as a TFLite file."""

import dataclasses
from typing import Any

import flatbuffers

from nnrun.formats.tflite.document import Document, Entry, Subgraph, write_document
from tools.builder.graph import Graph, Outputs, as_graph


def build(*entry_points: Graph | Outputs) -> bytes:
    """The file for one or more graphs, and the graphs that they call. The first becomes subgraph 0."""
    graphs = list(map(as_graph, entry_points))
    made: dict[Graph, Subgraph] = {}
    document = Document([_as_subgraph(graph, made) for graph in graphs])
    for graph, subgraph in made.items():
        if graph.signature is not None:
            document.signatures[graph.signature] = Entry(subgraph, dict(graph.inputs), dict(graph.outputs))
    for index, subgraph in enumerate(document.graphs()):
        subgraph.name = f"subgraph_{index}" if index else "main"
    # Another file may have the same tensors under other names.
    names = {x: name for graph in made for name, x in [*graph.outputs, *graph.inputs]}
    unnamed = {x: number for graph in made.values() for number, x in enumerate(graph.tensors()) if not x.name}
    for x, number in unnamed.items():
        x.name = names.get(x, f"tensor_{number}")  # type: ignore[call-overload]
    try:
        return write_document(document)
    finally:
        for x in unnamed:
            x.name = None


def _as_subgraph(value: Any, made: dict[Graph, Subgraph]) -> Any:
    """Of an option's value too."""
    if isinstance(value, list):
        return [_as_subgraph(item, made) for item in value]
    if not isinstance(value, Graph):
        return value
    if value not in made:
        made[value] = Subgraph([x for _, x in value.inputs], [x for _, x in value.outputs])
        made[value].operations = [
            dataclasses.replace(step, options={name: _as_subgraph(x, made) for name, x in step.options.items()})
            for step in value.operations
        ]
    return made[value]


def pack(model: Any) -> bytes:
    """The file for a `ModelT` of LiteRT's own bindings, with which tests damage a file's structure."""
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
