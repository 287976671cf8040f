import io
import json
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps

from nnrun.data import ReadOptions, arriving, read_input, storage
from nnrun.data.formats import numpy_files
from nnrun.errors import InputError
from nnrun.graph import ABSENT, Quantization, tensor
from tests.data.builders import model_input, saved, wav

RAMP = np.arange(6, dtype=np.float32).reshape(2, 3) / 8
COLOURS = np.arange(60, dtype=np.uint8).reshape(4, 5, 3) * 4


def png(pixels):
    return saved(Image.fromarray(pixels).save, "PNG")


@pytest.mark.parametrize("array", [RAMP, RAMP.T, RAMP.astype(">f8"), np.array(3), np.zeros((0, 2), bool)])
def test_numpy_files(read, array):
    np.testing.assert_array_equal(read("a.NPY", saved(np.save, array)), array, strict=True)
    np.testing.assert_array_equal(read("a.npz", saved(np.savez_compressed, x=array))["x"], array, strict=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", saved(np.save, np.array([{}])), "pickled"),
        ("a.npz", saved(np.savez, x=np.array(["2020"], "M8[Y]")), "'x' .* not plain numbers"),
        ("a.npy", saved(np.save, RAMP)[:-4], "not a whole"),
        ("a.npz", saved(np.savez, x=RAMP)[:-30], "not a whole"),
        ("a.bin", bytes(25), "25 bytes.*multiple of 24"),
        ("a.wav", b"not a sound", "as WAV"),
        ("a.wav", wav(np.zeros(0)), "no audio"),
        ("a.png", png(COLOURS)[:50], "not a whole"),
        ("a.xlsx", b"PK", "must end in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content, model_input(1, 2, 3))


@pytest.mark.parametrize("name", ["a.npy", "a.bin", "a.wav", "a.png", "a.json"])
def test_columns_need_a_table(read, name):
    with pytest.raises(InputError, match="no columns"):
        read(name, "[1]", model_input(1), columns=("1",))


@pytest.mark.parametrize("name", ["a.bin", "a.png"])
def test_some_formats_need_the_input(read, name):
    with pytest.raises(InputError, match="which input"):
        read(name, "1234")


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_input(str(tmp_path / "a.csv"), ABSENT, ReadOptions())


@pytest.mark.parametrize(("like", "shape"), [((1, 2, 3), (1, 2, 3)), ((1, 3), (2, 1, 3)), ((1, None, 2), (1, 3, 2))])
def test_raw(read, like, shape):
    np.testing.assert_array_equal(read("a.bin", RAMP.tobytes(), model_input(*like)), RAMP.reshape(shape), strict=True)


@pytest.mark.parametrize(
    ("like", "expected"),
    [
        ((1, 4, 5, 3), COLOURS[None]),
        ((8, None, None, 3), COLOURS[None]),
        ((1, 3, 4, 5), COLOURS.transpose(2, 0, 1)[None]),
        ((4, 5, 3), COLOURS),
        ((1, 60), COLOURS.reshape(1, 60)),
    ],
)
def test_image_layouts(read, like, expected):
    np.testing.assert_allclose(read("a.png", png(COLOURS), model_input(*like)), expected / 255, atol=1e-7)


def test_image_is_resized_and_scaled(read):
    grey = png(np.full((9, 7, 3), 51, np.uint8))
    np.testing.assert_allclose(read("a.png", grey, model_input(1, 2, 4)), np.full((1, 2, 4), 0.2))
    np.testing.assert_allclose(read("a.png", grey, model_input(1, 2, 4, 1), pixel_range=(-1, 1)), -0.6)
    np.testing.assert_array_equal(read("a.png", grey, model_input(1, 2, 4, dtype=np.uint8)), 51)
    np.testing.assert_array_equal(read("a.png", grey, model_input(1, 2, 4, dtype=np.int8)), 51 - 128)
    with pytest.raises(InputError, match="not shaped like an image"):
        read("a.png", grey, model_input(1, 10))


def test_16_bit_image(read):
    found = read("a.png", png(np.uint16([[0, 13107], [65535, 300]])), model_input(1, 2, 2))
    np.testing.assert_allclose(found, [[[0, 0.2], [1, 300 / 65535]]])


@pytest.mark.parametrize(
    ("ink", "expected"), [(0, [[0, 1], [1, 0]]), (255, [[1, 0], [0, 1]]), (204, [[0.8, 0], [0, 0.8]])]
)
def test_drawing_on_a_transparent_background(read, ink, expected):
    pixels = np.full((2, 2, 4), ink, np.uint8)
    pixels[..., 3] = np.eye(2) * 255
    np.testing.assert_allclose(read("a.png", png(pixels), model_input(1, 2, 2)), [expected])


@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(read, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(COLOURS).save, "PNG", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content)))) / 255
    np.testing.assert_allclose(read("a.png", content, model_input(None, None, 3)), expected, atol=1e-7)


