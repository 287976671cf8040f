"""Checks outputs against goldens, a block at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnrun import data
from nnrun.errors import InputError
from nnrun.graph import Array, correct_dimensions, format_shape
from nnrun.jobs.gates import Check
from nnrun.jobs.inference import Result
from nnrun.runtime.binding import decoded, encoded, is_text

FLOAT_ATOL = 1e-5
FLOAT_RTOL = 1e-4


@dataclass
class _Tally:
    golden: Array
    rows: int = 0
    wrong: int = 0
    worst_excess: float = 0
    worst: str = ""
    row_shape: tuple[int, ...] | None = None


def _goldens(file: str, outputs: Sequence[str], picked: str) -> Mapping[str, Array]:
    names = [picked] if picked else outputs
    found = data.read_arrays(file, (picked,) if picked else ())
    if not isinstance(found, dict):
        if len(names) != 1:
            raise InputError(
                f"{file} holds one unnamed array, but the model has {len(names)} outputs. Use --expect NAME={file}."
            )
        return {names[0]: found}
    if picked and picked in found:
        return {picked: found[picked]}
    if len(found) == len(names) == 1 and found.keys().isdisjoint(outputs):
        return dict(zip(names, found.values(), strict=True))
    if not found or found.keys() - set(names):
        raise InputError(
            f"{file} has {', '.join(found) or 'no arrays'}, but the outputs to check are {', '.join(names)}."
        )
    return found


def _compare_text(tally: _Tally, got: Array, golden: Array) -> None:
    wrong = np.argwhere(got != golden).tolist()
    if wrong and not tally.wrong:
        row, *rest = index = tuple(wrong[0])
        position = format_shape((row + tally.rows, *rest))
        tally.worst = f"at {position}: got {got[index]!r}, expected {golden[index]!r}"
    tally.wrong += len(wrong)


class Expectation:
    """An element passes if |got - golden| <= atol + rtol * |golden|. NaN equals only NaN.

    Integers, such as token ids, have no tolerance but one that is given.
    """

    def __init__(self, files: Sequence[tuple[str, str]], atol: float | None, rtol: float | None) -> None:
        """Each file comes with the output that it is for, or with "" if it is for all."""
        self._files = files
        self._atol = atol
        self._rtol = rtol
        self._tallies: dict[str, _Tally] = {}
        self._lacking: list[str] = []

    def _read(self, names: Sequence[str]) -> None:
        goldens: dict[str, Array] = {}
        for name, file in self._files:
            found = _goldens(file, names, name)
            if twice := goldens.keys() & found.keys():
                raise InputError(f"The output {min(twice)!r} has two goldens.")
            goldens |= data.without_complex(found)
        self._tallies = {name: _Tally(np.atleast_1d(golden)) for name, golden in goldens.items()}
        self._lacking = [] if all(name for name, _ in self._files) else [name for name in names if name not in goldens]

    def append(self, result: Result) -> None:
        block = result.outputs
        if self._files and not self._tallies:
            self._read(list(block))
        for name, tally in self._tallies.items():
            got = np.atleast_1d(block[name])
            may_be_whole = not tally.rows and len(got) == 1
            if may_be_whole and correct_dimensions(got.shape) == correct_dimensions(tally.golden.shape):
                tally.golden = tally.golden.reshape(got.shape)
            golden = tally.golden[tally.rows : tally.rows + len(got)]
            if is_text(got) != is_text(golden) and golden.size:
                raise InputError(f"Of the output {name!r} and its golden, only one is text.")
            if golden.shape == got.shape and is_text(got):
                _compare_text(tally, got, decoded(encoded(name, golden)))
            elif golden.shape == got.shape:
                self._compare(tally, got, golden)
            tally.rows += len(got)
            if tally.row_shape in (None, golden.shape[1:]):  # A block that does not fit must not be forgotten.
                tally.row_shape = got.shape[1:]

    def _compare(self, tally: _Tally, got: Array, golden: Array) -> None:
        usual_atol, usual_rtol = (FLOAT_ATOL, FLOAT_RTOL) if got.dtype.kind == "f" else (0, 0)
        atol = usual_atol if self._atol is None else self._atol
        rtol = usual_rtol if self._rtol is None else self._rtol
        unequal = got != golden  # In their own types, because a double cannot hold every int64.
        got = got.astype(float)
        golden = golden.astype(float)
        wrong = ~np.isclose(got, golden, rtol, atol, equal_nan=True)
        if not atol and not rtol:
            wrong |= unequal & ~np.isnan(got)
        if wrong.any():
            with np.errstate(all="ignore"):
                excess = np.nan_to_num(np.abs(got - golden) - atol - rtol * np.abs(golden), nan=np.inf)
            index = np.unravel_index(np.where(wrong, excess, -np.inf).argmax(), got.shape)
            if not tally.wrong or excess[index] > tally.worst_excess:
                position = format_shape((int(index[0]) + tally.rows, *map(int, index[1:])))
                tally.worst_excess = excess[index]
                tally.worst = f"at {position}: got {got[index]:.9g}, expected {golden[index]:.9g}"
            tally.wrong += int(wrong.sum())

    def checks(self) -> list[Check]:
        """One for each output, once all blocks are in."""
        if not self._tallies:
            return [Check("outputs", False, "No sample was run, so nothing can match.")]
        advice = "To check only some outputs, use --expect NAME=FILE."
        lacking = [Check(name, False, f"{name} has no golden. {advice}") for name in self._lacking]
        return lacking + [_check(name, tally) for name, tally in self._tallies.items()]


def _check(name: str, tally: _Tally) -> Check:
    shape = (tally.rows, *(tally.row_shape or ()))
    if shape != tally.golden.shape:
        return Check(
            name, False, f"{name} is {format_shape(shape)}, but its golden is {format_shape(tally.golden.shape)}."
        )
    if tally.wrong:
        return Check(
            name, False, f"{name}: {tally.wrong} of {tally.golden.size} values differ. The worst is {tally.worst}."
        )
    return Check(name, True, f"{name} matches its golden.")
