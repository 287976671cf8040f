"""NNAPI models: the builder, the file format, and what Android's conformance vectors leave out."""

import json

import numpy as np
import pytest

import nnrun
from tests.harness import given, run_litert
from tests.samples import checked_json
from tools.builder.layers import LSTM_SLOTS, lstm_weights, random_weights, step_lstm
from tools.builder.nnapi import nnapi_operation


def lstm(weights, code=4, cell_clip=0.0, projection_clip=0.0):
    operands = [(2, 3), *map(weights.get, LSTM_SLOTS[1:18]), (2, 4), (2, 5), code, cell_clip, projection_clip]
    return nnapi_operation("LSTM", operands, [(0, 0)] * 4)


@pytest.mark.parametrize("cifg", [False, True])
@pytest.mark.parametrize(("code", "activation"), [(1, "RELU"), (3, "RELU6"), (4, "TANH"), (6, 6)])
def test_lstm_clips_and_activations_with_state_fed_back(code, activation, cifg):
    weights = lstm_weights(3, 5, cifg=cifg, projection=4)
    frames = 4 * random_weights(3, 2, 3)
    model = lstm(weights, code, 0.3, 0.1)
    hidden = np.zeros((2, 4))
    cell = np.zeros((2, 5))
    for frame, expected in zip(frames, by_definition(weights, frames, code), strict=True):
        scratch, hidden, cell, output = model.run(frame, hidden, cell)
        np.testing.assert_allclose(output, expected, atol=1e-6)
    assert scratch.shape == (2, 15 if cifg else 20)
    assert np.abs(cell).max() == np.float32(0.3)
    if code != 6:  # TFLite files have no sigmoid activation.
        twin = step_lstm(given(2, 3), weights, activation=activation, cell_clip=0.3, proj_clip=0.1)
        np.testing.assert_allclose(output, run_litert(twin, [[frame] for frame in frames])[-1][0], atol=1e-6)


def by_definition(weights, frames, code):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    activate = {1: lambda x: x.clip(0), 3: lambda x: x.clip(0, 6), 4: np.tanh, 6: sigmoid}[code]
    hidden = np.zeros((2, 4))
    cell = 0
    for x in frames:
        signal = {
            gate: x @ weights[f"input_to_{gate}"].T
            + hidden @ weights[f"recurrent_to_{gate}"].T
            + weights[f"{gate}_bias"]
            for gate in ("input", "forget", "cell", "output")
            if f"{gate}_bias" in weights
        }
        forget_gate = sigmoid(signal["forget"])
        input_gate = sigmoid(signal["input"]) if "input" in signal else 1 - forget_gate
        cell = (forget_gate * cell + input_gate * activate(signal["cell"])).clip(-0.3, 0.3)
        hidden = ((sigmoid(signal["output"]) * activate(cell)) @ weights["projection"].T).clip(-0.1, 0.1)
        yield hidden


@pytest.mark.parametrize("code", [2, 5, 7, -1])
def test_other_activation_codes_are_errors(code):
    model = lstm(lstm_weights(3, 5, projection=4), code)
    assert model.supported_operations() == [False]
    with pytest.raises(nnrun.UnsupportedError, match="one of 0, 1, 3, 4, 6"):
        model.run(np.zeros((2, 3)), np.zeros((2, 4)), np.zeros((2, 5)))


@pytest.mark.parametrize("shape", [(3, 3), (2, 1, 3, 3)])
def test_batch_matmul_with_both_adjoints_in_float16(shape):
    a, b = random_weights(2, *shape).astype(np.float16)
    (product,) = nnapi_operation("BATCH_MATMUL", [shape, shape, True, True], [shape], "TENSOR_FLOAT16").run(a, b)
    np.testing.assert_allclose(product, (a.mT.astype(float) @ b.mT).astype(np.float16), rtol=1e-3, strict=True)


def test_a_saved_model_follows_its_schema_and_runs_from_the_shell(cli):
    model = nnapi_operation("ADD", [(0, 2), np.float32([1, -np.inf]), 1], [(0, 2)])
    checked_json(model.to_bytes(), "nnapi-model")
    model.save("model.json")
    np.save("x.npy", [[1, 2], [-5, 4]])
    cli("infer", "model.json", "-i", "x.npy", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [[2, 0], [0, 0]]
    assert checked_json(cli("validate", "model.json", "--json").stdout, "validate")["layers"][0]["backend"] == "native"


VERSION_1 = {
    "operands": [
        {"type": "TENSOR_FLOAT32", "dimensions": [2], "lifetime": lifetime}
        for lifetime in ("input", "temporary", "output")
    ],
    "operations": [{"type": "SQRT", "inputs": [1], "outputs": [2]}, {"type": "ABS", "inputs": [0], "outputs": [1]}],
    "inputs": [0],
    "outputs": [2],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_version_1_with_operations_in_any_order(encoding):
    assert nnrun.load(json.dumps(VERSION_1).encode(encoding)).run([-4, 9])["operand_2"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade"),
        ({"operands": None}, "no usable 'operands'"),
        ({"outputs": [3]}, "from 0 to 2"),
        ({"inputs": []}, "nothing gives a value to operand_0"),
        ({"inputs": [0, 1]}, "two sources"),
        ({"operations": [{"type": "ABS", "inputs": [2], "outputs": [2]}]}, "circle"),
        (
            {"operands": [{"type": "TENSOR_INT32", "dimensions": [1], "lifetime": "constant", "value": [0.5]}]},
            r"no int32\[1\]",
        ),
        ({"operands": [{"type": "TENSOR_QUANT8_ASYMM", "dimensions": [1]}]}, "no scale"),
    ],
)
def test_a_faulty_file_is_explained(change, message):
    with pytest.raises(nnrun.ModelError, match=message):
        nnrun.load(json.dumps(VERSION_1 | change).encode())


def test_a_finished_model_cannot_change():
    with pytest.raises(nnrun.InputError, match="finished"):
        nnapi_operation("TANH", [(1,)], [(1,)]).add_operand("INT32")


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.add_operand("TENSOR_FLOAT32", [1.5]),
        lambda model: model.add_operand("TENSOR_FLOAT32", 3),
        lambda model: model.add_operand("TENSOR_FLOAT32", [1], scale="fine"),
        lambda model: model.set_operand_value("x", 1),
        lambda model: model.set_operand_symm_per_channel_quant_params(0, None, [1]),
        lambda model: model.add_operation("TANH", 0, [None]),
        lambda model: model.identify_inputs_and_outputs(0, 0),
    ],
)
def test_a_wrong_argument_is_an_input_error(call):
    model = nnrun.nnapi.ModelBuilder()
    model.add_operand("TENSOR_FLOAT32", [1])
    with pytest.raises(nnrun.InputError, match="cannot take these arguments"):
        call(model)


@pytest.mark.parametrize(("given_shape", "declared"), [((2, 3), (3, 2)), ((2, 3), (0,)), ((0, 3), (1, 3))])
def test_a_wrongly_declared_output_is_refused(given_shape, declared):
    with pytest.raises(nnrun.InputError, match=r"operand_1 is declared as .* gives \[2,3\]"):
        nnapi_operation("TANH", [given_shape], [declared]).run(np.ones((2, 3)))


def test_a_stored_file_with_a_wrongly_declared_output_still_runs():
    document = json.loads(nnapi_operation("TANH", [(2, 3)], [(2, 3)]).to_bytes())
    document["operands"][1]["dimensions"] = [6]
    assert nnrun.load(json.dumps(document).encode()).run(np.ones((2, 3)))["operand_1"].shape == (2, 3)
