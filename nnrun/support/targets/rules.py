"""The vocabulary of the rule tables. A check returns its objection to a layer, or None."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from nnrun.expr.activations import Activation
from nnrun.formats.roles import Role
from nnrun.graph import Operand, correct_dimensions, format_shape
from nnrun.graph.operation import Wanted
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.verdicts import LayerVerdict, Verdict

Check = Callable[[Subject], LayerVerdict | None]
Predicate = Callable[[Subject], object]
Row = tuple[str, *tuple[Check, ...]]  # Some operators' names, and their checks.


@dataclass(frozen=True)
class RuleTable:
    """One component's rules. Its reasons speak of the layer as "it"."""

    source: str
    operators: Mapping[str, tuple[Check, ...]]
    unlisted: Check  # For any other operator.
    always: tuple[Check, ...] = ()
    releases: Mapping[str, Mapping[int, str]] = field(default_factory=dict)  # The first with each operator version.


def by_operator(*rows: Row) -> dict[str, tuple[Check, ...]]:
    """An operator has the checks of every row that names it."""
    checks: dict[str, tuple[Check, ...]] = {}
    for row in rows:
        for name in row[0].split():
            checks[name] = checks.get(name, ()) + row[1:]
    return checks


def always(_: Subject) -> bool:
    return True


def refuse(condition: Predicate, reason: str, remedy: str | None = None) -> Check:
    return lambda layer: LayerVerdict("no", reason, remedy) if condition(layer) else None


def doubt(condition: Predicate, reason: str) -> Check:
    """For a case that the sources, as far as they were read, do not settle."""
    return lambda layer: LayerVerdict("unknown", reason) if condition(layer) else None


def when(condition: Predicate, check: Check) -> Check:
    return lambda layer: check(layer) if condition(layer) else None


def before(api: int, check: Check) -> Check:
    return when(lambda layer: layer.api < api, check)


def since(api: int) -> Check:
    return before(api, refuse(always, "the operator is not available at this API level"))


def versions(newest: int, oldest: int = 1) -> Check:
    def check(layer: Subject) -> LayerVerdict | None:
        if oldest <= layer.version <= newest:
            return None
        limit = f"newest taken is {newest}" if layer.version > newest else f"oldest taken is {oldest}"
        return LayerVerdict("no", f"it is version {layer.version} of the operator, and the {limit}")

    return check


def having(kind: type[Wanted], attribute: Callable[[Wanted], object]) -> Predicate:
    """A condition on the operator that the layer became in nnrun."""
    return lambda layer: (operator := layer.operator(kind)) is not None and attribute(operator)


def _types(names: str, pick: Callable[[Subject], Iterable[Operand]], noun: str, otherwise: Verdict) -> Check:
    first_levels = {name: int(api or 0) for name, _, api in (word.partition("@") for word in names.split())}

    def check(layer: Subject) -> LayerVerdict | None:
        taken = [name for name, api in first_levels.items() if api <= layer.api]
        for x in pick(layer):
            if x and type_name(x) not in taken:
                rule = "only these are taken" if otherwise == "no" else "only these are known to be taken"
                return LayerVerdict(
                    otherwise, f"it has {type_name(x)} {noun}, and {rule}: {', '.join(taken) or 'none'}"
                )
        return None

    return check


def types(names: str, otherwise: Verdict = "no") -> Check:
    """Of the data. `names` is such as "float32 int8@30", where int8 is taken from API level 30."""
    return _types(names, lambda layer: [layer.data], "input", otherwise)


def output_types(names: str, otherwise: Verdict = "no") -> Check:
    return _types(names, lambda layer: [layer.output], "output", otherwise)


def types_of(noun: str, names: str, *roles: Role) -> Check:
    return _types(names, lambda layer: layer.listed(*roles), noun, "no")


def rank(most: int, otherwise: Verdict = "no") -> Check:
    """A limit on every operand, which dimension correction may meet."""

    def check(layer: Subject) -> LayerVerdict | None:
        beyond = [x.shape for x in layer.operands if x.rank > most]
        if not beyond:
            return None
        stubborn = [shape for shape in beyond if len(correct_dimensions(shape, most)) > most]
        shape = (stubborn or beyond)[0]
        reason = (
            f"{format_shape(shape)} has more than the {most} axes that are {'known to be ' * (otherwise != 'no')}taken"
        )
        if stubborn:
            return LayerVerdict(otherwise, reason)
        remedy = f"drop the leading 1s of tensors with more than {most} axes before export"
        return LayerVerdict("corrected" if layer.dim_correction else otherwise, reason, remedy)

    return check


def equal_batches(layer: Subject) -> LayerVerdict | None:
    """For a matrix product that cannot broadcast."""
    left = layer.data.shape
    right = layer.weights.shape
    if left[:-2] == right[:-2]:
        return None
    reason = f"the batch axes of {format_shape(left)} and {format_shape(right)} differ, and are not broadcast"
    fits = layer.dim_correction and correct_dimensions(left, 2)[:-2] == correct_dimensions(right, 2)[:-2]
    return LayerVerdict("corrected" if fits else "no", reason, "give both sides of a product the same batch axes")


def constant(noun: str, *roles: Role, remedy: str | None = None, otherwise: Verdict = "no") -> Check:
    def check(layer: Subject) -> LayerVerdict | None:
        if all(x.data is not None for x in layer.listed(*roles)):
            return None
        rule = "must be constant" if otherwise == "no" else "are known to be taken only as constants"
        return LayerVerdict(otherwise, f"the values of its {noun} are computed at run time, but {rule}", remedy)

    return check


def activations(names: str, otherwise: Verdict = "no") -> Check:
    taken = list(map(Activation, names.split()))

    def check(layer: Subject) -> LayerVerdict | None:
        if layer.activation in taken:
            return None
        rule = "taken" if otherwise == "no" else "known to be taken"
        return LayerVerdict(
            otherwise,
            f"its activation is {layer.activation.value}, and only these are {rule}: {', '.join(names.split())}",
        )

    return check


def differ_in_scale(operands: Iterable[Operand]) -> bool:
    return len({(x.scale, x.zero_point) for x in operands if x.is_quantized}) > 1
