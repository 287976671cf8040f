"""What nnrun's own planning knows of a document: shapes, constants, and what each operation computes."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nnrun import formats
from nnrun.formats.roles import Role
from nnrun.formats.tflite.document import Document, Operation, Tensor, write_document
from nnrun.formats.tflite.encodings import Encoded
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.graph import Array, Layer, Node, Operand, Shape, applies
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.control import nested_operations
from nnrun.ops.fixed_control import Scan
from nnrun.passes.rewriter import FoldedWeights
from nnrun.passes.specialise import Specialised
from nnrun.runtime import entry
from nnrun.runtime.analysis import Analysis
from nnrun.runtime.settings import Settings
from nnrun.support.mending.probes import at_any_shape, probes_of
from nnrun.support.survey import Survey
from nnrun.support.targets.subject import Subject, subjects

NEW = 0  # The version of an operation that has been written or changed, until its real one is known.


def common(sizes: Sequence[int]) -> int | None:
    """The one number that a size is in every probe, if there is one."""
    return sizes[0] if len(set(sizes)) == 1 and not is_symbolic(sizes[0]) else None


class Facts:
    """With open axes, the model is planned several times. In the later of these probes, an extent may be a symbol."""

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
        self._unproven: set[Operand] = set()
        self._iterations: dict[Layer, list[int]] = defaultdict(list)
        weights = FoldedWeights(self.network, decodes_all=True)
        for signature in entry.entry_points(self.network).values():
            self._plan(Analysis(self.network, entry.graph_of(self.network, signature), weights))

    def _plan(self, analysis: Analysis) -> None:
        probes = probes_of(analysis)
        for model in probes:
            for x, resolved in model.resolved.items():
                self._probed[x].append(resolved)
            scans = {node.layer: node.operator for node in nested_operations([model.graph]) if applies(node, Scan)}
            for layer, scan in scans.items():
                self._iterations[layer].append(scan.iterations)
        if any(analysis.open_axes):
            self._certain |= at_any_shape(analysis).resolved
            self._unproven |= _reached_by_few(probes)
        else:
            self._certain |= probes[0].resolved
            self._closed.update(probes[0].resolved)

    def operand(self, x: Tensor) -> Operand:
        """As the file declares it."""
        return self._operands[x]

    def is_used(self, x: Tensor) -> bool:
        return x in self._used

    def producer(self, x: Tensor) -> Operation | None:
        return self._producers.get(x)

    def layer(self, operation: Operation) -> Layer:
        return self._layers[operation]

    def encoded(self, operation: Operation) -> list[Operand]:
        """Its operands whose types nnrun holds in wider ones, such as int4 and bfloat16."""
        layer = self._layers[operation]
        return [x for x in (*layer.inputs, *layer.outputs) if isinstance(x, Encoded)]

    def roles(self, operation: Operation) -> Sequence[Role]:
        return formats.roles_of(self.network, self._layers[operation])

    def nodes(self, operation: Operation) -> list[Node]:
        return self._nodes[self._layers[operation]]

    def probed(self, x: Tensor | Operand) -> list[Operand]:
        """What it is in each probe."""
        operand = self._operands[x] if isinstance(x, Tensor) else x
        return self._probed.get(operand) or [operand]

    def shapes(self, x: Tensor | Operand) -> list[Shape] | None:
        """In each probe. None if data decides, or if too few probes reach it."""
        if (self._operands[x] if isinstance(x, Tensor) else x) in self._unproven:
            return None
        found = self.probed(x)
        return None if any(each.dynamic for each in found) else [each.shape for each in found]

    def shape(self, x: Tensor | Operand) -> Shape | None:
        """None unless it is the same in each probe."""
        shapes = self.shapes(x)
        return shapes[0] if shapes and len(set(shapes)) == 1 and not is_symbolic(*shapes[0]) else None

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

    def counts(self, loop: Operation) -> list[int]:
        """Of its iterations, in each probe that can count them."""
        return self._iterations[self._layers[loop]]

    def iterations(self, loop: Operation) -> int | None:
        """None unless it is the same in each probe."""
        counts = self.counts(loop)
        probes = [self.probed(x) for x in (*loop.inputs, *loop.outputs)]
        if not counts:
            starts = probes[: len(loop.inputs)]
            ends = probes[len(loop.inputs) :]
            return 0 if all(set(end) <= set(start) for start, end in zip(starts, ends, strict=True)) else None
        return common(counts) if len(counts) == max(map(len, probes)) else None

    @functools.cached_property
    def subjects(self) -> dict[Operation, Subject]:
        found = subjects(self.network, Survey(self.network, Settings("reference")), dim_correction=False)
        return {operation: found[layer] for operation, layer in self._layers.items()}


def _reached_by_few(probes: Sequence[Specialised]) -> set[Operand]:
    """Where only some sizes lead into a branch, and no symbols do, its extents may agree in those by chance."""
    reached = [set(model.resolved) for model in probes]
    symbolic = (model for model in probes if any(is_symbolic(*x.shape) for x in model.graph.inputs))
    return set.union(*reached).difference(set.intersection(*reached), *(model.resolved for model in symbolic))


def _for_planning(document: Document) -> bytes:
    """New operations have their operators' first versions meanwhile."""
    new = [x for graph in document.graphs() for x in graph.operations if x.version == NEW]
    for operation in new:
        operation.version = min(VERSIONS.get(operation.operator, [1]))
    content = write_document(replace(document, packed=b""))
    for operation in new:
        operation.version = NEW
    return content
