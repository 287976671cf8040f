"""What the translations of TensorFlow's operators share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnrun.formats.emitter import REAL
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operand, Operator, require
from nnrun.graph.types import INDEX, Elements
from nnrun.ops.checks import require_type

Rows = dict[str, Translation]  # Each key lists TensorFlow's names for one translation.


def in_float32(translation: Translation) -> Translation:
    """For a layer of several operations, which would otherwise each round their results to float16."""

    def translate(source: TfliteEmitter) -> None:
        outputs = source.wanted
        source.given = list(map(source.real, source.given))
        results = source.wanted = [REAL.fresh() if output.dtype == np.float16 else output for output in outputs]
        source.follow(translation)
        source.narrow(results, outputs)

    return translate


def configured(make: Callable[[Attributes], Operator]) -> Translation:
    return lambda source: make(Attributes.of(source))


def fixed(operand: Operand, role: str, elements: Elements = INDEX) -> Any:
    """A number that TensorFlow has as an input, and the built-in operator as an option."""
    require_type(operand, elements, role)
    require(operand.data is not None, f"its {role} is not a constant")
    require(operand.size == 1, f"its {role} is not a single number")
    return operand.value.item()
