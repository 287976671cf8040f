"""The names of `tf.lite`, so that `import nnrun as tf` serves a script that only runs a model."""

from types import SimpleNamespace

from nnrun.runtime.interpreter import Interpreter, OpResolverType, load_delegate

experimental = SimpleNamespace(OpResolverType=OpResolverType, load_delegate=load_delegate)
__all__ = ["Interpreter", "experimental"]
