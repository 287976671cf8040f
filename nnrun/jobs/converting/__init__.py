"""A model as a file that stock LiteRT or TFLite Micro runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nnrun import formats
from nnrun.errors import explains_memory
from nnrun.jobs.converting import trials
from nnrun.support.mending import mend


class Conversion(NamedTuple):
    content: bytes
    changes: Sequence[str]
    checks: Sequence[str]


@explains_memory
def conversion(
    source: formats.ModelSource,
    target: str,
    shapes: Mapping[str, Sequence[int]] | None = None,
    unroll: bool = False,
    signature: str | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> Conversion:
    original = formats.read(source)
    mended = mend(original, target, shapes or {}, unroll, signature)
    checks = trials.check(original, formats.read(mended.content), bool(mended.changes), target, signature, inputs)
    return Conversion(mended.content, mended.changes, checks)


def convert(
    source: formats.ModelSource,
    target: str,
    shapes: Mapping[str, Sequence[int]] | None = None,
    unroll: bool = False,
    *,
    signature: str | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> bytes:
    """The model mended for "litert" or "tflm", once it has agreed with the original on `inputs` or on seeded ones.

    `shapes` fixes the open axes of `signature`, which is by default the first. `unroll` leaves no loop.
    """
    return conversion(source, target, shapes, unroll, signature, inputs).content
