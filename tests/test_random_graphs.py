"""A quick share of `python -m tools.differential`, and proof that it can fail."""

import numpy as np
import pytest

import nnrun
from nnrun.runtime.session import Session
from tools.differential import paths
from tools.differential.cases import random_case
from tools.differential.outcomes import Outcome, outcome_of

pytestmark = pytest.mark.filterwarnings("ignore::nnrun.ClippingWarning")

# These need few kernels, which a cold cache must compile.
FLOAT_STATE = 90
INTEGER_LOOP = 66


@pytest.mark.parametrize(("seed", "feature"), [(FLOAT_STATE, "state"), (INTEGER_LOOP, "loops")])
def test_the_cpu_agrees_with_the_reference(seed, feature):
    case = random_case(seed)
    assert case.graph.features >= {feature, "open axes"}
    assert outcome_of(case, "cpu") == Outcome()
    assert outcome_of(case, "samples") == Outcome()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_converted_files_agree_with_the_original(seed):
    case = random_case(seed)
    assert outcome_of(case, "for-litert") == Outcome()
    assert [outcome_of(case, path).failure for path in ("in-litert", "for-tflm", "unrolled")] == ["", "", ""]


@pytest.mark.parametrize(("seed", "error"), [(FLOAT_STATE, 1e-4), (FLOAT_STATE, np.nan), (INTEGER_LOOP, 1)])
def test_one_wrong_element_in_the_last_call_is_caught(monkeypatch, seed, error):
    case = random_case(seed)
    run = Session.run

    def run_wrongly(session, inputs):
        outputs = run(session, inputs)
        if inputs is case.session[-1].inputs:
            outputs["y0"].flat[-1] += error
        return outputs

    monkeypatch.setattr(Session, "run", run_wrongly)
    assert "y0 is off by" in outcome_of(case, "cpu").failure


def test_a_refusal_is_a_failure_unless_it_is_expected(monkeypatch):
    def refuse(*_):
        raise nnrun.UnsupportedError("Cannot mend layer 0 (TOPK_V2): the runtime has no kernel for the operator.")

    case = random_case(FLOAT_STATE)
    monkeypatch.setattr(paths, "mend", refuse)
    assert outcome_of(case, "for-tflm") == Outcome(reason="refused, since the runtime lacks an operator")
    assert outcome_of(case, "for-litert").failure.startswith("refused: Cannot mend")
