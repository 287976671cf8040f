"""WAV, through libsndfile, at the rate and with the channels that the model takes."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import soundfile

from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import joined, rows_per_piece
from nnrun.errors import InputError
from nnrun.graph import Array, Operand
from nnrun.runtime.binding import as_sequences

INT16_FULL_SCALE = 1 << 15
COARSEST_STEP = 1 / 8
MOST_UPSAMPLING = 1024
UNKNOWN_LENGTH = 0x7FFF0000  # Programs that write to a pipe put this many bytes or more in the header.
# libsndfile reads what there is of a short file, and tells only its log, which long tags can fill first.
SHORTFALL = re.compile(r"^data *: (?P<bytes>\d+) \(should be|frame count \d+ does not match", re.MULTILINE)


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    """[frames] or [frames, channels]: float32 in -1..1, or int16 for an input that takes plain int16."""
    source.refuse_columns(options)
    if like.is_quantized and like.scale > COARSEST_STEP:
        raise InputError(
            f"The input {like.name!r} has steps of {like.scale:.3g}, too coarse for the values of {source.name}, "
            "which end at 1. Scale the audio as the model was trained, and give it as .npy."
        )
    is_short = _is_short(source.file)
    try:
        with soundfile.SoundFile(source.file, "r") as sound:
            _require_whole(source, sound, is_short)
            channels = _channels(source, sound, like, options)
            rate = _rate(source, sound, options)
            pieces: Iterator[Array] = (_mixed(piece, channels) for piece in _pieces(sound, rate))
            if rate != sound.samplerate:
                pieces = _resampled(pieces, sound.samplerate, rate, channels)
            samples = joined(map(_as_int16, pieces) if like.dtype == np.int16 and not like.is_quantized else pieces)
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise InputError(f"Cannot read {source.name} as WAV: {reason}. Export it again as PCM or float WAV.") from None
    if not samples.size:
        raise InputError(f"{source.name} holds no audio. Record or export it again.")
    if channels == 1 or (like and not _has_channel_axis(like, channels)):
        samples = samples.reshape(-1)  # A flat input takes several channels interleaved.
    return samples if options.as_recording or options.as_frames or not like else _one_sequence(source, samples, like)


def _is_short(file: IO[bytes]) -> bool:
    """By the size of the whole file, which some programs overstate by its first 8 bytes."""
    start = file.read(8)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return start[:4] == b"RIFF" and size + 1 < int.from_bytes(start[4:], "little") < UNKNOWN_LENGTH


def _require_whole(source: Source, sound: soundfile.SoundFile, is_short: bool) -> None:
    logged = SHORTFALL.search(sound.extra_info)
    if is_short or (logged and int(logged["bytes"] or 0) < UNKNOWN_LENGTH):
        raise InputError(
            f"{source.name} is shorter than its header says: it is cut off after {sound.frames:,} frames, or the "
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
    advice = " Cut it into windows with --window, or feed it to a model with state with --stream."
    channels = f"{samples.shape[1]} channels" if samples.ndim > 1 else "one channel"
    raise InputError(
        f"{source.name} has {len(samples):,} frames of {channels}, which are not one sample of the input {like}."
        + advice * (samples.size > like.size and None not in like.open_shape[1:])
    )
