"""TensorFlow's matrix products."""

import re

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.formats.tflite.families.twins.parts import Rows, configured, in_float32
from nnrun.graph import Operand, constant, require
from nnrun.ops.flex_views import REST, GroupAxes, UngroupAxes
from nnrun.ops.matrix import BatchMatmul
from nnrun.ops.reductions import Reduce, Reduction

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"


def _product(left: str, right: str) -> Translation:
    """With the names of the attributes that transpose each side."""
    return configured(lambda attributes: BatchMatmul(attributes.flag(left), attributes.flag(right)))


def _terms(equation: str) -> list[str]:
    """The letters of each operand, and then of the output."""
    require(re.fullmatch(f"{_TERM}(,{_TERM})?->{_TERM}", equation), "its equation is not one of one or two operands")
    *operands, output = terms = re.split(",|->", equation.replace("...", REST))
    require(all(len(set(term)) == len(term) for term in terms), "its equation takes a diagonal, which nnrun does not")
    require(set(output) <= set(REST).union(*operands), "its equation's output has an axis that no operand has")
    return terms


def _summed(source: TfliteEmitter, x: Operand, letters: str, needed: str) -> tuple[Operand, str]:
    """Without the axes that nothing else names. Those after an ellipsis count from the end."""
    kept = "".join(letter for letter in letters if letter in needed + REST)
    axes = [axis - len(letters) * (REST in letters[:axis]) for axis, letter in enumerate(letters) if letter not in kept]
    if axes:
        x = source.derive(Reduce(Reduction.SUM, keep_dims=False), x, constant(axes))
    return x, kept


def _einsum(source: TfliteEmitter) -> None:
    *terms, output = _terms(Attributes.of(source).text("equation").replace(" ", ""))
    operands = source.inputs(len(terms))
    if len(terms) == 1:
        x, letters = _summed(source, operands[0], terms[0], output)
        source.emit(GroupAxes(letters, tuple(output)), [x])
        return
    a, left = _summed(source, operands[0], terms[0], terms[1] + output)
    b, right = _summed(source, operands[1], terms[1], terms[0] + output)
    named = output.replace(REST, "")
    shared = "".join(letter for letter in named if letter in left and letter in right)
    rows = "".join(letter for letter in named if letter not in right)
    columns = "".join(letter for letter in named if letter not in left)
    depth = "".join(letter for letter in left if letter not in named + REST)
    batch = (shared,) if shared else ()
    product = source.derive(
        BatchMatmul(),
        source.derive(GroupAxes(left, (REST, *batch, rows, depth)), a),
        source.derive(GroupAxes(right, (REST, *batch, depth, columns)), b),
    )
    ungroup = UngroupAxes((left, right), (*batch, rows, columns), output)
    source.emit(ungroup, [product, source.shape_of(a), source.shape_of(b)])


ROWS: Rows = {
    "BatchMatMul BatchMatMulV2 BatchMatMulV3": _product("adj_x", "adj_y"),
    "Einsum": in_float32(_einsum),
    "MatMul": _product("transpose_a", "transpose_b"),
}