def test_a_mistyped_exif_tag_does_not_matter(read):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "maker"
    mistyped = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")  # A resolution that is text.
    for tags, shape in (mistyped, (5, 4, 3)), (mistyped[:12], (4, 5, 3)), (b"Exif\0\0nonsense", (4, 5, 3)):
        content = saved(Image.fromarray(COLOURS).save, "JPEG", exif=tags)
        assert read("a.jpg", content, model_input(None, None, 3)).shape == shape


@pytest.mark.parametrize(("scale", "zero_point"), [(1, -128), (1 / 127.5, -1), (1 / 255, -128)])
def test_an_image_spans_a_quantised_input_s_own_range(read, scale, zero_point):
    like = tensor(np.int8, (1, 4, 5, 3), Quantization((scale,), (zero_point,)))
    np.testing.assert_allclose(read("a.png", png(COLOURS), like)[0] / scale + zero_point, COLOURS - 128.0, atol=1e-3)


@pytest.mark.parametrize("name", ["a.npz", "a.json"])
def test_members_that_are_not_wanted_may_hold_anything(read, name):
    members, remarks = {"x": [1, 2], "classes": ["cat", "dog"]}, []
    content = saved(np.savez, **members) if name == "a.npz" else json.dumps(members)
    for wanted in ("x",), ("input_1",):
        assert list(read(name, content, names=wanted, remark=remarks.append)) == ["x"]
    assert remarks[0].endswith("classes.")
    assert read(name, content, names=("classes",), text_names=("classes",))["classes"].tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    "content",
    [
        saved(np.save, RAMP),
        wav(RAMP),
        RAMP.tobytes(),
        str(RAMP.tolist()).encode("utf-8-sig"),
        saved(np.savetxt, RAMP).decode().encode("utf-16"),
        png(np.uint8(RAMP * 256)),
    ],
    ids=["npy", "wav", "raw", "json", "table", "png"],
)
def test_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    np.testing.assert_allclose(read_input("-", model_input(2, 3), ReadOptions()), RAMP, atol=0.003)


LARGE_FILES = {
    "a.npy": lambda array: saved(np.save, array),
    "a.npz": lambda array: saved(np.savez_compressed, x=array),
    "a.bin": lambda array: array.tobytes(),
    "a.wav": wav,
    "a.csv": lambda array: saved(np.savetxt, array, "%g"),
}


@pytest.mark.parametrize("name", LARGE_FILES)
def test_large_files_stay_on_disk(read, monkeypatch, name):
    monkeypatch.setattr(storage, "LARGEST_IN_MEMORY", 4096)
    monkeypatch.setattr(numpy_files, "LARGEST_IN_MEMORY", 4096)
    monkeypatch.setattr(storage, "VALUES_PER_PIECE", 256)
    monkeypatch.setattr(arriving, "CHUNK_BYTES", 4096)
    array = np.random.default_rng(0).integers(-8, 8, (10_000, 16)).astype(np.float32) / 8
    content = LARGE_FILES[name](array)
    read(name, LARGE_FILES[name](array[:2]), model_input(16), as_recording=True)  # Imports the format's library.
    tracemalloc.start()
    try:
        found = read(name, content, model_input(16), as_recording=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    found = found["x"] if isinstance(found, dict) else found
    assert isinstance(found, np.memmap)
    assert peak < array.nbytes
    np.testing.assert_array_equal(found, array)


def test_16_bit_transparency(read):
    content = saved(Image.fromarray(np.uint16([[0, 13107]] * 2)).save, "PNG", transparency=0)
    np.testing.assert_allclose(read("a.png", content, model_input(1, 2, 2)), [[[1, 0.2]] * 2])


def test_a_member_that_may_be_misnamed_is_kept(read):
    content = saved(np.savez, x=[1], gains=[2], classes=np.array(["cat"], object))
    assert list(read("a.npz", content, names=("x", "gain"))) == ["x", "gains"]
