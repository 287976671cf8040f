import csv
import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from nnrun.data import Drafts, output_writer, read_arrays, storage, tensor_json, whole_file
from nnrun.errors import InputError

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/outputs.schema.json").read_text())
OUTPUTS = {
    "file": np.float32([[0.1, np.nan], [np.inf, -np.inf], [1e-40, 1 / 3]]),
    "scope/grid:0": np.arange(12, dtype=np.int8).reshape(3, 2, 2).transpose(0, 2, 1),
    "=1+1": np.array([True, False, True]),
}


def write(path, *blocks):
    with Drafts() as drafts, output_writer(path, list(blocks[0]), drafts) as writer:
        for block in blocks:
            writer.append(block)
    return path


@pytest.mark.parametrize("suffix", [".npz", ".json", ".csv", ".tsv"])
def test_blocks_are_joined_and_read_back_exactly(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(storage, "VALUES_PER_PIECE", 4)
    found = read_arrays(write(tmp_path / f"out{suffix}", OUTPUTS, OUTPUTS))
    assert list(found) == list(OUTPUTS)
    for name, array in OUTPUTS.items():
        np.testing.assert_array_equal(found[name], np.concatenate([array, array]), strict=suffix in (".npz", ".json"))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("array", [np.array(2.5), np.zeros((0, 3)), np.zeros((2, 0)), OUTPUTS["file"]])
def test_one_block_keeps_its_shape(tmp_path, array):
    np.testing.assert_array_equal(np.load(write(tmp_path / "out.npy", {"y": array})), array, strict=True)
    np.testing.assert_array_equal(np.load(write(tmp_path / "out.npz", {"y": array}))["y"], array, strict=True)
    document = json.loads(write(tmp_path / "out.json", {"y": array}).read_text())
    jsonschema.validate(document, SCHEMA)
    assert document == {"outputs": {"y": tensor_json(array)}}


def test_scalars_are_stacked(tmp_path):
    assert np.load(write(tmp_path / "out.npy", {"y": np.array(1)}, {"y": np.array(2)})).tolist() == [1, 2]


def test_json_has_words_for_non_finite_values():
    assert tensor_json(np.float32([np.nan, -np.inf, 1]))["values"] == ["NaN", "-Infinity", 1]
    assert tensor_json(np.array(np.inf))["values"] == "Infinity"


def test_csv_header(tmp_path):
    text = write(tmp_path / "out.csv", {"y": np.float32([[0.5, 2]]), "n": np.int32([7])}).read_text()
    assert text == '"y[0]","y[1]","n"\n0.5,2.0,7\n'


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@x", "0", "1e5", "nan", "'a", "_"])
def test_csv_names_stay_text(tmp_path, name):
    path = write(tmp_path / "out.csv", {name: np.float32([1, 2])})
    assert next(csv.reader(path.read_text().splitlines())) == [f"'{name}"]
    assert read_arrays(path)[name].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xls", "must end in"), ("out.npy", "2 outputs"), ("no/out.csv", "Cannot write"), ("dir.npz", "Cannot write")],
)
def test_bad_places_fail_on_entering(tmp_path, name, message):
    (tmp_path / "dir.npz").mkdir()
    with pytest.raises(InputError, match=message), output_writer(tmp_path / name, ["a", "b"], Drafts()):
        pytest.fail("entered")


def test_blocks_that_do_not_fit(tmp_path):
    with pytest.raises(InputError, match="cannot be joined"):
        write(tmp_path / "out.npz", {"y": np.zeros((1, 2))}, {"y": np.zeros((1, 3))})
    with pytest.raises(InputError, match="number of rows"):
        write(tmp_path / "out.csv", {"a": np.zeros(1), "b": np.zeros(2)})
    assert not list(tmp_path.iterdir())


def test_interruption_keeps_the_old_file(tmp_path):
    path = tmp_path / "out.npz"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), Drafts() as drafts, output_writer(path, list(OUTPUTS), drafts) as writer:
        writer.append(OUTPUTS)
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
def test_files_appear_together_or_not_at_all(tmp_path, monkeypatch, failure, has_links):
    kept, new, last = (tmp_path / name for name in "abc")
    replace = Path.replace

    def fail_on_last(source, target):
        if target == last and source.suffix == ".part":
            raise failure
        return replace(source, target)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "replace", fail_on_last)
    if not has_links:
        monkeypatch.setattr("os.link", refuse)
    for path in kept, last:
        path.write_text("old")
    with pytest.raises((KeyboardInterrupt, InputError)), Drafts() as drafts:
        for path in kept, new, last:
            with drafts.file(path) as file:
                file.write(b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "c": "old"}
