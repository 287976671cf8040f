"""However a command is cut short, its exit code says so and its files are as they were."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import LSTM_CELL, saved
from tools.builder import op, placeholder

pytestmark = pytest.mark.long

STREAM = "infer", LSTM_CELL, "--stream", "-o", "a.csv", "-o", "b.npy", "--save-state", "state.npz", "--json"


def nnrun(*arguments, before="", **options):
    program = f"import os, nnrun.cli\n{before}\nnnrun.cli.main()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", program, *map(str, arguments)], **options)


@pytest.fixture
def old_files(cli):
    names = ["a.csv", "b.npy", "state.npz"]
    for name in names:
        Path(name).write_text("old")
    yield
    assert {path.name: path.read_text() for path in Path().iterdir()} == dict.fromkeys(names, "old")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_between_two_files(old_files, number):
    before = f"""
import signal
signal.signal({number}, signal.default_int_handler if {number} == signal.SIGINT else signal.SIG_DFL)
link, calls = os.link, []
def interrupted(*paths):
    calls.append(link(*paths))
    if len(calls) == 2:
        signal.raise_signal({number})
os.link = interrupted"""
    assert nnrun(*STREAM, before=before).returncode == 128 + number


@pytest.mark.parametrize("arguments", [STREAM, ["--help"]])
def test_a_full_disk_under_the_results(old_files, arguments):
    with open("/dev/full", "w") as full:
        done = nnrun(*arguments, stdout=full)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, b"Error: [Errno 28] No space left on device")


def test_a_closed_pipe(old_files):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert nnrun(*STREAM, stdout=pipe).returncode == 141


def test_labels_stay_text_in_any_encoding(cli):
    labels = ["\u0645\u06cc\u200c\u062e", "chat\u00a0noir", "\u67f4\u3000\u72ac", "a\x1b\u202eb"]
    Path("labels.txt").write_text("\n".join(labels), "utf-8")
    arguments = "infer", saved(op("ABS", placeholder(4))), "-i", "-", "--top", 4, "--labels", "labels.txt"
    legacy = {"input": b"[4, 3, 2, 1]", "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    assert nnrun(*arguments, **legacy).stdout.decode().split("\t")[::2] == [*labels[:3], "a\\x1b\\u202eb"]
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stdout:
        assert nnrun(*arguments, **legacy, stdout=stdout).returncode == 0
        assert b"chat\xa0noir\t3\t\\u67f4" in shown.read(1000)


def test_results_outlive_a_closed_pipe(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert nnrun("infer", LSTM_CELL, "-o", "a.npy", "--json", stdout=pipe).returncode == 141
    assert Path("a.npy").stat().st_size


def test_a_short_write_is_noticed_when_python_is_unbuffered(cli):
    before = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    with open("out.json", "w") as out:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        done = nnrun("inspect", LSTM_CELL, "--json", before=before, stdout=out, env=environment)
    assert done.returncode == 2
