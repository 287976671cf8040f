"""Folders and patterns as inputs, padding, and results that say where they came from."""

import csv
import io
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import nnrun
from nnrun.jobs.datasets import parts
from tests.harness import quantized
from tests.jobs.common import AWKWARD, colour_classifier, identity, lines, picture, pictures, sound, values, write
from tests.samples import checked_json, saved
from tools.builder import Graph, op, placeholder

FILES = {"set/a/1.png": 2, "set/a/2.png": 0, "set/a b/1.png": 1, "set/b.png": 1}


@pytest.mark.parametrize("batch", [1, 3, None])
@pytest.mark.parametrize("given", ["set", "set/", "set/*", "set/**/*.png", "x=set"])
def test_each_result_names_its_file(cli, given, batch):
    pictures(FILES)
    printed = cli("infer", colour_classifier(batch=batch), "-i", given, "--top", 1).stdout
    assert printed.splitlines() == [f"{index}\t1\t{path}" for path, index in FILES.items()]


def test_what_is_no_sample_is_left_out(cli):
    pictures(FILES)
    for name in "set/.DS_Store", "set/a/._1.png", "set/__MACOSX/1.png", "set/Thumbs.db", "set/notes.txt", "set/a/x.gif":
        write(name, "litter")
    os.symlink("..", "set/a/up")
    result = cli("infer", colour_classifier(), "-i", "set", "--format", "jsonl")
    assert [line["file"] for line in lines(result)] == list(FILES)
    assert "Not used from set: set/a/x.gif, set/notes.txt." in result.stderr


def test_a_folder_must_have_files_of_one_kind(cli):
    Path("set").mkdir()
    assert "no files in set" in cli("infer", identity(1), "-i", "set", code=2).stderr
    write("set/a.csv", "1.5\n")
    np.save("set/b.npy", [1])
    assert "'set/**/*.csv'" in cli("infer", identity(1), "-i", "set", code=2).stderr


