"""A model at a glance."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from nnrun import formats
from nnrun.errors import ModelError, RunError, UnsupportedError
from nnrun.formats.tflite.encodings import Encoded, encoding_of
from nnrun.formats.tflite.metadata import Metadata, read_metadata
from nnrun.graph import Network, Operand
from nnrun.runtime.analysis import Analysis
from nnrun.runtime.entry import choose, entry_points, given_or_first, graph_of
from nnrun.runtime.fixed_shapes import fixed_shapes
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.support import recurrence
from nnrun.support.costs import Costs, costs_of, is_weight


def inspect(
    source: formats.ModelSource, shapes: Mapping[str, Sequence[int]] | None = None, signature: str | None = None
) -> dict[str, Any]:
    """Signatures, metadata, state, operator versions and costs. It works on models that nnrun cannot run, too.

    The costs are those of `signature`, by default the first, with its open axes at `shapes` or at sizes that run.
    """
    network = formats.read(source)
    constants = {x for layer in network.layers for x in layer.inputs if x and x.data is not None}
    counts = Counter((layer.name, layer.version) for layer in network.layers)
    notes = list(recurrence.describe(network, network.layers))
    encodings = Counter(encoding_of(x) for x in constants if isinstance(x, Encoded))
    notes += [f"Constants stored as {encoding}: {count}." for encoding, count in sorted(encodings.items())]
    try:
        metadata = read_metadata(network)
    except ModelError as error:
        metadata = Metadata()
        notes.append(str(error))

    key = given_or_first(network, signature)
    try:
        costs = {"signature": key, **dataclasses.asdict(_costs(network, key, shapes or {}))}
    except (UnsupportedError, RunError) as error:
        costs = None
        notes.append(f"Its costs are not counted. {error}")

    def end(name: str, like: Operand) -> dict[str, Any]:
        declared = {key: value for key, value in dataclasses.asdict(metadata.of(like)).items() if value}
        return _tensor(name, like) | ({"metadata": declared} if declared else {})

    return {
        "model": formats.name_of(source),
        "file_bytes": len(network.content),
        "metadata": dict(metadata.about),
        "signatures": [
            {
                "name": name,
                "inputs": [end(*pair) for pair in entry.inputs.items()],
                "outputs": [end(*pair) for pair in entry.outputs.items()],
            }
            for name, entry in entry_points(network).items()
        ],
        "state": [
            _tensor(name, variable.initial) if variable.initial else {"name": name}
            for name, variable in network.variables.items()
        ],
        "parameters": sum(x.size for x in constants if is_weight(x)),
        "operators": [
            {"op": op, "version": version, "count": count} for (op, version), count in sorted(counts.items())
        ],
        "costs": costs,
        "notes": notes,
    }


def _costs(network: Network, key: str | None, shapes: Mapping[str, Sequence[int]]) -> Costs:
    signature = choose(network, key)
    analysis = Analysis(network, graph_of(network, signature))
    sizes = analysis.example.shapes
    if shapes:
        sizes = fixed_shapes(Model(network, Settings("reference"), key), shapes)
        analysis.checked(sizes)
    return costs_of(analysis.specialise(sizes), signature.subgraph, list(signature.inputs))


def _tensor(name: str, like: Operand) -> dict[str, Any]:
    quantization = like.quantization and {
        "scales": like.quantization.scales,
        "zero_points": like.quantization.zero_points,
    }
    return {"name": name, "dtype": like.type.name, "shape": like.open_shape, "quantization": quantization}
