"""Operators that no family has."""

import numpy as np
import pytest

import nnrun
from tests.harness import assert_refused, given
from tools.builder import Graph, build, custom_op, flex_op, op


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("FlexReluGrad FlexConv2DBackpropFilter FlexFusedBatchNormGradV3 FlexBroadcastGradientArgs", "for training"),
        ("FlexApplyAdam FlexResourceApplyGradientDescent FlexResourceSparseApplyAdagradV2", "for training"),
        ("FlexSave FlexSaveV2 FlexRestore FlexReadFile FlexWriteFile FlexMergeV2Checkpoints", "reads or writes files"),
        ("FlexInitializeTableFromTextFileV2", "reads a file.*from constants"),
        ("FlexPyFunc FlexEagerPyFunc", "Python code"),
        ("ethos-u", "Ethos-U.*Vela"),
        ("NeutronGraph", "NXP Neutron"),
        ("DISPATCH_OP", "compiled for an NPU"),
        ("Mystery", "custom_ops="),
    ],
)
def test_what_cannot_run_is_named_for_what_it_is(names, reason):
    for name in names.split():
        assert_refused(custom_op(name, given(2)), reason)


def test_a_language_model_bundle_is_named():
    with pytest.raises(nnrun.ModelError, match="LiteRT-LM bundle"):
        nnrun.load(b"LITERTLM" + bytes(64))


def test_signatures_that_train_and_save_do_not_stop_the_one_that_infers():
    content = build(
        Graph(flex_op("ReluGrad", given(3), given(3)), signature="train"),
        Graph(flex_op("Save", given(3)), signature="save"),
        Graph({"y": op("NEG", given(3))}, signature="infer"),
    )
    report = nnrun.validate(content)
    assert [layer.supported for layer in report.layers] == [False, False, True]
    assert "These of its signatures run all the same: infer." in report.notes
    x = np.float32([1, 2, 3])
    np.testing.assert_array_equal(nnrun.load(content, signature="infer").run(x)["y"], -x)
    interpreter = nnrun.Interpreter(model_content=content)
    (name,) = interpreter.get_signature_list()["infer"]["inputs"]
    np.testing.assert_array_equal(interpreter.get_signature_runner("infer")(**{name: x})["y"], -x)
    for signature, reason in ("train", "for training"), ("save", "writes files"):
        with pytest.raises(nnrun.UnsupportedError, match=reason):
            nnrun.load(content, signature=signature)
