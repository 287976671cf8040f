"""A loop that reads and writes lists, and so has each of their common operators, and a small model of each other."""

from collections.abc import Callable

import numpy as np

from tools.builder import Operand, Outputs, Tensor, custom_op, placeholder
from tools.builder.keras import keras_layer, simple_cell
from tools.builder.loops import tensor_list


def _loop() -> Tensor:
    return keras_layer(placeholder(2, 3, 4), simple_cell(4, 2), "flex_inputs")[0]


def list_op(operator: str, *operands: Operand, gives: str) -> list[Tensor]:
    """`gives` lists the outputs' types."""
    return custom_op(f"FlexTensorList{operator}", *operands, outputs=[Tensor(dtype=dtype) for dtype in gives.split()])


def empty_list() -> Tensor:
    return custom_op("FlexEmptyTensorList", -1, -1, outputs=[Tensor(dtype="variant")])[0]


def _items() -> Tensor:
    return tensor_list("FromTensor", placeholder(3, 2, 4), -1)


def _stacked(operator: str, *operands: Operand) -> Tensor:
    return tensor_list("Stack", tensor_list(operator, *operands), -1)


_IN_THE_LOOP = "FromTensor", "GetItem", "Length", "Reserve", "SetItem", "Stack"
_OTHERS: dict[str, Callable[[], Outputs]] = {
    "Concat": lambda: list_op("Concat", _items(), gives="float32 int64"),
    "ConcatV2": lambda: list_op("ConcatV2", _items(), -1, np.empty(0, np.int64), gives="float32 int64"),
    "ElementShape": lambda: list_op("ElementShape", _items(), gives="int32"),
    "Gather": lambda: list_op("Gather", _items(), [2, 0, 1], -1, gives="float32"),
    "PopBack": lambda: list_op("PopBack", _items(), -1, gives="variant float32")[1],
    "PushBack": lambda: _stacked("PushBack", empty_list(), placeholder(2)),
    "Resize": lambda: _stacked("Resize", _items(), 5),
    "Scatter": lambda: _stacked("Scatter", placeholder(2, 4), [3, 0], -1),
    "ScatterIntoExistingList": lambda: _stacked("ScatterIntoExistingList", _items(), placeholder(1, 2, 4), [1]),
    "ScatterV2": lambda: _stacked("ScatterV2", placeholder(2, 4), [3, 0], -1, 5),
    "Split": lambda: _stacked("Split", placeholder(4, 3), -1, np.array([2, 2])),
}
EXAMPLES = {f"FlexTensorList{name}": build for name, build in (dict.fromkeys(_IN_THE_LOOP, _loop) | _OTHERS).items()}
EXAMPLES["FlexEmptyTensorList"] = _OTHERS["PushBack"]
