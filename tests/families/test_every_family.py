"""What holds of every family, and the answers that TensorFlow gave."""

import re

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import nnrun
from nnrun.formats.tflite import OPERATORS, families
from tests.harness import assert_agrees
from tools import flex_cases
from tools.builder import build, op, placeholder
from tools.builder.writer import pack
from tools.family_examples import examples, flex_model

RECORDED = [(family, name) for family in flex_cases.families() for name in flex_cases.cases_of(family)]
EXAMPLES = examples()


@pytest.mark.parametrize("family", families.FAMILIES)
def test_a_family_is_found_by_each_of_its_names(family):
    assert [name for name in families.table_of(family) if not re.fullmatch(families.FAMILIES[family], name)] == []


@pytest.mark.parametrize("name", sorted(families.every_operator()))
def test_every_operator_has_an_example_that_is_supported(name):
    report = nnrun.validate(build(EXAMPLES[name]()))
    assert report.supported
    assert name in {layer.op for layer in report.layers}


@pytest.mark.long
@pytest.mark.parametrize(("family", "name"), RECORDED)
def test_as_tensorflow(family, name):
    model, inputs = flex_model(family, name)
    assert_agrees(model, oracle=lambda *_: flex_cases.answers(family, name), calls=[inputs], fallback=True)


def in_litert(code):
    """It looks up each operator code that a file lists, used or not."""
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)]
    model = schema.ModelT.InitFromPackedBuf(build(op("NEG", placeholder(1))))
    model.operatorCodes += codes
    try:
        Interpreter(model_content=pack(model))
    except ValueError as error:
        assert "Didn't find op" in str(error)
        return False
    return True


def test_every_operator_that_litert_has_a_kernel_for():
    codes = {name: code for name, code in vars(schema.BuiltinOperator).items() if name.isupper() and name != "CUSTOM"}
    theirs = {name for name, code in codes.items() if in_litert(code)}
    assert "ADD" in theirs
    assert theirs - OPERATORS.keys() - families.every_operator().keys() == set()
