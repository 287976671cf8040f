"""A yes for `litert` is never a guess."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tests.support.probes import taken_by


def test_litert_runs_whatever_it_is_said_to_take():
    probes, failures = list(taken_by("litert")), []
    for label, content in probes:
        try:
            interpreter = Interpreter(model_content=content, num_threads=1)
            interpreter.allocate_tensors()
            for tensor in interpreter.get_input_details():
                interpreter.set_tensor(tensor["index"], np.ones(tensor["shape"], tensor["dtype"]))
            interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            failures.append(f"{label}: {error}")
    assert failures == []
    assert len(probes) > 800
