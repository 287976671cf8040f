"""TFLite Micro's Signal operators. What they keep between calls becomes variables."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from nnrun.expr import Function, functions
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operand, Operator, Shape, Variable, constant, require, tensor
from nnrun.graph.types import FLOAT
from nnrun.ops import filter_banks, queues, spectra
from nnrun.ops.checks import require_rank, require_shape, require_type
from nnrun.ops.elementwise import Cast
from nnrun.ops.filter_banks import LEVELS
from nnrun.ops.fourier import Fourier
from nnrun.ops.framing import Frames
from nnrun.ops.indexing import Gather
from nnrun.ops.integer_fourier import IntegerInverseFourier, IntegerRealFourier
from nnrun.ops.mixed import Mixed
from nnrun.ops.reductions import Reduce, Reduction
from nnrun.ops.spectra import SAMPLES
from nnrun.ops.variables import AssignVariable, ReadVariable
from nnrun.ops.views import StridedSlice

LONGEST_TRANSFORM = 1 << 16
MOST_STATE = 1 << 24  # Elements, in one variable.
_INT32 = tensor(np.int32)
_SPECTRUM = tensor(np.complex64)


def _int32(source: TfliteEmitter, function: Function, *inputs: Operand) -> Operand:
    return source.derive(Mixed(function), *inputs, like=_INT32)


def _zeros(shape: Shape, dtype: DTypeLike) -> Operand:
    size = math.prod(filter(None, shape))
    require(size <= MOST_STATE, f"its state has {size:,} elements, and the limit is {MOST_STATE:,}")
    return constant(np.broadcast_to(np.zeros((), dtype), shape), dtype)


def _emit_with_state(
    source: TfliteEmitter, operator: Operator, x: Operand, outputs: Sequence[Operand], **initial: Operand
) -> list[Operand]:
    """The operator takes the variables after its input, and gives after its outputs the next values, as returned."""
    owner = f"{source.layer.subgraph}:layer {source.layer.index}"
    handles = [source.scope.declare(Variable(f"{owner}:{role}", value)) for role, value in initial.items()]
    pairs = zip(handles, initial.values(), strict=True)
    present = [source.derive(ReadVariable(), handle, like=value) for handle, value in pairs]
    following = [value.fresh() for value in present]
    source.emit(operator, [x, *present], [*outputs, *following])
    for handle, value in zip(handles, following, strict=True):
        source.emit(AssignVariable(), [handle, value], [])
    return following


# From samples to spectra, and back.


def _window(source: TfliteEmitter) -> None:
    x, weights = source.inputs(2)
    require_type(weights, SAMPLES, "window")
    require_rank(weights, 1, 1, "window")
    source.emit(Mixed(spectra.windowed), [x, weights, constant(Attributes.of(source).within("shift", 0, 31))])


def _auto_scale(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    scaled, bits = source.outputs(2)
    require_rank(x, 1, 1)
    peak = source.derive(Reduce(Reduction.MAX, keep_dims=False), _int32(source, spectra.amplitude, x), constant(0))
    source.emit(Mixed(spectra.headroom), [peak], [bits])
    source.emit(Mixed(spectra.amplified), [x, bits], [scaled])


def _length(source: TfliteEmitter) -> int:
    length = Attributes.of(source).within("fft_length", 4, LONGEST_TRANSFORM)
    require(length % 2 == 0, f"its length {length} is odd")
    return length


def _rfft(source: TfliteEmitter) -> None:
    length = _length(source)
    x = source.derive(spectra.PadTo(length), *source.inputs(1))
    if x.dtype.kind == "f":
        source.emit(spectra.Interleave(), [source.derive(Fourier(), x, like=_SPECTRUM)])
    else:
        source.emit(IntegerRealFourier(length), [x])


def _irfft(source: TfliteEmitter) -> None:
    length = _length(source)
    (x,) = source.inputs(1)
    if x.dtype.kind == "f":
        require_type(source.outputs(1)[0], FLOAT, "output")
        x = source.derive(spectra.PairUp(length // 2 + 1), x, like=_SPECTRUM)
        source.emit(Fourier(inverse=True), [x, constant([length])])
    else:
        source.emit(IntegerInverseFourier(length), [x])


def _energy(source: TfliteEmitter) -> Operator:
    attributes = Attributes.of(source)
    start = attributes.within("start_index", 0)
    return spectra.Energy(start, attributes.within("end_index", start))


# The filter bank.


def _filter_bank(source: TfliteEmitter) -> None:
    x, *tables = source.inputs(6)
    require_rank(x, 1, 1)
    require_type(source.outputs(1)[0], ("uint64",), "output")
    bins = _INT32.fresh()
    weights = _INT32.fresh()
    source.emit(filter_banks.Bands(Attributes.of(source).within("num_channels", 1)), tables, [bins, weights])
    energies = source.derive(Gather(), x, bins)
    terms = source.derive(Mixed(filter_banks.weighted), energies, weights, like=tensor(np.int64))
    source.emit(Cast(), [source.derive(Reduce(Reduction.SUM, keep_dims=False), terms, constant(1))])


def _square_root(source: TfliteEmitter) -> Operator:
    _, bits = source.inputs(2)
    require_type(bits, ("int32",), "shift")
    require_shape(bits, (), "shift")
    return Mixed(filter_banks.square_root)


def _spectral_subtraction(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    out, noise = source.outputs(2)
    require_type(noise, LEVELS, "second output")
    attributes = Attributes.of(source)

    def shares(name: str) -> tuple[int, int]:
        return attributes.within(name, 0), attributes.within(f"alternate_{name}", 0)

    operator = filter_banks.SpectralSubtraction(
        new_shares=shares("smoothing"),
        old_shares=shares("one_minus_smoothing"),
        least_share=attributes.within("min_signal_remaining", 0),
        bits=attributes.within("spectral_subtraction_bits", 0, 32),
        noise_bits=attributes.within("smoothing_bits", 0, 31),
        clamps=attributes.flag("clamping"),
    )
    initial = _zeros((attributes.within("num_channels", 1),), np.uint32)
    source.emit(Cast(), _emit_with_state(source, operator, x, [out], noise=initial), [noise])


def _neighbours(source: TfliteEmitter, table: Operand, entry: Operand, count: int) -> list[Operand]:
    """A table's values at an entry and at those that follow."""
    entries = [entry, *(source.apply(functions.add, entry, constant(n)) for n in range(1, count))]
    return [source.derive(Gather(), table, each) for each in entries]


