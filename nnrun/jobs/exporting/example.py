"""main.c, which runs a library on one embedded input and checks the outputs against nnrun's own."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnrun.graph import Array
from nnrun.jobs.exporting import c_text, header
from nnrun.jobs.trying import are_finite, first_finite, for_few_calls, likely_inputs
from nnrun.passes.drift import Drift, drifts_of, tolerance
from nnrun.runtime.libraries import LibraryPlan
from nnrun.runtime.model import Model

MOST_EMBEDDED = 2**18 - 5  # Numbers of one array. It is a prime, so a longer input repeats out of step with its rows.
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
{filling}    {name}_reset(&context);
    int status = {name}_run({arguments});
    if (status != {NAME}_OK) {{
        printf("{name}: error %d, which {name}.h explains\\n", status);
        return 1;
    }}
{checks}    if (wrong) {{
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


class Call(NamedTuple):
    inputs: Sequence[Array]
    outputs: Sequence[Array] | None  # None if the model takes none of the inputs that were tried.

    @property
    def is_finite(self) -> bool:
        return are_finite(self.outputs or ())


def recorded_call(model: Model, plan: LibraryPlan) -> Call:
    shapes = tuple(x.shape for x in plan.inputs.values())
    seeded = [np.resize(x.flat[:MOST_EMBEDDED], x.shape) for x in model.random_inputs(shapes=shapes).values()]
    model = for_few_calls(model, shapes)
    call = first_finite(lambda inputs: Call(inputs, model.session().call(inputs)), likely_inputs(seeded))
    return call or Call(seeded, None)


class _Part(NamedTuple):
    definition: str
    statements: tuple[str, ...] = ()


def example_text(name: str, plan: LibraryPlan, call: Call) -> str:
    inputs = header.parameters("input", call.inputs)
    outputs = header.parameters("output", plan.outputs.values())
    before = [part for parameter, array in inputs.items() for part in _input(name, parameter, array)]
    after = [_Part(_variable(name, parameter, x.dtype, x.size)) for parameter, x in outputs.items()]
    if call.outputs is not None:
        if any(x.dtype == np.float16 and x.size for x in call.outputs):
            after.append(_Part(_WIDENING))
        for (parameter, x), array, drift in zip(outputs.items(), call.outputs, drifts_of(plan.graph), strict=False):
            is_real = x.is_quantized or x.dtype.kind in "fc"
            if x.size:
                after.append(_check(name, parameter, array, drift if is_real else Drift.NONE))
    text = _TEMPLATE.format(
        name=name,
        NAME=name.upper(),
        definitions="\n".join(part.definition for part in before + after),
        filling=_indented(before),
        arguments=", ".join(["&context", *inputs, *outputs]),
        checks=_indented(after),
        verdict="it ran, but there are no outputs to compare with" if call.outputs is None else "the outputs are right",
    )
    return _signed(text.encode()).decode()


def _indented(parts: Sequence[_Part]) -> str:
    return "".join(f"    {line}\n" for part in parts for line in part.statements)


def _size(name: str, parameter: str) -> str:
    return f"{header.macro_prefix(name, parameter)}_SIZE"


def _variable(name: str, parameter: str, dtype: np.dtype, size: int) -> str:
    return f"static {c_text.type_of(dtype)} {parameter}[{_size(name, parameter) if size else 1}];"


def _constant(identifier: str, array: Array) -> str:
    numbers = c_text.initialiser(c_text.elements_of(array))
    return f"static const {c_text.type_of(array.dtype)} {identifier}[] = {numbers};"


def _input(name: str, parameter: str, array: Array) -> Iterator[_Part]:
    if array.size <= MOST_EMBEDDED:
        yield _Part(_constant(parameter, array))
        return
    period = array.flat[:MOST_EMBEDDED]
    loop = f"for (long i = 0; i < {_size(name, parameter)}; i++)"
    copy = f"    {parameter}[i] = period_of_{parameter}[i % {c_text.elements_of(period).size}];"
    yield _Part(_constant(f"period_of_{parameter}", period))
    yield _Part(_variable(name, parameter, array.dtype, array.size), (loop, copy))


def _check(name: str, parameter: str, array: Array, drift: Drift) -> _Part:
    """Of a long output, it takes evenly spaced numbers."""
    is_half = array.dtype == np.float16
    numbers = c_text.elements_of(array.astype(np.float32) if is_half else array)
    stride = -(-numbers.size // MOST_EMBEDDED)
    got = f"widened({parameter}[i])" if is_half else f"{parameter}[i]"
    wanted = f"expected_{parameter}[i]" if stride == 1 else f"expected_{parameter}[i / {stride}]"
    allowed = tolerance(numbers, drift)
    if numbers.dtype.kind == "f":
        is_near = f"fabsf((float)({got} - {wanted})) <= {min(allowed, 1e38):.1e}f"
        is_wrong = f"!({got} == {wanted} || {is_near}\n                   || (isnan({got}) && isnan({wanted})))"
    else:
        is_wrong = f"abs({got} - {wanted}) > {allowed}" if drift else f"{got} != {wanted}"
    loop = f"for (long i = 0; i < {_size(name, parameter)}; i += {stride})"
    return _Part(_constant(f"expected_{parameter}", numbers[::stride]), (loop, f"    wrong += {is_wrong};"))
