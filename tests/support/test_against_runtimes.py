"""A verdict for `litert` or `tflm` is never a guess. CI sweeps every operator; these are a quick share."""

import pytest

from nnrun.support.targets.tables import litert
from tools.check_targets import findings
from tools.runtimes import RUNTIMES

pytestmark = pytest.mark.long
TARGETS = [name for name, runtime in RUNTIMES.items() if runtime.is_installed]


@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM", "DEQUANTIZE"])
def test_verdicts_hold(operator):
    found = findings(operator, TARGETS)
    assert [finding for finding in found if finding.is_false] == []
    assert {"yes", "no"} <= {finding.verdict for finding in found}


def test_a_false_yes_is_found(monkeypatch):
    monkeypatch.setitem(litert.TABLE.operators, "L2_POOL_2D", ())
    assert "L2_POOL_2D float32, TANH fused" in [x.label for x in findings("L2_POOL_2D", ["litert"]) if x.is_false]
