"""A command leaves the user's files as they were, but for those that it is asked to write."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.samples import LSTM_CELL

STREAM = "infer", "model.tflite", "-i", "x.npy", "--stream"


@pytest.fixture(autouse=True)
def files(cli):
    shutil.copy(LSTM_CELL, "model.tflite")
    np.save("x.npy", np.ones((3, 8)))
    cli(*STREAM, "-o", "golden.npz", "--save-state", "state.npz")
    Path("link.npy").symlink_to("x.npy")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "flags",
    [
        "--save-state model.tflite",
        "-o ./x.npy",
        "-o link.npy",
        "-o golden.npz --expect golden.npz",
        "-o new.npz --save-state new.npz",
        "-o new.csv -o output=new.csv",
        "-o state.npz --load-state state.npz",
        "-o new.npz --save-state missing/state.npz",
    ],
)
def test_a_clash_of_files_is_refused_before_any_is_written(cli, flags):
    before = contents()
    cli(*STREAM, *flags.split(), code=2)
    assert contents() == before


def test_a_stream_may_resume_in_place(cli):
    before = Path("state.npz").read_bytes()
    cli(*STREAM, "--load-state", "state.npz", "--save-state", "state.npz")
    assert Path("state.npz").read_bytes() != before


def test_an_output_keeps_its_link_and_permissions(cli):
    Path("private.npy").touch(0o600)
    Path("latest.npy").symlink_to("private.npy")
    cli(*STREAM, "-o", "latest.npy")
    assert Path("latest.npy").is_symlink() and Path("private.npy").stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(np.load("private.npy"), np.load("golden.npz")["output"])


def test_a_special_file_is_not_replaced(cli):
    os.mkfifo("pipe.npy")
    assert "not a regular file" in cli(*STREAM, "-o", "pipe.npy", code=2).stderr


def test_clearing_the_cache_spares_other_files(cli, monkeypatch):
    monkeypatch.setenv("NNRUN_CACHE_DIR", ".")
    Path("vmlinuz.kernel").write_text("mine")
    before = contents()
    Path(f"copy_{'0f' * 16}.kernel").touch()
    cli("cache", "clear")
    assert contents() == before
