"""A library's header, which is also its manual. Names from the model stand only in comments."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

import numpy as np

from nnrun.backends.cpu.export.library import Library
from nnrun.backends.cpu.export.steps import Status
from nnrun.backends.cpu.target import Target
from nnrun.graph import Operand, format_shape
from nnrun.jobs.exporting import c_text
from nnrun.jobs.exporting.c_text import in_comment
from nnrun.runtime.libraries import LibraryPlan
from nnrun.schedule.steps import Check, While, walk

Item = TypeVar("Item")
_MEANINGS = {
    Status.OK: "The outputs are written.",
    Status.ERROR_CONTEXT: "The context is null or misaligned, or has not been reset. Nothing has changed.",
    Status.ERROR_OVERLAP: "An output or the context shares memory with another argument. Nothing has changed.",
    Status.ERROR_BAD_VALUE: "A layer met a value that it cannot take, such as an index out of range.",
    Status.ERROR_ENDLESS_LOOP: "A loop passed its limit of iterations.",
}
_FORMS = {
    "bool": "Each is 0 or 1.",
    "float16": "Each is the bits of an IEEE half.",
    "complex64": "Each is two floats, the real part first.",
}
_TEMPLATE = """\
/* {name}: a model for {cpu}, exported by nnrun. Link with lib{name}.a and -lm.
 *
 *     static {name}_context context;
 *     {name}_reset(&context);
 *     if ({name}_run({arguments}) != {NAME}_OK) ...
 *
 * It uses no heap, no threads and no writable globals. Any number of contexts may run at once, each on one thread.
 * It takes {flash:,} bytes of read-only memory, of which {weights:,} are in the section .rodata.{name}_weights.
 */
#ifndef {NAME}_NNRUN_H
#define {NAME}_NNRUN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Working memory and state, which the caller provides. A copy of a context carries its state. One that is aligned
 * to only 8 bytes, as malloc may give, works too. */
#define {NAME}_CONTEXT_BYTES {context}
#define {NAME}_CONTEXT_ALIGNMENT {alignment}
typedef struct {{
    unsigned char bytes[{NAME}_CONTEXT_BYTES] __attribute__((aligned({NAME}_CONTEXT_ALIGNMENT)));
}} {name}_context;

/* The most that a run takes, besides what it calls in the C library and the compiler's runtime. */
#define {NAME}_STACK_BYTES {stack}

/* Arrays are dense, with the last axis innermost. SIZE counts the items of the C array. */

{tensors}
/* What {name}_run returns. After one of the last two, the outputs and the state are unfinished: reset the context. */
{statuses}

/* Call it before the first run, and to clear the state. */
void {name}_reset(void *context);

/* State carries from one run to the next. */
int {name}_run({parameters});

#ifdef __cplusplus
}}
#endif

#endif
"""


def parameters(role: Literal["input", "output"], items: Iterable[Item]) -> dict[str, Item]:
    """Each by the name that its parameter has in C."""
    return {f"{role}{number}": item for number, item in enumerate(items)}


def macro_prefix(name: str, parameter: str) -> str:
    return f"{name}_{parameter}".upper()


def header_text(name: str, target: Target, plan: LibraryPlan, library: Library) -> str:
    inputs = parameters("input", plan.inputs.items())
    outputs = parameters("output", plan.outputs.items())
    declared = []
    tensors: list[str] = []
    for parameter, (tensor_name, tensor) in (inputs | outputs).items():
        qualifier = "const " if parameter in inputs else ""
        declared.append(f"{qualifier}{c_text.type_of(tensor.dtype)} *{parameter}")
        tensors += _described(macro_prefix(name, parameter), parameter, tensor_name, tensor)
    return _TEMPLATE.format(
        name=name,
        NAME=name.upper(),
        cpu=target.cpu,
        arguments=", ".join(["&context", *inputs, *outputs]),
        flash=library.footprint.flash,
        alignment=library.alignment,
        tensors="\n".join(tensors),
        statuses="\n".join(_statuses(name.upper(), plan)),
        parameters=(", " if len(declared) < 4 else ",\n    ").join(["void *context", *declared]),
        **library.footprint._asdict(),
    )


def _described(prefix: str, parameter: str, name: str, x: Operand) -> Iterator[str]:
    remarks = [f'{parameter} is "{in_comment(name)}": {x.dtype.name}{format_shape(x.shape)}.', _FORMS.get(x.dtype.name)]
    quantization = x.quantization
    if quantization:
        along = f", with one of each for every index of axis {quantization.axis}" * quantization.per_channel
        remarks.append(f"real = SCALE * (stored - ZERO_POINT){along}.")
    yield f"/* {' '.join(filter(None, remarks))} */"
    yield f"#define {prefix}_SIZE {x.size * c_text.elements_of(np.zeros(1, x.dtype)).size}"
    yield f"#define {prefix}_RANK {x.rank}"
    if x.rank:
        yield f"#define {prefix}_SHAPE {{{', '.join(map(str, x.shape))}}}"
    if quantization:
        tables = {"SCALE": np.array(quantization.scales, np.float32), "ZERO_POINT": np.array(quantization.zero_points)}
        for what, numbers in tables.items():
            listed = ", ".join(map(c_text.literal, numbers))
            yield f"#define {prefix}_{what} " + (f"{{{listed}}}" if quantization.per_channel else f"({listed})")
    yield ""


def _statuses(prefix: str, plan: LibraryPlan) -> Iterator[str]:
    causes: dict[Status, list[str]] = {status: [] for status in Status}
    for step in walk(plan.schedule.steps):
        if isinstance(step, Check):
            condition = step.condition
            demand = f"fails if {condition.complaint}" if condition.complaint else f"takes 0 to {condition.high}"
            causes[Status.ERROR_BAD_VALUE].append(f"{step.location} {demand}")
        elif isinstance(step, While):
            causes[Status.ERROR_ENDLESS_LOOP].append(f"{step.location} stops after {step.limit:,}")
    for status, meaning in _MEANINGS.items():
        yield f"#define {prefix}_{status.name} {status.value} /* {meaning} */"
        yield from (f"/*     Here, {in_comment(cause)}. */" for cause in dict.fromkeys(causes[status]))
