"""The template for any fold: some work-items share each result, and meet in local memory."""

import math

from nnrun.backends.opencl import overlap
from nnrun.backends.opencl.kernels import Fold, Operands
from nnrun.backends.opencl.rounding import ceiling, floor_power
from nnrun.backends.opencl.source.chains import Chain
from nnrun.backends.opencl.source.expressions import multiply_add, type_name
from nnrun.backends.opencl.source.groups import Group
from nnrun.backends.opencl.source.text import INT, both
from nnrun.backends.opencl.source.writer import Index, KernelWriter
from nnrun.expr.formula import call_of
from nnrun.graph.symbols import alike, is_symbolic
from nnrun.schedule.steps import Call

LEAST_TERMS = 4  # For each work-item.
COALESCED = 32  # Neighbouring work-items whose loads a GPU joins.
MOST_SUMMED_IN_TURN = 32
TERMS_AT_ONCE = 4
MOST_TERMS_AT_ONCE = 16


class Terms:
    """Reads a fold's operands, in the type of its result."""

    def __init__(self, writer: KernelWriter, step: Call) -> None:
        assert isinstance(step.kernel, Fold)
        self._writer = writer
        self.kernel = step.kernel
        self.x, self.out, self.weights, _ = Operands.of(step)
        self.dtype = self.kernel.start.dtype
        self.start = writer.literal(self.kernel.start.value)
        self.count = math.prod(self.x.shape[self.out.ndim :])

    def input(self, index: Index, exists: str = "") -> str:
        writer = self._writer
        inside = [
            f"(uint)({writer.position(self.x.shape, margin.strides, margin.start, index.digits)})"
            f" < (uint){writer.size(margin.extent)}"
            for margin in self.kernel.margins
        ]
        return self._guarded(writer.load(self.x, index), both(exists, *inside))

    def weight(self, index: Index, exists: str = "") -> str:
        assert self.weights
        return self._guarded(self._writer.load(self.weights, index), exists)

    def _guarded(self, value: str, condition: str) -> str:
        value = f"({type_name(self.dtype)}){value}"
        return f"({condition} ? {value} : {self.start})" if condition else value

    def combine(self, total: str, term: str) -> None:
        operands = total, self._writer.let(self.dtype, term)
        (result,) = self._writer.formula(call_of(self.kernel.function, self.dtype, self.dtype), operands.__getitem__)
        self._writer.line(f"{total} = {result};")

    def new_total(self) -> str:
        total = self._writer.name("total")
        self._writer.line(f"{type_name(self.dtype)} {total} = {self.start};")
        return total

    @property
    def lie_together(self) -> bool:
        """Whether a result's terms are neighbours in memory, and results are not."""
        view = self.weights or self.x
        rank = self.out.ndim
        results, terms = (
            overlap.axes_of(view.shape[part], view.strides[part]) for part in (slice(rank), slice(rank, None))
        )
        return bool(terms) and alike(terms[-1][1], 1) and not (results and alike(results[-1][1], 1))


def lanes_for(writer: KernelWriter, terms: Terms, spare_items: int) -> int:
    """How many work-items share a result, if there are `spare_items` for each."""
    count = writer.typical(terms.count)
    wanted = max(spare_items, COALESCED if terms.lie_together and count >= COALESCED else 1)
    return floor_power(min(wanted, count // LEAST_TERMS, writer.items))


def write_fold(writer: KernelWriter, group: Group, chain: Chain, lanes: int) -> None:
    assert chain.fold
    terms = Terms(writer, chain.fold)
    if lanes == 1:
        with group.each(chain.size) as index:
            total = terms.new_total()
            _accumulate(writer, terms, total, index, "0", 1)
            chain.write(index, total)
        return
    width = group.width(chain.size)
    own = width * group.lines
    results = writer.items // lanes  # In each round.
    pitch = results + 1  # So that a result's partial totals lie in different banks.
    partial = writer.workspace(terms.dtype, lanes * pitch)
    slot = writer.let(INT, f"item / {lanes}" if terms.lie_together else f"item % {results}", "slot")
    lane = writer.let(INT, f"item % {lanes}" if terms.lie_together else f"item / {results}", "lane")

    def gathered(first: str, slot: str, step: int, count: int) -> str:
        total = terms.new_total()
        with writer.loop("part", count, unroll=count) as part:
            terms.combine(total, f"{partial}[({first} + {part} * {step}) * {pitch} + {slot}]")
        return total

    with writer.loop("first", own, step=results, unroll=1) as first:
        total = terms.new_total()
        with writer.when(writer.below(f"{first} + {slot}", own, results)):
            _accumulate(writer, terms, total, group.index(f"({first} + {slot})", width), lane, lanes)
        writer.line(f"{partial}[{lane} * {pitch} + {slot}] = {total};")
        writer.barrier()
        left = lanes if lanes <= MOST_SUMMED_IN_TURN else MOST_SUMMED_IN_TURN // 2
        if left < lanes:
            with writer.when(f"{lane} < {left}"):
                writer.line(f"{partial}[{lane} * {pitch} + {slot}] = {gathered(lane, slot, left, lanes // left)};")
            writer.barrier()
        with writer.when(both(f"item < {results}", writer.below(f"{first} + item", own, results))):
            chain.write(group.index(f"({first} + item)", width), gathered("0", "item", 1, left))
        writer.barrier()


def _accumulate(writer: KernelWriter, terms: Terms, total: str, index: Index, lane: str, lanes: int) -> None:
    """Several terms' loads start together, or each would wait out its own."""
    each = ceiling(terms.count, lanes)
    count = TERMS_AT_ONCE if is_symbolic(each) else ceiling(each, ceiling(each, MOST_TERMS_AT_ONCE))
    with writer.loop("first", terms.count, step=count * lanes, unroll=1) as first:
        x, weights = (writer.array(terms.dtype, "fetched", count) for _ in range(2))
        with writer.loop("turn", count) as turn:
            term = writer.let(INT, f"{first} + {turn} * {lanes} + {lane}", "term")
            exists = writer.below(term, terms.count, count * lanes)
            writer.line(f"{x}[{turn}] = {terms.input(index.then(term, terms.count), exists)};")
            if terms.weights:
                writer.line(f"{weights}[{turn}] = {terms.weight(index.then(term, terms.count), exists)};")
        with writer.loop("turn", count) as turn:
            if terms.weights:
                writer.line(f"{total} = {multiply_add(terms.dtype, f'{x}[{turn}]', f'{weights}[{turn}]', total)};")
            else:
                terms.combine(total, f"{x}[{turn}]")
