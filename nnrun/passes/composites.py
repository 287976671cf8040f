"""Puts the parts of a composite operator in its place."""

from nnrun.graph import Operation
from nnrun.ops.base import with_results
from nnrun.ops.composite import Composer, Composite
from nnrun.passes.queries import has_dynamic_input
from nnrun.passes.rewriter import Replacement, Rewriter, Rewrites

REWRITES = Rewrites()


@REWRITES.handles(Composite)
def _compose(rewriter: Rewriter, node: Operation[Composite]) -> Replacement:
    if has_dynamic_input(node):
        return None
    return node.operator.compose(with_results(node), Composer(node.layer, rewriter.add))
