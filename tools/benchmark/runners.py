"""One call of a network in each runtime: set the inputs, run, and copy the outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnrun
from tools.benchmark.networks import Recurrence
from tools.builder.layers import random_weights

Call = Callable[[], object]


def _call(interpreter: Any) -> Call:
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    inputs = [
        (
            detail["index"],
            rng.uniform(0, 100 if detail["quantization"][0] else 1, detail["shape"]).astype(detail["dtype"]),
        )
        for detail in interpreter.get_input_details()
    ]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> object:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    call()
    return call


def in_nnrun(content: bytes, threads: int = 1) -> Call:
    return _call(nnrun.Interpreter(model_content=content, num_threads=threads))


def in_litert(content: bytes) -> list[Call]:
    """With XNNPACK and without. Empty if LiteRT refuses the model."""
    resolvers = OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        return [
            _call(Interpreter(model_content=content, num_threads=1, experimental_op_resolver_type=kind))
            for kind in resolvers
        ]
    except (RuntimeError, ValueError):
        return []


def in_onnx_runtime(layer: Recurrence) -> Call:
    """ONNX's own operator of the same sizes, time-major as it prefers."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    columns = layer.products[0].columns
    shapes = {"W": (1, columns, layer.depth), "R": (1, columns, layer.units), "B": (1, 2 * columns)}
    x = random_weights(layer.steps, layer.batch, layer.depth)
    attributes: dict[str, Any] = {"linear_before_reset": 1} if layer.operator == "GRU" else {}
    graph = helper.make_graph(
        [helper.make_node(layer.operator, ["X", *shapes], ["Y"], hidden_size=layer.units, **attributes)],
        "layer",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(random_weights(*shape), name) for name, shape in shapes.items()],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"X": x})
