"""Inputs for a graph, the reference's results on them, and how far others may differ.

Integers must be equal. A float output may differ by `MARGIN` times what rounding errors do to it in the reference.
Inputs on which those errors change an integer, or move a float far, lie at a tie and are not used.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nnrun import Model
from nnrun.graph import Array
from tools.differential.rounding import rounding_errors

Arrays: TypeAlias = Mapping[str, Array]

MARGIN = 4
WIDEST_TOLERANCE = 2e-4  # As a share of an output's largest magnitude, or of 1.
_PAIRS_OF_RUNS = 3


class WrongResultError(Exception):
    pass


class Call(NamedTuple):
    inputs: Arrays
    outputs: Arrays
    tolerances: Mapping[str, float]

    def check(self, found: Arrays) -> None:
        for name, wanted in self.outputs.items():
            got = found[name]
            where = f"on inputs of {[x.shape for x in self.inputs.values()]}, {name} is"
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                raise WrongResultError(f"{where} {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}")
            if not (error := _distance(got, wanted)) <= self.tolerances[name]:
                raise WrongResultError(f"{where} off by {error:.3g}, where {self.tolerances[name]:.3g} is allowed")


def run_session(model: Model, inputs: Sequence[Arrays]) -> list[Arrays]:
    return list(map(model.session().run, inputs))


def expected_calls(reference: Model, inputs: Sequence[Arrays]) -> list[Call] | None:
    """Of one session. None if they are ill-conditioned."""
    results = run_session(reference, inputs)
    tolerances = dict.fromkeys(results[0], 0.0)
    widest = {name: min(_widest_tolerance(outputs[name]) for outputs in results) for name in tolerances}
    for seed, sign in itertools.product(range(_PAIRS_OF_RUNS), (1, -1)):
        with rounding_errors(seed, sign):
            disturbed = run_session(reference, inputs)
        for (exact, moved), name in itertools.product(zip(results, disturbed, strict=True), tolerances):
            tolerance = MARGIN * _distance(moved[name], exact[name])
            if not tolerance <= widest[name]:  # Also for NaN.
                return None
            tolerances[name] = max(tolerances[name], tolerance)
    return [Call(*pair, tolerances) for pair in zip(inputs, results, strict=True)]


def _widest_tolerance(values: Array) -> float:
    return WIDEST_TOLERANCE * float(np.abs(values).max(initial=1)) if values.dtype.kind == "f" else 0


def _distance(a: Array, b: Array) -> float:
    return float(np.abs(a.astype(float) - b).max())
