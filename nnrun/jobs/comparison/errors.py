"""How far a tensor lies from the baseline's, over any number of samples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnrun.graph import Array, Layer, Operand
from nnrun.ops.quantization import dequantize

NEAR_ZERO = 1e-3  # A sum this much smaller than its terms is what is left of a cancellation.
SUMS = ("ADD", "ADD_N", "SUB", "MEAN", "SUM", "SQUARED_DIFFERENCE")
MASK = -1e4  # Logits are masked with this or less, which would dwarf those that count.
_AS_WRONG_AS_CAN_BE = 1e38


@dataclass
class Rms:
    squares: float = 0
    count: int = 0

    def add(self, values: Array) -> None:
        """What is not finite counts as 0."""
        flat = values.ravel()
        squares = float(flat @ flat)
        self.squares += squares if math.isfinite(squares) else float(np.square(flat[np.isfinite(flat)]).sum())
        self.count += flat.size

    @property
    def value(self) -> float:
        return math.sqrt(self.squares / self.count) if self.count else 0.0


class Distance:
    def __init__(self, tensor: Operand, twin: Operand, is_output: bool) -> None:
        self._tensor = tensor
        self._twin = twin
        self._is_output = is_output
        self._is_text = tensor.is_text or twin.is_text
        # An id that is off by one is wrong.
        is_plain = all(x.dtype.kind in "iub" and not x.is_quantized for x in (tensor, twin))
        self._counts_unequal = self._is_text or (is_output and is_plain)
        self._difference = Rms()
        self._unmasked_difference = Rms()
        self._unmasked_baseline = Rms()
        self._unequal = 0
        self._was_all_nan = False
        self.count = 0
        self.largest = 0.0

    def add(self, ours: Array, theirs: Array) -> None:
        self.count += ours.size
        if self._counts_unequal:
            self._unequal += int(np.count_nonzero(ours != theirs))
        if self._is_text:
            self.largest = float(self._unequal > 0)
            return
        value = real(ours, self._tensor)
        right = real(theirs, self._twin)
        with np.errstate(all="ignore"):
            difference = np.asarray(value - right)
        if not np.isfinite(difference).all():  # NaN or infinity on one side only.
            self._was_all_nan |= bool(np.isnan(value).all())
            wrong = np.where(np.isfinite(difference), difference, _AS_WRONG_AS_CAN_BE)
            difference = np.where((value == right) | (np.isnan(value) & np.isnan(right)), 0, wrong)
        self._difference.add(difference)
        self.largest = max(self.largest, float(np.abs(difference).max(initial=0)))
        if self._is_output:
            unmasked = right > MASK
            self._unmasked_difference.add(difference[unmasked])
            self._unmasked_baseline.add(right[unmasked])

    def error(self, size: float) -> float:
        """The RMS difference over that size."""
        return max(
            _relative(self._difference.value, size),
            _relative(self._unmasked_difference.value, self._unmasked_baseline.value),
            float(self._was_all_nan),
            self._unequal / max(self.count, 1),
        )


def _relative(difference: float, size: float) -> float:
    """Beside a baseline of zeros, any value is wholly wrong."""
    return difference / (size or difference or 1)


def real(value: Array, like: Operand) -> Array:
    if value.dtype.kind == "c":
        value = np.stack([value.real, value.imag])
    return np.asarray(dequantize(value, like) if like.is_quantized else value, float)


def yardsticks(
    layers: Sequence[Layer], outputs: Sequence[Operand], found: Mapping[Operand, Rms]
) -> dict[Operand, float]:
    """What each tensor's error is measured against: its own RMS, or for a cancellation inside the model, its terms'."""
    sizes = {tensor: rms.value for tensor, rms in found.items()}
    cancelled = set[Operand]()
    for layer in layers:
        if layer.name not in SUMS and cancelled.isdisjoint(layer.inputs):
            continue
        around = max((sizes.get(x, 0) for x in layer.inputs if holds_reals(x)), default=0)
        small = [x for x in layer.outputs if sizes.get(x, around) < NEAR_ZERO * around and x not in outputs]
        sizes |= dict.fromkeys(small, around)
        cancelled.update(small)
    return sizes


def holds_reals(tensor: Operand) -> bool:
    return tensor.dtype.kind == "f" or tensor.is_quantized
