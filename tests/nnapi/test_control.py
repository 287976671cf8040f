"""IF and WHILE, and the subgraphs that they need in the builder and in the file."""

import json

import numpy as np
import pytest

import nnrun
from nnrun import limits
from nnrun.nnapi import ModelBuilder
from tests.nnapi.common import assert_gives, assert_refused
from tests.samples import checked_json
from tools.builder.nnapi import FLAG, Typed, add, nnapi_operation, power_loop

X = np.float32([-1.5, 2])
TRUE = Typed(FLAG.kind, (1,), value=[True])


def unary(name, operand=(2,)):
    return nnapi_operation(name, [operand], [operand])


def choice(if_true, if_false, flag=FLAG, operand=(2,)):
    return nnapi_operation("IF", [flag, if_true, if_false, operand], [operand])


@pytest.mark.parametrize(("kind", "dtype"), [("TENSOR_FLOAT32", np.float32), ("TENSOR_FLOAT16", np.float16)])
def test_if_runs_the_chosen_model(kind, dtype):
    x = X.astype(dtype)
    operand = Typed(kind, (2,))
    model = choice(unary("ABS", operand), unary("NEG", operand), operand=operand)
    assert_gives(model, [np.bool([1]), x], abs(x))
    assert_gives(model, [np.bool([0]), x], -x)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("shape", [(2,), (0,)])
def test_while_with_state_only_and_input_only_operands(shape, count):
    assert_gives(power_loop(shape), [X, X + 1, np.int32([count])], X * (X + 1) ** count)
    assert_gives(power_loop(shape, count), [X, X + 1], X * (X + 1) ** count)


def test_a_loop_in_a_branch_runs_natively():
    model = nnapi_operation("IF", [FLAG, power_loop((2,), 2), power_loop((2,), 3), (2,), (2,)], [(2,)])
    assert_gives(model, [np.bool([0]), X, X], X**4)
    assert {layer.backend for layer in nnrun.validate(model.to_bytes()).layers} == {"native"}


def test_an_endless_loop_is_stopped():
    with pytest.raises(nnrun.RunError, match="has not ended"):
        power_loop((2,)).run(X, [1, 1], [2**31 - 1])


def test_the_lowest_version_is_written_and_each_model_once(cli):
    inner = unary("NEG")
    assert checked_json(inner.to_bytes(), "nnapi-model")["version"] == 1
    model = choice(choice(inner, inner, TRUE), inner)
    document = checked_json(model.to_bytes(), "nnapi-model")
    assert (document["version"], len(document["subgraphs"])) == (2, 2)
    model.save("model.json")
    cli("infer", "model.json")
    checked_json(cli("inspect", "model.json", "--json").stdout, "inspect")
    layers = checked_json(cli("validate", "model.json", "--json").stdout, "validate")["layers"]
    assert [(layer["subgraph"], layer["op"]) for layer in layers] == [(0, "IF"), (1, "IF"), (2, "NEG")]


def test_nesting_has_a_limit():
    model = leaf = unary("NEG")
    for _ in range(limits.DEEPEST_NESTING):
        model = choice(model, leaf, TRUE)
    assert_gives(model, [X], -X)
    with pytest.raises(nnrun.ModelError, match="more than 32 deep"):
        choice(model, leaf, TRUE)


def test_an_operation_is_supported_only_with_its_models():
    assert choice(unary("ABS"), unary("NEG")).supported_operations() == [True]
    assert choice(unary("ABS"), unary("ROI_ALIGN")).supported_operations() == [False]


def scaled(scale):
    return Typed("TENSOR_QUANT8_ASYMM", (2,), scale)


def test_wrong_operands_are_refused():
    plain = unary("ABS")
    test = nnapi_operation("LESS", [(1,), np.float32([0])], [FLAG])
    assert_refused(choice(plain, 1), "must be of type MODEL")
    assert_refused(choice(plain, plain, Typed(FLAG.kind, (2,))), r"must be bool\[1\]")
    assert_refused(choice(plain, unary("ABS", (3,))), r"float32\[3\] in the place of float32\[2\]")
    assert_refused(choice(plain, unary("ABS", Typed("TENSOR_INT32", (2,)))), "int32 in the place of float32")
    assert_refused(choice(unary("RELU", scaled(1)), unary("RELU", scaled(2)), operand=scaled(1)), "differ in scale")
    assert_refused(nnapi_operation("IF", [FLAG, plain, plain], [(2,)]), "inputs number 1, not 0")
    assert_refused(nnapi_operation("WHILE", [plain, plain, (2,)], [(2,)]), r"must be bool\[1\]")
    assert_refused(nnapi_operation("WHILE", [test, plain, (1,)], [(1,)]), "its body's inputs have")
    assert_refused(nnapi_operation("WHILE", [test, unary("ABS", (1,)), (1,)], [(1,)] * 2), "more outputs than its body")
    assert_refused(nnapi_operation("ABS", [plain], [()]), "MODEL where it takes none")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.set_operand_value_from_model(0, unary("ABS")), "must be of type MODEL"),
        (lambda model: model.set_operand_value_from_model(1, model), "that is finished"),
        (lambda model: model.set_operand_value_from_model(1, "model.json"), "that is finished"),
        (lambda model: model.set_operand_value(1, 0), "is a MODEL"),
        (lambda model: model.identify_inputs_and_outputs([1], [0]), "is a MODEL"),
        (lambda model: model.finish(), "refers to no model"),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    model = ModelBuilder()
    model.identify_inputs_and_outputs([x := add(model, (2,))], [x])
    model.add_operand("ANEURALNETWORKS_MODEL")
    with pytest.raises(nnrun.InputError, match=message):
        call(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(version=1), "refers to none of the file's subgraphs"),
        (lambda file: file["operands"][1].update(subgraph=0), "refers to none"),
        (lambda file: file["operands"][1].update(subgraph=3), "refers to none"),
        (lambda file: file["subgraphs"][0]["operands"].append({"type": "MODEL", "subgraph": 1}), "in a circle"),
        (lambda file: file["subgraphs"][1].update(inputs=[]), "value to operand_0 of subgraph 2"),
        (lambda file: file["subgraphs"].append(7), "subgraph 3 has no usable 'operands'"),
        (lambda file: file["inputs"].append(1), "two sources"),
        (lambda file: file["outputs"].append(1), "nothing gives a value to operand_1"),
    ],
)
def test_a_faulty_file_is_explained(change, message):
    document = json.loads(choice(unary("ABS"), unary("NEG")).to_bytes())
    change(document)
    with pytest.raises(nnrun.ModelError, match=message):
        nnrun.load(json.dumps(document).encode())
