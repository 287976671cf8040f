"""How a model is run a few times on made-up inputs, to check something else against it."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import numpy as np

from nnrun.errors import RunError
from nnrun.graph import Array, Node, Shape, applies
from nnrun.ops.control import nested_operations
from nnrun.ops.fixed_control import Loop, Scan
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings

_MOST_REFERENCE_ITERATIONS = 1000  # Past these, compiling kernels takes less time than doing without.


class _Outcome(Protocol):
    @property
    def is_finite(self) -> bool: ...


Inputs = TypeVar("Inputs")
Outcome = TypeVar("Outcome", bound=_Outcome)


def for_few_calls(model: Model, shapes: tuple[Shape, ...]) -> Model:
    """On the reference backend, unless a loop is long or may be endless."""
    nodes = list(nested_operations([model.engine.analysis.checked(shapes).graph]))
    iterations = max((_iterations(node) for node in nodes), default=1)
    is_long = iterations > _MOST_REFERENCE_ITERATIONS or any(applies(node, Loop) for node in nodes)
    return Model(model.network, Settings("native" if is_long else "reference"), model.signature, raw=True)


def _iterations(node: Node) -> int:
    if not applies(node, Scan):
        return 1
    return node.operator.iterations * max(map(_iterations, node.operator.body.operations), default=1)


def likely_inputs(seeded: Iterable[Array]) -> list[list[Array]]:
    """In the order in which to try them: a model may give NaN for negative numbers, or refuse an index."""
    given = list(seeded)
    positive = [np.asarray(np.abs(x)) if x.dtype.kind == "f" else x for x in given]
    return [given, positive, *([x if x.dtype == object else np.full_like(x, n) for x in given] for n in (0, 1))]


def first_finite(run: Callable[[Inputs], Outcome], candidates: Iterable[Inputs]) -> Outcome | None:
    """Or else the first that runs at all. NaN would match whatever led to it."""
    first = None
    for inputs in candidates:
        with contextlib.suppress(RunError):
            outcome = run(inputs)
            if outcome.is_finite:
                return outcome
            first = first or outcome
    return first


def are_finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(x).all() for x in arrays if x.dtype.kind in "fc")