def _pcan(source: TfliteEmitter) -> None:
    x, noise, table = source.inputs(3)
    require_type(noise, LEVELS, "noise estimate")
    require_type(table, SAMPLES, "table of gains")
    require_rank(table, 1, 1, "table of gains")
    parabola = _neighbours(source, table, _int32(source, filter_banks.gain_entry, noise), 3)
    shift = constant(Attributes.of(source).within("snr_shift", 0, 32))
    source.emit(Mixed(filter_banks.normalised), [x, noise, *parabola, shift])


def _log(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    attributes = Attributes.of(source)
    shift = constant(attributes.within("input_correction_bits", 0, 31), np.uint32)
    scale = constant(attributes.within("output_scale", 0), np.uint32)
    entry = _int32(source, filter_banks.log_entry, x, shift)
    corrections = _neighbours(source, constant(filter_banks.log_corrections()), entry, 2)
    source.emit(Mixed(filter_banks.logarithm), [x, shift, *corrections, scale])


# Queues.


def _with_history(source: TfliteEmitter, length: int) -> Operand:
    (x,) = source.inputs(1)
    require_type(x, SAMPLES)
    if not length:
        return x
    joined = x.with_shape(())
    _emit_with_state(source, queues.Prepend(), x, [joined], history=_zeros((*x.shape[:-1], length), x.dtype))
    return joined


def _delay(source: TfliteEmitter) -> None:
    length = Attributes.of(source).within("delay_length", 0)
    cut = StridedSlice(open_end=0 if length else 0b10, ellipsis=0b01)  # [..., : -length or None]
    source.emit(cut, [_with_history(source, length), constant([0, 0]), constant([0, -length]), constant([1, 1])])


def _framer(source: TfliteEmitter) -> None:
    frames, valid = source.outputs(2)
    attributes = Attributes.of(source)
    step = attributes.within("frame_step", 1)
    prefill = attributes.flag("prefill")
    size = attributes.within("frame_size", step if prefill else 1)
    held = size - step if prefill else (size - 1) // step * step
    source.emit(Frames(size, step), [_with_history(source, held)], [frames])
    missing = constant(0 if prefill else held, np.int64)
    _emit_with_state(source, queues.Filled(step), source.inputs(1)[0], [valid], missing=missing)


def _stacker(source: TfliteEmitter) -> None:
    attributes = Attributes.of(source)
    later = attributes.within("stacker_right_context", 0)
    count = attributes.within("stacker_left_context", 0) + 1 + later
    frames = _zeros((count, attributes.within("num_channels", 1)), np.int16)
    operator = queues.StackFrames(attributes.within("stacker_step", 1, count))
    state = {"frames": frames, "started": constant(False, bool), "wait": constant(later)}
    _emit_with_state(source, operator, source.inputs(1)[0], source.outputs(2), **state)


def _overlap_add(source: TfliteEmitter) -> None:
    (x,) = source.inputs(1)
    require_type(x, queues.OverlapAdd.elements)
    require(x.rank > 1, "its input has fewer than two axes")
    step = Attributes.of(source).within("frame_step", 1, x.shape[-1])
    sums = _zeros((*x.shape[:-2], -(-x.shape[-1] // step), step), x.dtype)
    _emit_with_state(source, queues.OverlapAdd(), x, source.outputs(1), sums=sums)


OPERATORS: dict[str, Translation] = {
    "SignalDelay": _delay,
    "SignalEnergy": _energy,
    "SignalFftAutoScale": _auto_scale,
    "SignalFilterBank": _filter_bank,
    "SignalFilterBankLog": _log,
    "SignalFilterBankSpectralSubtraction": _spectral_subtraction,
    "SignalFilterBankSquareRoot": _square_root,
    "SignalFramer": _framer,
    "SignalIrfft": _irfft,
    "SignalOverlapAdd": _overlap_add,
    "SignalPCAN": _pcan,
    "SignalRfft": _rfft,
    "SignalStacker": _stacker,
    "SignalWindow": _window,
}
