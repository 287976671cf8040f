"""Streams that are answered while their pipe is open."""

import contextlib
import io
import itertools
import os
import select
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import nnrun
from tests.data.builders import wav
from tests.harness import quantized
from tests.jobs.common import colour_classifier, identity, lines, picture, running_sum, sound, values, write
from tests.samples import saved
from tools.builder import Graph, op, placeholder

pytestmark = pytest.mark.long

PATIENCE = 60
ROWS = np.arange(24).reshape(12, 2) / 32
TABLE = "".join(f"{a},{b}\n" for a, b in ROWS)
ENDLESS_WAV = bytearray(wav(ROWS))
ENDLESS_WAV[4:8] = ENDLESS_WAV[40:44] = b"\xff" * 4
FORMS = {
    "table": (TABLE.encode(), {}),
    "titled": (f"Rate 104 Hz of the board\n\nx,y\n{TABLE}".replace("\n", "\r\n").encode(), {}),
    "utf-16": (TABLE.encode("utf-16"), {}),
    "columns": ("".join(f"12:00;{a};{b}\n" for a, b in ROWS).replace(".", ",").encode(), {"columns": "2-3"}),
    "log": (("node,kind,unit,x,y\n" + "".join(f"n1,tilt,deg,{a},{b}\n" for a, b in ROWS)).encode(), {"columns": "x,y"}),
    "numbered": (f"0,1\n{TABLE}".encode(), {"header": True}),
    "json": ("".join(f"{row}\n" for row in ROWS.tolist()).encode(), {}),
    "records": ("".join(f'{{"x": {a}, "y": {b}}}\n' for a, b in ROWS).encode(), {}),
    "raw": (ROWS.astype("<f4").tobytes(), {"input_format": "raw"}),
    "wav": (wav(ROWS), {}),
    "wav with a tag": (wav(ROWS) + b"LIST\x04\0\0\0INFO", {}),
    "endless wav": (bytes(ENDLESS_WAV), {}),
    "float wav": (wav(ROWS, "FLOAT"), {}),
    "24-bit wav": (wav(ROWS, "PCM_24", form="WAVEX"), {}),
}


class Dribble:
    """Standard input that gives a few bytes at a time."""

    def __init__(self, content, size):
        self.file = io.BytesIO(content)
        self.read1 = lambda most: self.file.read(min(size, most))


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(("window", "shape"), [(None, (1, 2)), (None, (1, 3, 2)), (3, (1, 3, 2)), (3, (1, None, 2))])
@pytest.mark.parametrize(("content", "options"), FORMS.values(), ids=FORMS)
def test_frames_do_not_depend_on_how_bytes_arrive(cli, monkeypatch, content, options, window, shape, size):
    pipe = Dribble(content, size)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
    data = nnrun.DataSet("-", window=window, **options)
    found = [(x.outputs["y"], pipe.file.tell()) for x in nnrun.infer(nnrun.load(identity(*shape)), data, stream=True)]
    outputs = np.concatenate([y for y, _ in found])
    np.testing.assert_array_equal(outputs, ROWS.reshape(-1, *(n or 3 for n in shape[1:])))
    assert size > len(content) or found[0][1] < len(content) * 0.8


