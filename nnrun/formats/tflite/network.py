"""The file's structure: buffers, subgraphs and signatures."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.number_types import Int32Flags

from nnrun import limits
from nnrun.errors import ModelError
from nnrun.formats.tflite import bindings
from nnrun.formats.tflite.decoding import check_blocks, narrow_outputs
from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.formats.tflite.encodings import Widener
from nnrun.formats.tflite.external import ExternalBuffers, Neighbours
from nnrun.formats.tflite.operators import translate
from nnrun.formats.tflite.tensors import damaged, listed, read_tensors, text
from nnrun.formats.variables import resource_variables
from nnrun.graph import (
    ABSENT,
    Array,
    Format,
    Graph,
    Layer,
    Network,
    Node,
    Operand,
    Operation,
    Refusal,
    Signature,
    Tensor,
    Unsupported,
    Variable,
)
from nnrun.graph.network import Content, CustomOps
from nnrun.ops.base import Refused
from nnrun.ops.variables import AssignVariable, ReadVariable, handle_of

SCHEMA_VERSION = 3
_BUILTIN_CODE_SLOT = 10
_ALWAYS_FLOAT = {"TFLite_Detection_PostProcess"}  # Their outputs are float32, whatever the file declares.
OPERATOR_NAMES = {number: name for name, number in vars(bindings.BuiltinOperator).items() if name[0] != "_"}
OPERATOR_NAMES |= {209: "STABLEHLO_CASE"}  # It came after the bindings did.


def _tables(owner: Any, field: str) -> list[Any]:
    return [getattr(owner, field)(index) for index in range(getattr(owner, f"{field}Length")())]


class _OperatorCode(NamedTuple):
    name: str
    version: int
    is_custom: bool

    @classmethod
    def of(cls, table: Any) -> "_OperatorCode":
        # Files set either of two fields, and the bindings' accessor hides the newer one.
        number = max(table.DeprecatedBuiltinCode(), table._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags))
        if number == bindings.BuiltinOperator.CUSTOM:
            return cls(text(table.CustomCode()) or "CUSTOM", table.Version(), is_custom=True)
        return cls(OPERATOR_NAMES.get(number, f"BUILTIN_{number}"), table.Version(), is_custom=False)


def buffer_bytes(table: Any, content: Content | bytearray) -> Array:
    if table.DataLength():
        data: Array = table.DataAsNumpy()
        return data
    # Files over 2 GB keep their weights behind the flatbuffer. An offset of 1 is a placeholder.
    offset, size = (table.Offset(), table.Size()) if table.Offset() > 1 else (0, 0)
    return np.frombuffer(content, np.uint8, min(size, len(content) + 1), min(offset, len(content) + 1))


def _empty(tensor: Operand) -> Operand:
    """A constant without elements has no bytes, so the file cannot tell it from a tensor that is computed."""
    return tensor.holding(np.empty(tensor.shape, tensor.dtype))


class NetworkReader:
    def __init__(self, content: Content, custom_ops: CustomOps, neighbours: Neighbours) -> None:
        self.content = content
        self.custom_ops = custom_ops
        self.shared: dict[Hashable, Any] = {}
        self.model = bindings.Model.GetRootAs(content)
        if self.model.Version() != SCHEMA_VERSION:
            raise damaged(f"its schema version is {self.model.Version()}, not {SCHEMA_VERSION}")
        self.buffers = [buffer_bytes(table, content) for table in _tables(self.model, "Buffers")]
        self.buffers[:1] = [np.empty(0, np.uint8)]  # Buffer 0 means "no data", whatever it holds.
        self.external = ExternalBuffers(self.model, neighbours)
        self.widen = Widener(content)
        self.codes = [_OperatorCode.of(table) for table in _tables(self.model, "OperatorCodes")]
        self.unfinished: set[SubgraphReader] = set()
        self.variables: dict[str, Variable] = {}
        self.state_tensors: dict[Operand, str] = {}
        self.subgraphs = [SubgraphReader(self, *pair) for pair in enumerate(_tables(self.model, "Subgraphs"))]
        if not self.subgraphs:
            raise damaged("it has no subgraph")

    def read(self) -> Network:
        graphs = tuple(subgraph.read() for subgraph in self.subgraphs)
        signatures = {text(x.SignatureKey()): self._signature(x) for x in _tables(self.model, "SignatureDefs")}
        return Network(
            Format.TFLITE,
            self.content,
            graphs,
            tuple(tuple(subgraph.tensors) for subgraph in self.subgraphs),
            tuple(layer for subgraph in self.subgraphs for layer in subgraph.layers),
            {key: signature for key, signature in signatures.items() if signature},
            resource_variables(graphs, self.variables) | self.variables,
            self.state_tensors,
            self.subgraphs[0].overwritten,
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
            {text(entry.Name()): tensors.get(entry.TensorIndex(), ABSENT) for entry in _tables(table, side)}
            for side in ("Inputs", "Outputs")
        )
        outputs = {name: subgraph.result(tensor) for name, tensor in outputs.items()}
        fits = set(inputs.values()) == set(subgraph.inputs) and len(inputs) == len(subgraph.inputs)
        return Signature(subgraph.index, inputs, outputs) if fits and all(outputs.values()) else None


class SubgraphReader:
    def __init__(self, network: NetworkReader, index: int, table: Any) -> None:
        self.network = network
        self.shared = network.shared
        self.index = index
        self.table = table
        tensors = _tables(table, "Tensors")
        self.tensors = read_tensors(tensors, network.buffers, network.external, network.widen)
        self.stateful: dict[Operand, str] = {}
        for number, (tensor, operand) in enumerate(zip(tensors, self.tensors, strict=True)):
            if tensor.IsVariable():
                self.stateful[operand] = f"{index}:{number}:{operand.name}"
        self.inputs = self._listed_tensors(table.InputsAsNumpy())
        if len(set(self.inputs)) < len(self.inputs) or not all(self.inputs):
            raise damaged(f"subgraph {index} lists an input twice, or none")
        self.written = set(self.inputs)
        self.layers: list[Layer] = []
        self.overwritten: dict[Operand, Operand] = {}
        self.final: dict[Operand, Operand] = {}  # What stands for a tensor as an output, if not itself.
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
            operations = [node for pair in enumerate(_tables(self.table, "Operators")) for node in self._layer(*pair)]
            outputs = self._listed_tensors(self.table.OutputsAsNumpy())
            for tensor in outputs:
                if not self.result(tensor):
                    raise damaged(f"nothing computes the output {tensor.name!r} of subgraph {self.index}")
            self.network.unfinished.remove(self)
            self._graph = Graph(self.inputs, tuple(map(self.result, outputs)), tuple(operations))
        return self._graph

    def result(self, tensor: Operand) -> Operand:
        """What a tensor holds once every layer has run, or ABSENT if nothing gives it a value."""
        if tensor not in self.final and tensor not in self.written and tensor.data is None:
            self.final[tensor] = ABSENT if tensor.size else _empty(tensor)
        return self.final.get(tensor, tensor)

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
        if not all(outputs) or len(set(outputs) - self.written) < len(outputs):
            raise damaged(f"{layer} writes a tensor that is already written, or none")
        if self._sets_initial_state(layer):
            return []
        source = TfliteEmitter(table, layer, self)
        try:
            for tensor in (*inputs, *outputs)[::-1]:
                if isinstance(tensor.type, Unsupported):
                    raise Refusal(f"its tensor {tensor.name!r} {tensor.type.reason}")
            check_blocks(layer)
            translate(source, code.is_custom, self.network.custom_ops)
            narrow_outputs(source)
        except Refusal as refusal:
            source.operations = [Operation(Refused(str(refusal)), (), outputs, layer)]
        return [made for node in source.operations for made in self._with_inputs_defined(node)]

    def _declare_float(self, numbers: list[int]) -> None:
        for number in numbers:
            stated = self.tensor(number)
            if stated.data is None and stated not in self.written:
                self.tensors[number] = Operand(Tensor(np.dtype(np.float32), stated.shape), name=stated.name)

    def _sets_initial_state(self, layer: Layer) -> bool:
        """Float16 models widen a constant into each state tensor. LiteRT does that once, so the state carries."""
        if layer.name != "DEQUANTIZE" or len(layer.inputs) != 1 or len(layer.outputs) != 1:
            return False
        (stored,) = layer.inputs
        (state,) = layer.outputs
        if state not in self.stateful or stored.data is None or stored.dtype != np.float16:
            return False
        self._variable(state, stored.data.astype(state.dtype))
        return True

    def _with_inputs_defined(self, node: Node) -> list[Node]:
        """The operation, after whatever fetches the state tensors that it reads."""
        source = TfliteEmitter(None, node.layer, self)
        inputs = []
        for tensor in node.inputs:
            if tensor.data is None and tensor not in self.written:
                if tensor in self.stateful:
                    tensor = self.read_state(source, tensor, ABSENT, 0)
                elif tensor.size == 0:
                    tensor = _empty(tensor)
                else:
                    raise damaged(f"{node.layer} reads the tensor {tensor.name!r} before anything writes it")
            inputs.append(tensor)
        self.written.update(node.outputs)
        return [*source.operations, node.with_inputs(inputs)]

    def declare(self, variable: Variable) -> Operand:
        """The handle of a variable that no tensor stands for."""
        self.network.variables[variable.name] = variable
        return handle_of(variable.name)

    def _variable(self, tensor: Operand, start: Array | None = None) -> Operand:
        """The handle of the variable that a state tensor stands for."""
        name = self.stateful.get(tensor) or f"{self.index}:{self.tensors.index(tensor)}:{tensor.name}"
        if name not in self.network.variables:
            if start is None:
                start = np.array(tensor.zero_point if tensor.dtype == np.int8 else 0).astype(tensor.dtype)
            self.network.variables[name] = Variable(name, tensor.holding(np.broadcast_to(start, tensor.shape)))
            self.network.state_tensors[tensor] = name
        return handle_of(name)

    def _is_state(self, tensor: Operand) -> bool:
        return bool(tensor) and tensor.data is None and tensor not in self.written

    def read_state(self, source: TfliteEmitter, tensor: Operand, sequence: Operand, batch_axis: int) -> Operand:
        if not self._is_state(tensor):
            return tensor
        stored_batch = sequence.shape[batch_axis] if sequence.rank > batch_axis else 0
        if not (sequence and stored_batch and tensor.size % stored_batch == 0):
            sequence = ABSENT
            stored_batch = 1
        return source.derive(ReadVariable(batch_axis, stored_batch), self._variable(tensor), sequence, like=tensor)

    def write_state(self, source: TfliteEmitter, tensor: Operand, value: Operand) -> None:
        self.final[tensor] = value
        if tensor in self.inputs:
            self.overwritten[tensor] = value
        elif self._is_state(tensor):
            source.emit(AssignVariable(), [self._variable(tensor), value], [])
