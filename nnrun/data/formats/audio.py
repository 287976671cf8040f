"""WAV and plain PCM, through libsndfile, at the rate and with the channels that the model takes."""

import contextlib
import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

import numpy as np
import soundfile

from nnrun.data.arriving import whole_units
from nnrun.data.frames import frame_shape
from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import Spool, joined, rows_per_piece
from nnrun.errors import ClippingWarning, InputError
from nnrun.graph import Array, Operand, Shape, format_shape
from nnrun.runtime.binding import MisfitError, as_sequences

SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
LONGEST_HEADER = 1 << 24
LONGEST_TAGS = 1 << 12  # After the samples.
INT16_FULL_SCALE = 1 << 15
COARSEST_STEP = 1 / 8
MOST_UPSAMPLING = 1024
UNKNOWN_LENGTH = 0x7FFF0000  # Programs that write to a pipe put this many bytes or more in the header.
# libsndfile reads what there is of a short file, and tells only its log, which long tags can fill first.
SHORTFALL = re.compile(r"^data *: (?P<bytes>\d+) \(should be|frame count \d+ does not match", re.MULTILINE)


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    """[frames] or [frames, channels]: float32 in -1..1, or int16 for an input that takes plain int16."""
    is_short = _is_short(source.file)
    with _opened(source, source.file, options) as sound:
        _require_whole(source, sound, is_short)
        fitting = _Fitting(source, sound, like, options)
        samples = joined(fitting.fitted(_pieces(sound, fitting.rate)))
    if not samples.size:
        raise InputError(f"{source.name} holds no audio. Record or export it again.")
    return samples if options.as_recording or options.as_frames or not like else _one_sequence(source, samples, like)


def divides(start: bytes, like: Operand, options: ReadOptions) -> bool:
    has_frames = bool(options.window) or frame_shape(like) is not None
    return has_frames and not like.is_text and (options.input_format == "pcm" or start.startswith(b"RIFF"))


