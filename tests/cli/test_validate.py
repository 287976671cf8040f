import os
import subprocess
import sys

from tests.samples import ATTENTION, LSTM_CELL, checked_json, saved
from tools.builder import custom_op, op, placeholder


def test_the_table_names_the_variant(cli):
    assert "single step, peepholes, projection, layer norm" in cli("validate", LSTM_CELL).stdout


def test_every_refusal_is_listed(cli):
    unknown = custom_op("Mystery", placeholder(2))[0]
    model = saved([op("TANH", unknown), op("ADD", placeholder(2), placeholder(3))])
    report = checked_json(cli("validate", model, "--json", code=1).stdout, "validate")
    assert [(layer["op"], layer["supported"]) for layer in report["layers"]] == [
        ("Mystery", False),
        ("TANH", True),
        ("ADD", False),
    ]
    assert "[2] and [3] do not broadcast" in cli("validate", model, code=1).stdout


def test_several_models_give_a_list(cli):
    reports = checked_json(cli("validate", ATTENTION, LSTM_CELL, "--json").stdout, "validate")
    assert [report["supported"] for report in reports] == [True, True]


def test_validate_compiles_nothing(tmp_path):
    environment = os.environ | {"NNRUN_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "nnrun", "validate", ATTENTION], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
