"""Text from users' files and programs: for string inputs, and through a model's own tokeniser."""

import json
from pathlib import Path

import numpy as np
import pytest

import nnrun
from tools.builder import Graph, Tensor, build, custom_op, op, placeholder
from tools.builder.flex import flex_options
from tools.builder.metadata import pieces, with_metadata, words

WORDS = "<PAD> 0\n<START> 1\n<UNKNOWN> 2\ngood 7\nisn't 8\nfilm 9\n"
PIECES = "[PAD]\n[UNK]\n[CLS]\n[SEP]\nun\n##able\ncafe\n!\n"
LINES = ["good, film", "", "=caf\u00e9 'x'"]
UPPER = ["GOOD, FILM", "", "=CAF\u00c9 'X'"]


def by_words(length=5, vocabulary=WORDS):
    content = build({"y": op("ADD", placeholder(1, length, dtype="int32"), 0)})
    return with_metadata(content, [words(r"[^\w']+", "words.txt")], files={"words.txt": vocabulary})


def by_pieces(length=6, vocabulary=PIECES, kind=4):
    mask, ids, segments = (placeholder(1, length, dtype="int32") for _ in range(3))
    content = build({"y": op("ADD", op("ADD", op("MUL", mask, 100), ids), segments)})
    names = [{0: "mask"}, {0: "ids"}, {0: "segment_ids"}]
    return with_metadata(content, names, files={"pieces.txt": vocabulary}, units=[pieces("pieces.txt", kind)])


def run(content, text):
    return nnrun.load(content).run(text)["y"].tolist()


@pytest.fixture
def shout(cli):
    options = flex_options("StringUpper", encoding=b"utf-8")
    (y,) = custom_op(
        "FlexStringUpper", placeholder(None, dtype="string"), outputs=[Tensor(dtype="string")], options=options
    )
    Path("m.tflite").write_bytes(build({"y": y}))
    Path("in.txt").write_text("\n".join(LINES) + "\n", "utf-8")
    return lambda *arguments, **options: cli("infer", "m.tflite", *arguments, **options)


def test_words():
    assert run(by_words(), "film isn't... GOOD") == [[1, 9, 8, 2, 0]]
    assert run(by_words(), ["good", ""]) == [[1, 7, 0, 0, 0], [1, 0, 0, 0, 0]]
    assert run(by_words(None, WORDS.replace("<START>", "x")), "good film") == [[7, 9]]
    assert nnrun.load(by_words()).run(input_0="good")["y"].tolist() == [[1, 7, 0, 0, 0]]
    assert run(by_words(), [[1, 2, 3, 4, 5]]) == [[1, 2, 3, 4, 5]]


def test_pieces():
    assert run(by_pieces(), ["Unable!", "CAF\u00c9 x"]) == [[102, 104, 105, 107, 103, 0], [102, 106, 101, 103, 0, 0]]
    assert run(by_pieces(None), ["un", ""]) == [[102, 104, 103], [102, 103, 0]]
    assert run(by_pieces(4, PIECES + "Un\n"), "Un un") == [[102, 108, 104, 103]]


