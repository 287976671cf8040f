"""What nnrun's own planning knows of a document: shapes, constants, and what each operation computes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from nnrun import formats
from nnrun.formats.roles import Role
from nnrun.formats.tflite.document import Document, Operation, Tensor, write_document
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.graph import Array, Graph, Layer, Node, Operand, Shape, applies
from nnrun.ops.control import nested_operations
from nnrun.ops.fixed_control import Scan
from nnrun.passes.rewriter import FoldedWeights
from nnrun.passes.specialise import Specialised, specialise
from nnrun.runtime import entry
from nnrun.runtime.analysis import Analysis
from nnrun.runtime.settings import Settings
from nnrun.support.survey import Survey
from nnrun.support.targets.subject import Subject, subjects

NEW = 0  # The version of an operation that has been written or changed, until its real one is known.
# For an open batch and for any other open axis. No two are alike, so that equal extents have one cause.
_PROBES = (2, 4), (5, 40), (3, 50)


class Facts:
    """With open axes, the model is planned at several sizes, the probes. The first is the stored ones, if they run."""

    def __init__(self, document: Document) -> None:
        self.graphs = document.graphs()
        self.network = formats.read(_for_planning(document))
        tensors = (x for graph in self.graphs for x in graph.tensors())
        self._operands = dict(zip(tensors, (x for own in self.network.tensors for x in own), strict=True))
        self._layers = {self.graphs[x.subgraph].operations[x.index]: x for x in self.network.layers}
        self._producers = {x: operation for operation in self._layers for x in operation.outputs}
        self._used = {x for operation in self._layers for x in operation.inputs}
        self._used.update(x for graph in self.graphs for x in graph.outputs)
        self._used.update(x for signature in document.signatures.values() for x in signature.outputs.values())
        self._nodes: dict[Layer, list[Node]] = defaultdict(list)
        for node in (node for graph in self.network.graphs for node in graph.operations):
            self._nodes[node.layer].append(node)
        self._probed: dict[Operand, list[Operand]] = defaultdict(list)
        self._certain: dict[Operand, Operand] = {}
        self._closed: set[Operand] = set()
        self._iterations: dict[Layer, list[int]] = defaultdict(list)
        weights = FoldedWeights(self.network, decodes_all=True)
        for signature in entry.entry_points(self.network).values():
            self._plan(Analysis(self.network, entry.graph_of(self.network, signature), weights))

    def _plan(self, analysis: Analysis) -> None:
        probes = [analysis.specialise(shapes) for shapes in probe_shapes(analysis)]
        for model in probes:
            for x, resolved in model.resolved.items():
                self._probed[x].append(resolved)
            scans = {node.layer: node.operator for node in nested_operations([model.graph]) if applies(node, Scan)}
            for layer, scan in scans.items():
                self._iterations[layer].append(scan.iterations)
        self._certain |= (_at_any_shape(analysis) if any(analysis.open_axes) else probes[0]).resolved
        self._closed.update(() if any(analysis.open_axes) else probes[0].resolved)

    def operand(self, x: Tensor) -> Operand:
        """As the file declares it."""
        return self._operands[x]

    def is_used(self, x: Tensor) -> bool:
        return x in self._used

    def producer(self, x: Tensor) -> Operation | None:
        return self._producers.get(x)

    def layer(self, operation: Operation) -> Layer:
        return self._layers[operation]

    def roles(self, operation: Operation) -> Sequence[Role]:
        return formats.roles_of(self.network, self._layers[operation])

    def nodes(self, operation: Operation) -> list[Node]:
        return self._nodes[self._layers[operation]]

    def probed(self, x: Tensor | Operand) -> list[Operand]:
        """What it is in each probe."""
        operand = self._operands[x] if isinstance(x, Tensor) else x
        return self._probed.get(operand) or [operand]

    def shapes(self, x: Tensor | Operand) -> list[Shape] | None:
        """In each probe. None if data decides."""
        found = self.probed(x)
        return None if any(each.dynamic for each in found) else [each.shape for each in found]

    def shape(self, x: Tensor | Operand) -> Shape | None:
        """None unless it is the same in each probe."""
        shapes = self.shapes(x)
        return shapes[0] if shapes and len(set(shapes)) == 1 else None

    def is_reached(self, x: Tensor) -> bool:
        return self._operands[x] in self._probed

    def is_closed(self, x: Tensor) -> bool:
        """Whether its entry point has no open axis."""
        return self._operands[x] in self._closed

    def rank(self, x: Tensor | Operand) -> int:
        return self.probed(x)[0].rank

    def value(self, x: Tensor | Operand) -> Array | None:
        """Of a tensor of numbers that no input and no open axis affects."""
        operand = self._operands[x] if isinstance(x, Tensor) else x
        certain = self._certain.get(operand, operand)
        return certain.data if certain.is_tensor and operand.is_tensor else None

    def iterations(self, loop: Operation) -> int | None:
        """None unless it is the same in each probe."""
        counts = self._iterations[self._layers[loop]]
        probes = [self.probed(x) for x in (*loop.inputs, *loop.outputs)]
        if not counts:
            starts, ends = probes[: len(loop.inputs)], probes[len(loop.inputs) :]
            return 0 if all(set(end) <= set(start) for start, end in zip(starts, ends, strict=True)) else None
        return counts[0] if len(counts) == max(map(len, probes)) and len(set(counts)) == 1 else None

    @functools.cached_property
    def subjects(self) -> dict[Operation, Subject]:
        found = subjects(self.network, Survey(self.network, Settings("reference")), dim_correction=False)
        return {operation: found[layer] for operation, layer in self._layers.items()}


def _for_planning(document: Document) -> bytes:
    """New operations have their operators' first versions meanwhile."""
    new = [x for graph in document.graphs() for x in graph.operations if x.version == NEW]
    for operation in new:
        operation.version = min(VERSIONS.get(operation.operator, [1]))
    content = write_document(replace(document, packed=b""))
    for operation in new:
        operation.version = NEW
    return content


