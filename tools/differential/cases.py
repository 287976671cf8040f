"""From a seed to a graph and the calls that it is tested on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import nnrun
from tools.differential.extents import BATCH, LONG_CALL, TIME, Extent, size_of
from tools.differential.graphs import RandomGraph, random_graph
from tools.differential.scope import random_array
from tools.differential.trials import Arrays, Call, expected_calls

_BATCHES = 1, 2, 3, 4, 5, 7
_LENGTHS = 1, 2, 3, 5, 8, 9, 17
_MOST_ELEMENTS_IN_LONG_CALL = 60_000
_ATTEMPTS = 4


@dataclass(frozen=True, eq=False)
class Case:
    graph: RandomGraph
    session: Sequence[Call]  # The first two calls have the same shapes.
    samples: Sequence[Call]  # Of one shape, each from fresh state.
    long_batch: Call | None
    redrawn: int  # The graphs before this one, for which only ill-conditioned inputs were found.


def random_case(seed: int) -> Case:
    rng = random.Random(seed)
    redrawn = 0
    while True:
        graph = random_graph(rng)
        calls = _Calls(graph, rng)
        if (session := calls.session()) and (samples := calls.samples()):
            return Case(graph, session, samples, calls.long_batch(), redrawn)
        redrawn += 1


class _Calls:
    def __init__(self, graph: RandomGraph, rng: random.Random) -> None:
        self._graph = graph
        self._rng = rng
        self._generator = np.random.default_rng(rng.getrandbits(32))
        self._reference = nnrun.load(graph.content, "reference", raw=True)

    def _inputs(self, batch: int, length: int) -> Arrays:
        sizes: dict[Extent, int] = {BATCH: batch, TIME: length}
        return {
            name: random_array(self._generator, [size_of([sizes.get(n, n)]) for n in x.shape], x.dtype)
            for name, x in self._graph.inputs.items()
        }

    def _sizes(self, attempt: int) -> tuple[int, int]:
        """Later attempts are smaller, since fewer values meet fewer ties."""
        batch = self._rng.choice(_BATCHES[: len(_BATCHES) - attempt])
        length = self._rng.choice(_LENGTHS[: len(_LENGTHS) - attempt])
        return batch, length

    def session(self) -> list[Call] | None:
        for attempt in range(_ATTEMPTS):
            first, *later = (self._sizes(attempt) for _ in range(3))
            if "stateful layers" in self._graph.features:  # Their state has the batch size.
                later = [(first[0], length) for _, length in later]
            if calls := expected_calls(self._reference, [self._inputs(*sizes) for sizes in (first, first, *later)]):
                return calls
        return None

    def samples(self) -> list[Call] | None:
        """Two that differ, repeated in a random order."""
        sizes = self._sizes(_ATTEMPTS - 1)
        found: list[Call] = []
        for _ in range(2 * _ATTEMPTS):
            found += expected_calls(self._reference, [self._inputs(*sizes)]) or []
            if len(found) == 2:
                return [*found, *self._rng.choices(found, k=self._rng.choice([0, 1, 3, 7, 17]))]
        return None

    def long_batch(self) -> Call | None:
        if "loops in subgraphs" in self._graph.features:  # Two loops along the batch would take minutes.
            return None
        has_batch = any(x.shape[0] == BATCH for x in self._graph.inputs.values())
        if not has_batch or any(size_of(x, LONG_CALL) > _MOST_ELEMENTS_IN_LONG_CALL for x in self._graph.shapes):
            return None
        calls = expected_calls(self._reference, [self._inputs(BATCH.sizes[LONG_CALL], TIME.sizes[LONG_CALL])])
        return calls[0] if calls else None