def test_a_long_text_is_cut_with_a_warning():
    with pytest.warns(nnrun.ClippingWarning, match="1 of 2 texts have more than the model's 4 tokens"):
        assert run(by_pieces(4), ["un ! cafe", "!"]) == [[102, 104, 107, 103], [102, 107, 103, 0]]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (by_words(vocabulary="good 1\n"), "<PAD>"),
        (by_words(vocabulary=WORDS + "big 99999999999\n"), "numbered words"),
        (by_words(None), "Run each text alone"),
        (by_pieces(vocabulary="un\n"), "CLS"),
        (by_words(1 << 30), "the limit is 1,048,576"),
        (by_pieces(kind=5), "SentencePiece"),
    ],
    ids=["no padding", "huge number", "open length", "no markers", "huge length", "SentencePiece"],
)
def test_what_cannot_be_tokenised_is_explained(content, complaint):
    with pytest.raises(nnrun.NnrunError, match=complaint):
        run(content, ["good", "good film"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("end", "last"), [("\n", "\n"), ("\r\n", "\r\n \r\n\r\n"), ("\r", "")])
def test_a_sample_on_each_line(shout, encoding, end, last):
    Path("in.txt").write_bytes((end.join(LINES) + last).encode(encoding))
    found = json.loads(shout("-i", "in.txt", "--json").stdout)["outputs"]["y"]
    assert found == {"dtype": "string", "shape": [3], "values": UPPER}


def test_other_sources_of_text(shout):
    Path("in.json").write_text(json.dumps(LINES))
    np.save("in.npy", LINES)
    Path("in.csv").write_text("stars,text\n5,\"good, film\"\n1,\n2,=caf\u00e9 'x'\n", "utf-8")
    for arguments in ["in.json"], ["in.npy"], ["in.csv", "--columns", "text"], ["-"]:
        result = shout("--json", "-i", *arguments, stdin="\n".join(LINES))
        assert json.loads(result.stdout)["outputs"]["y"]["values"] == UPPER
    assert "--columns" in shout("-i", "in.csv", code=2).stderr
    Path("in.txt").write_bytes("caf\u00e9".encode("cp1252"))
    assert "Save it as UTF-8" in shout("-i", "in.txt", code=2).stderr


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.json"])
def test_strings_as_goldens(shout, name):
    assert "y: string[3]\n  values  'GOOD, FILM' ''" in shout("-i", "in.txt", "-o", name).stdout
    shout("-i", "in.txt", "--expect", name)
    Path("in.txt").write_text("good, film\n\nother\n")
    assert "at [2]: got 'OTHER'" in shout("-i", "in.txt", "--expect", name, code=1).stderr


def test_strings_of_a_stream_grow_and_stay_text_in_a_table(shout):
    shout("-i", "in.txt", "-o", "out.csv")
    assert Path("out.csv").read_text("utf-8").splitlines() == ['"y"', '"GOOD, FILM"', '""', f'"\'{UPPER[2]}"']
    np.save("in.npy", [["a"], ["longer"]])
    shout("-i", "in.npy", "--stream", "-o", "out.npy")
    assert np.load("out.npy").tolist() == ["A", "LONGER"]
    assert "not scores" in shout("-i", "in.txt", "--top", 1, code=2).stderr


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("good film\n10\n...\n", [[1, 7, 9], [1, 2, 0], [1, 0, 0]]),
        ("good\n4\n5\n6\n", [[1, 7, 0], *[[1, 2, 0]] * 3]),
        ("a b c\n4 5 6\n", [[4, 5, 6]]),
    ],
    ids=["words", "titles", "numbers"],
)
def test_a_model_with_a_tokeniser_takes_words_or_their_numbers(cli, text, tokens):
    Path("m.tflite").write_bytes(by_words(3))
    Path("in.txt").write_text(text)
    assert json.loads(cli("infer", "m.tflite", "-i", "in.txt", "--json").stdout)["outputs"]["y"]["values"] == tokens


def test_the_other_commands_take_strings(shout, cli):
    cli("bench", "m.tflite", "-i", "in.txt", "--seconds", 0.01)
    shout("-i", "in.txt", "--backend", "reference")
    cli("compare", "m.tflite", "-i", "in.txt", "--limit", 0)
    assert "string[?]" in cli("inspect", "m.tflite").stdout


@pytest.mark.parametrize(
    ("table", "texts"),
    [("text\na\u2028b\n\nc\n", ["A\u2028B", "", "C"]), ('id\ttext\n \n\t\n1\t"a" b\n\n', ['"A" B'])],
    ids=["one column", "tabs"],
)
def test_a_column_keeps_each_text_whole(shout, table, texts):
    Path("in.csv").write_text(table, "utf-8")
    assert json.loads(shout("-i", "in.csv", "--columns", "text", "--json").stdout)["outputs"]["y"]["values"] == texts


def test_strings_as_the_state_of_a_stream(tmp_path):
    word, earlier = (placeholder(1, dtype="string") for _ in range(2))
    options = flex_options("StringJoin")
    (text,) = custom_op("FlexStringJoin", earlier, word, outputs=[Tensor((1,), "string")], options=options)
    model = nnrun.load(build(Graph({"text": text}, inputs={"word": word, "text": earlier})))
    first = nnrun.Stream(model)
    second = nnrun.Stream(model)
    assert [first.run(word=np.array([x], object))["text"].tolist() for x in ("a", "b\0")] == [["a"], ["ab\0"]]
    first.save(tmp_path / "state.npz")
    second.load(tmp_path / "state.npz")
    assert second.run(word=["c"])["text"].tolist() == ["ab\0c"]


def test_a_pattern_that_searches_too_often_is_stopped(monkeypatch):
    monkeypatch.setattr(nnrun.limits, "MOST_SEARCHED_BYTES", 1000)
    with pytest.raises(nnrun.InputError, match="matches over 6 times in a string of 200 bytes"):
        run(by_words(), "a " * 100)


def test_a_smoke_test_gives_whole_numbers_for_float_tokens():
    tokens = op("CAST", placeholder(1, 50), dtype="int32")
    model = nnrun.load(build(op("GATHER", np.ones((3, 2), np.float32), tokens)))
    assert set(model.random_inputs()["input_0"].flat) == {0, 1}
