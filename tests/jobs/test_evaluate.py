"""Scores, against counts made by hand."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import nnrun
from nnrun.jobs.evaluation import tallies
from nnrun.jobs.evaluation.scores import percent
from tests.harness import quantized
from tests.jobs.common import ANIMALS, AWKWARD, colour_classifier, evaluated, identity, pictures, running_sum, write
from tests.samples import saved
from tools.builder import Graph, op, placeholder

SCORES = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.5, 0.4, 0.1], [0.9, 0.04, 0.06], [0.4, 0.4, 0.2]]
TRUTH = [0, 1, 1, 1, 1]


def table(rows, header="a,b,c,label"):
    return write("t.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


@pytest.mark.parametrize("batch", [1, 2, None])
def test_a_classifier_s_figures(cli, batch):
    rows = [[*scores, label] for scores, label in zip(SCORES, TRUTH, strict=True)]
    found = evaluated(cli, identity(batch, 3), "-i", table(rows), "--truth", "label", "--top", 2)
    assert (found["samples"], found["accuracy"], found["top_k"], found["top_k_accuracy"]) == (5, 0.4, 2, 0.8)
    assert found["confusion"] == [[1, 0, 0], [3, 1, 0], [0, 0, 0]]
    assert [(x["precision"], x["recall"]) for x in found["classes"]] == [(0.25, 1), (1, 0.25), (None, None)]
    assert [(x["row"], x["truth"], x["predicted"]) for x in found["mistakes"]] == [(n, "1", "0") for n in (3, 2, 4)]
    assert found["mistakes"][0]["error"] == pytest.approx(0.86)


@pytest.mark.parametrize("batch", [1, None])
def test_many_blocks_agree_with_numpy(cli, batch):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(30_000, 7)).astype(np.float32)
    truth = rng.integers(0, 7, len(scores))
    np.savetxt("t.csv", np.column_stack([truth, scores]), "%.9g", ",")
    twin = saved(op("ABS", placeholder(1, 7)), name="twin.tflite")
    found = evaluated(cli, identity(batch, 7), "-i", "t.csv", "--truth", 1, "--against", twin)
    expected = np.zeros((7, 7), int)
    np.add.at(expected, (truth, scores.argmax(1)), 1)
    assert found["confusion"] == expected.tolist()
    assert found["top_k_accuracy"] == (np.argsort(-scores)[:, :5] == truth[:, None]).any(1).mean()
    assert found["twin"]["accuracy"] == (np.abs(scores).argmax(1) == truth).mean()
    assert found["agreement"] == pytest.approx((np.abs(scores).argmax(1) == scores.argmax(1)).mean())
    margins = scores.max(1) - scores[np.arange(len(truth)), truth].astype(float)
    assert [x["row"] for x in found["mistakes"]] == np.argsort(-margins)[:10].tolist()


def test_sub_folders_name_the_classes(cli):
    pictures({"set/cat/a.png": 0, "set/Dog/more/a.png": 1, "set/sea_lion/a.png": 0})
    run = colour_classifier(), "-i", "set"
    assert "set/Dog/more/a.png: 'Dog' matches no class" in cli("evaluate", *run, code=2).stderr
    found = evaluated(cli, *run, "--labels", write("set/labels.txt", "\n".join(ANIMALS)))
    assert found["confusion"] == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert [(x["file"], x["row"], x["truth"]) for x in found["mistakes"]] == [("set/sea_lion/a.png", None, "sea lion")]


@pytest.mark.parametrize(
    ("labels", "cell", "expected"),
    [
        (ANIMALS, "2", 2),
        (ANIMALS, "1.0", 1),
        (ANIMALS, " CAT ", 0),
        (["1", "2", "3"], "1", 0),
        (["1", "2", "3"], "3.0", 2),
        (["0 cat", "1 dog", "2 eel"], "dog", 1),
        (["0 cat", "1 dog", "2 eel"], "2", 2),
        (["cola", "water", "7 up"], "0", 0),
        (["a", "A", "caf\u00e9"], "A", 1),
        (["a", "A", "caf\u00e9"], "cafe\u0301", 2),
        (["1", "2", "3"], "0", "matches no class"),
        (ANIMALS, "3", "count from 1"),
        (ANIMALS, "-1", "matches no class"),
        (ANIMALS, "0.5", "matches no class"),
        (ANIMALS, "dgo", "line 3: 'dgo' matches no class"),
        (ANIMALS, "", "line 3: the label is empty"),
        (["crane", "cat", "crane"], "crane", "class 0 or 2"),
    ],
)
def test_which_class_a_label_means(cli, labels, cell, expected):
    rows = table([[0.5, 0, 0, labels[1]], [0.5, 0, 0, cell]], "a,b,c,kind")
    run = identity(1, 3), "-i", rows, "--truth", "kind", "--labels", write("l.txt", "\n".join(labels))
    if isinstance(expected, str):
        assert expected in cli("evaluate", *run, code=2).stderr
    else:
        assert [row[0] for row in evaluated(cli, *run)["confusion"]] == np.bincount([1, expected], minlength=3).tolist()


def test_the_truth_is_never_a_feature(cli):
    run = "evaluate", identity(1, 3), "-i", table([[0.5, 0, 0, 0]]), "--truth"
    assert "is the truth" in cli(*run, "label", "--columns", "2-4", code=2).stderr
    assert "Nor is there a file y.txt" in cli(*run, "y.txt", code=2).stderr
    assert "--truth" in cli(*run[:-1], code=2).stderr


def test_remarks_are_no_feature(cli):
    rows = table([[0.5, 0, 0, 0, "checked"]], "a,b,c,label,Remarks")
    assert evaluated(cli, identity(1, 3), "-i", rows, "--truth", "label")["accuracy"] == 1


def test_regression(cli):
    run = identity(1, 2), "-i", table([[1, 2, 1, 5], [0.5, 0, -3.5, 0]], "a,b,p,q"), "--truth", "p,q"
    found = evaluated(cli, *run, "--against", saved(op("SQUARE", placeholder(None, 2)), name="twin.tflite"))
    assert (found["task"], found["samples"], found["mae"], found["rmse"]) == ("regression", 2, 1.75, 2.5)
    assert [(x["row"], x["truth"], x["predicted"]) for x in found["mistakes"]] == [(1, -3.5, 0.5), (0, 5, 2)]
    assert (found["twin"]["mae"], found["difference"]) == (4.75 / 4, np.sqrt((4 + 1 / 16) / 4))
    cli("evaluate", *run, "--max-rmse", 2.5)
    cli("evaluate", *run, "--max-rmse", 2.4, code=1)
    assert "no accuracy" in cli("evaluate", *run, "--min-accuracy", 0.5, code=2).stderr


@pytest.mark.parametrize(("cell", "message"), [("nan", "missing"), ("", "not a number"), ("1_0", "not a number")])
def test_a_missing_quantity_is_an_error(cli, cell, message):
    run = "evaluate", identity(1, 1), "-i", table([[1, 2.5], [2, cell], [2, 1]], "x,y"), "--truth", "y"
    assert f"line 3: the truth{' is ' if cell == 'nan' else f' {cell!r} is '}{message}" in cli(*run, code=2).stderr


def test_one_score_for_two_classes(cli):
    data = "-i", table([[-1, 0], [0.25, 1], [2, 0]], "x,y"), "--truth", "y"
    assert evaluated(cli, saved(op("LOGISTIC", placeholder(1, 1))), *data)["confusion"] == [[1, 1], [0, 1]]
    logit = identity(1, 1)
    assert "--threshold" in cli("evaluate", logit, *data, code=2).stderr
    assert evaluated(cli, logit, *data, "--threshold", 0.5)["confusion"] == [[1, 1], [1, 0]]
    assert evaluated(cli, logit, *data, "--task", "regression")["mae"] == 1.25


def test_an_output_that_is_a_class_s_number(cli):
    model = saved(op("ARG_MAX", placeholder(1, 3), 1, dtype="int64"))
    found = nnrun.evaluate(nnrun.load(model), np.array(SCORES), TRUTH)
    assert (found.confusion, found.top_k) == ([[1, 0], [3, 1]], None)


@pytest.mark.parametrize("label", ["9e9", "1e30"])
def test_a_huge_number_is_no_class(cli, label):
    model = nnrun.load(saved(op("ARG_MAX", placeholder(1, 3), 1, dtype="int64")))
    with pytest.raises(nnrun.InputError, match=f"entry 2: '{label}' matches no class"):
        nnrun.evaluate(model, np.eye(3)[:2], ["0", label])


def test_one_hot_columns_beside_text_go_by_their_names(cli):
    is_good = op("EQUAL", placeholder(1, dtype="string"), ["bad", "good"], dtype="bool")
    model = saved(op("RESHAPE", op("CAST", is_good, dtype="float32"), [1, 2]))
    rows = table([["good", 1, 0], ["bad", 0, 1]], "text,yes,no")
    found = evaluated(cli, model, "-i", rows, "--truth", "yes,no", "--labels", write("l.txt", "no\nyes"))
    assert found["accuracy"] == 1


def test_nan_is_no_prediction(cli):
    rows = table([[1, 0, 0, 0], ["nan", 0, 0, 0]])
    assert "NaN for row 1 of t.csv" in cli("evaluate", identity(1, 3), "-i", rows, "--truth", "label", code=2).stderr


def test_a_window_has_the_answer_of_its_last_row(cli):
    model = saved(op("MEAN", placeholder(1, 2, 3), [1]))
    rows = table([[*np.eye(3)[n] * (1 + row), n] for row, n in enumerate([0, 0, 1, 1, 2])])
    result = cli("evaluate", model, "-i", rows, "--truth", "label", "--window", 2, "--hop", 1)
    assert "accuracy 100% (4 of 4)" in result.stdout
    assert "2 samples start and end with different labels" in result.stderr


def test_each_step_of_a_sequence_has_its_own_row(cli):
    rows = table([[*scores, label] for scores, label in zip(SCORES, TRUTH, strict=True)])
    assert evaluated(cli, identity(1, None, 3), "-i", rows, "--truth", "label")["confusion"][1] == [3, 1, 0]


@pytest.mark.parametrize(("pooling", "right"), [("max", 1), ("mean", 0), ("last", 2), (None, 3)])
def test_a_stream_s_clips_are_pooled(cli, pooling, right):
    write("set/0/a.csv", "3\n0\n-3\n")  # The sums are 3, 3 and 0.
    write("set/1/a.csv", "-9\n11\n")
    run = running_sum(), "-i", "x=set", "--stream", "--threshold", 1
    found = evaluated(cli, *run, *["--per-file", pooling] * bool(pooling))
    assert (found["samples"], found["right"]) == ((2, right) if pooling else (5, 2))


def test_several_outputs_need_a_choice(cli):
    x = placeholder(1, 3)
    run = saved(Graph({"p": op("ABS", x), "q": op("NEG", x)})), "-i", table([[1, 0.5, 2, 1]]), "--truth", "label"
    assert "--score" in cli("evaluate", *run, code=2).stderr
    assert [evaluated(cli, *run, "--score", name)["accuracy"] for name in "pq"] == [0, 1]


def test_a_twin_gets_the_real_values_of_stored_ones(cli):
    model = nnrun.load(saved(op("DEQUANTIZE", quantized(1, 1, scale=0.5, zero_point=4), dtype="float32")))
    found = nnrun.evaluate(model, np.int8([[6], [9]]), [1, 2.5], against=nnrun.load(identity(1, 1)))
    assert (found.rmse, found.twin.rmse) == (0, 0)


def test_a_twin_of_another_size_reads_images_itself(cli):
    pictures({f"set/{n}/{name}.png": n for n in range(3) for name in "ab"})
    twin = saved(op("MEAN", placeholder(1, 3, 8, 8), [2, 3]), name="twin.tflite")
    assert evaluated(cli, colour_classifier(), "-i", "set", "--against", twin)["twin"]["accuracy"] == 1


@pytest.mark.parametrize(("least", "code"), [("0.4", 0), ("40%", 0), ("40.1 %", 1), ("1", 1), ("40", 2), ("nan", 2)])
def test_the_gate(cli, least, code):
    np.save("x.npy", SCORES)
    np.save("y.npy", TRUTH)
    run = "evaluate", identity(1, 3), "-i", "x.npy", "--truth", "y.npy", "--min-accuracy", least, "--format", "junit"
    printed = cli(*run, code=code).stdout
    if code < 2:
        assert {key: ElementTree.fromstring(printed).get(key) for key in ("tests", "failures")} == {
            "tests": "1",
            "failures": str(code),
        }


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert list(map(percent, (1, 0.999999, 0.5, 1e-6, 0))) == ["100%", "99.9999%", "50%", "0.0001%", "0%"]


def test_only_the_classes_that_occur_are_listed_of_very_many(cli, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_CLASSES_LISTED", 2)
    found = nnrun.evaluate(nnrun.load(identity(1, 4)), np.eye(4)[[3, 1]], [3, 3])
    assert ([x.label for x in found.classes], found.confusion) == (["1", "3"], [[0, 0], [1, 1]])


def test_labels_stay_text(cli):
    pictures({f"set/{label}/a.png": (n + 1) % 3 for n, label in enumerate(AWKWARD)})
    Path("l.txt").write_text("\n".join(AWKWARD))
    printed = cli("evaluate", colour_classifier(), "-i", "set", "--labels", "l.txt").stdout
    assert "\x1b" not in printed
    assert printed.count("_<b>&\\x1b[31m") == 6


def test_whether_one_class_fires_anywhere_in_a_clip(cli):
    write("set/quiet/a.csv", "p,q\n0.99,0.01\n0.05,0.95\n")
    write("set/quiet/b.csv", "p,q\n0.99,0.01\n0.6,0.4\n")
    write("set/wake/a.csv", "p,q\n0.99,0.01\n0.1,0.9\n")
    run = identity(1, 2), "-i", "set", "--labels", write("l.txt", "quiet\nwake"), "--per-file", "max"
    assert "--fires" in cli("evaluate", *run, code=2).stderr
    found = evaluated(cli, *run, "--fires", "wake", "--threshold", 0.5)
    assert ([x["label"] for x in found["classes"]], found["confusion"]) == (["not wake", "wake"], [[1, 1], [0, 1]])


def test_a_forecast_is_held_against_a_later_row(cli):
    model = saved(op("MEAN", placeholder(1, 2, 1), [1]))
    run = model, "-i", table([[1.0], [3.0], [4.0], [8.0]], "t"), "--truth", "t", "--window", 2, "--hop", 1, "--ahead"
    found = evaluated(cli, *run, 1)
    assert (found["samples"], found["mae"]) == (2, (2 + 4.5) / 2)
    cli("evaluate", *run, 3, code=2)


def test_a_stray_label_does_not_make_a_regression_of_a_sigmoid(cli):
    run = saved(op("LOGISTIC", placeholder(1, 1))), "-i", table([[1.5, 1], [2, 9]], "x,y"), "--truth", "y"
    assert "'9' matches no class" in cli("evaluate", *run, code=2).stderr
