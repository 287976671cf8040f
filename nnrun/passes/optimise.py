"""The passes that follow specialisation, for backends that run kernels."""

from collections.abc import Callable, Sequence

from nnrun.graph import Graph
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.fusion import fuse
from nnrun.passes.inliner import REWRITES
from nnrun.passes.loops import with_large_rows_hoisted
from nnrun.passes.repeats import without_repeats
from nnrun.passes.rewriter import Rewriter
from nnrun.passes.samples import for_samples
from nnrun.passes.specialise import Specialised, Specialiser
from nnrun.passes.unrolled import with_steps_batched

Pass = Callable[[Rewriter, Graph], Graph]


def optimise(
    model: Specialised, samples: int = 0, hoists_large_rows: bool = False, passes: Sequence[Pass] = ()
) -> Graph | None:
    """With `samples`, the graph makes that many calls from fresh state, along a new leading axis. None if it cannot.

    `passes` are the backend's own. They come before fusion.
    """
    graph = model.graph
    if hoists_large_rows:
        graph = with_large_rows_hoisted(Rewriter(model.weights, REWRITES), graph)
    if samples:
        batched = for_samples(model, graph, samples, hoists_large_rows)
        if batched is None:
            return None
        graph = batched
    return fuse(without_repeats(_after(model, graph, [with_steps_batched, *passes])))


def step_by_step(model: Specialised, passes: Sequence[Pass]) -> Graph:
    """For little memory: nothing is done ahead of its turn, or kept for a later one."""
    walk = Specialiser(model.network, model.weights, hoists_work=False)
    return fuse(_after(model, walk.specialise(model.source, model.graph.inputs), passes))


def _after(model: Specialised, graph: Graph, passes: Sequence[Pass]) -> Graph:
    for change in passes:
        graph = change(Rewriter(model.weights, REWRITES), remove_dead_code(graph))
    return remove_dead_code(graph)
