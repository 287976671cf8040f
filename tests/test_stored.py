"""Files that release 0.1.0 wrote. They are never made again."""

import numpy as np
import pytest

import nnrun
from tests.harness import BACKENDS
from tests.samples import ROOT

STORED = ROOT / "tests" / "stored"
pytestmark = pytest.mark.parametrize("backend", BACKENDS)


def resumed(model, state, backend):
    stream = nnrun.Stream(nnrun.load(STORED / model, backend))
    stream.load(STORED / state)
    return stream


def test_a_recurrent_state_of_version_1(backend):
    """It was saved after three frames of ones."""
    fourth = resumed("lstm_cell.tflite", "state_version_1.npz", backend).run(np.ones(8))
    all_four = nnrun.Stream(nnrun.load(STORED / "lstm_cell.tflite")).run(np.ones((4, 8)))
    np.testing.assert_allclose(fourth["output"], all_four["output"][3:], atol=1e-6)


def test_an_assigned_variable_of_version_1(backend, tmp_path):
    """The model assigns x to its variable, or else adds the two. It was saved after assigning [1, 2]."""
    stream = resumed("memory.tflite", "memory_assigned_version_1.npz", backend)
    stream.save(tmp_path / "again.npz")
    for each in stream, resumed("memory.tflite", tmp_path / "again.npz", backend):
        assert each.run(x=[10, 20], store=False)["y"].tolist() == [11, 22]


def test_an_unassigned_variable_of_version_1(backend, tmp_path):
    stream = resumed("memory.tflite", "memory_unassigned_version_1.npz", backend)
    stream.save(tmp_path / "again.npz")
    for each in stream, resumed("memory.tflite", tmp_path / "again.npz", backend):
        with pytest.raises(nnrun.RunError, match="nothing has assigned"):
            each.run(x=[10, 20], store=False)


def test_an_nnapi_model_of_version_1(backend):
    """relu(x @ [[1, -1], [2, 0]] + [1, 0]) in uint8, plus [0.1, -2.5] in float32."""
    (y,) = nnrun.load(STORED / "nnapi_version_1.json", backend).run([[1, 2], [-3.0, 0.5]]).values()
    np.testing.assert_allclose(y, [[6.1, -2.5], [0.1, 0.5]], rtol=1e-6)
