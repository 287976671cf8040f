from ai_edge_litert import interpreter as litert

from tests.harness import assert_agrees, run
from tools.builder import build


def assert_as_litert(model, **options):
    """With its usual kernels, since its reference resolver lacks some of these operators."""
    resolver = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert.Interpreter(model_content=build(model), experimental_op_resolver_type=resolver)
    assert_agrees(model, oracle=lambda *inputs: run(interpreter, [inputs])[0], **options)
