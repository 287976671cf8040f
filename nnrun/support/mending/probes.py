"""The sizes at which a model with open axes is planned, to learn which of its extents go together."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from nnrun.errors import NnrunError
from nnrun.graph import Graph
from nnrun.passes.specialise import Specialised, specialise
from nnrun.runtime.analysis import Analysis
from nnrun.runtime.by_shapes import OpenSizes, Shapes

# For an open batch and for any other open axis. No two are alike, so that equal extents have one cause.
_SMALL = (2, 4), (5, 40), (37, 50)
_LARGE = 1_000_003, 10_007, 1031  # The first that is within the limits is taken.


def probes_of(analysis: Analysis) -> list[Specialised]:
    """The first is at the stored sizes, if they run. The last have symbols, so they hold for far more than one size."""
    probes = list(map(analysis.specialise, shapes_that_run(analysis)))
    if any(analysis.open_axes):
        for sizes in [(n, 4) for n in _LARGE], [(2, n) for n in _LARGE]:
            probes += _large(analysis, probes[0], sizes)
    return probes


def at_any_shape(analysis: Analysis) -> Specialised:
    inputs = [x.as_dynamic() if x.open_axes else x for x in analysis.graph.inputs]
    return specialise(analysis.network, analysis.weights, analysis.graph, inputs)


def shapes_that_run(analysis: Analysis, sizes: Sequence[tuple[int, int]] = _SMALL) -> list[Shapes]:
    first = analysis.example.shapes

    def runs(shapes: Shapes) -> bool:
        with contextlib.suppress(NnrunError):
            return not analysis.specialise(shapes).refusals
        return False

    found = [first]
    if not any(analysis.open_axes):
        return found
    for batch, more in sizes:
        found.append(next(filter(runs, _resized(analysis.graph, first, batch, more)), first))
    # An input at its first sizes may broadcast against the others.
    mixed = ((*found[-1][:n], first[n], *found[-1][n + 1 :]) for n, axes in enumerate(analysis.open_axes) if axes)
    return list(dict.fromkeys([*found, *(shapes for shapes in mixed if shapes not in found and runs(shapes))]))


def _large(analysis: Analysis, first: Specialised, sizes: Sequence[tuple[int, int]]) -> list[Specialised]:
    """With symbols nothing large is folded. A model that needs numbers gets the least of the sizes."""
    stored = analysis.example.shapes
    for batch, more in sizes:
        for shapes in _resized(analysis.graph, stored, batch, more):
            with contextlib.suppress(Exception):  # Libraries decline a symbol in many ways.
                model = _with_symbols(analysis, shapes)
                if not model.refusals and _unknown(model) <= _unknown(first):
                    return [model]
    return list(map(analysis.specialise, shapes_that_run(analysis, sizes[-1:])[1:2]))


def _unknown(model: Specialised) -> set[object]:
    return {x for x, resolved in model.resolved.items() if resolved.dynamic}


def _with_symbols(analysis: Analysis, shapes: Shapes) -> Specialised:
    opened = OpenSizes(shapes, analysis.open_axes, least_batch=1)
    with opened.assumptions():
        return analysis.specialise(opened.shapes())


def _resized(graph: Graph, shapes: Shapes, batch: int, more: int) -> Iterator[Shapes]:
    """All the open axes; or failing that, longer ones by a factor, or only some."""
    changes: list[Callable[[int, int], int]] = [
        lambda axis, n: n + more + 3 * axis if axis else n + batch - 1,
        lambda axis, n: n * more if axis else n * batch,
        lambda axis, n: n + more + 3 * axis if axis else n,
        lambda axis, n: n if axis else n * batch,
    ]
    for change in changes:
        yield tuple(
            tuple(change(axis, n) if axis in x.open_axes else n for axis, n in enumerate(shape))
            for x, shape in zip(graph.inputs, shapes, strict=True)
        )
