import numpy as np
import pytest
import soundfile

from nnrun.errors import InputError
from nnrun.formats.tflite.metadata import TensorMetadata
from nnrun.graph import Quantization, tensor
from tests.data.builders import model_input, wav

STEREO = np.float32([[0.5, -1], [0.25, 0], [0, 0.5]])
MONO = STEREO.mean(1)


def tone(rate, hertz):
    return np.sin(2 * np.pi * hertz * np.arange(3 * rate) / rate) / 4


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_types(read, subtype):
    content = wav(STEREO, subtype)
    np.testing.assert_array_equal(read("a.wav", content), STEREO, strict=True)
    np.testing.assert_array_equal(read("a.wav", content, model_input(3, 2, dtype=np.int16, quantized=True)), STEREO)
    np.testing.assert_array_equal(read("a.wav", content, model_input(3, 2, dtype=np.int16)), STEREO * 32768)


@pytest.mark.parametrize(
    ("shape", "channels", "expected"),
    [
        ((None,), 0, MONO),
        ((1, None), 0, MONO[None]),
        ((None, None), 0, MONO[None]),
        ((1, 3, 1), 0, MONO[None, :, None]),
        ((None, None, 1), 0, MONO[None, :, None]),
        ((1, None, 2), 0, STEREO[None]),
        ((1, None, None), 0, STEREO[None]),
        ((1, None, None), 1, MONO[None, :, None]),
        ((1, 2, None), 0, STEREO.T[None]),
        ((1, 2, 3, 1), 0, STEREO.T[None, :, :, None]),
        ((1, 6), 2, STEREO.reshape(1, 6)),
    ],
)
def test_channels_are_never_taken_for_time(read, shape, channels, expected):
    found = read("a.wav", wav(STEREO), model_input(*shape), declared=lambda: TensorMetadata(channels=channels))
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2, 1), (None, 2)])
def test_frames_are_never_taken_for_samples(read, shape):
    with pytest.raises(InputError, match=r"3 frames .* not one sample"):
        read("a.wav", wav(MONO), model_input(*shape))


def test_a_recording_that_is_too_short_is_refused(read):
    with pytest.raises(InputError, match=r"3 frames .* not one sample of the input float32\[1,4\]\.$"):
        read("a.wav", wav(MONO), model_input(1, 4))


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("said", [{"sample_rate": 16000}, {"declared": lambda: TensorMetadata(sample_rate=16000)}])
def test_resampling_keeps_a_tone_and_drops_what_would_alias(read, rate, said):
    samples = tone(rate, 440) + (tone(rate, 11000) if rate > 22000 else 0)
    found = read("a.wav", wav(samples, "FLOAT", rate), model_input(None), **said)
    np.testing.assert_allclose(found[200:-200], tone(16000, 440)[200:-200], atol=1e-3)


def test_an_unknown_rate_is_remarked_on(read):
    remarks = []
    read("a.wav", wav(MONO, rate=44100), model_input(None), remark=remarks.append)
    assert "44100 Hz" in remarks[0] and "--sample-rate" in remarks[0]


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64"])
def test_a_file_that_is_cut_off(read, form):
    with pytest.raises(InputError, match=r"shorter than its header says.* 75 frames"):
        read("a.wav", wav(np.zeros(100), form=form)[:-50])


@pytest.mark.parametrize("size", [0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_header_that_was_written_to_a_pipe(read, size):
    content = wav(MONO)
    np.testing.assert_array_equal(read("a.wav", content[:40] + size.to_bytes(4, "little") + content[44:]), MONO)


def test_coarse_steps_never_flatten_a_signal(read):
    with pytest.raises(InputError, match="too coarse"):
        read("a.wav", wav(MONO), tensor(np.uint8, (1, 3), Quantization((1.0,), (0,))))


def test_long_tags_do_not_hide_a_cut(read, tmp_path):
    with soundfile.SoundFile(tmp_path / "tagged.wav", "w", 16000, 1) as sound:
        sound.comment, sound.title = "c" * 1900, "t" * 600
        sound.write(np.zeros(4000))
    content = (tmp_path / "tagged.wav").read_bytes()
    assert len(read("a.wav", content)) == 4000
    with pytest.raises(InputError, match="shorter than its header"):
        read("a.wav", content[:-4000])
