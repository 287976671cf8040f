"""One call of a network in each runtime: set the inputs, run, and copy the outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnrun
from nnrun.graph import Array
from tools.benchmark.timing import Call
from tools.benchmark.twins import OnnxGraph


def random_inputs(interpreter: Any) -> list[Array]:
    rng = np.random.default_rng(0)
    return [
        rng.uniform(0, 100 if detail["quantization"][0] else 1, detail["shape"]).astype(detail["dtype"])
        for detail in interpreter.get_input_details()
    ]


def _call(interpreter: Any, given: Sequence[Array] = ()) -> Call:
    interpreter.allocate_tensors()
    details = interpreter.get_input_details()
    arrays = given or random_inputs(interpreter)
    inputs = [(detail["index"], array) for detail, array in zip(details, arrays, strict=True)]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> object:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    call()
    return call


def in_nnrun(content: bytes, threads: int = 1, inputs: Sequence[Array] = ()) -> Call:
    return _call(nnrun.Interpreter(model_content=content, num_threads=threads), inputs)


def in_litert(content: bytes, inputs: Sequence[Array] = ()) -> list[Call]:
    """With XNNPACK and without. Empty if LiteRT refuses the model."""
    resolvers = OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        return [
            _call(Interpreter(model_content=content, num_threads=1, experimental_op_resolver_type=kind), inputs)
            for kind in resolvers
        ]
    except (RuntimeError, ValueError):
        return []


def in_onnx_runtime(twin: OnnxGraph) -> Call:
    import onnxruntime
    from onnx import helper, numpy_helper

    nodes = []
    for node in twin.nodes:
        domain, _, operator = node.operator.rpartition(".")
        nodes.append(helper.make_node(operator, node.inputs, [node.output], domain=domain, **node.attributes))
    graph = helper.make_graph(
        nodes,
        "twin",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in twin.inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in twin.outputs],
        [numpy_helper.from_array(values, name) for name, values in twin.constants.items()],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=sets, ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(twin.outputs, twin.inputs)
