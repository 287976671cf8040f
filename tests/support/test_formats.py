"""`nnrun validate --target` in each of its formats."""

import re
from xml.etree import ElementTree

import pytest

from tests.samples import ATTENTION, ROOT, WAVEFORM, checked_json, saved
from tools.builder import custom_op, op, placeholder

HOSTILE = "a|b\\|`\n\x1b[2J\x00\ufffe<img src=x> [link](http://example.com) @someone ]]>"


def test_a_refusal_exits_with_1_and_names_the_level(cli):
    printed = cli("validate", WAVEFORM, "--target", "nnapi:28", "--target", "litert", code=1).stdout
    assert re.search(r"nnapi:28 +litert", printed) and "API 29 takes it" in printed
    cli("validate", WAVEFORM, "--target", "nnapi:29")


def test_flex_operators_are_named(cli):
    printed = cli("validate", ROOT / "models" / "flex_gru.tflite", "--target", "litert", code=1).stdout
    assert "Refuses FlexTensorListReserve" in printed and "fixed batch size" in printed


def test_dimension_correction_decides_the_exit_code(cli):
    model = saved(op("TANH", placeholder(1, 2, 2, 2, 2)))
    assert "yes, corrected" in cli("validate", model, "--target", "nnapi:29").stdout
    cli("validate", model, "--target", "nnapi:29", "--no-dim-correction", code=1)


def test_bad_calls(cli):
    assert "armnn-ref" in cli("validate", WAVEFORM, "--target", "gpu", code=2).stderr
    cli("validate", WAVEFORM, "--json", "--format", "junit", code=2)


@pytest.mark.parametrize("option", [["--json"], ["--format", "json"]])
def test_json_fits_its_schema(cli, option):
    printed = cli("validate", ATTENTION, "--target", "nnapi:30", "--target", "litert", *option, code=1).stdout
    report = checked_json(printed, "validate")
    assert report["supported"]
    assert [report["targets"]["nnapi:30"][key] for key in ("verdict", "refused", "since")] == ["no", 2, "33"]


def test_junit_counts_refusals_and_unreadable_files(cli):
    printed = cli("validate", WAVEFORM, "absent.tflite", "--target", "nnapi:28", "--format", "junit", code=2).stdout
    root = ElementTree.fromstring(printed)
    assert [root.get(total) for total in ("tests", "failures", "errors")] == ["9", "1", "1"]
    assert "API 29 takes it" in root.find(".//failure").get("message")


@pytest.mark.parametrize("form", ["table", "markdown", "junit"])
def test_names_stay_inert(cli, form):
    model = saved(custom_op(HOSTILE, placeholder(2))[0], name="<b>|.tflite")
    printed = cli("validate", model, "--target", "tflm", "--format", form, code=1).stdout
    assert printed.replace("\n", "").isprintable()
    if form == "junit":
        assert "<img src=x>" in ElementTree.fromstring(printed).find(".//testcase").get("name")
    if form == "markdown":
        assert "<" not in printed
        assert not re.search("http|@|link", re.sub("`[^`\n]*`", "", printed))
        assert len({line.count("|") for line in printed.splitlines() if line.startswith("|")}) == 1
