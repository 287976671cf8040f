"""Spectrograms and mel-frequency cepstra, which TFLite has as custom operators and TensorFlow as its own."""

import numpy as np

from nnrun.expr import complex_numbers, functions
from nnrun.formats.emitter import REAL
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import constant, tensor
from nnrun.graph.types import FLOAT
from nnrun.ops import audio
from nnrun.ops.checks import require_type
from nnrun.ops.elementwise import Elementwise
from nnrun.ops.fourier import Fourier
from nnrun.ops.framing import Frames
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.mixed import Mixed
from nnrun.ops.views import Transpose

LONGEST_WINDOW = 1 << 20
MOST_CHANNELS = 1024
_LEAST_ENERGY = 1e-12


def _spectrogram(source: TfliteEmitter) -> None:
    """From [samples, channels] to [channels, frames, bins]."""
    (x,) = source.inputs(1)
    require_type(x, FLOAT)
    attributes = Attributes.of(source)
    size = attributes.within("window_size", 2, LONGEST_WINDOW)
    x = source.derive(Transpose(), x, constant([1, 0]))
    x = source.derive(Frames(size, attributes.within("stride", 1)), x)
    x = source.derive(Mixed(audio.tapered), x, constant(audio.hann_window(size), np.float64), like=tensor(np.float64))
    x = source.derive(Fourier(), x, constant([1 << (size - 1).bit_length()]), like=tensor(np.complex64))
    is_squared = attributes.flag("magnitude_squared")
    source.emit(Elementwise(complex_numbers.squared_magnitude if is_squared else functions.magnitude), [x])


def _mfcc(source: TfliteEmitter) -> None:
    x, rate = source.inputs(2)
    require_type(x, FLOAT)
    attributes = Attributes.of(source)
    channels = attributes.within("filterbank_channel_count", 1, MOST_CHANNELS, default=40)
    coefficients = attributes.within("dct_coefficient_count", 1, channels, default=13)
    limits = attributes.real("lower_frequency_limit", 20), attributes.real("upper_frequency_limit", 4000)
    bins = source.sliced(source.shape_of(x), -1)
    weights = source.derive(audio.MelWeights(channels, *limits), bins, rate, like=REAL)
    x = source.derive(FullyConnected(keep_dims=True), source.apply(functions.sqrt, x), weights)
    x = source.apply(functions.maximum, x, _LEAST_ENERGY)
    x = source.apply(functions.log, x)
    source.emit(FullyConnected(keep_dims=True), [x, constant(audio.cosine_basis(coefficients, channels), np.float32)])


OPERATORS: dict[str, Translation] = {
    "AudioSpectrogram": _spectrogram,
    "FlexAudioSpectrogram": _spectrogram,
    "FlexMfcc": _mfcc,
    "Mfcc": _mfcc,
}