def test_files_together_give_what_each_gives_alone(cli, monkeypatch):
    monkeypatch.setattr(parts, "MOST_FILES_IN_PART", 5)
    rng = np.random.default_rng(0)
    turned = Image.Exif()
    turned[274] = 6
    forms = [("RGB", "png", {}), ("L", "png", {}), ("RGBA", "png", {}), ("P", "png", {}), ("RGB", "bmp", {})]
    forms += [("I;16", "png", {}), ("RGB", "png", {"exif": turned}), ("RGB", "png", {"transparency": (0, 0, 0)})]
    forms += [
        ("RGB", "jpg", {}),
        ("L", "jpg", {"progressive": True}),
        ("RGB", "jpg", {"exif": turned}),
        ("CMYK", "jpg", {}),
    ]
    Path("set").mkdir()
    for number in range(4 * len(forms)):
        mode, suffix, options = forms[number // 4]
        image = Image.fromarray(rng.integers(0, 256, (4, 6 + number % 4 // 3, 4), np.uint8))
        image = image.convert("L" if mode == "I;16" else mode).convert(mode)
        image.save(f"set/{number:02}.{suffix}", **options)
    model = nnrun.load(identity(1, 3, 4, 6))
    together = [x for result in nnrun.infer(model, "set") for x in result.by_sample()]
    assert len(together) == 4 * len(forms)
    for result in together:
        (alone,) = nnrun.infer(model, result.origins.files[0])
        np.testing.assert_array_equal(result.outputs["y"], alone.outputs["y"])


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_a_bad_file_is_named_and_nothing_is_written(cli, suffix, kept):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
    Path("set").mkdir()
    for name in "abc":
        noise.save(f"set/{name}.{suffix}")
    whole = Path(f"set/c.{suffix}").read_bytes()
    write(f"set/c.{suffix}", whole[: int(kept * len(whole))])
    result = cli("infer", colour_classifier(), "-i", "set", "-o", "y.csv", "-o", "*.npy", code=2)
    assert f"set/c.{suffix}" in result.stderr
    assert sorted(os.listdir()) == ["model.tflite", "set"]


def test_a_file_whose_values_fail_is_named(cli):
    for name, index in zip("abc", (0, 7, 1), strict=True):
        write(f"set/{name}.json", f"[{index}]")
    model = saved(op("GATHER", [5.0, 6.0], placeholder(1, dtype="int32"), dtype="float32"))
    assert "Error: set/b.json: " in cli("infer", model, "-i", "set", code=2).stderr
    write("set/b.json", "[0.5]")
    assert "Error: set/b.json: " in cli("infer", model, "-i", "set", code=2).stderr


def test_windows_carry_their_start(cli):
    sound("set/a.wav", np.arange(10) / 16)
    sound("set/b.wav", np.arange(4) / 16)
    run = "infer", identity(1, 4), "-i", "set", "--window", 4, "--hop", 4, "--format", "jsonl"
    result = cli(*run)
    assert [(x["file"], x["seconds"]) for x in lines(result)] == [
        ("set/a.wav", 0),
        ("set/a.wav", 0.5),
        ("set/b.wav", 0),
    ]
    assert "2 rows at the files' ends" in result.stderr
    assert result.stderr.count("declares no sample rate") == 1
    padded = lines(cli(*run, "--pad"))
    assert (len(padded), padded[2]["seconds"], values(padded[2])) == (4, 1, [0.5, 0.5625, 0, 0])


@pytest.mark.parametrize(
    ("rows", "window", "hop", "starts"),
    [(1, 3, 1, [0]), (4, 3, 1, [0, 1]), (6, 3, 2, [0, 2, 4]), (4, 2, 5, [0]), (6, 2, 5, [0, 5])],
)
def test_padding_covers_every_row_that_a_window_could(cli, rows, window, hop, starts):
    np.save("x.npy", np.arange(1, rows + 1))
    found = lines(
        cli("infer", identity(1, window), "-i", "x.npy", "--window", window, "--hop", hop, "--pad", "--format", "jsonl")
    )
    assert [x["row"] for x in found] == starts
    assert list(map(values, found)) == [[n * (n <= rows) for n in range(x + 1, x + 1 + window)] for x in starts]


def test_short_recordings_are_padded_and_long_ones_never_cut(cli):
    write("set/a.csv", "x,y\n1,2\n")
    write("set/b.csv", "x,y\n1,2\n3,4\n5,6\n")
    run = "infer", identity(1, 3, 2), "-i", "set", "--pad", "--format", "jsonl"
    assert list(map(values, lines(cli(*run)))) == [[1, 2, 0, 0, 0, 0], [1, 2, 3, 4, 5, 6]]
    write("set/c.csv", "x,y\n" + "1,2\n" * 4)
    assert "set/c.csv" in (message := cli(*run, code=2).stderr)
    assert "--window 3" in message


def test_stored_values_are_padded_with_their_zero_point(cli):
    np.save("x.npy", np.int8([3]))
    model = saved(Graph({"y": op("DEQUANTIZE", quantized(1, 2, scale=1, zero_point=-9), dtype="float32")}))
    assert values(lines(cli("infer", model, "-i", "x.npy", "--pad", "--format", "jsonl"))[0]) == [12, 0]


@pytest.mark.parametrize(
    ("shape", "table", "more", "option"),
    [
        ((1, 4, 2), (9, 2), [], "--window 4"),
        ((1, 2, 4), (9, 2), [], "--window 4"),
        ((1, 4, 2), (3, 2), [], "--pad"),
        ((1, 4, 2), (4, 3), [], "--columns"),
        ((1, 6), (9, 7), [], "--columns"),
        ((1, 4, 2), (9, 2), ["--window", 3], "--window 4"),
        ((1, 4, 2), (9, 3), ["--window", 4], "--columns"),
        ((1, 4, 2), (3, 2), ["--window", 4], "--pad"),
        ((1, 4, 2), (2, 4), [], None),
        ((1, 6), (9, 3), [], None),
        ((1, 4, 3), (9, 2), [], None),
    ],
)
def test_a_misfit_names_only_an_option_that_mends_it(cli, shape, table, more, option):
    np.savetxt("t.csv", np.full(table, 0.5), delimiter=",")
    run = "infer", identity(*shape), "-i", "t.csv", *more
    message = cli(*run, code=2).stderr
    assert (message.count("--"), option is None or option in message) == (option is not None, True), message
    if option:
        cli(*run, *option.split(), *[f"1-{shape[-1]}"] * (option == "--columns"))


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
def test_one_file_for_many_names_them_and_is_a_golden(cli, suffix):
    write("set/a.csv", "1.5\n2.5\n")
    write("set/=b.csv", "3.5\n")
    run = "infer", identity(1, 1), "-i", "set/*.csv"
    cli(*run, "-o", f"y.{suffix}")
    if suffix == "csv":
        expected = [["y[0]", "input.file", "input.row"], ["3.5", "set/=b.csv", "0"], ["1.5", "set/a.csv", "0"]]
        assert list(csv.reader(Path("y.csv").read_text().splitlines()))[:3] == expected
    elif suffix == "npz":
        assert np.load("y.npz")["input.file"].tolist() == ["set/=b.csv", "set/a.csv", "set/a.csv"]
    else:
        assert checked_json(Path("y.json").read_text(), "outputs")["outputs"]["input.row"]["values"] == [0, 0, 1]
    cli(*run, "--expect", f"y.{suffix}")
    assert list(map(values, lines(cli(*run[:3], f"y.{suffix}", "--format", "jsonl")))) == [[3.5], [1.5], [2.5]]


def test_one_recording_keeps_its_columns_in_a_file(cli):
    np.save("x.npy", [1, 2, 3, 4])
    run = "infer", identity(1, 2), "-i", "x.npy", "--window", 2
    cli(*run, "-o", "y.csv")
    assert Path("y.csv").read_text() == '"y[0]","y[1]"\n1.0,2.0\n3.0,4.0\n'
    assert cli(*run, "--format", "csv").stdout == '"y[0]","y[1]","input.row"\n1.0,2.0,0\n3.0,4.0,2\n'
    assert checked_json(cli(*run, "--json").stdout, "infer")["origins"] == [{"row": 0}, {"row": 2}]


def test_names_stay_text(cli):
    names = [f"{name}.png" for name in (*AWKWARD, "a\nb\tc", os.fsdecode(b"\xff"))]
    pictures(dict.fromkeys(names, 0))
    run = "infer", colour_classifier(), "-i", "*.png"
    printed = cli(*run, "--top", 1).stdout
    assert [line.count("\t") for line in printed.splitlines()] == [2] * len(names)
    assert "\x1b" not in printed + cli(*run).stdout
    cells = [row[-1] for row in csv.reader(io.StringIO(cli(*run, "--format", "csv").stdout))]
    assert {"'=1+1.png", "'$a_b$.png", "a\nb\tc.png", "'\\xff.png"} < set(cells)


def test_folders_for_several_inputs_are_paired(cli):
    for folder, numbers in {"a": (5, 7), "b": (1, 2)}.items():
        for name, number in zip("pq", numbers, strict=True):
            write(f"{folder}/{name}.json", f"[{number}]")
    model = saved(Graph({"y": op("SUB", placeholder(1, name="a"), placeholder(1, name="b"))}))
    run = "infer", model, "-i", "a=a", "--format", "jsonl", "-i"
    assert list(map(values, lines(cli(*run, "b=b")))) == [[4], [5]]
    assert list(map(values, lines(cli(*run, "b=b/p.json")))) == [[4], [6]]
    os.rename("b/p.json", "b/r.json")
    assert "would be paired with b/q.json" in cli(*run, "b=b", code=2).stderr


def test_results_of_differing_lengths_keep_their_files(cli):
    for name, flags in {"a": [1, 1, 1], "b": [0, 0, 0], "c": [0, 1, 0]}.items():
        write(f"set/{name}.json", str(flags))
    model = saved(Graph({"y": op("WHERE", placeholder(3, dtype="bool"), dtype="int64")}))
    found = lines(cli("infer", model, "-i", "set", "--format", "jsonl"))
    assert [(line["file"][4], values(line)) for line in found] == [("a", [0, 1, 2]), ("b", []), ("c", [1])]


def test_an_image_for_each_file(cli):
    picture("set/a/p.png", (255, 0, 51))
    picture("set/b/p.png", (0, 102, 0))
    Path("out").mkdir()
    run = "infer", identity(1, 3, 4, 6), "-i", "set"
    assert "'*.png'" in cli(*run, "-o", "all.png", code=2).stderr
    assert "clipped" not in cli(*run, "--pixel-range", -1, 1, "--output-range", -1, 1, "-o", "out/*_y.png").stderr
    written = {path.name: Image.open(path) for path in Path("out").iterdir()}
    assert {name: (x.size, x.getpixel((0, 0))) for name, x in written.items()} == {
        "a-p_y.png": ((6, 4), (255, 0, 51)),
        "b-p_y.png": ((6, 4), (0, 102, 0)),
    }
    assert "--output-range" in cli(*run, "--pixel-range", -1, 1, "-o", "out/*.png").stderr
    assert "would replace" in cli(*run[:3], "set/a", "-o", "set/a/*.png", code=2).stderr


def test_sound_is_written_at_the_recording_s_rate(cli):
    sound("a.wav", np.arange(8) / 16, rate=800)
    run = "infer", identity(1, 4), "-i", "a.wav", "--window", 4
    cli(*run, "-o", "y.wav")
    samples, rate = soundfile.read("y.wav")
    assert (samples.tolist(), rate) == ((np.arange(8) / 16).tolist(), 800)
    assert cli(*run, "--format", "pcm").stdout_bytes == (np.arange(8, dtype="<i2") * 2048).tobytes()
    assert "do not join" in cli(*run, "--hop", 2, "-o", "z.wav", code=2).stderr
    assert "--sample-rate" in cli(*run[:2], "-o", "z.wav", code=2).stderr


@pytest.mark.parametrize("shape", [(1, 2), (1, 1, 2), (1, 2, 1)])
@pytest.mark.parametrize("cutting", [["--stream"], ["--window", 2]])
def test_frames_of_two_samples_stay_mono(cli, shape, cutting):
    sound("a.wav", np.arange(8) / 16, rate=800)
    cli("infer", identity(*shape), "-i", "a.wav", *cutting, "-o", "y.wav")
    samples, rate = soundfile.read("y.wav")
    assert (samples.tolist(), rate) == ((np.arange(8) / 16).tolist(), 800)


@pytest.mark.parametrize("shape", [(1, 2), (1, 2, 2)])
def test_stereo_frames_stay_stereo(cli, shape):
    stereo = np.arange(8).reshape(4, 2) / 16
    sound("a.wav", stereo, rate=800)
    cli("infer", identity(*shape), "-i", "a.wav", "--stream", "-o", "y.wav")
    samples, rate = soundfile.read("y.wav")
    assert (samples.tolist(), rate) == (stereo.tolist(), 800)


def test_a_result_of_another_shape_fails_its_golden_wherever_it_comes(cli):
    np.save("golden.npy", [[0, 0], [4, 5]])
    write("set/a.json", "[[1, 2, 3]]")
    write("set/b.json", "[[4, 5]]")
    result = cli("infer", identity(1, None), "-i", "set", "--expect", "golden.npy", code=1)
    assert "y is [2,3], but its golden is [2,2]" in result.stderr


def test_memory_grows_only_by_the_files_names(cli, monkeypatch):
    monkeypatch.setattr(parts, "MOST_FILES_IN_PART", 8)
    model = identity(1, 32, 32, 3)
    peaks = []
    for count in 16, 16, 216:
        for number in range(count):
            picture(f"set/{number}.png", (number, 0, 0))
        tracemalloc.start()
        cli("infer", model, "-i", "set", "-o", "y.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 200 * 32 * 32 * 3 * 4 / 4


@pytest.mark.parametrize("more", [[], ["--pad"]])
def test_recordings_of_unequal_length_are_never_misaligned(cli, more):
    np.save("a.npy", np.ones(10))
    np.save("b.npy", np.ones(3))
    model = saved(op("ADD", placeholder(1, 4, name="a"), placeholder(1, 4, name="b")))
    assert "differ" in cli("infer", model, "-i", "a=a.npy", "-i", "b=b.npy", "--window", 4, *more, code=2).stderr


def test_columns_in_another_order_are_not_read_by_position(cli):
    write("set/a.csv", "x,y\n1,2\n")
    write("set/b.csv", "y,x\n4,3\n")
    run = "infer", identity(1, 2), "-i", "set", "--format", "jsonl"
    assert "set/b.csv has its columns in another order" in cli(*run, code=2).stderr
    assert list(map(values, lines(cli(*run, "--columns", "x,y")))) == [[1, 2], [3, 4]]


def test_sound_is_not_cut_to_fit_an_input_for_features(cli):
    sound("a.wav", np.zeros(40))
    model = saved(op("DEQUANTIZE", quantized(1, 8, scale=0.1, zero_point=-128), dtype="float32"))
    for more in [], ["--stream"]:
        assert "--window" not in cli("infer", model, "-i", "a.wav", *more, code=2).stderr


def test_sounds_of_two_rates_are_not_joined(cli):
    sound("set/a.wav", np.zeros(4), rate=800)
    sound("set/b.wav", np.zeros(4), rate=1600)
    assert "--sample-rate" in cli("infer", identity(1, 4), "-i", "set", "-o", "y.wav", code=2).stderr
    cli("infer", identity(1, 4), "-i", "set/b.wav", "-o", "*_y.wav")
    assert soundfile.info("b_y.wav").samplerate == 1600
