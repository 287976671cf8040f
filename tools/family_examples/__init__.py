"""Small sound models of the operators in `nnrun.formats.tflite.families`, for the manual and the fuzzer.

Each module here has a table `EXAMPLES`, from an operator's name to a function that builds one.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from tools import flex_cases
from tools.builder import Graph, Operation, Outputs, Tensor, constant, flex_effect, flex_op

Example = Callable[[], Graph | Outputs]


def _type_name(array: Any) -> str:
    return "string" if array.dtype.kind == "S" else array.dtype.name


def flex_model(family: str, name: str) -> tuple[Graph, list[Any]]:
    """A recorded case, and the arrays for its inputs."""
    inputs: list[Any] = []
    effects: list[Operation] = []

    def operand(given: Any) -> Tensor:
        if isinstance(given, np.ndarray):
            inputs.append(given)
            return Tensor(given.shape, _type_name(given))
        if not isinstance(given, flex_cases.Result):
            return constant(given)
        if given.after:
            effects.append(flex_effect(given.after.operator, *map(operand, given.after.flat_inputs)))
        return layer(given.source, [Tensor(dtype=dtype) for dtype in given.types.split()])[given.slot]

    def layer(case: flex_cases.Case, outputs: list[Tensor]) -> list[Tensor]:
        return flex_op(case.operator, *map(operand, case.flat_inputs), outputs=outputs, **case.attributes)

    wanted = [Tensor(x.shape, _type_name(x)) for x in flex_cases.answers(family, name)]
    return Graph(layer(flex_cases.cases_of(family)[name], wanted), effects=effects), inputs


def examples() -> dict[str, Example]:
    """A Flex operator's first recorded case serves as its example."""
    found: dict[str, Example] = {}
    for family in flex_cases.families():
        for name, case in flex_cases.cases_of(family).items():
            found.setdefault(f"Flex{case.operator}", functools.partial(_flex_example, family, name))
    for module in pkgutil.iter_modules(__path__):
        found |= importlib.import_module(f"{__name__}.{module.name}").EXAMPLES
    return found


def _flex_example(family: str, name: str) -> Graph:
    return flex_model(family, name)[0]
