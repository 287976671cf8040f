"""main.c, which runs a library on one embedded input and checks the outputs against the NumPy reference's."""

import hashlib
from collections.abc import Iterator, Sequence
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

#include "{name}.h"

static {name}_context context;
{arrays}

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
    parameters = parameters_of(plan)
    arrays = []
    checks: list[str] = []
    values = dict(zip(parameters, map(c_text.elements_of, [*inputs, *expected]), strict=False))
    rounds = _rounds_inexact_values(plan)
    for position, (own, (_, x)) in enumerate(parameters.items()):
        size = f"{name}_{own}_SIZE".upper()
        declared = f"{c_text.type_of(x.dtype)} %s[{size if x.size else 1}]"
        if position < len(inputs):
            arrays.append(f"static const {declared % own} = {c_text.initialiser(values[own])};")
            continue
        arrays.append(f"static {declared % own};")
        if expected and x.size:
            arrays.append(f"static const {declared % f'expected_{own}'} = {c_text.initialiser(values[own])};")
            is_stepped = x.is_quantized or x.dtype == np.float16
            checks += _check(own, size, values[own], rounds, is_stepped)
    text = _TEMPLATE.format(
        name=name,
        NAME=name.upper(),
        arrays="\n".join(arrays),
        arguments=", ".join(["&context", *parameters]),
        checks="\n".join(f"    {line}" for line in checks),
        verdict="the outputs are right" if expected else "it ran, but nnrun had no outputs to compare with",
    )
    return _signed(text.encode()).decode()


def _recorded_call(model: Model, plan: LibraryPlan) -> tuple[Sequence[Array], Sequence[Array]]:
    """Seeded inputs, or zeros or ones if the model cannot take those. There are no outputs if it takes none of them."""
    likes = plan.inputs.values()
    seeded = list(model.random_inputs(shapes=tuple(x.shape for x in likes)).values())
    for inputs in seeded, *([np.full(x.shape, value, x.dtype) for x in likes] for value in (0, 1)):
        try:
            return inputs, model.session().call(inputs)
        except RunError:
            continue
    return seeded, []


def _rounds_inexact_values(plan: LibraryPlan) -> bool:
    """Whether the model has both quantisation and float arithmetic, whose last bits depend on the CPU."""
    nodes: list[Node] = []
    for node in nested_operations([plan.graph]):
        nodes += node.operator.members if applies(node, Fused) else [node]
    exact = Control, Dequantize, IntegerSoftmax, Quantize, Rearrange
    has_floats = any(
        node.output.dtype.kind == "f" for node in nodes if node.outputs and not isinstance(node.operator, exact)
    )
    return has_floats and any(
        x.is_quantized or x.dtype == np.float16
        for node in nodes
        for x in (*node.inputs, *node.outputs)
        if x.data is None or not applies(node, Dequantize)
    )


def _check(own: str, size: str, expected: Array, rounds: bool, is_stepped: bool) -> Iterator[str]:
    got, wanted = f"{own}[i]", f"expected_{own}[i]"
    peak = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    if expected.dtype.kind == "f":
        tolerance = max(peak, 1e-3) * (_FOR_ANOTHER_ROUNDING if rounds else _FOR_ANOTHER_ORDER_OF_SUMS)
        is_near = f"fabsf((float)({got} - {wanted})) <= {min(tolerance, 1e38):.1e}f"
        is_wrong = f"!({got} == {wanted} || {is_near} || (isnan({got}) && isnan({wanted})))"
    elif rounds and is_stepped:
        steps = max(round(peak * _FOR_ANOTHER_ROUNDING), 1)
        is_wrong = f"{got} > {wanted} + {steps} || {got} < {wanted} - {steps}"
    else:
        is_wrong = f"{got} != {wanted}"
    yield f"for (long i = 0; i < {size}; i++)"
    yield f"    wrong += {is_wrong};"
