"""WAV, through libsndfile."""

from collections.abc import Iterator

import numpy as np
import soundfile

from nnrun.data.source import ReadOptions, Source
from nnrun.data.storage import joined, rows_per_piece
from nnrun.errors import InputError
from nnrun.graph import Array, Operand

INT16_FULL_SCALE = 1 << 15


def read(source: Source, like: Operand, options: ReadOptions) -> Array:
    """[frames] or [frames, channels]: float32 in -1..1, or int16 for an input that takes plain int16."""
    source.refuse_columns(options)
    source.require_fine_steps(like, "Scale the audio as the model was trained, and give it as .npy.")
    try:
        with soundfile.SoundFile(source.file, "r") as sound:
            pieces = _pieces(sound)
            samples = joined(map(_as_int16, pieces) if like.dtype == np.int16 and not like.is_quantized else pieces)
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise InputError(f"Cannot read {source.name} as WAV: {reason}. Export it again as PCM or float WAV.") from None
    if not samples.size:
        raise InputError(f"{source.name} holds no audio. Record or export it again.")
    if samples.ndim > 1 and like and like.open_shape[-1:] == (None,) and like.open_shape[1:][-2:] != (None, None):
        raise InputError(
            f"{source.name} has {samples.shape[1]} channels, which the input {like} would take for time. "
            "Export it as mono, or give the array as .npy."
        )
    return samples


def _pieces(sound: soundfile.SoundFile) -> Iterator[Array]:
    while len(piece := sound.read(rows_per_piece(sound.channels), dtype="float32")):
        yield piece


def _as_int16(piece: Array) -> Array:
    # Asked for integers, libsndfile would round a float file's samples to -1, 0 and 1 without scaling them.
    return np.rint(piece * INT16_FULL_SCALE).clip(-INT16_FULL_SCALE, INT16_FULL_SCALE - 1).astype(np.int16)
