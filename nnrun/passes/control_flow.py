"""Specialises WHILE and IF. One whose shapes vary stays as it was read, and the reference runs the whole of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nnrun.graph import Graph, Operand, Operation, Refusal, Resource
from nnrun.ops import lists
from nnrun.ops.control import Control, If, While, has_effects, iteration_limit, require_flag
from nnrun.ops.fixed_control import Conditional, enclosing
from nnrun.passes.counters import Counter, count_iterations, find_counters, stay_in_range
from nnrun.passes.dead_code import remove_dead_code
from nnrun.passes.fusion import fuse
from nnrun.passes.inliner import Inliner
from nnrun.passes.loops import counted_loop, open_loop
from nnrun.passes.queries import has_dynamic_input


def specialise_if(inliner: Inliner, node: Operation[If]) -> Sequence[Operand]:
    if not has_dynamic_input(node):
        refusals = dict(inliner.refusals)
        if (outputs := _fixed_if(inliner, node)) is not None:
            return outputs
        inliner.refusals = refusals  # A branch may not fit the shapes, and never run with them.
    _find_refusals(inliner, node)
    return inliner.leave_dynamic(node)


def specialise_while(inliner: Inliner, node: Operation[While]) -> Sequence[Operand]:
    if not has_dynamic_input(node):
        refusals = dict(inliner.refusals)
        if (outputs := _fixed_while(inliner, node)) is not None:
            return outputs
        if _never_starts(inliner, node):
            inliner.refusals = refusals
            _find_refusals(inliner, node)
            return node.inputs
    _find_refusals(inliner, node)
    return inliner.leave_dynamic(node)


def _find_refusals(inliner: Inliner, node: Operation[Control]) -> None:
    """Those in its subgraphs that hold for any shape."""
    for graph in node.operator.graphs:
        given = node.inputs[len(node.inputs) - len(graph.inputs) :]
        inliner.specialise(graph, [x if isinstance(x.type, Resource) else x.as_dynamic() for x in given])


def _never_starts(inliner: Inliner, node: Operation[While]) -> bool:
    condition = node.operator.condition
    flag = inliner.specialise(condition, node.inputs).outputs[0].data
    return flag is not None and not flag.any() and not has_effects(condition)


def _share_fixed_shape(a: Operand, b: Operand) -> bool:
    return a.is_tensor and not (a.dynamic or b.dynamic) and (a.dtype, a.shape) == (b.dtype, b.shape)


def _fixed_if(inliner: Inliner, node: Operation[If]) -> Sequence[Operand] | None:
    flag, *inputs = node.inputs
    require_flag(flag)
    if flag.data is not None:
        return inliner.inline(node.operator.branch(flag), inputs)
    branches = [inliner.specialise(graph, inputs) for graph in node.operator.graphs]
    if_true, if_false = (fuse(remove_dead_code(replace(branch, inputs=()))) for branch in branches)
    if not all(map(_share_fixed_shape, if_true.outputs, if_false.outputs)):
        return None
    outputs = [operand.fresh() for operand in if_true.outputs]
    return inliner.append(enclosing(Conditional(if_true, if_false), [flag], outputs, node.layer))


def _fixed_while(inliner: Inliner, node: Operation[While], may_restart: bool = True) -> Sequence[Operand] | None:
    loop = node.operator
    refused = len(inliner.refusals)
    slots = [slot for slot in range(len(node.inputs)) if slot not in loop.unchanged_slots]

    def carried(operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(operands[slot] for slot in slots)

    inputs = [x.fresh() if slot in slots else x for slot, x in enumerate(node.inputs)]
    condition = replace(inliner.specialise(loop.condition, inputs), inputs=carried(inputs))
    whole_body = inliner.specialise(loop.body, inputs)
    body = Graph(condition.inputs, carried(whole_body.outputs), whole_body.operations)
    (flag,) = condition.outputs
    require_flag(flag)
    if len(inliner.refusals) > refused or any(x.dynamic for x in (*body.outputs, flag)):
        return None

    initial = carried(node.inputs)
    counters = find_counters(inliner, body, initial)
    iterations = count_iterations(inliner, flag, counters)
    if changing := [slot for slot in slots if not _share_fixed_shape(inputs[slot], whole_body.outputs[slot])]:
        # A blank list, or a value that is overwritten unread, can as well start in its final shape.
        overwritten = loop.unread_slots if iterations else set()
        if not may_restart or not all(lists.is_blank(node.inputs[slot]) or slot in overwritten for slot in changing):
            return None
        starts = list(node.inputs)
        for slot in changing:
            last = whole_body.outputs[slot]
            starts[slot] = inliner.zeros(node.layer, last.shape, last)
        return _fixed_while(inliner, node.with_inputs(starts), may_restart=False)

    limit = iteration_limit(node.inputs)
    if iterations is not None and iterations > limit and stay_in_range(counters, limit):
        raise Refusal(f"the loop would run {iterations:,} times, and the limit is {limit:,} iterations")
    final: Sequence[Operand]
    if iterations is None or not _can_be_counted(loop, counters, iterations):
        final = open_loop(inliner, node.layer, condition, body, initial, limit)
    else:
        final = counted_loop(inliner, node.layer, body, initial, counters, iterations) if iterations else initial
    by_slot = dict(zip(slots, final, strict=True))
    return [by_slot.get(slot, operand) for slot, operand in enumerate(node.inputs)]


def _can_be_counted(loop: While, counters: Mapping[Operand, Counter], iterations: int) -> bool:
    """A counted loop never runs its condition, and has no counter that wraps."""
    return not has_effects(loop.condition) and stay_in_range(counters, iterations)
