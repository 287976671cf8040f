"""Schedules and their steps. They can be compared, printed and pickled."""

import textwrap
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from nnrun.expr.formula import Formula, Scalar
from nnrun.graph import Location, Shape
from nnrun.ops.conditions import Condition
from nnrun.records import frozen
from nnrun.schedule.buffers import Buffer, HostValue
from nnrun.schedule.view import View

Place = View | HostValue


@frozen(slots=True)
class Static:
    """An integer argument that a kernel may change, and finds again when its step next runs. It starts at 0."""

    def __str__(self) -> str:
        return "static"


Argument = Place | Scalar | Static | None


@frozen(slots=True)
class Call:
    """A kernel of the backend's own. No view that it writes shares an element with another argument."""

    kernel: Hashable
    arguments: tuple[tuple[str, Argument], ...]

    def with_views(self, change: Callable[[View], View]) -> "Call":
        return Call(self.kernel, tuple([(name, change(x) if isinstance(x, View) else x) for name, x in self.arguments]))

    def __str__(self) -> str:
        return f"call {self.kernel}: " + ", ".join(f"{name}={value}" for name, value in self.arguments if value)


@frozen(slots=True)
class Map:
    """A formula at every index of views of one shape. A target is read, if at all, as that same argument."""

    formula: Formula
    arguments: tuple[View | Scalar, ...]
    targets: tuple[int, ...]  # The argument that takes each result.

    @property
    def shape(self) -> Shape:
        target = self.arguments[self.targets[0]]
        assert isinstance(target, View)
        return target.shape

    def with_views(self, change: Callable[[View], View]) -> "Map":
        return Map(self.formula, tuple([change(x) if isinstance(x, View) else x for x in self.arguments]), self.targets)

    def __str__(self) -> str:
        names = list(map(str, self.arguments))
        statements, results = self.formula.spelt(names)
        stores = [f"{names[target]} <- {result}" for target, result in zip(self.targets, results, strict=True)]
        return _nested("map", [*statements, *stores]) if statements else f"map {'; '.join(stores)}"


@frozen(slots=True)
class Check:
    """Ends the run with the condition's own words, unless the values meet it."""

    location: Location
    condition: Condition
    values: View  # Of one axis.
    shape: Shape  # That positions in the message refer to.

    def __str__(self) -> str:
        side = "within" if self.condition.inside else "outside"
        return f"check {self.values} {side} {self.condition.low} to {self.condition.high}"


@frozen(slots=True)
class Repeat:
    """A counted loop. Views in its body move by their stride for `loop`. Only a symbolic count can be 0."""

    loop: int
    count: int
    body: "Steps"
    interruptible: bool = False  # Whether it is a loop of the model's, which may run for long.

    def __str__(self) -> str:
        return _nested(f"repeat i{self.loop} < {self.count}", self.body)


@frozen(slots=True)
class While:
    location: Location
    condition: "Steps"
    flag: View  # One bool, which the condition's steps leave.
    body: "Steps"
    limit: int  # More iterations end the run.

    def __str__(self) -> str:
        return f"{_nested('while', [*self.condition, self.flag])}\n{_nested('do', self.body)}"


@frozen(slots=True)
class Branch:
    flag: View
    if_true: "Steps"
    if_false: "Steps"

    def __str__(self) -> str:
        return f"{_nested(f'if {self.flag}', self.if_true)}\n{_nested('else', self.if_false)}"


@frozen(slots=True)
class Parallel:
    """Tasks that may run at once. None of their steps needs Python."""

    tasks: tuple["Steps", ...]
    on_threads: bool = False  # Whether each task has a thread of its own, which finishes one step before the next.

    def __str__(self) -> str:
        return _nested("parallel", [_nested("task", task) for task in self.tasks])


@frozen(slots=True)
class Rows:
    """Steps whose elements divide, in order, into `count` rows. No row reads or writes what another writes."""

    count: int
    body: "Steps"

    def __str__(self) -> str:
        return _nested(f"rows {self.count}", self.body)


@frozen(slots=True)
class HostCall:
    """A schedule of the backend's fallback."""

    schedule: "Schedule"
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]

    def __str__(self) -> str:
        return _nested(f"host call {_listed(self.inputs)} -> {_listed(self.outputs)}", [self.schedule])


@frozen(slots=True)
class Tick:
    """For a profile: puts the time since the last tick down to a layer, or to none."""

    location: Location | None

    def __str__(self) -> str:
        return f"tick {self.location}"


Step = Call | Map | Check | Repeat | While | Branch | Parallel | Rows | HostCall | Tick
Steps = tuple[Step, ...]


@frozen(slots=True)
class Schedule:
    buffers: tuple[Buffer, ...]  # By number.
    inputs: tuple[Place, ...]  # Views among these and the outputs are dense.
    outputs: tuple[Place, ...]
    steps: Steps

    def __str__(self) -> str:
        buffers = [f"b{buffer.number}: {buffer}" for buffer in self.buffers]
        ends = f"inputs {_listed(self.inputs)}", f"outputs {_listed(self.outputs)}"
        return "\n".join(map(str, [*buffers, *ends, *self.steps]))


def _listed(places: Iterable[Place]) -> str:
    return f"({', '.join(map(str, places))})"


def _nested(heading: str, lines: Iterable[object]) -> str:
    return "\n".join([f"{heading}:", *(textwrap.indent(str(line), "    ") for line in lines)])


def blocks_of(step: Step) -> tuple[Steps, ...]:
    """The runs of steps directly inside a step."""
    if isinstance(step, Repeat | Rows):
        return (step.body,)
    if isinstance(step, While):
        return step.condition, step.body
    if isinstance(step, Branch):
        return step.if_true, step.if_false
    return step.tasks if isinstance(step, Parallel) else ()


def views_of(step: Step) -> list[View]:
    """Those that a step itself reads or writes."""
    if isinstance(step, Map):
        return [x for x in step.arguments if isinstance(x, View)]
    if isinstance(step, Call):
        return [x for _, x in step.arguments if isinstance(x, View)]
    if isinstance(step, HostCall):
        return [x for x in (*step.inputs, *step.outputs) if isinstance(x, View)]
    if isinstance(step, While | Branch):
        return [step.flag]
    return [step.values] if isinstance(step, Check) else []


def walk(steps: Steps) -> Iterator[Step]:
    """Every step, before those inside it."""
    for step in steps:
        yield step
        for block in blocks_of(step):
            yield from walk(block)


def with_blocks(step: Step, change: Callable[[Steps], Steps]) -> Step:
    """The step with each of its `blocks_of` changed."""
    if isinstance(step, Repeat | Rows):
        return replace(step, body=change(step.body))
    if isinstance(step, While):
        return replace(step, condition=change(step.condition), body=change(step.body))
    if isinstance(step, Branch):
        return replace(step, if_true=change(step.if_true), if_false=change(step.if_false))
    return replace(step, tasks=tuple(map(change, step.tasks))) if isinstance(step, Parallel) else step
