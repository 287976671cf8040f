"""A call whose binding is decided: what remains is to copy the arrays in, run, and copy the outputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.backends.interface import Executable, borrowing
from nnrun.graph import Array, DType, Operand
from nnrun.runtime import binding
from nnrun.runtime.clipping import Clipping, Ranges
from nnrun.runtime.scaling import Scaling


def scaling_for(dtypes: Sequence[DType], likes: Sequence[Operand], inside: Ranges, outputs: bool) -> Scaling:
    inputs = []
    for position, (dtype, like) in enumerate(zip(dtypes, likes, strict=True)):
        stored = like if like.is_quantized and dtype.kind == "f" else inside.get(like)
        if stored and not stored.is_per_channel and stored.is_quantized:
            inputs.append((position, stored))
    return Scaling(tuple(inputs), outputs)


class BoundCall:
    """For arrays of given shapes and types."""

    def __init__(
        self,
        executable: Executable,
        arrays: Sequence[Array],
        likes: Mapping[str, Operand],
        output_names: Sequence[str],
        scaling: Scaling,
        inside: Ranges,
    ) -> None:
        self._run = executable.run
        self._results = executable.outputs
        self._output_names = output_names
        self._likes = list(likes.items())
        self._scaled = dict(scaling.inputs)
        # The inputs whose clipping NumPy must watch, since the native call does not count it.
        self._inside = {like: stored for like, stored in inside.items() if stored not in self._scaled.values()}
        self._targets = [target.reshape(array.shape) for target, array in zip(executable.inputs, arrays, strict=True)]
        dtypes = [(array.dtype, target.dtype) for array, target in zip(arrays, self._targets, strict=True)]
        self._is_exact = not self._inside and all(given == wanted for given, wanted in dtypes)
        self._only_rounds = not self._inside and all(
            given == wanted or given.kind == wanted.kind == "f" for given, wanted in dtypes
        )
        self._borrowing = borrowing(executable) if self._is_exact and not self._scaled else None

    def __call__(self, arrays: Sequence[Array]) -> dict[str, Array]:
        if self._borrowing:
            return dict(zip(self._output_names, self._borrowing.run_on(arrays), strict=False))
        if not self._is_exact:
            self._convert(arrays)
        elif len(arrays) == 1:
            self._targets[0][...] = arrays[0]
        else:
            for target, array in zip(self._targets, arrays, strict=True):
                target[...] = array
        self._run()
        names = self._output_names
        results = self._results
        if self._scaled and any(results[len(names) :]):  # The counts of clipped values follow the outputs.
            self._warn(arrays)
        if len(names) == 1:
            return {names[0]: results[0].copy()}
        return dict(zip(names, map(np.ndarray.copy, results), strict=False))

    def _convert(self, arrays: Sequence[Array]) -> None:
        if self._only_rounds:
            try:
                return self._round(arrays)
            except FloatingPointError:  # Below, it is clipped or explained.
                pass
        clipping = Clipping(self._inside)
        for (name, like), target, array in zip(self._likes, self._targets, arrays, strict=True):
            if like.is_quantized and target.dtype.kind == "f":
                with np.errstate(over="ignore"):  # What overflows is clipped.
                    target[...] = array
            else:
                target[...] = binding.convert(name, array, like, clipping)
        clipping.warn()

    @np.errstate(all="ignore", over="raise")
    def _round(self, arrays: Sequence[Array]) -> None:
        for target, array in zip(self._targets, arrays, strict=True):
            target[...] = array

    def _warn(self, arrays: Sequence[Array]) -> None:
        clipping = Clipping({})
        counts = self._results[len(self._output_names) :]
        for (position, stored), count in zip(self._scaled.items(), counts, strict=True):
            clipping.count(self._likes[position][0], stored, int(count), arrays[position].size)
        clipping.warn()
