"""The file's structure: buffers, subgraphs and signatures."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.number_types import Int32Flags

from nnrun import limits
from nnrun.errors import ModelError
from nnrun.formats.tflite import bindings, newer
from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.formats.tflite.encodings import Widener
from nnrun.formats.tflite.external import ExternalBuffers, Neighbours
from nnrun.formats.tflite.fields import buffer_bytes, damaged, listed, tables, text
from nnrun.formats.tflite.tensors import read_tensors
from nnrun.formats.tflite.translation import translate
from nnrun.formats.tflite.values import Values, Variables
from nnrun.formats.variables import resource_variables
from nnrun.graph import (
    ABSENT,
    Format,
    Graph,
    Layer,
    Network,
    Node,
    Operand,
    Signature,
    Tensor,
    Variable,
)
from nnrun.graph.network import Content, CustomOps

SCHEMA_VERSION = 3
_BUILTIN_CODE_SLOT = 3
_ALWAYS_FLOAT = {"TFLite_Detection_PostProcess"}  # Their outputs are float32, whatever the file declares.
OPERATOR_NAMES = {number: name for name, number in vars(bindings.BuiltinOperator).items() if name[0] != "_"}
OPERATOR_NAMES |= newer.OPERATORS


class _OperatorCode(NamedTuple):
    name: str
    version: int
    is_custom: bool

    @classmethod
    def of(cls, table: Any) -> "_OperatorCode":
        # Files set either of two fields, and the bindings' accessor hides the newer one.
        number = max(table.DeprecatedBuiltinCode(), table._tab.number(_BUILTIN_CODE_SLOT, Int32Flags))
        if number == bindings.BuiltinOperator.CUSTOM:
            return cls(text(table.CustomCode()) or "CUSTOM", table.Version(), is_custom=True)
        return cls(OPERATOR_NAMES.get(number, f"BUILTIN_{number}"), table.Version(), is_custom=False)


class NetworkReader:
    def __init__(self, content: Content, custom_ops: CustomOps, neighbours: Neighbours) -> None:
        self.content = content
        self.custom_ops = custom_ops
        self.shared: dict[Hashable, Any] = {}
        self.model = bindings.Model.GetRootAs(content)
        if self.model.Version() != SCHEMA_VERSION:
            raise damaged(f"its schema version is {self.model.Version()}, not {SCHEMA_VERSION}")
        self.buffers = [buffer_bytes(table, content) for table in tables(self.model, "Buffers")]
        self.buffers[:1] = [np.empty(0, np.uint8)]  # Buffer 0 means "no data", whatever it holds.
        self.external = ExternalBuffers(self.model, neighbours)
        self.widen = Widener(content)
        self.codes = [_OperatorCode.of(table) for table in tables(self.model, "OperatorCodes")]
        self.unfinished: set[SubgraphReader] = set()
        self.variables = Variables()
        self.subgraphs = [SubgraphReader(self, *pair) for pair in enumerate(tables(self.model, "Subgraphs"))]
        if not self.subgraphs:
            raise damaged("it has no subgraph")

    def read(self) -> Network:
        graphs = tuple(subgraph.read() for subgraph in self.subgraphs)
        signatures = {text(x.SignatureKey()): self._signature(x) for x in tables(self.model, "SignatureDefs")}
        return Network(
            Format.TFLITE,
            self.content,
            graphs,
            tuple(tuple(subgraph.tensors) for subgraph in self.subgraphs),
            tuple(layer for subgraph in self.subgraphs for layer in subgraph.layers),
            {key: signature for key, signature in signatures.items() if signature},
            resource_variables(graphs, self.variables.by_name) | self.variables.by_name,
            self.variables.of_tensors,
            self.subgraphs[0].values.overwritten,
            self.custom_ops,
            self.external.files,
        )

    def _signature(self, table: Any) -> Signature | None:
        """None for one that no longer fits its subgraph. Tools that edit a model often leave such a one behind."""
        if table.SubgraphIndex() >= len(self.subgraphs):
            return None
        subgraph = self.subgraphs[table.SubgraphIndex()]
        tensors = dict(enumerate(subgraph.tensors))
        inputs, outputs = (
            {text(entry.Name()): tensors.get(entry.TensorIndex(), ABSENT) for entry in tables(table, side)}
            for side in ("Inputs", "Outputs")
        )
        outputs = {name: subgraph.values.result(tensor) for name, tensor in outputs.items()}
        fits = set(inputs.values()) == set(subgraph.inputs) and len(inputs) == len(subgraph.inputs)
        return Signature(subgraph.index, inputs, outputs) if fits and all(outputs.values()) else None


class SubgraphReader:
    def __init__(self, network: NetworkReader, index: int, table: Any) -> None:
        self.network = network
        self.content = network.content
        self.shared = network.shared
        self.index = index
        self.table = table
        tensors = tables(table, "Tensors")
        self.tensors = read_tensors(tensors, network.buffers, network.external, network.widen)
        self.inputs = self._listed_tensors(table.InputsAsNumpy())
        if len(set(self.inputs)) < len(self.inputs) or not all(self.inputs):
            raise damaged(f"subgraph {index} lists an input twice, or none")
        stateful = {operand for operand, tensor in zip(self.tensors, tensors, strict=True) if tensor.IsVariable()}
        self.values = Values(index, self.tensors, self.inputs, stateful, network.variables)
        self.layers: list[Layer] = []
        self._graph: Graph | None = None
        self.nesting = 0  # How deep the subgraphs that it calls go.

    def tensor(self, number: int) -> Operand:
        if not -1 <= number < len(self.tensors):
            raise damaged(f"subgraph {self.index} refers to tensor {number}, which does not exist")
        return ABSENT if number == -1 else self.tensors[number]

    def _listed_tensors(self, vector: Any) -> tuple[Operand, ...]:
        return tuple(map(self.tensor, listed(vector)))

    def subgraph(self, index: int, levels: int = 1) -> Graph:
        """`levels` counts the graphs that the layer nests to reach it."""
        if not 0 <= index < len(self.network.subgraphs):
            raise damaged(f"a layer refers to subgraph {index}, which does not exist")
        inner = self.network.subgraphs[index]
        unfinished = self.network.unfinished
        graph = inner.read() if len(unfinished) <= limits.DEEPEST_NESTING else None
        self.nesting = max(self.nesting, inner.nesting + levels)
        if graph is None or self.nesting > limits.DEEPEST_NESTING:
            raise ModelError(f"nests its subgraphs more than {limits.DEEPEST_NESTING} deep, which is the limit")
        return graph

    def read(self) -> Graph:
        if self._graph is None:
            if self in self.network.unfinished:
                raise damaged(f"subgraph {self.index} calls itself")
            self.network.unfinished.add(self)
            operations = [node for pair in enumerate(tables(self.table, "Operators")) for node in self._layer(*pair)]
            outputs = self._listed_tensors(self.table.OutputsAsNumpy())
            for tensor in outputs:
                if not self.values.result(tensor):
                    raise damaged(f"nothing computes the output {tensor.name!r} of subgraph {self.index}")
            self.network.unfinished.remove(self)
            self._graph = Graph(self.inputs, tuple(map(self.values.result, outputs)), tuple(operations))
        return self._graph

    def _layer(self, index: int, table: Any) -> list[Node]:
        if table.OpcodeIndex() >= len(self.network.codes):
            raise damaged(f"layer {index} of subgraph {self.index} has no operator code")
        code = self.network.codes[table.OpcodeIndex()]
        if code.name in _ALWAYS_FLOAT:
            self._declare_float(listed(table.OutputsAsNumpy()))
        inputs = self._listed_tensors(table.InputsAsNumpy())
        outputs = self._listed_tensors(table.OutputsAsNumpy())
        layer = Layer(self.index, index, code.name, code.version, inputs, outputs)
        self.layers.append(layer)
        if not all(outputs) or len(set(outputs) - self.values.written) < len(outputs):
            raise damaged(f"{layer} writes a tensor that is already written, or none")
        if self.values.take_as_initial_state(layer):
            return []
        operations = translate(TfliteEmitter(table, layer, self), code.is_custom, self.network.custom_ops)
        return [made for node in operations for made in self.values.with_inputs_defined(node)]

    def _declare_float(self, numbers: list[int]) -> None:
        for number in numbers:
            stated = self.tensor(number)
            if self.values.is_unwritten(stated):
                self.tensors[number] = Operand(Tensor(np.dtype(np.float32), stated.shape), name=stated.name)

    def declare(self, variable: Variable) -> Operand:
        """The handle of a variable that no tensor stands for."""
        return self.network.variables.declare(variable)
