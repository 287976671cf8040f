"""Mends each layer that the target's rules refuse, until they refuse none."""

from nnrun.errors import UnsupportedError
from nnrun.formats.tflite.document import Operation
from nnrun.graph import Format, Refusal
from nnrun.support.mending import defects, expressing, recurrent, shapes, spectra, types
from nnrun.support.mending.draft import Draft
from nnrun.support.mending.editor import Change, Editor, Outputs
from nnrun.support.mending.facts import Facts
from nnrun.support.targets import catalogue
from nnrun.support.targets.engine import judge
from nnrun.support.targets.tables.common import adds_axes, shape_varies
from nnrun.support.verdicts import LayerVerdict

_MOST_ROUNDS = 8  # A mend's result may need another.
# The first that applies is taken. None changes a value by more than rounding does.
_FOR_ANY_SHAPE: dict[Change, str] = {
    defects.scales_on_their_axis: "its bias's scales are now on axis 0",
    defects.known_version: "now of a version that the runtime takes",
    defects.with_bias: "now with a bias of zeros",
    defects.int32_positions: "its indices or sizes are now int32",
    defects.activation_apart: "its activation is now a layer of its own",
    defects.axis_by_axis: "now one axis at a time",
    defects.distinct_results: "a result that a branch repeats is now copied",
    types.float_weights: "its weights are now float32",
}
_FOR_FIXED_SHAPES: dict[Change, str] = {
    defects.true_multiplier: "now with its true depth multiplier",
    recurrent.zero_state: "no longer needed",
    recurrent.by_equations: "now its equations, with its state in resource variables",
    expressing.by_other_operators: "",
    types.moved_in_another_type: "its elements now move in a type that the runtime has",
}
_LAST_RESORTS: dict[Change, str] = {
    types.in_floats: "now computed in float32",
    types.conversion_by_floats: "",
    expressing.by_formula: "",
}


def mend_refusals(editor: Editor, target: str) -> None:
    is_micro = target == "tflm"
    mends = _FOR_ANY_SHAPE | (_FOR_FIXED_SHAPES if is_micro else {}) | _LAST_RESORTS
    mends |= {expressing.by_gathering: ""} if is_micro else {spectra.by_matrix: "now a product with a matrix"}
    for _ in range(_MOST_ROUNDS):
        objections = objections_of(editor.facts, target)
        if not objections:
            return
        if not any(_mend_those(editor, set(objections), *pair) for pair in mends.items()):
            break
        shapes.fold(editor)
    operation, found = next(iter(objections.items()))
    remedy = f"; {found.remedy}" if found.remedy else ""
    became = "" if f"({operation.name})" in operation.origin else f"it needs {operation.name}, but "
    raise UnsupportedError(f"Cannot mend {operation.origin}: {became}{found.reason}{remedy}.")


def _mend_those(editor: Editor, refused: set[Operation], change: Change, how: str) -> bool:
    def attempt(draft: Draft, operation: Operation) -> Outputs:
        if operation not in refused or any(x.data is None for x in draft.facts.encoded(operation)):
            return None
        try:
            return change(draft, operation)
        except Refusal:
            return None

    return editor.rewrite(attempt, how)


def objections_of(facts: Facts, target: str) -> dict[Operation, LayerVerdict]:
    """The refusals, and the doubts that TFLite Micro would settle by giving wrong values."""
    device = catalogue.find(target, Format.TFLITE)
    objections = {}
    for operation, layer in facts.subjects.items():
        found = judge(device, layer)
        is_unstated = any(x.shape is None and facts.shapes(x) is None for x in operation.outputs)
        if found.verdict == "no" or (target == "tflm" and adds_axes(layer)):
            objections[operation] = found
        elif target == "tflm" and (shape_varies(layer) or is_unstated):
            objections[operation] = LayerVerdict(
                "no", "its sizes are not the same on each run, and the runtime never resizes a tensor"
            )
    return objections
