"""What a model costs on any runtime: multiply-adds, weights and memory, by layer and by operator."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nnrun.formats.tflite.encodings import blocks_of, stored_bytes
from nnrun.graph import Graph, Layer, Network, Operand, Shape, applies
from nnrun.ops.control import Control
from nnrun.ops.fixed_control import Loop, Scan
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.specialise import Specialised


@dataclass(frozen=True)
class LayerCost:
    subgraph: int
    index: int
    op: str
    multiply_adds: int
    parameters: int
    weight_bytes: int  # As the file stores them.
    memory_bytes: int  # Of the tensors that are in use while it runs.


@dataclass(frozen=True)
class OperatorCost:
    op: str
    layers: int
    multiply_adds: int
    parameters: int
    weight_bytes: int
    memory_bytes: int  # The most of its layers'.


@dataclass(frozen=True)
class Costs:
    """Of one call."""

    shapes: Mapping[str, Shape]
    multiply_adds: int
    weight_bytes: int
    peak_bytes: int
    state_bytes: int
    is_complete: bool  # False if data decides a shape or a loop's length, or a layer is refused: it may cost more.
    layers: Sequence[LayerCost]
    operators: Sequence[OperatorCost]  # The most multiply-adds first.


def is_weight(x: Operand) -> bool:
    """Integers without a scale are shapes, axes and indices."""
    return bool(x) and x.data is not None and bool(x.dtype.kind == "f" or x.quantization or blocks_of(x))


def costs_of(model: Specialised, subgraph: int, names: Sequence[str]) -> Costs:
    """`names` are those of the inputs."""
    network = model.network
    work = collections.Counter[Layer]()
    is_counted = _count_work(remove_dead_code(model.graph), 1, work)
    memory = _Memory(model)
    peak = memory.peak(subgraph, 0)
    layers = [layer for layer in network.layers if layer in memory.held]
    weights = _weights(layers)
    rows = [
        LayerCost(
            *layer.location,
            work[layer],
            sum(x.size for x in weights[layer]),
            sum(map(stored_bytes, weights[layer])),
            memory.held[layer],
        )
        for layer in layers
    ]
    return Costs(
        dict(zip(names, (x.shape for x in model.graph.inputs), strict=True)),
        sum(row.multiply_adds for row in rows),
        sum(row.weight_bytes for row in rows),
        peak,
        state_bytes(network),
        is_counted and not model.refusals,
        rows,
        _by_operator(rows),
    )


def state_bytes(network: Network) -> int:
    return sum(x.initial.size * x.initial.dtype.itemsize for x in network.variables.values())


def _count_work(graph: Graph, times: int, work: collections.Counter[Layer]) -> bool:
    """Both ways of a branch count, and one iteration of a loop whose length is unknown. Returns whether that is all."""
    is_complete = True
    for node in graph.operations:
        if node.is_dynamic:
            is_complete = False
        elif applies(node, Control):
            iterations = node.operator.iterations if isinstance(node.operator, Scan) else 1
            counted = [_count_work(inner, times * iterations, work) for inner in node.operator.graphs]
            is_complete &= all(counted) and not isinstance(node.operator, Loop)
        else:
            work[node.layer] += times * node.operator.multiply_adds(node)
    return is_complete


def _weights(layers: Sequence[Layer]) -> Mapping[Layer, list[Operand]]:
    """Each counts once, for the first layer that applies it to data: not for one that only decodes it."""
    found = collections.defaultdict[Layer, list[Operand]](list)
    derived: dict[Operand, list[Operand]] = {}
    counted = set[tuple[int, int]]()
    read = {x for layer in layers for x in layer.inputs}
    for layer in layers:
        sources = [y for x in layer.inputs for y in derived.get(x, [x] * is_weight(x))]
        is_constant = all(x.data is not None or x in derived for x in layer.inputs)
        if is_constant and layer.inputs and layer.outputs and read.issuperset(layer.outputs):
            derived |= {x: list(dict.fromkeys(sources)) for x in layer.outputs}
        else:
            by_buffer = {(x.value.ctypes.data, x.value.nbytes): x for x in sources}  # Tensors may share one.
            found[layer] = [x for buffer, x in by_buffer.items() if buffer not in counted]
            counted.update(by_buffer)
    return found


class _Memory:
    """A tensor is in use from the layer that makes it to the last that reads it, in the file's order."""

    def __init__(self, model: Specialised) -> None:
        self._model = model
        self._subgraphs = {graph: number for number, graph in enumerate(model.network.graphs)}
        self._layers = collections.defaultdict[int, list[Layer]](list)
        for layer in model.network.layers:
            self._layers[layer.subgraph].append(layer)
        self._peaks: dict[int, int] = {}
        self.held: dict[Layer, int] = {}

    def _bytes(self, tensor: Operand) -> int:
        resolved = self._model.resolved.get(tensor, tensor)
        is_elsewhere = resolved.data is not None or tensor in self._model.network.state_tensors
        return 0 if is_elsewhere else resolved.size * resolved.dtype.itemsize

    def peak(self, subgraph: int, around: int) -> int:
        """Of the subgraph's own tensors. Its callers hold `around` meanwhile."""
        if subgraph in self._peaks:
            return self._peaks[subgraph]
        graph = self._model.network.graphs[subgraph]
        layers = self._layers[subgraph]
        callees = collections.defaultdict[Layer, list[int]](list)
        for node in graph.operations:
            if applies(node, Control):
                callees[node.layer] += [self._subgraphs[x] for x in node.operator.graphs if x in self._subgraphs]
        # The ends alone stand for a subgraph without layers, and for one that calls itself.
        self._peaks[subgraph] = sum(map(self._bytes, {*graph.inputs, *graph.outputs}))
        peaks = []
        for layer, live in zip(layers, self._live_bytes(graph, layers), strict=True):
            peaks.append(live + max((self.peak(callee, around + live) for callee in callees[layer]), default=0))
            self.held[layer] = around + peaks[-1]
        self._peaks[subgraph] = max(peaks, default=self._peaks[subgraph])
        return self._peaks[subgraph]

    def _live_bytes(self, graph: Graph, layers: Sequence[Layer]) -> Iterable[int]:
        first = dict.fromkeys(graph.inputs, 0)
        last = dict(first)
        for position, layer in enumerate(layers):
            for tensor in (*layer.inputs, *layer.outputs):
                first.setdefault(tensor, position)
                last[tensor] = position
        last |= dict.fromkeys(graph.outputs, len(layers) - 1)
        changes = [0] * (len(layers) + 1)
        for tensor, position in first.items():
            changes[position] += self._bytes(tensor)
            changes[min(last[tensor] + 1, len(layers))] -= self._bytes(tensor)
        return itertools.accumulate(changes[:-1])


def _by_operator(rows: Sequence[LayerCost]) -> list[OperatorCost]:
    groups = collections.defaultdict[str, list[LayerCost]](list)
    for row in rows:
        groups[row.op].append(row)
    totals = [
        OperatorCost(
            op,
            len(group),
            sum(row.multiply_adds for row in group),
            sum(row.parameters for row in group),
            sum(row.weight_bytes for row in group),
            max(row.memory_bytes for row in group),
        )
        for op, group in groups.items()
    ]
    return sorted(totals, key=lambda total: (-total.multiply_adds, -total.weight_bytes, total.op))