def arrivals(source: Source, like: Operand, options: ReadOptions) -> Iterator[Array]:
    header, size = (b"", None) if options.input_format == "pcm" else _header(source)
    with _opened(source, io.BytesIO(header), options) as sound:
        fitting = _Fitting(source, sound, like, options)
        encoding = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
    if encoding["subtype"] not in SAMPLE_BYTES:
        raise InputError(f"{source.name} is compressed, as {encoding['subtype']}. Record it as PCM or float.")
    unit = SAMPLE_BYTES[encoding["subtype"]] * encoding["channels"]

    def pieces() -> Iterator[Array]:
        seen = 0
        for chunk in whole_units(source, unit, size):
            seen += len(chunk)
            raw = io.BytesIO(chunk)
            yield soundfile.read(raw, dtype="float32", always_2d=True, format="RAW", endian="LITTLE", **encoding)[0]
        if size and seen < size:
            raise _cut_off(source, seen // unit)
        if size and re.search(rb"RIFF....WAVE", b"".join(whole_units(source, 1, LONGEST_TAGS)), re.DOTALL):
            raise InputError(f"{source.name} goes on with another WAV file. Join them first, as sox does.")

    return fitting.fitted(pieces())


def _header(source: Source) -> tuple[bytes, int | None]:
    """All of a live WAV before its samples, and their bytes if it knows how many there will be."""

    def take(size: int) -> bytes:
        taken = b"".join(whole_units(source, 1, size)) if size < LONGEST_HEADER - len(header) else b""
        if len(taken) < size:
            raise InputError(f"{source.name} ends or goes astray in its WAV header. Check the step that produced it.")
        return taken

    header = b""
    header += take(12)
    while (start := take(8))[:4] != b"data":
        size = int.from_bytes(start[4:], "little")
        header += start + take(size + size % 2)
    size = int.from_bytes(start[4:], "little")
    return header + start, size if 0 < size < UNKNOWN_LENGTH else None


@contextlib.contextmanager
def _opened(source: Source, file: IO[bytes], options: ReadOptions) -> Iterator[soundfile.SoundFile]:
    source.refuse_columns(options)
    encoding = {}
    if options.input_format == "pcm":
        declared = options.declared()
        if not (rate := options.sample_rate or declared.sample_rate):
            raise InputError(
                f"PCM does not say its rate, nor does the model. Give that of {source.name} with --sample-rate."
            )
        encoding = {"samplerate": rate, "channels": declared.channels or 1, "format": "RAW", "subtype": "PCM_16"}
    try:
        with soundfile.SoundFile(file, "r", endian="LITTLE" if encoding else None, **encoding) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise InputError(f"Cannot read {source.name} as WAV: {reason}. Export it again as PCM or float WAV.") from None


class _Fitting:
    """From a sound's own rate and channels to the input's."""

    def __init__(self, source: Source, sound: soundfile.SoundFile, like: Operand, options: ReadOptions) -> None:
        if like.is_quantized and like.scale > COARSEST_STEP:
            raise InputError(
                f"The input {like.name!r} has steps of {like.scale:.3g}, too coarse for the values of {source.name}, "
                "which end at 1. Scale the audio as the model was trained, and give it as .npy."
            )
        self._channels = _channels(source, sound, like, options)
        self.rate = _rate(source, sound, options)
        self._own_rate = sound.samplerate
        self._takes_int16 = like.dtype == np.int16 and not like.is_quantized
        # A flat input takes several channels interleaved.
        self._is_flat = self._channels == 1 or (bool(like) and not _has_channel_axis(like, self._channels))
        options.notes.rate = self.rate * (self._channels if self._is_flat else 1)

    def fitted(self, pieces: Iterable[Array]) -> Iterator[Array]:
        pieces = (_mixed(piece, self._channels) for piece in pieces)
        if self.rate != self._own_rate:
            pieces = _resampled(pieces, self._own_rate, self.rate, self._channels)
        for piece in map(_as_int16, pieces) if self._takes_int16 else pieces:
            yield piece.reshape(-1) if self._is_flat else piece


def _is_short(file: IO[bytes]) -> bool:
    """By the size of the whole file, which some programs overstate by its first 8 bytes."""
    start = file.read(8)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return start[:4] == b"RIFF" and size + 1 < int.from_bytes(start[4:], "little") < UNKNOWN_LENGTH


def _require_whole(source: Source, sound: soundfile.SoundFile, is_short: bool) -> None:
    logged = SHORTFALL.search(sound.extra_info)
    if is_short or (logged and int(logged["bytes"] or 0) < UNKNOWN_LENGTH):
        raise _cut_off(source, sound.frames)


def _cut_off(source: Source, frames: int) -> InputError:
    return InputError(
        f"{source.name} is shorter than its header says: it is cut off after {frames:,} frames, or the "
        "header is wrong. Copy it again, or export it again to keep what there is."
    )


def _has_channel_axis(like: Operand, channels: int) -> bool:
    axes = like.open_shape[1:] if like.rank > 2 else like.open_shape[-1:]
    return channels in axes or axes[-2:] == (None, None)


def _channels(source: Source, sound: soundfile.SoundFile, like: Operand, options: ReadOptions) -> int:
    found = sound.channels
    declared = options.declared().channels
    wanted: int = declared or (found if not like or _has_channel_axis(like, found) else 1)
    if wanted not in (1, found) and (found, wanted) != (1, 2):
        raise InputError(f"{source.name} has {found} channels, and the model takes {wanted}. Export it with those.")
    if wanted != found and not declared:
        options.remark(
            f"The {found} channels of {source.name} are mixed down, as the input {like} has no axis for them."
        )
    return wanted


def _rate(source: Source, sound: soundfile.SoundFile, options: ReadOptions) -> int:
    rate = options.sample_rate or options.declared().sample_rate
    if not rate:
        options.remark(
            f"The model declares no sample rate, so {source.name} stays at {sound.samplerate} Hz. "
            "If the model takes another, name it with --sample-rate."
        )
    elif not 1 / MOST_UPSAMPLING <= rate / sound.samplerate <= MOST_UPSAMPLING:
        raise InputError(f"{source.name} is at {sound.samplerate} Hz, too far from {rate} Hz to resample.")
    return rate or int(sound.samplerate)


def _pieces(sound: soundfile.SoundFile, rate: int) -> Iterator[Array]:
    frames = rows_per_piece(sound.channels * max(rate // sound.samplerate, 1))
    while len(piece := sound.read(frames, dtype="float32", always_2d=True)):
        yield piece


def _mixed(piece: Array, channels: int) -> Array:
    return piece if piece.shape[1] == channels else piece.mean(1, keepdims=True).repeat(channels, 1)


def _resampled(pieces: Iterable[Array], old: int, new: int, channels: int) -> Iterator[Array]:
    import soxr

    resampler = soxr.ResampleStream(old, new, channels)
    yield from map(resampler.resample_chunk, pieces)
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


def _as_int16(piece: Array) -> Array:
    # Asked for integers, libsndfile would round a float file's samples to -1, 0 and 1 without scaling them.
    return np.rint(piece * INT16_FULL_SCALE).clip(-INT16_FULL_SCALE, INT16_FULL_SCALE - 1).astype(np.int16)


def _one_sequence(source: Source, samples: Array, like: Operand) -> Array:
    if (fitted := as_sequences(samples[None], like)) is not None:
        return fitted[0]
    channels = f"{samples.shape[1]} channels" if samples.ndim > 1 else "one channel"
    raise MisfitError(
        f"{source.name} has {len(samples):,} frames of {channels}, which are not one sample of the input {like}.",
        samples.shape,
    )


def write(file: IO[bytes], outputs: Mapping[str, Spool], rate: int | None) -> None:
    """The results one after another, as 16-bit WAV."""
    ((name, spool),) = outputs.items()
    if not rate:
        raise InputError(f"The output {name!r} has no sound to write.")
    with soundfile.SoundFile(file, "w", rate, channels_in(spool.shape), "PCM_16", format="WAV") as sound:
        for piece in spool.pieces():
            sound.write(as_pcm(name, piece))


def channels_in(shape: Shape) -> int:
    """Of an output."""
    return 2 if shape[-1:] == (2,) and len(shape) > 1 else 1


def as_pcm(name: str, values: Array) -> Array:
    """An output as [frames, channels] of int16."""
    steps = [extent for extent in values.shape[1:] if extent != 1]
    if len(steps) > channels_in(values.shape) or (values.dtype != np.int16 and values.dtype.kind != "f"):
        raise InputError(
            f"The output {name!r} is {values.dtype}{format_shape(values.shape)}, which is not sound. "
            "That takes real values or int16, in one channel or with two on the last axis."
        )
    if not np.isfinite(values).all():
        raise InputError(f"The output {name!r} has NaN or infinite values, which sound cannot hold. Write it as .npy.")
    if values.dtype.kind == "f" and np.abs(values).max(initial=0) > 1:
        warnings.warn(f"Values of the output {name!r} were clipped to -1 to 1.", ClippingWarning, stacklevel=1)
    return (values if values.dtype == np.int16 else _as_int16(values)).reshape(-1, channels_in(values.shape))
