"""Prints docs/operators.md. Each entry is what `nnrun.validate` says of a small model."""

import textwrap
from collections.abc import Iterable

import nnrun
from nnrun.formats.nnapi import OPERATORS as NNAPI_OPERATIONS
from nnrun.formats.tflite import OPERATORS
from nnrun.formats.tflite.families import every_operator
from nnrun.formats.tflite.versions import VERSIONS
from tools.builder import Quantization, build
from tools.family_examples import examples
from tools.operator_examples import Sample, example

_SCALE = Quantization(1 / 64)
# A type is listed if any of its forms runs.
_TYPES = {
    "float32": [Sample("float32")],
    "hybrid": [Sample("float32", weight_type="int8")],
    "int8": [Sample("int8", _SCALE, "int8"), Sample("int8")],
    "uint8": [Sample("uint8", _SCALE, "uint8"), Sample("uint8")],
    "int16": [Sample("int16", _SCALE, "int8"), Sample("int16")],
    **{dtype: [Sample(dtype)] for dtype in ("int32", "int64", "bool", "complex64")},
}

_PAGE = """\
# Operators

nnrun runs {count} of TFLite's built-in operators, which include every one that LiteRT 2.4.1 has. `make docs` writes
this page by validating a small model of each. For a model of your own, ask `nnrun validate MODEL`.
[Rare operators](rare-operators.md) has the limits of those below the table.

- **Types** are those of the data, not of indices or shapes. int8, uint8 and int16 are quantised, except in the
  bitwise operators. *hybrid* is float32 data with quantised weights. float16 is computed in float32. Operators that
  only move data also take float64, the unsigned types and strings.
- **native** is a compiled kernel, a view or a folded constant. **reference** is the operator's NumPy definition,
  which is slower. In the lists, a star marks it.
- A layer whose shape depends on data runs on the reference. Those after it run on kernels, planned for the shapes that
  arrive. A Fourier transform whose lengths are not powers of two runs on the reference too.

| Operator | Types | Backend |
|---|---|---|
{rows}

## Other built-in operators

{rare}

## Custom operators

{custom}

Any other can be [given as a function](library.md#custom-operators).

## Flex operators

A file names each with `Flex` in front.

{flex}

## NNAPI operations

{nnapi}
"""


def _backend(operator: str, sample: Sample) -> str | None:
    """None if the example is refused."""
    report = nnrun.validate(build(example(operator, sample)), commands=False)
    return next(layer.backend for layer in report.layers if layer.op == operator) if report.supported else None


def _has_weights(operator: str) -> bool:
    plain, hybrid = (build(example(operator, _TYPES[name][0])) for name in ("float32", "hybrid"))
    return plain != hybrid


def _row(operator: str) -> str:
    types_by_backend: dict[str, list[str]] = {}
    for name, samples in _TYPES.items():
        backend = next(filter(None, (_backend(operator, sample) for sample in samples)), None)
        if backend and (name != "hybrid" or _has_weights(operator)):
            types_by_backend.setdefault(backend, []).append(name)
    if not types_by_backend:
        raise ValueError(f"The example of {operator} runs in no type.")
    return "\n".join(f"| {operator} | {', '.join(types)} | {backend} |" for backend, types in types_by_backend.items())


def _listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names)), 120)


def _marked(names: Iterable[str]) -> str:
    made = examples()

    def marked(name: str) -> str:
        backend = next(
            layer.backend for layer in nnrun.validate(build(made[name]()), commands=False).layers if layer.op == name
        )
        return name.removeprefix("Flex") + "\\*" * (backend != "native")

    return _listed(map(marked, names))


def page() -> str:
    others = every_operator().keys()
    rare = others & VERSIONS.keys()
    flex = {name for name in others if name.startswith("Flex")}
    return _PAGE.format(
        count=len(OPERATORS) + len(rare),
        rows="\n".join(map(_row, sorted(OPERATORS))),
        rare=_marked(rare),
        custom=_marked(others - rare - flex),
        flex=_marked(flex),
        nnapi=_listed(NNAPI_OPERATIONS),
    )


if __name__ == "__main__":
    print(page(), end="")
