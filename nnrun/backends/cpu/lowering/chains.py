"""Runs several layers on one block of rows after another. `chaining` finds them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering.arithmetics import linear_for
from nnrun.backends.cpu.lowering.convolution import correlator_for, filters_of
from nnrun.backends.cpu.lowering.depthwise import DepthwiseLayer
from nnrun.backends.cpu.lowering.linear import Epilogue, Linear
from nnrun.backends.cpu.lowering.matrix import dense_layer
from nnrun.backends.cpu.lowering.reductions import reduce_into
from nnrun.backends.cpu.lowering.tiles import RowCost, row_blocks
from nnrun.expr import Expr, Load
from nnrun.graph import Array, Dispatch, Node, Operand, Operation, Operator, applies
from nnrun.ops.convolution import Convolution, Depthwise
from nnrun.ops.elementwise import Fused
from nnrun.ops.integer_elementwise import LookUp
from nnrun.ops.matrix import FullyConnected
from nnrun.ops.reductions import Reduce
from nnrun.ops.views import Rearrange
from nnrun.passes.tables import Tabulated
from nnrun.records import frozen
from nnrun.schedule.lowering.pointwise import expressions_of
from nnrun.schedule.view import Position, View

RULES = Dispatch[CpuBuilder, None]()
_STATEMENTS_IN_MEMBER = 2  # Of a fused layer. It is an estimate, since the formula is not traced yet.


class Link(NamedTuple):
    node: Node
    by_rows: tuple[Operand, ...]  # The inputs of which a row needs only its own part. It reads any others whole.


@frozen()
class Chain(Operator):
    rows: int
    links: tuple[Link, ...]

    @property
    def nodes(self) -> list[Node]:
        return [link.node for link in self.links]


class Work(NamedTuple):
    """A layer whose weights and padding are prepared."""

    cost: RowCost
    run: Callable[[Position, Mapping[Operand, View]], None]  # On a block, given its matrix of each operand.


@RULES.handles(Chain)
def _chain(builder: CpuBuilder, node: Operation[Chain]) -> None:
    run_chain(builder, node, work_of, row_blocks)


def run_chain(
    builder: CpuBuilder,
    node: Operation[Chain],
    prepare: Callable[[CpuBuilder, Link, int], Work],
    blocks: Callable[[CpuBuilder, int, RowCost], Iterable[Position]],
) -> None:
    """`prepare` readies each layer once, and `blocks` divides the rows."""
    rows = node.operator.rows
    unshaped: dict[Operand, Operand] = {}  # A reshape does no work: its result has the rows of its source.
    links = []
    for link in node.operator.links:
        if applies(link.node, Rearrange):
            (source,) = link.by_rows
            unshaped[link.node.output] = unshaped.get(source, source)
        else:
            links.append(link)
    works = [prepare(builder, link, rows) for link in links]
    read = [x for link in links for x in link.by_rows if x in node.inputs]
    # The chain's inputs and outputs are whole matrices. What passes between its layers is only ever a block.
    whole = {x: builder.rows(builder.view(x), x.size // rows) for x in read}
    for output in node.outputs:
        source = unshaped.get(output, output)
        if source not in whole:
            room = builder.spare(source, _replaced_by(source, links)) or builder.empty(source.shape, source.dtype)
            whole[source] = builder.reshape(room, (rows, source.size // rows))
        builder.views[output] = builder.reshape(whole[source], output.shape)
    for block in blocks(builder, rows, _cost_of(links, [work.cost for work in works], rows)):
        views = {x: view[block] for x, view in whole.items()}
        height = next(iter(views.values())).shape[0]
        for link, work in zip(links, works, strict=True):
            views |= {x: views[unshaped[x]] for x in link.by_rows if x in unshaped}
            views |= {x: builder.empty((height, x.size // rows), x.dtype) for x in link.node.outputs if x not in views}
            work.run(block, views)


def _cost_of(links: Sequence[Link], costs: Sequence[RowCost], rows: int) -> RowCost:
    """The layers take turns, so the cache need hold only the widest one's row."""
    row_bytes = [sum(x.size // rows * x.dtype.itemsize for x in (*link.by_rows, *link.node.outputs)) for link in links]
    return RowCost(
        cycles=sum(cost.cycles for cost in costs),
        bytes=max(*row_bytes, *(cost.bytes for cost in costs)),
        weight_bytes=sum(cost.weight_bytes for cost in costs),
    )


def _replaced_by(result: Operand, links: Sequence[Link]) -> list[Operand]:
    """The inputs that only the formula which makes a result reads."""
    (maker,) = (link for link in links if result in link.node.outputs)
    others = {x for link in links if link is not maker for x in link.node.inputs}
    return [x for x in maker.by_rows if x not in others and applies(maker.node, Fused)]


def work_of(builder: CpuBuilder, link: Link, rows: int) -> Work:
    node = link.node
    if applies(node, Fused):
        return _pointwise(builder, node, link.by_rows, rows)
    if applies(node, Reduce):
        cost = RowCost(node.inputs[0].size // rows // parallelism.REDUCED_ELEMENTS, 0)
        return Work(cost, lambda _, views: reduce_into(builder, node, views[node.inputs[0]], (1,), views[node.output]))
    if applies(node, Tabulated):
        return _look_up(builder, node, node.operator.table())
    if applies(node, LookUp):
        return _look_up(builder, node, node.operator.table(node))
    if applies(node, FullyConnected):
        return _dense(node, *dense_layer(builder, node))
    if applies(node, Depthwise):
        layer = DepthwiseLayer(builder, node)
        return Work(layer.slider.cost, lambda block, views: layer.run(block, views[node.output]))
    assert applies(node, Convolution)
    filters, bias, epilogue = filters_of(builder, node)
    if link.by_rows:
        return _dense(node, linear_for(builder, node.inputs[0], filters, bias, rows), epilogue)
    correlator = correlator_for(builder, node)
    linear = correlator.linear(filters, bias)
    windows = correlator.windows(linear)
    return Work(
        linear.cost, lambda block, views: linear.apply_staged(windows.block(block), views[node.output], epilogue)
    )


def _look_up(builder: CpuBuilder, node: Node, table: Array) -> Work:
    entries = builder.constant(table)
    cost = RowCost(node.output.shape[-1] // parallelism.LOOKED_UP_ELEMENTS, 0)
    return Work(cost, lambda _, views: builder.look_up_rows(entries, views[node.inputs[0]], views[node.output]))


def _dense(node: Node, linear: Linear, epilogue: Epilogue) -> Work:
    def run(_: Position, views: Mapping[Operand, View]) -> None:
        x = node.inputs[0]
        linear.apply(views[x], views[node.output], epilogue, source=x)

    return Work(linear.cost, run)


def _pointwise(builder: CpuBuilder, node: Operation[Fused], by_rows: tuple[Operand, ...], rows: int) -> Work:
    def for_all_rows(x: Operand) -> Expr:
        loaded = builder.load(x)
        is_view = isinstance(loaded, Load) and isinstance(loaded.source, View)
        return Load(builder.reshape(builder.view(x), (x.size,))) if is_view else loaded

    shared = {x: for_all_rows(x) for x in node.inputs if x not in by_rows}

    def run(_: Position, views: Mapping[Operand, View]) -> None:
        results = expressions_of(node.operator.members, shared | {x: Load(views[x]) for x in by_rows})
        builder.compute(*[(views[x], results[x]) for x in node.outputs])

    statements = _STATEMENTS_IN_MEMBER * len(node.operator.members)
    return Work(RowCost(parallelism.formula_cycles(node.output.size // rows, statements), 0), run)