def _at_any_shape(analysis: Analysis) -> Specialised:
    inputs = [x.as_dynamic() if x.open_axes else x for x in analysis.graph.inputs]
    return specialise(analysis.network, analysis.weights, analysis.graph, inputs)


def probe_shapes(analysis: Analysis, sizes: Sequence[tuple[int, int]] = _PROBES) -> list[tuple[Shape, ...]]:
    """Shapes for the inputs at which the model runs."""
    first = analysis.example.shapes

    def runs(shapes: tuple[Shape, ...]) -> bool:
        return not analysis.specialise(shapes).refusals

    found = [first]
    for batch, more in sizes if any(analysis.open_axes) else ():
        found.append(next(filter(runs, _resized(analysis.graph, first, batch, more)), first))
    # An input at its first sizes may broadcast against the others.
    mixed = ((*found[-1][:n], first[n], *found[-1][n + 1 :]) for n, axes in enumerate(analysis.open_axes) if axes)
    return list(dict.fromkeys([*found, *(shapes for shapes in mixed if shapes not in found and runs(shapes))]))


def _resized(graph: Graph, shapes: Sequence[Shape], batch: int, more: int) -> Iterator[tuple[Shape, ...]]:
    """All the open axes; or failing that, longer ones by a factor, or only some."""
    changes: list[Callable[[int, int], int]] = [
        lambda axis, n: n + more + 3 * axis if axis else n + batch - 1,
        lambda axis, n: n * more if axis else n * batch,
        lambda axis, n: n + more + 3 * axis if axis else n,
        lambda axis, n: n if axis else n * batch,
    ]
    for change in changes:
        yield tuple(
            tuple(change(axis, n) if axis in x.open_axes else n for axis, n in enumerate(shape))
            for x, shape in zip(graph.inputs, shapes, strict=True)
        )
