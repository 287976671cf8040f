"""The custom operators for audio: TFLite's spectrogram and cepstrum, and TFLite Micro's Signal family."""

import numpy as np

from nnrun.formats.tflite.document.options import TYPE_NUMBERS, custom_options
from tools.builder.graph import Tensor
from tools.builder.operators import custom_op
from tools.builder.tensors import Operand


def _custom(code: str, operands: list[Operand], *outputs: Tensor, **options: float) -> list[Tensor]:
    return custom_op(code, *operands, outputs=outputs, options=custom_options(options))


def _shape(x: Tensor) -> list[int]:
    return [extent or 1 for extent in x.shape or ()]


def spectrogram(x: Tensor, size: int, stride: int, squared: bool = True) -> list[Tensor]:
    return _custom("AudioSpectrogram", [x], Tensor(), window_size=size, stride=stride, magnitude_squared=squared)


def mfcc(
    x: Tensor, rate: Operand, channels: int = 8, coefficients: int = 5, lowest: float = 20, highest: float = 4000
) -> list[Tensor]:
    counts = {"filterbank_channel_count": channels, "dct_coefficient_count": coefficients}
    return _custom("Mfcc", [x, rate], Tensor(), lower_frequency_limit=lowest, upper_frequency_limit=highest, **counts)


def window(x: Tensor, weights: Operand, shift: int) -> list[Tensor]:
    return _custom("SignalWindow", [x, weights], x, shift=shift)


def auto_scale(x: Tensor) -> list[Tensor]:
    return _custom("SignalFftAutoScale", [x], x, Tensor((), "int32"))


def rfft(x: Tensor, length: int) -> list[Tensor]:
    out = Tensor((*_shape(x)[:-1], length + 2), x.dtype)
    return _custom("SignalRfft", [x], out, T=TYPE_NUMBERS[x.dtype], fft_length=length)


def irfft(x: Tensor, length: int) -> list[Tensor]:
    out = Tensor((*_shape(x)[:-1], length), x.dtype)
    return _custom("SignalIrfft", [x], out, T=TYPE_NUMBERS[x.dtype], fft_length=length)


def energy(x: Tensor, start: int, end: int) -> list[Tensor]:
    return _custom("SignalEnergy", [x], Tensor((_shape(x)[0] // 2,), "uint32"), start_index=start, end_index=end)


def filter_bank(x: Tensor, first_bins: list[int], widths: list[int], weight_count: int) -> list[Tensor]:
    weights = np.random.default_rng(0).integers(-100, 4096, (2, weight_count))
    tables = [np.array(table, np.int16) for table in (*weights, first_bins, np.cumsum([0, *widths[:-1]]), widths)]
    channels = len(widths) - 1
    return _custom("SignalFilterBank", [x, *tables], Tensor((channels,), "uint64"), num_channels=channels)


def square_root(x: Tensor, bits: Operand) -> list[Tensor]:
    return _custom("SignalFilterBankSquareRoot", [x, bits], Tensor(x.shape, "uint32"))


def spectral_subtraction(x: Tensor, **changes: int) -> list[Tensor]:
    options = {
        "num_channels": _shape(x)[0],
        "smoothing": 4000,
        "one_minus_smoothing": 12384,
        "alternate_smoothing": 9000,
        "alternate_one_minus_smoothing": 7384,
        "smoothing_bits": 10,
        "min_signal_remaining": 800,
        "clamping": False,
        "spectral_subtraction_bits": 14,
    }
    return _custom("SignalFilterBankSpectralSubtraction", [x], x, x, **options | changes)


def pcan(x: Tensor, noise: Tensor, shift: int, entries: int = 125) -> list[Tensor]:
    gains = np.random.default_rng(0).integers(-2000, 32767, entries, np.int16)
    return _custom("SignalPCAN", [x, noise, gains], x, snr_shift=shift)


def logarithm(x: Tensor, bits: int, scale: int) -> list[Tensor]:
    return _custom("SignalFilterBankLog", [x], Tensor(x.shape, "int16"), input_correction_bits=bits, output_scale=scale)


def delay(x: Tensor, length: int) -> list[Tensor]:
    return _custom("SignalDelay", [x], x, delay_length=length)


def framer(x: Tensor, size: int, step: int, prefill: bool) -> list[Tensor]:
    *rows, length = _shape(x)
    outputs = Tensor((*rows, length // step, size), "int16"), Tensor((), "bool")
    return _custom("SignalFramer", [x], *outputs, frame_size=size, frame_step=step, prefill=prefill)


def stacker(x: Tensor, left: int, right: int, step: int) -> list[Tensor]:
    (channels,) = _shape(x)
    outputs = Tensor((channels * (left + 1 + right),), "int16"), Tensor((), "bool")
    contexts = {"stacker_left_context": left, "stacker_right_context": right}
    return _custom("SignalStacker", [x], *outputs, num_channels=channels, stacker_step=step, **contexts)


def overlap_add(x: Tensor, step: int) -> list[Tensor]:
    *rows, frames, _ = _shape(x)
    out = Tensor((*rows, frames * step), x.dtype)
    return _custom("SignalOverlapAdd", [x], out, T=TYPE_NUMBERS[x.dtype], frame_step=step)
