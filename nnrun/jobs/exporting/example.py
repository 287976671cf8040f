"""main.c, which runs a library on one embedded input and checks the outputs against nnrun's own."""

import contextlib
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nnrun.errors import RunError
from nnrun.graph import Array, Node, applies
from nnrun.jobs.exporting import c_text
from nnrun.jobs.exporting.header import parameters_of
from nnrun.jobs.exporting.planning import LibraryPlan
from nnrun.ops.control import Control, nested_operations
from nnrun.ops.elementwise import Fused
from nnrun.ops.normalisation import IntegerSoftmax
from nnrun.ops.quantization import Dequantize, Quantize
from nnrun.ops.views import Rearrange
from nnrun.runtime.model import Model
from nnrun.runtime.settings import Settings
from nnrun.schedule.steps import While, walk

# Shares of an output's largest magnitude.
_FOR_ANOTHER_ORDER_OF_SUMS = 1e-3
_FOR_ANOTHER_ROUNDING = 3e-2  # Where such a sum is then rounded to 8 or 16 bits, it may land on the next step.
_TEMPLATE = """\
/* Runs {name} on one input, and checks the outputs. It returns 0 if they are right.
 *
 *     cc main.c lib{name}.a -lm
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "{name}.h"

static {name}_context context;
{definitions}

int main(void) {{
    long wrong = 0;
    {name}_reset(&context);
    int status = {name}_run({arguments});
    if (status != {NAME}_OK) {{
        printf("{name}: error %d, which {name}.h explains\\n", status);
        return 1;
    }}
{checks}
    if (wrong) {{
        printf("{name}: %ld values are wrong\\n", wrong);
        return 1;
    }}
    printf("{name}: {verdict}\\n");
    return 0;
}}
"""
_WIDENING = """\
static float widened(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent ? ldexpf((float)(fraction + 1024), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return half >> 15 ? -size : size;
}"""


def _signed(text: bytes) -> bytes:
    mark = hashlib.sha256(text).hexdigest()[:16]
    return f"/* nnrun export replaces this file, unless you change it. {mark} */\n".encode() + text


def may_replace(path: Path) -> bool:
    """Whether there is no file, or only an example as it was written."""
    try:
        content = path.read_bytes()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return content == _signed(content.partition(b"\n")[2])


def example_text(name: str, model: Model, plan: LibraryPlan) -> str:
    inputs, expected = _recorded_call(model, plan)
    parameters = {own: x for own, (_, x) in parameters_of(plan).items()}
    given = dict(zip(parameters, inputs, strict=False))
    wanted = dict(zip(list(parameters)[len(inputs) :], expected, strict=False))
    rounds = _rounds_inexact_values(plan)
    definitions = []
    checks: list[str] = []
    for own, x in parameters.items():
        size = f"{name}_{own}_SIZE".upper()
        if own in given:
            definitions.append(_constant(own, given[own]))
        else:
            definitions.append(f"static {c_text.type_of(x.dtype)} {own}[{size if x.size else 1}];")
        if own in wanted and x.size:
            is_half = x.dtype == np.float16
            values = wanted[own].astype(np.float32 if is_half else x.dtype)
            definitions += [
                _constant(f"expected_{own}", values),
                *[_WIDENING] * (is_half and _WIDENING not in definitions),
            ]
            got = f"widened({own}[i])" if is_half else f"{own}[i]"
            is_wrong = _is_wrong(got, f"expected_{own}[i]", c_text.elements_of(values), rounds, x.is_quantized)
            checks += f"for (long i = 0; i < {size}; i++)", f"    wrong += {is_wrong};"
    text = _TEMPLATE.format(
        name=name,
        NAME=name.upper(),
        definitions="\n".join(definitions),
        arguments=", ".join(["&context", *parameters]),
        checks="\n".join(f"    {line}" for line in checks),
        verdict="the outputs are right" if expected else "it ran, but nnrun had no outputs to compare with",
    )
    return _signed(text.encode()).decode()


def _constant(name: str, array: Array) -> str:
    return f"static const {c_text.type_of(array.dtype)} {name}[] = {c_text.initialiser(c_text.elements_of(array))};"


def _recorded_call(model: Model, plan: LibraryPlan) -> tuple[Sequence[Array], Sequence[Array]]:
    """Seeded inputs, or zeros or ones if the model cannot take those. There are no outputs if it takes none of them."""
    if any(isinstance(step, While) for step in walk(plan.schedule.steps)):
        # The reference needs no kernels, but would take minutes to find that a loop is endless.
        model = Model(model.network, Settings("native"), model.signature, raw=True)
    likes = plan.inputs.values()
    seeded = list(model.random_inputs(shapes=tuple(x.shape for x in likes)).values())
    for inputs in seeded, *([np.full(x.shape, value, x.dtype) for x in likes] for value in (0, 1)):
        with contextlib.suppress(RunError):
            return inputs, model.session().call(inputs)
    return seeded, []


def _rounds_inexact_values(plan: LibraryPlan) -> bool:
    """Whether the model rounds to few bits, and also has float arithmetic, whose last bits depend on the CPU."""
    nodes: list[Node] = []
    for node in nested_operations([plan.graph]):
        nodes += node.operator.members if applies(node, Fused) else [node]
    exact = Control, Dequantize, IntegerSoftmax, Quantize, Rearrange
    has_floats = any(
        x.dtype.kind == "f" for node in nodes if not isinstance(node.operator, exact) for x in node.outputs
    )
    operands = {x for node in nodes for x in (*node.inputs, *node.outputs)}
    return has_floats and any(x.is_quantized or (x.dtype == np.float16 and x.data is None) for x in operands)


def _is_wrong(got: str, wanted: str, values: Array, rounds: bool, is_quantized: bool) -> str:
    peak = np.abs(values[np.isfinite(values)].astype(float)).max(initial=0)
    tolerance = peak * (_FOR_ANOTHER_ROUNDING if rounds else _FOR_ANOTHER_ORDER_OF_SUMS)
    if values.dtype.kind == "f":
        is_near = f"fabsf((float)({got} - {wanted})) <= {np.clip(tolerance, 1e-37, 1e38):.1e}f"
        return f"!({got} == {wanted} || {is_near}\n                   || (isnan({got}) && isnan({wanted})))"
    if rounds and is_quantized:
        return f"abs({got} - {wanted}) > {math.ceil(tolerance)}"
    return f"{got} != {wanted}"
