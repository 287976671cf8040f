"""Drafts loops and branches. A function gives each subgraph, and may close over constants only."""

from collections.abc import Callable, Sequence

from nnrun.formats.tflite.document import Subgraph, Tensor
from nnrun.support.mending.draft import BOOL, INT32, Draft, constant, fresh

Branch = Callable[[Draft, list[Tensor]], Sequence[Tensor]]


def counted_loop(
    draft: Draft,
    bound: Tensor,
    step: int,
    firsts: Sequence[Tensor],
    iteration: Callable[[Draft, Tensor, Tensor, list[Tensor]], Sequence[Tensor]],
) -> list[Tensor]:
    """`iteration` gets the counter, the bound and the carried values, and gives the next values."""
    given = [constant(0), bound, *firsts]
    test = Draft(draft.facts)
    tested = list(map(fresh, given))
    flag = test.op("LESS", *tested[:2], like=BOOL)
    body = Draft(draft.facts)
    inputs = list(map(fresh, given))
    outputs = [
        body.op("ADD", inputs[0], step, like=INT32),
        inputs[1],
        *iteration(body, inputs[0], inputs[1], inputs[2:]),
    ]
    return draft.several(
        "WHILE",
        *given,
        likes=given,
        cond_subgraph_index=Subgraph(tested, [flag], test.operations),
        body_subgraph_index=Subgraph(inputs, outputs, body.operations),
    )[2:]


def branch(draft: Draft, flag: Tensor, given: Sequence[Tensor], if_true: Branch, if_false: Branch) -> list[Tensor]:
    passed = list(dict.fromkeys(x for x in given if x.data is None))

    def subgraph(function: Branch) -> Subgraph:
        inner = Draft(draft.facts)
        inputs = {x: fresh(x) for x in passed}
        outputs = function(inner, [inputs.get(x, x) for x in given])
        return Subgraph(list(inputs.values()), list(outputs), inner.operations)

    first, second = map(subgraph, (if_true, if_false))
    return draft.several(
        "IF", flag, *passed, likes=first.outputs, then_subgraph_index=first, else_subgraph_index=second
    )
