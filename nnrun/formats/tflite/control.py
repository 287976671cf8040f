"""TFLite's control flow and resource variables."""

from nnrun.formats.tflite.emitter import TfliteEmitter
from nnrun.formats.tflite.tensors import text
from nnrun.graph import Operator, constant
from nnrun.ops.control import If, Initialise, While
from nnrun.ops.variables import Handle


def why_unknown(name: str, custom: bool) -> str:
    if not custom:
        return "nnrun does not have this operator"
    if name.startswith("edgetpu"):
        return "the model was compiled for the Edge TPU; give the file that went into the Edge TPU compiler"
    if name.startswith("Flex"):
        return (
            f"it is TensorFlow's own {name.removeprefix('Flex')}, and nnrun's only Flex operators are lists; "
            "move this step out of the model, or write it with operations that have a built-in form"
        )
    return (
        "it is a custom operator, whose code is not in the file; replace it with built-in operators before converting"
    )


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