@contextlib.contextmanager
def started(*arguments):
    program = "import signal, nnrun.cli; signal.signal(2, signal.default_int_handler); nnrun.cli.main()"
    command = [sys.executable, "-c", program, "infer", *map(str, arguments), "--stream"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        try:
            yield child
        finally:
            child.kill()


def answer(child, text):
    child.stdin.write(text)
    assert select.select([child.stdout], [], [], PATIENCE)[0]
    return child.stdout.readline()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_state_and_the_files(cli, number):
    model = running_sum(2)
    with started(model, "-i", "x=-", "--window", 2, "--save-state", "s.npz", "-o", "y.npy", "-o", "-") as child:
        assert values(answer(child, b"1.5\n2\n"), "total") == [1.5, 2]
        assert values(answer(child, b"1\n1\n10\n99"), "total") == [2.5, 3]
        child.send_signal(number)
        assert (child.wait(PATIENCE), child.stderr.read()) == (128 + number, b"")
    assert np.load("y.npy").tolist() == [[1.5, 2], [2.5, 3]]
    resumed = cli("infer", model, "-i", "x=-", "--stream", "--window", 2, "--load-state", "s.npz", stdin="20\n")
    assert [(line["row"], values(line, "total")) for line in lines(resumed)] == [(-1, [12.5, 23])]


def test_it_ends_quietly_when_its_reader_goes(cli):
    with started(identity(1, 2), "-i", "-", "--top", 1) as child:
        assert answer(child, b"0.5,1.5\n") == b"1\t1.5\n"
        child.stdout.close()
        child.stdin.write(b"0.5,1.5\n")
        assert (child.wait(PATIENCE), child.stderr.read()) == (141, b"")


def test_a_named_pipe_is_live_too(cli):
    os.mkfifo("port")
    with started(identity(1, 2), "-i", "port", "--format", "csv") as child, open("port", "wb", 0) as port:
        port.write(b"0.5,1.5\n")
        assert (answer(child, b""), child.stdout.readline()) == (b'"y[0]","y[1]"\n', b"0.5,1.5\n")


@pytest.mark.parametrize("form", ["jsonl", "raw"])
def test_stored_values_pass_from_one_model_to_the_next(cli, form):
    front = saved(op("CAST", op("RESHAPE", placeholder(1, 2), [2]), dtype="int8"), name="front.tflite")
    back = saved(Graph({"y": op("DEQUANTIZE", quantized(1, 2, 2, scale=0.5, zero_point=0), dtype="float32")}))
    features = cli("infer", front, "-i", "-", "--stream", "--format", form, stdin="a,b\n2,4\n6,8\n10,12\n").stdout_bytes
    found = lines(cli("infer", back, "-i", "-", "--stream", "--window", 2, "--hop", 1, stdin=features))
    assert list(map(values, found)) == [[1, 2, 3, 4], [3, 4, 5, 6]]


def test_a_window_s_start_is_not_taken_for_a_feature(cli):
    model = identity(1, 2)
    table = cli("infer", model, "-i", "-", "--stream", "--window", 2, "--format", "csv", stdin="1\n2\n3\n4\n").stdout
    assert list(map(values, lines(cli("infer", model, "-i", "-", "--stream", stdin=table)))) == [[1, 2], [3, 4]]


def test_pcm_needs_its_rate_and_gives_seconds(cli):
    run = "infer", identity(1, 2), "-i", "-", "--stream", "--input-format", "pcm"
    pcm = np.array([0, 8192, 16384, -32768], "<i2").tobytes()
    assert "--sample-rate" in cli(*run, stdin=pcm, code=2).stderr
    found = lines(cli(*run, "--sample-rate", 4, stdin=pcm))
    assert [(line["seconds"], values(line)) for line in found] == [(0, [0, 0.25]), (0.5, [0.5, -1])]
    assert "--input-format pcm" in cli(*run[:5], stdin=pcm).stderr


def test_a_live_recording_is_resampled_as_its_file_is(cli):
    sound("a.wav", np.sin(np.arange(4000) / 9) / 2, rate=8000)
    run = "infer", identity(1, 100), "--stream", "--sample-rate", 16000, "--format", "jsonl", "-i"
    assert cli(*run, "-", stdin=Path("a.wav").read_bytes()).stdout == cli(*run, "a.wav").stdout != ""


def test_text_is_answered_line_by_line(cli):
    model = saved(Graph({"y": op("RESHAPE", placeholder(1, dtype="string"), [1])}))
    assert list(map(values, lines(cli("infer", model, "-i", "-", "--stream", stdin="a, b\nc\n")))) == [["a, b"], ["c"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0.5,1\n" * 70 + "0.5,x\n", "line 71"),
        ("[1, 2]\n[1, 2\n", "line 2, column"),
        ("0.5,1,2\n", "Pick 2 of its 3 columns"),
        (wav(ROWS)[:-8], "cut off"),
        (wav(ROWS) * 2, "another WAV"),
        (wav(ROWS)[:30], "WAV header"),
        (b"\0" * 9, "multiple of 8"),
        ("", "nothing in standard input"),
    ],
)
def test_a_bad_stream_is_explained_and_writes_nothing(cli, content, message):
    run = "infer", identity(1, 2), "-i", "-", "--stream", "-o", "y.npy", "--save-state", "s.npz"
    assert message in cli(*run, stdin=content, code=2).stderr
    assert os.listdir() == ["model.tflite"]


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
@pytest.mark.parametrize("more", [[], ["--stream"]])
def test_no_image_on_a_pipe_is_dropped_in_silence(cli, suffix, more):
    picture(f"a.{suffix}", (0, 255, 0))
    content = Path(f"a.{suffix}").read_bytes()
    run = "infer", colour_classifier(), "-i", "-", "--top", 1, *more
    assert cli(*run, stdin=content).stdout.startswith("1\t")
    assert "several images" in cli(*run, stdin=content * 2, code=2).stderr


def test_a_photo_with_a_preview_after_it_is_one_image(cli):
    picture("a.mpo", (0, 255, 0), save_all=True, append_images=[Image.new("RGB", (2, 2))])
    result = cli("infer", colour_classifier(), "-i", "-", "--top", 1, stdin=Path("a.mpo").read_bytes())
    assert result.stdout.startswith("1\t")


def test_each_recording_is_a_stream_of_its_own(cli):
    write("set/a.csv", "1\n2\n")
    write("set/b.csv", "5\n5\n")
    run = "infer", running_sum(), "-i", "x=set", "--format", "jsonl"
    assert "add --stream" in cli(*run, code=2).stderr
    assert [values(line, "total") for line in lines(cli(*run, "--stream"))] == [[1], [3], [5], [10]]


def test_memory_stays_as_it_is(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read1=lambda _: b"0.5\n1.5\n2.5\n")))
    results = nnrun.infer(nnrun.load(running_sum(2)), nnrun.DataSet({"x": "-"}, window=2, hop=1), stream=True)
    tracemalloc.start()
    held = [sum(1 for _ in itertools.islice(results, 500)) and tracemalloc.get_traced_memory()[0] for _ in range(4)]
    tracemalloc.stop()
    assert held[-1] - held[-2] < 500 * 8


