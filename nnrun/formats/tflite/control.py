"""TFLite's control flow and resource variables."""

from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.formats.tflite.fields import text
from nnrun.graph import Operator, constant
from nnrun.ops.control import If, Initialise, While
from nnrun.ops.variables import Handle


def while_loop(source: TfliteEmitter) -> Operator:
    options = source.options("While")
    return While(source.scope.subgraph(options.CondSubgraphIndex()), source.scope.subgraph(options.BodySubgraphIndex()))


def conditional(source: TfliteEmitter) -> Operator:
    options = source.options("If")
    return If(source.scope.subgraph(options.ThenSubgraphIndex()), source.scope.subgraph(options.ElseSubgraphIndex()))


def composite(source: TfliteEmitter) -> None:
    """Its decomposition, as a branch that is always taken and therefore inlined."""
    graph = source.scope.subgraph(source.options("StableHLOComposite").DecompositionSubgraphIndex())
    source.emit(If(graph, graph), [constant(True, bool), *source.layer.inputs])


def call_once(source: TfliteEmitter) -> Operator:
    return Initialise(source.scope.subgraph(source.options("CallOnce").InitSubgraphIndex()))


def variable_handle(source: TfliteEmitter) -> Operator:
    options = source.options("VarHandle")
    return Handle("/".join(filter(None, [text(options.Container()), text(options.SharedName())])))
