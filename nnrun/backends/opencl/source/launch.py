"""A launch as one kernel, whose work-groups are divided among its tasks."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nnrun.backends.opencl.kernels import ByBuffer, Matrices, Product, by_buffer, calls
from nnrun.backends.opencl.rounding import ceiling, floor_power
from nnrun.backends.opencl.source import folds, tiles
from nnrun.backends.opencl.source.chains import Chain
from nnrun.backends.opencl.source.groups import MOST_AT_ONCE, Group
from nnrun.backends.opencl.source.rows import RowsTask
from nnrun.backends.opencl.source.sums import workspace_length
from nnrun.backends.opencl.source.text import INT, Parameter
from nnrun.backends.opencl.source.writer import Facts, KernelWriter
from nnrun.schedule.steps import Parallel, Rows, Steps

GROUPS_IN_UNIT = 4  # That hide one another's waits.
MOST_LOCAL_BYTES = 48 << 10
_DRIVER_BYTES = 256  # Of local memory, which some drivers take for themselves.


class Source(NamedTuple):
    text: str
    parameters: list[Parameter]
    groups: int
    least_local_bytes: int  # Rows are kept there too, but only as far as there is room.


class _Task(Protocol):
    groups: int

    def write(self, group: str, /) -> None: ...


class _ChainTask:
    """Each element is a row of its own."""

    def __init__(self, writer: KernelWriter, chain: Chain) -> None:
        self._writer = writer
        self._chain = chain
        size = writer.typical(chain.size)
        capacity = GROUPS_IN_UNIT * writer.limits.compute_units * writer.items
        if chain.fold:
            terms = folds.Terms(writer, chain.fold)
            # Unless a result's own terms lie together, a work-group needs several results to read whole lines.
            most = writer.items if terms.lie_together or size == 1 else folds.COALESCED
            self._lanes = folds.lanes_for(writer, terms, min(capacity // size, most))
            self._lines = writer.items // self._lanes
        else:
            self._lines = writer.items * min(floor_power(size // capacity), MOST_AT_ONCE)
        self.groups = ceiling(chain.size, self._lines)

    def write(self, number: str) -> None:
        group = Group(self._writer, number, self._chain.size, self._lines)
        if self._chain.fold:
            folds.write_fold(self._writer, group, self._chain, self._lanes)
        else:
            with group.each(self._chain.size) as index, self._writer.when(index.is_real):
                self._chain.write(index)


def _task(writer: KernelWriter, steps: Steps, others: Sequence[ByBuffer], local_bytes: int) -> _Task:
    if isinstance(steps[0], Rows):
        return RowsTask(writer, steps[0], {number for other in others for number in other}, local_bytes)
    chain = Chain(writer, steps)
    if chain.fold and calls(chain.fold, Product) and tiles.suits_tiles(writer, Matrices.of(chain.fold)):
        return tiles.TiledProduct(writer, chain)
    return _ChainTask(writer, chain)


def render(launch: Parallel, facts: Facts) -> Source:
    accesses = list(map(by_buffer, launch.tasks))
    written = [access.view for task in accesses for own in task.values() for access in own if access.writes]
    writer = KernelWriter(facts, {view.buffer.number for view in written})
    widest = max([4, *(view.itemsize for view in written)])
    workspace = workspace_length(writer.items) * widest
    spare = min(facts.limits.local_bytes, MOST_LOCAL_BYTES) - workspace - _DRIVER_BYTES
    tasks_of_rows = sum(isinstance(steps[0], Rows) for steps in launch.tasks)
    share = max(spare, 0) // max(tasks_of_rows, 1)
    groups = 0
    for number, steps in enumerate(launch.tasks):
        task = _task(writer, steps, accesses[:number] + accesses[number + 1 :], share)
        head = ["else"] if number else []
        if number < len(launch.tasks) - 1:
            head.append(f"if (get_group_id(0) < {writer.size(groups + task.groups)})")
        with writer.block(" ".join(head)):
            task.write(writer.let(INT, f"get_group_id(0) - {writer.size(groups)}", "group"))
            writer.drop_last_barrier()
        groups += task.groups
    return Source(*writer.finish(), groups, writer.workspace_bytes + _DRIVER_BYTES)