@pytest.mark.parametrize("lengths", [(6, 4, 2), (2, 1, 9), (4, 5, 3)])
def test_a_stream_in_several_files_equals_one_unbroken(cli, lengths):
    found = []
    for number, rows in enumerate(np.split(np.arange(1, 13), np.cumsum(lengths)[:-1])):
        np.savetxt("x.csv", rows)
        run = "infer", running_sum(4), "-i", "x=x.csv", "--stream", "--save-state", "s.npz", "--format", "jsonl"
        found += lines(cli(*run, *["--load-state", "s.npz"] * bool(number)))
    assert [values(line, "total") for line in found] == np.arange(1, 13).reshape(3, 4).cumsum(0).tolist()


@pytest.mark.parametrize(
    ("shape", "content", "more", "frames"),
    [
        ((1, 4), "[1,2,3,4,5,6,7,8]", ["--window", 4], 2),
        ((1, None), "[[1],[2],[3],[4],[5],[6],[7],[8]]", [], 8),
        ((1, 4, 2), "1\n2\n3\n4\n5\n6\n7\n8\n", [], 1),
        ((1, 4), np.arange(1, 9, dtype="<f4").tobytes(), [], 2),
    ],
)
def test_a_pipe_takes_what_a_file_does(cli, shape, content, more, frames):
    found = lines(cli("infer", identity(*shape), "-i", "-", "--stream", *more, stdin=content))
    assert list(map(values, found)) == np.arange(1, 9).reshape(frames, -1).tolist()


def test_the_rows_before_a_bad_one_are_answered(cli):
    result = cli("infer", identity(1, 1), "-i", "-", "--stream", stdin="1\n2\nx\n", code=2)
    assert list(map(values, lines(result))) == [[1], [2]]
