import numpy as np
import pytest

import nnrun
from nnrun import formats
from nnrun.support.mending import mend
from tests.harness import assert_same_results, content_of, random_calls
from tools import runtimes
from tools.builder import build


def mended(model, target, shapes=None, unroll=False):
    return mend(formats.read(content_of(model)), target, shapes or {}, unroll, None).content


def names(content):
    return [layer.name for layer in formats.read(content).layers]


def in_nnrun(content, calls):
    return runtimes.with_interpreter(nnrun.Interpreter(model_content=content, backend="reference"), calls)


def in_runtime(target, content, calls):
    if target == "tflm" and not runtimes.RUNTIMES[target].is_installed:
        pytest.skip("TFLite Micro has no wheel for this machine.")
    found = runtimes.run(target, content, calls)
    assert not isinstance(found, str), found
    return found


def assert_converts(model, target, calls=None, steps=0, atol=None, **options):
    """The result must pass the rules, and give the original's outputs in nnrun and in the real runtime."""
    original = build(model)
    calls = calls or random_calls(model)
    content = mended(original, target, **options)
    assert content != original
    assert nnrun.validate(content, [target], commands=False).passes
    wanted = in_nnrun(original, calls)
    for place, found in ("nnrun", in_nnrun(content, calls)), (target, in_runtime(target, content, calls)):
        if atol:
            np.testing.assert_allclose(found, wanted, atol=atol, rtol=0)
        else:
            assert_same_results(found, wanted, place, steps)
    return content
